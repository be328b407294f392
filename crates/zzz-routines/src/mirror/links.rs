//! Finding the addresses in HTML and CSS, each with its place, so that a page can be rewritten and not a byte else changed.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;

use cssparser::{ParseError, Parser, ParserInput, Token};
use lol_html::html_content::Element;
use lol_html::{HtmlRewriter, Settings, element, text};
use serde::{Deserialize, Serialize};
use url::Url;

pub const MAX_URL_BYTES: usize = 2000;
/// Of all the addresses of one page. With a long `<base>`, they can be far larger than it is.
const MAX_FOUND_BYTES: usize = 16 << 20;
const MAX_NESTING: usize = 64;
const TAGS: &str = "a, area, base, link, meta, img, source, script, iframe, frame, embed, object, video, audio, track, \
                    input, image, use, [style], [background]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Link,
    /// The page does not show without it.
    Need,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Syntax {
    Html,
    Css,
}

/// Where an address stands, which decides how it is escaped. In CSS, its place is a whole `url(…)` or string.
#[derive(Clone, Copy, PartialEq)]
pub enum Spot {
    Attribute,
    Css,
    CssInAttribute,
}

impl Spot {
    pub fn is_css(self) -> bool {
        self != Self::Attribute
    }

    pub fn is_in_attribute(self) -> bool {
        self != Self::Css
    }
}

pub struct Found {
    pub place: Range<usize>,
    pub url: Url,
    pub role: Role,
    pub spot: Spot,
    /// Where the attributes start that would keep a browser from using a local copy.
    pub obstacles: Vec<usize>,
}

pub struct Links {
    pub found: Vec<Found>,
    /// Where the attribute starts that has set their base.
    pub base_attribute: Option<usize>,
}

impl Links {
    /// About how much memory they take.
    pub fn bytes(&self) -> usize {
        self.found.iter().map(|found| size_of::<Found>() + found.url.as_str().len()).sum()
    }
}

struct Scan<'a> {
    source: &'a [u8],
    base: Url,
    base_attribute: Option<usize>,
    found: Vec<Found>,
    room: usize,
    style: Option<Range<usize>>,
}

/// Of a page that does not parse to its end, it has what came before.
pub fn scan(source: &[u8], syntax: Syntax, url: &Url) -> Links {
    let scan = RefCell::new(Scan {
        source,
        base: url.clone(),
        base_attribute: None,
        found: Vec::new(),
        room: MAX_FOUND_BYTES,
        style: None,
    });
    if syntax == Syntax::Css {
        scan.borrow_mut().css(0..source.len(), Spot::Css);
        return scan.into_inner().finish();
    }
    let settings = Settings::new()
        .with_strict(false)
        .with_adjust_charset_on_meta_tag(true)
        .append_element_content_handler(element!(TAGS, |element| {
            scan.borrow_mut().element(element);
            Ok(())
        }))
        .append_element_content_handler(text!("style", |chunk| {
            let (mut scan, place) = (scan.borrow_mut(), chunk.source_location().bytes());
            let whole = scan.style.take().map_or(place.clone(), |so_far| so_far.start..place.end.max(so_far.end));
            if chunk.last_in_text_node() {
                scan.css(whole, Spot::Css);
            } else {
                scan.style = Some(whole);
            }
            Ok(())
        }));
    let mut parser = HtmlRewriter::new(settings, |_: &[u8]| {});
    let _ = parser.write(&without_noscript(source)).and_then(|()| parser.end());
    scan.into_inner().finish()
}

/// The parser takes what is within one for text, as a browser that runs scripts does. No place moves.
fn without_noscript(source: &[u8]) -> Cow<'_, [u8]> {
    let mut masked = Cow::from(source);
    for at in memchr::memchr_iter(b'<', source) {
        if source.get(at + 1..at + 9).is_some_and(|name| name.eq_ignore_ascii_case(b"noscript")) {
            masked.to_mut()[at + 1] = b'x';
        }
    }
    masked
}

impl Scan<'_> {
    fn finish(self) -> Links {
        Links { found: self.found, base_attribute: self.base_attribute }
    }

    fn element(&mut self, element: &Element<'_, '_>) {
        let (tag, first) = (element.tag_name(), self.found.len());
        let lower = |name| element.get_attribute(name).unwrap_or_default().to_ascii_lowercase();
        let mut obstacles = Vec::new();
        for attribute in element.attributes() {
            let start = attribute.name_source_location().map(|it| it.bytes().start);
            let place = attribute.value_source_location().map(|it| it.bytes()).unwrap_or_default();
            let role = match (tag.as_str(), attribute.name().as_str()) {
                ("a" | "area", "href") => Role::Link,
                ("link", "href")
                    if ["stylesheet", "icon", "preload", "manifest"].iter().any(|it| lower("rel").contains(it)) =>
                {
                    Role::Need
                }
                ("link", "href") => Role::Link,
                (_, "src" | "poster" | "background")
                | ("object", "data")
                | ("image" | "use", "href" | "xlink:href") => Role::Need,
                (tag, name) => {
                    match (tag, name) {
                        (_, "srcset" | "imagesrcset") => self.srcset(place),
                        (_, "style") => self.css(place, Spot::CssInAttribute),
                        (_, "integrity" | "crossorigin") => obstacles.extend(start),
                        ("meta", "content") if lower("http-equiv") == "refresh" => self.refresh(place),
                        ("base", "href") if self.base_attribute.is_none() => {
                            if let Ok(base) = self.base.join(&htmlize::unescape_attribute(attribute.value()))
                                && base.as_str().len() <= MAX_URL_BYTES
                            {
                                (self.base, self.base_attribute) = (base, start);
                            }
                        }
                        _ => {}
                    }
                    continue;
                }
            };
            self.add(place, &attribute.value(), role, Spot::Attribute);
        }
        self.found.get_mut(first).into_iter().for_each(|found| found.obstacles = std::mem::take(&mut obstacles));
    }

    fn add(&mut self, place: Range<usize>, text: &str, role: Role, spot: Spot) {
        let text = if spot.is_in_attribute() { htmlize::unescape_attribute(text) } else { text.into() };
        // Quotes that were written as entities were no quotes to the reader of CSS.
        let text = text.trim().trim_matches(|c| spot.is_css() && matches!(c, '"' | '\''));
        let is_own = text.is_empty() || text.starts_with('#') && (self.base_attribute.is_none() || role == Role::Need);
        if !is_own
            && self.room > 0
            && let Ok(url) = self.base.join(text)
            && matches!(url.scheme(), "http" | "https")
        {
            self.room = self.room.saturating_sub(url.as_str().len());
            self.found.push(Found { place, url, role, spot, obstacles: Vec::new() });
        }
    }

    fn add_as_written(&mut self, place: Range<usize>, role: Role) {
        let source = self.source;
        self.add(place.clone(), &String::from_utf8_lossy(&source[place]), role, Spot::Attribute);
    }

    /// An address may hold a comma, but not end in one.
    fn srcset(&mut self, Range { start: mut at, end }: Range<usize>) {
        let source = self.source;
        let past = |from: usize, goes_on: fn(&u8) -> bool| {
            from + source[from..end].iter().take_while(|byte| goes_on(byte)).count()
        };
        while at < end {
            let start = past(at, |byte| byte.is_ascii_whitespace() || *byte == b',');
            at = past(start, |byte| !byte.is_ascii_whitespace());
            let commas = source[start..at].iter().rev().take_while(|&&byte| byte == b',').count();
            self.add_as_written(start..at - commas, Role::Need);
            at = if commas == 0 { past(at, |byte| *byte != b',') } else { at };
        }
    }

    /// As in `5; url='next.html'`.
    fn refresh(&mut self, place: Range<usize>) {
        let Some(equals) = self.source[place.clone()].iter().position(|&byte| byte == b'=') else { return };
        let is_part = |at: &usize| !b" '\"".contains(&self.source[*at]);
        let mut rest = place.start + equals + 1..place.end;
        if let Some((first, last)) = rest.clone().find(is_part).zip(rest.rfind(is_part)) {
            self.add_as_written(first..last + 1, Role::Link);
        }
    }

    fn css(&mut self, place: Range<usize>, spot: Spot) {
        // One byte for each that is not UTF-8, so that places stay true.
        let chunks = self.source[place.clone()].utf8_chunks();
        let text: String = chunks.map(|chunk| chunk.valid().to_owned() + &"_".repeat(chunk.invalid().len())).collect();
        // Most styles have no address, and a drawing has thousands of them. An escape can spell any of these words.
        let lower = text.to_ascii_lowercase();
        if !["url(", "@import", "image-set(", "\\"].iter().any(|sign| lower.contains(sign)) {
            return;
        }
        let mut urls = Vec::new();
        css_block(&mut Parser::new(&mut ParserInput::new(&text)), false, 0, &mut urls);
        for (within, url) in urls {
            self.add(place.start + within.start..place.start + within.end, &url, Role::Need, spot);
        }
    }
}

fn css_block(
    parser: &mut Parser<'_, '_>,
    are_strings_urls: bool,
    depth: usize,
    urls: &mut Vec<(Range<usize>, String)>,
) {
    let mut rule = String::new();
    loop {
        let start = parser.position().byte_index();
        let Ok(token) = parser.next_including_whitespace_and_comments().cloned() else { return };
        let url = match &token {
            Token::UnquotedUrl(url) => Some(url.to_string()),
            Token::QuotedString(url) if are_strings_urls || rule == "import" => Some(url.to_string()),
            Token::Function(name) if name.eq_ignore_ascii_case("url") => {
                parser.parse_nested_block(|inner| Ok::<_, ParseError<'_, ()>>(inner.expect_string()?.to_string())).ok()
            }
            Token::Function(_) | Token::ParenthesisBlock | Token::SquareBracketBlock | Token::CurlyBracketBlock => {
                let is_set = matches!(&token, Token::Function(name) if name.ends_with("image-set"));
                let _ = parser.parse_nested_block(|inner| {
                    (depth < MAX_NESTING).then(|| css_block(inner, is_set, depth + 1, urls));
                    Ok::<_, ParseError<'_, ()>>(())
                });
                None
            }
            _ => None,
        };
        urls.extend(url.filter(|_| rule != "namespace").map(|url| (start..parser.position().byte_index(), url)));
        match token {
            Token::AtKeyword(name) => rule = name.to_ascii_lowercase(),
            Token::Semicolon | Token::CurlyBracketBlock => rule.clear(),
            _ => {}
        }
    }
}
