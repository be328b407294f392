//! The shape of an input, which is text as far as can be, so that seeds and findings can be read.
//!
//! An input is *parts*, with a line of `====` between them. A part's first line has its kind and any numbers.

pub mod objects;

pub struct Part<'a> {
    pub kind: &'a str,
    pub numbers: Vec<u64>,
    pub body: &'a [u8],
}

pub fn parts(input: &[u8]) -> Vec<Part<'_>> {
    const RULE: &[u8] = b"\n====\n";
    let mut start = 0;
    let ends = memchr::memmem::find_iter(input, RULE).chain([input.len()]);
    ends.filter_map(|end| Part::read(&input[std::mem::replace(&mut start, end + RULE.len())..end])).collect()
}

impl<'a> Part<'a> {
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let end = memchr::memchr(b'\n', bytes)?;
        let mut words = str::from_utf8(&bytes[..end]).ok()?.split(' ');
        let kind = words.next()?;
        Some(Self { kind, numbers: words.filter_map(|word| word.parse().ok()).collect(), body: &bytes[end + 1..] })
    }

    /// 0 if it has not so many.
    pub fn number(&self, place: usize) -> u64 {
        self.numbers.get(place).copied().unwrap_or(0)
    }

    /// Changes one byte. The first number says which, and the second how.
    pub fn damage(&self, bytes: &[u8]) -> Vec<u8> {
        let mut damaged = bytes.to_vec();
        if let Some(place) = (self.number(0) as usize).checked_rem(bytes.len()) {
            damaged[place] ^= (self.number(1) as u8).max(1);
        }
        damaged
    }
}

/// For what the printer has written, which must read.
pub fn one_form(text: &str) -> zzz_sexp::Sexp {
    let (mut forms, errors) = zzz_sexp::read(text.as_bytes());
    assert!(errors.is_empty() && forms.len() == 1, "{text} reads as {forms:?} with {errors:?}");
    forms.remove(0)
}

/// What the modules of `zzz-routines` know as `crate::lines`.
pub fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r')))
}
