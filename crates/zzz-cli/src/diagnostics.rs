//! Mistakes in a file, shown under the line that they are on.

use std::io::{self, Write};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use zzz_core::language::{Problem, Problems};

pub fn report(file: &str, source: &[u8], problems: &Problems) {
    let renderer = if console::colors_enabled_stderr() { Renderer::styled() } else { Renderer::plain() };
    for problem in problems.iter() {
        let _ = writeln!(io::stderr(), "{}\n", render(&renderer, file, source, problem));
    }
}

fn render(renderer: &Renderer, file: &str, source: &[u8], problem: &Problem) -> String {
    let span = problem.span.range();
    let (before, after) = source.split_at(span.start.min(source.len()));
    let before = before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    // The renderer shows only what is near the mistake, and a line may be as long as the file.
    let after = after[..after.len().min(1000)].split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    let (before, after) = (String::from_utf8_lossy(before), String::from_utf8_lossy(after));
    let before = before.trim_start_matches('\u{feff}');
    let marked = before.len()..before.len() + after.floor_char_boundary(span.len());

    let snippet = Snippet::source(format!("{before}{after}")).path(file).line_start(problem.position(source).line);
    let report =
        Level::ERROR.primary_title(&problem.message).element(snippet.annotation(AnnotationKind::Primary.span(marked)));
    renderer.render(&[report.elements(problem.help.iter().map(|help| Level::HELP.message(help)))])
}
