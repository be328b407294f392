//! Rows as a table that fits the terminal; for a pipe, as tab-separated lines with no heading.

use std::io;

use console::{Alignment, Style, measure_text_width, pad_str, truncate_str};
use zzz_core::words::joined;

use crate::terminal::{self, Out};

const GAP: &str = "  ";
const NARROWEST: usize = 12;

pub struct Column {
    heading: &'static str,
    alignment: Alignment,
    /// Whether it may be cut short to fit.
    elastic: bool,
}

impl Column {
    pub const fn text(heading: &'static str) -> Self {
        Self { heading, alignment: Alignment::Left, elastic: false }
    }

    pub const fn number(heading: &'static str) -> Self {
        Self { heading, alignment: Alignment::Right, elastic: false }
    }

    pub const fn elastic(heading: &'static str) -> Self {
        Self { heading, alignment: Alignment::Left, elastic: true }
    }
}

/// A column with nothing in it is left out of the table, but never out of the lines.
pub fn print<const N: usize>(out: &mut Out, columns: &[Column; N], rows: &[[String; N]]) -> io::Result<()> {
    let Some(room) = terminal::width() else { return rows.iter().try_for_each(|row| out.line(joined(row, "\t"))) };
    let mut widths: [usize; N] = std::array::from_fn(|column| {
        let widest = rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
        if widest == 0 { 0 } else { widest.max(columns[column].heading.len()) }
    });
    widths.iter_mut().for_each(|width| *width = room.min(*width));
    let total =
        |widths: &[usize]| widths.iter().filter(|&&width| width > 0).map(|width| width + GAP.len()).sum::<usize>();
    while total(&widths) > room + GAP.len() {
        let shrinkable = (0..N).filter(|&column| columns[column].elastic && widths[column] > NARROWEST);
        let Some(widest) = shrinkable.max_by_key(|&column| widths[column]) else { break };
        widths[widest] -= 1;
    }
    let heading = columns.each_ref().map(|column| Style::new().bold().apply_to(column.heading).to_string());
    for row in std::iter::once(&heading).chain(rows).filter(|_| !rows.is_empty()) {
        let cell = |column: usize| {
            let fitted = fit(&row[column], widths[column]);
            pad_str(&fitted, widths[column], columns[column].alignment, None).into_owned()
        };
        let line = joined((0..N).filter(|&column| widths[column] > 0).map(cell), GAP);
        out.line(fit(line.trim_end(), room))?;
    }
    Ok(())
}

fn fit(text: &str, width: usize) -> String {
    if measure_text_width(text) <= width { text.into() } else { truncate_str(text, width, "…").into_owned() }
}
