//! A page as it is to be read offline: what the mirror has is linked to by a relative path, and all else by its whole address.

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Position;

use super::links::Links;

/// What is left of each is safe in any attribute, in a `srcset` and in CSS.
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
const IN_URL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'\'').add(b'<').add(b'>').add(b'`').add(b'\\');
const IN_CSS: &AsciiSet = &IN_URL.add(b'(').add(b')');

/// `name` is the page's own in the mirror, and `local` gives that of any address.
pub fn rewrite<'a>(source: &[u8], links: &Links, name: &str, local: impl Fn(&str) -> Option<&'a str>) -> Vec<u8> {
    let disarm = |start: usize| (start..start, "data-".to_owned());
    let mut edits = Vec::from_iter(links.base_attribute.map(disarm));
    for found in &links.found {
        let target = local(&found.url[..Position::AfterQuery]);
        let rest = &found.url[if target.is_some() { Position::AfterQuery } else { Position::BeforeScheme }..];
        let rest = utf8_percent_encode(rest, if found.spot.is_css() { IN_CSS } else { IN_URL }).to_string();
        let rest = if found.spot.is_in_attribute() { rest.replace('&', "&amp;") } else { rest };
        let text = target.map(|target| relative(name, target)).unwrap_or_default() + &rest;
        edits.push((found.place.clone(), if found.spot.is_css() { format!("url({text})") } else { text }));
        edits.extend(found.obstacles.iter().copied().filter(|_| target.is_some()).map(disarm));
    }
    edits.sort_by_key(|(place, _)| place.start);
    let (mut page, mut copied) = (Vec::with_capacity(source.len()), 0);
    for (place, text) in edits {
        page.extend_from_slice(&source[copied..place.start.max(copied)]);
        page.extend_from_slice(text.as_bytes());
        copied = place.end.max(copied);
    }
    page.extend_from_slice(&source[copied..]);
    page
}

fn relative(from: &str, to: &str) -> String {
    let is_shared = |(a, b): &(&str, &str)| a == b && a.ends_with('/');
    let shared: usize =
        from.split_inclusive('/').zip(to.split_inclusive('/')).take_while(is_shared).map(|(it, _)| it.len()).sum();
    format!("{}{}", "../".repeat(from[shared..].matches('/').count()), utf8_percent_encode(&to[shared..], IN_PATH))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mirror::links::{Syntax, scan};

    #[test]
    fn every_kind_of_link_is_rewritten_and_nothing_else() {
        let cases: [(&[u8], &[u8]); 11] = [
            (
                b"\xff<A HREF=/d/x#f>\xe9<a href='#top'><a href=mailto:a@b>",
                b"\xff<A HREF=x#f>\xe9<a href='#top'><a href=mailto:a@b>",
            ),
            (b"<a href=\"../no?a=1&amp;b='\">", b"<a href=\"http://h/no?a=1&amp;b=%27\">"),
            (b"<base href='/e/'><img src='x y'>", b"<base data-href='/e/'><img src='../e/x%2520y'>"),
            (b"<img srcset='/x,1 1x,/x2, /x3 3x'>", b"<img srcset='../x%2C1 1x,../x2, ../x3 3x'>"),
            (b"<p style='b:url(&quot;/x&quot;)'>", b"<p style='b:url(../x)'>"),
            (
                b"<style>@import '/x';/*url(/x)*/a{c:'/x';b:URL( \"/x\" )}</style>",
                b"<style>@import url(../x);/*url(/x)*/a{c:'/x';b:url(../x)}</style>",
            ),
            (b"<p style='b:\\75rl(/x)'>", b"<p style='b:url(../x)'>"),
            (b"<link integrity=i rel=stylesheet href=/x>", b"<link data-integrity=i rel=stylesheet href=../x>"),
            (
                b"<meta http-equiv=Refresh content=\"0; URL='/x'\">",
                b"<meta http-equiv=Refresh content=\"0; URL='../x'\">",
            ),
            (b"<NoScript><img src=/x></noscript>", b"<NoScript><img src=../x></noscript>"),
            (b"<!--<a href=/x>--><script>'<a href=/x>'</script>", b"<!--<a href=/x>--><script>'<a href=/x>'</script>"),
        ];
        let names = ["d/x", "e/x%20y", "x", "x,1", "x2", "x3"];
        for (given, wanted) in cases {
            let local = |url: &str| names.into_iter().find(|name| url.strip_prefix("http://h/") == Some(name));
            let links = scan(given, Syntax::Html, &"http://h/d/".parse().unwrap());
            let page = rewrite(given, &links, "d/index.html", local);
            assert_eq!(page.escape_ascii().to_string(), wanted.escape_ascii().to_string());
        }
    }
}
