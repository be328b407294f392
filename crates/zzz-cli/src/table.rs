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
    /// Whether it may be left out to make room.
    minor: bool,
}

impl Column {
    pub const fn text(heading: &'static str) -> Self {
        Self { heading, alignment: Alignment::Left, elastic: false, minor: false }
    }

    pub const fn number(heading: &'static str) -> Self {
        Self { heading, alignment: Alignment::Right, elastic: false, minor: false }
    }

    pub const fn elastic(heading: &'static str) -> Self {
        Self { heading, alignment: Alignment::Left, elastic: true, minor: false }
    }

    pub const fn minor(self) -> Self {
        Self { minor: true, ..self }
    }
}

/// A column with nothing in it is left out of the table, but never out of the lines.
pub fn print<const N: usize>(
    out: &mut Out,
    columns: &[Column; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows = Vec::from_iter(rows);
    let Some(room) = terminal::width() else { return rows.iter().try_for_each(|row| out.line(joined(row, "\t"))) };
    let wanted = std::array::from_fn(|column| {
        let widest = rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
        if widest == 0 { 0 } else { widest.max(columns[column].heading.len()).min(room) }
    });
    let widths = share(room, columns, wanted);
    let heading = columns.each_ref().map(|column| Style::new().bold().apply_to(column.heading).to_string());
    let has_heading = !rows.is_empty() && columns.iter().any(|column| !column.heading.is_empty());
    for row in has_heading.then_some(&heading).into_iter().chain(&rows) {
        let cell = |column: usize| {
            let fitted = fit(&row[column], widths[column]);
            pad_str(&fitted, widths[column], columns[column].alignment, None).into_owned()
        };
        let line = joined((0..N).filter(|&column| widths[column] > 0).map(cell), GAP);
        out.line(fit(line.trim_end(), room))?;
    }
    Ok(())
}

/// Cuts the elastic columns short, and if that is not enough, leaves out the minor ones, the last first.
fn share<const N: usize>(room: usize, columns: &[Column; N], mut wanted: [usize; N]) -> [usize; N] {
    let fits = |widths: &[usize]| {
        widths.iter().filter(|&&width| width > 0).map(|width| width + GAP.len()).sum::<usize>() <= room + GAP.len()
    };
    let mut widths = wanted;
    while !fits(&widths) {
        let shrinkable = (0..N).filter(|&column| columns[column].elastic && widths[column] > NARROWEST);
        if let Some(widest) = shrinkable.max_by_key(|&column| widths[column]) {
            widths[widest] -= 1;
        } else if let Some(minor) = (0..N).rfind(|&column| columns[column].minor && wanted[column] > 0) {
            wanted[minor] = 0;
            widths = wanted;
        } else {
            break;
        }
    }
    widths
}

fn fit(text: &str, width: usize) -> String {
    if measure_text_width(text) <= width { text.into() } else { truncate_str(text, width, "…").into_owned() }
}
