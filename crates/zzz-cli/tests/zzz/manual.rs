//! The examples in the manual, for tests to run.

/// The code block with this number, from zero, among those of its language.
pub fn example(page: &'static str, language: &str, number: usize) -> &'static str {
    let blocks = page.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).nth(number).unwrap()
}
