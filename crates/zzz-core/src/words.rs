//! Small pieces of English that messages are made of.

use std::fmt::Display;

/// `1 job`, `1,200 jobs`, `2 retries`.
pub fn counted(count: impl Into<u64>, noun: &str) -> String {
    match (count.into(), noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (count, Some(stem)) => format!("{} {stem}ies", grouped(count)),
        (count, None) => format!("{} {noun}s", grouped(count)),
    }
}

/// `1,000,000`.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// The candidate that `typed` was most likely a slip for.
pub fn probably_meant<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.to_lowercase().chars().take(64).collect();
    let likeness = |candidate: &str| match candidate.to_lowercase() {
        // One slip in a short word leaves too little for the measure of likeness to go on.
        candidate if strsim::osa_distance(&typed, &candidate) <= 1 => 1.0,
        candidate => strsim::jaro_winkler(&typed, &candidate),
    };
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate), candidate));
    scored.filter(|&(score, _)| score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// Gives a fieldless enum the words that stand for it: `ALL`, `word()`, `of_word()`, `Display` and `FromStr`.
#[macro_export]
macro_rules! spelt {
    ($type:ident { $($variant:ident => $word:literal),* $(,)? }) => {
        impl $type {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),*
                }
            }

            pub fn of_word(text: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.word().eq_ignore_ascii_case(text))
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.word())
            }
        }

        impl std::str::FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                Self::of_word(text).ok_or_else(|| format!("{text:?} is not one of: {}", $crate::words::joined(Self::ALL, ", ")))
            }
        }
    };
}

pub use spelt;

/// The conversions that `#[serde(try_from = "String", into = "String")]` needs, by way of `FromStr` and `Display`.
#[macro_export]
macro_rules! serialised_as_text {
    ($type:ty) => {
        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.to_string()
            }
        }
    };
}
