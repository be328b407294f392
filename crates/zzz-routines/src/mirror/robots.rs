//! robots.txt, as in RFC 9309. The crates for it bring a regex engine, whose tables every start of zzz would pay for.

use std::borrow::Cow;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use url::{Position, Url};

const LONGEST_DELAY: f64 = 60.0;

#[derive(Clone, Default)]
pub struct Robots {
    /// Each pattern as it is written, and whether it allows.
    rules: Vec<(String, bool)>,
    pub delay: Duration,
}

impl Robots {
    pub fn closed() -> Self {
        Self { rules: vec![("/".into(), false)], ..Self::default() }
    }

    pub fn read(text: &str) -> Self {
        let (mut own, mut general) = (None::<Self>, Self::default());
        let (mut agents, mut has_rules) = (Vec::new(), false);
        for (_, line) in crate::lines(text) {
            let Some((name, value)) = line.split('#').next().and_then(|line| line.split_once(':')) else { continue };
            let (name, value) = (name.trim().to_ascii_lowercase(), value.trim());
            if name == "user-agent" {
                agents.retain(|_| !has_rules);
                agents.push(value.split('/').next().unwrap_or_default().to_ascii_lowercase());
                (has_rules, own) = (false, own.or(agents.contains(&"zzz".into()).then(Self::default)));
                continue;
            }
            has_rules |= name != "sitemap";
            let is_for = |agent: &str| agents.iter().any(|it| it == agent);
            let Some(group) = own.as_mut().filter(|_| is_for("zzz")).or(is_for("*").then_some(&mut general)) else {
                continue;
            };
            match (name.as_str(), value.parse::<f64>()) {
                ("allow" | "disallow", _) if !value.is_empty() => {
                    group.rules.push((value.into(), name == "allow"));
                }
                ("crawl-delay", Ok(seconds @ 0.0..)) => {
                    group.delay = Duration::from_secs_f64(seconds.min(LONGEST_DELAY));
                }
                _ => {}
            }
        }
        own.unwrap_or(general)
    }

    /// The longest pattern that matches decides, and of two as long the one that allows.
    pub fn allow(&self, url: &Url) -> bool {
        let path: Vec<_> = percent_decode_str(&url[Position::BeforePath..Position::AfterQuery]).collect();
        let matching = self.rules.iter().filter(|(pattern, _)| matches(pattern, &path));
        matching
            .map(|(pattern, allows)| (percent_decode_str(pattern).count(), *allows))
            .max()
            .is_none_or(|(_, allows)| allows)
    }
}

/// It is decoded only piece by piece, since `%2A` and `%24` stand for the characters themselves.
fn matches(pattern: &str, path: &[u8]) -> bool {
    let (pattern, is_anchored) = pattern.strip_suffix('$').map_or((pattern, false), |pattern| (pattern, true));
    let mut pieces = pattern.split('*').map(|piece| Cow::<[u8]>::from(percent_decode_str(piece)));
    let Some(rest) = path.strip_prefix(&*pieces.next().unwrap_or_default()) else { return false };
    let last = is_anchored.then(|| pieces.next_back());
    let after = |rest: &'_ [u8], piece: &[u8]| {
        (0..=rest.len()).find(|&at| rest[at..].starts_with(piece)).map(|at| at + piece.len())
    };
    let rest = pieces.try_fold(rest, |rest, piece| Some(&rest[after(rest, &piece)?..]));
    rest.is_some_and(|rest| last.is_none_or(|last| last.map_or(rest.is_empty(), |last| rest.ends_with(&last))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_group_and_the_longest_rule_decide() {
        let allowed = |text: &str, paths: &str| {
            let allows = |path: &&str| Robots::read(text).allow(&format!("http://h{path}").parse().unwrap());
            paths.split(' ').filter(allows).collect::<Vec<_>>().join(" ")
        };
        let text = "User-agent: other\nDisallow: /\n\nUSER-AGENT: x\r\nUser-agent: *\rDisallow: /a # c\nAllow: /a/b\nDisallow: /*.pdf$\nDisallow: /%7Eu$";
        assert_eq!(allowed(text, "/ /a /ab /a/b/c /x/y.pdf /y.pdf?z /~u /~u2"), "/ /a/b/c /y.pdf?z /~u2");
        assert_eq!(allowed("User-agent: *\nDisallow: /\nUser-agent: ZZZ/1\nDisallow:", "/ /a"), "/ /a");
        let text = "User-agent: *\nDisallow: /a%2Ab\nDisallow: /c%24";
        assert_eq!(allowed(text, "/a*b /a%2Ab /axb /c /c$d"), "/axb /c");
    }
}
