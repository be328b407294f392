//! Output as a terminal of one line would show it, in HTML: with colours, and with progress bars drawn over themselves.
//!
//! Every other escape sequence is dropped. All that a program chooses of the markup is among fixed classes.

use anstyle::{Ansi256Color, Color, RgbColor};
use anstyle_lossy::palette::Palette;
use maud::html;
use vte::{Params, Parser, Perform};
use zzz_core::words::joined;

/// A longer line goes on, but can no longer be drawn over.
const MAX_LINE_CHARS: usize = 4096;
const EFFECTS: [(&str, u16, u16); 5] =
    [("bold", 1, 22), ("dim", 2, 22), ("italic", 3, 23), ("underline", 4, 24), ("reverse", 7, 27)];

#[derive(Default)]
pub struct Terminal {
    parser: Parser,
    paper: Paper,
    /// The start of a character whose end is still to come. Given that, vte would drop what follows it.
    held: Vec<u8>,
}

impl Terminal {
    pub fn write(&mut self, bytes: &[u8]) {
        let bytes = [&self.held, bytes].concat();
        let is_cut = |end: &&[u8]| str::from_utf8(end).is_err_and(|error| error.error_len().is_none());
        self.held = bytes.utf8_chunks().last().map(|chunk| chunk.invalid()).filter(is_cut).unwrap_or_default().into();
        self.parser.advance(&mut self.paper, &bytes[..bytes.len() - self.held.len()]);
    }

    /// A line of zzz's own. Nothing that came before it has an effect after it.
    pub fn remark(&mut self, text: &str) {
        if !self.paper.line.is_empty() {
            self.paper.execute(b'\n');
        }
        let done = self.take_lines() + &html! { span.remark { (text) } }.0;
        *self = Self { paper: Paper { done, ..Paper::default() }, ..Self::default() };
    }

    /// Those that have ended since it was last asked.
    pub fn take_lines(&mut self) -> String {
        std::mem::take(&mut self.paper.done)
    }

    pub fn open_line(&self) -> String {
        self.paper.markup()
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Pen {
    /// Each is one of the sixteen.
    foreground: Option<u8>,
    background: Option<u8>,
    effects: [bool; EFFECTS.len()],
}

impl Pen {
    fn classes(self) -> String {
        let colours = [('f', self.foreground), ('b', self.background)];
        let colours = colours.into_iter().filter_map(|(layer, colour)| Some(format!("{layer}{}", colour?)));
        let effects =
            EFFECTS.iter().zip(self.effects).filter(|(_, is_on)| *is_on).map(|((name, ..), _)| (*name).into());
        joined(colours.chain(effects), " ")
    }

    fn change(&mut self, parameters: &Params) {
        let mut parameters = parameters.iter();
        while let Some(&[code, ref details @ ..]) = parameters.next() {
            let mut chosen = || match details {
                [] => extended(parameters.by_ref().flatten().copied()),
                // With colons, there may be a colour space before the three.
                [2, _, red, green, blue] => extended([2, *red, *green, *blue].into_iter()),
                _ => extended(details.iter().copied()),
            };
            match code {
                0 => *self = Self::default(),
                30..=37 | 90..=97 => self.foreground = Some((code % 10 + code / 90 * 8) as u8),
                40..=47 | 100..=107 => self.background = Some((code % 10 + code / 100 * 8) as u8),
                38 => self.foreground = chosen(),
                48 => self.background = chosen(),
                58 => _ = chosen(),
                39 => self.foreground = None,
                49 => self.background = None,
                _ => {
                    for (is_on, (_, on, off)) in self.effects.iter_mut().zip(EFFECTS) {
                        *is_on = code == on || *is_on && code != off;
                    }
                }
            }
        }
    }
}

/// The nearest of the sixteen to one of 256, or to one of red, green and blue.
fn extended(numbers: impl Iterator<Item = u16>) -> Option<u8> {
    let mut numbers = numbers.map(|number| number as u8);
    let colour: Color = match numbers.next()? {
        5 => Ansi256Color(numbers.next()?).into(),
        2 => RgbColor(numbers.next()?, numbers.next()?, numbers.next()?).into(),
        _ => return None,
    };
    Some(Ansi256Color::from_ansi(anstyle_lossy::color_to_ansi(colour, Palette::default())).index())
}

#[derive(Default)]
struct Paper {
    done: String,
    line: Vec<(char, Pen)>,
    column: usize,
    pen: Pen,
}

impl Paper {
    fn markup(&self) -> String {
        let markup = html! {
            @for run in self.line.chunk_by(|a, b| a.1 == b.1) {
                @let text = run.iter().map(|(character, _)| character).collect::<String>();
                @if run[0].1 == Pen::default() { (text) } @else { span class=(run[0].1.classes()) { (text) } }
            }
        };
        markup.0
    }

    fn finish_line(&mut self, ending: &str) {
        self.done += &(self.markup() + ending);
        self.line.clear();
        self.column = 0;
    }
}

impl Perform for Paper {
    fn print(&mut self, character: char) {
        if self.column == MAX_LINE_CHARS {
            self.finish_line("");
        }
        match self.line.get_mut(self.column) {
            Some(cell) => *cell = (character, self.pen),
            None => self.line.push((character, self.pen)),
        }
        self.column += 1;
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\n' => self.finish_line("\n"),
            b'\t' => self.print('\t'),
            b'\r' => self.column = 0,
            0x08 => self.column = self.column.saturating_sub(1),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, parameters: &Params, intermediates: &[u8], _: bool, action: char) {
        let first = usize::from(parameters.iter().flatten().next().copied().unwrap_or(0));
        match (action, first) {
            _ if !intermediates.is_empty() => {}
            ('m', _) => self.pen.change(parameters),
            ('G', _) => self.column = first.saturating_sub(1).min(self.line.len()),
            ('K', 0) => self.line.truncate(self.column),
            ('K', 2) => (self.line, self.column) = (Vec::new(), 0),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_shown_as_a_terminal_would_however_it_is_cut() {
        let cases = [
            ("<b>&\"é\r\n", "&lt;b&gt;&amp;&quot;é\n"),
            ("\x1b[1;31mno\x1b[22m so\x1b[m ok", r#"<span class="f1 bold">no</span><span class="f1"> so</span> ok"#),
            ("\x1b[92;104ma\nb", "<span class=\"f10 b12\">a</span>\n<span class=\"f10 b12\">b</span>"),
            (
                "\x1b[38;5;9;4ma\x1b[0;38:2::0:170:0mb",
                r#"<span class="f9 underline">a</span><span class="f2">b</span>"#,
            ),
            ("abcé é\u{85}", "abcé é"),
            ("10% done\r99\rab\x08c", "ac% done"),
            ("a long line\r\x1b[Kshort\x1b[2K\x1b[1Gend", "end"),
            ("\x1b]8;;javascript:x\x07link\x1b]0;title\x1b\\\x1b[2J\x1b[>4;1m\x00\x07", "link"),
        ];
        for (output, expected) in cases {
            for size in [1, 2, 3, 4, usize::MAX] {
                let mut terminal = Terminal::default();
                output.as_bytes().chunks(size).for_each(|chunk| terminal.write(chunk));
                assert_eq!(terminal.take_lines() + &terminal.open_line(), expected, "{output:?} by {size}");
            }
        }
    }

    #[test]
    fn an_endless_line_is_handed_over_in_parts() {
        let mut terminal = Terminal::default();
        terminal.write(&[b'x'; 3 * MAX_LINE_CHARS + 1]);
        assert_eq!((terminal.take_lines().len(), terminal.open_line().len()), (3 * MAX_LINE_CHARS, 1));
    }
}
