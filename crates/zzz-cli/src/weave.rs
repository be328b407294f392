//! Several logs as one stream of whole lines, in the order in which they were written.
//!
//! It reads from disk at its reader's pace, so a reader that stalls costs no memory and holds up no service.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::time::{Duration, Instant};

use console::{Color, Style};
use zzz_core::id::JobId;
use zzz_core::name::Name;
use zzz_core::time::Time;
use zzz_core::units::Size;
use zzz_process::output::{Origin, Piece, Reader, Stream};

use crate::terminal::local;

/// Taken from one log in one round, so that a flood from one service hides no other.
const SHARE: usize = 64 << 10;
/// A round ends once its lines take up this much.
const ROUND_BYTES: usize = 1 << 20;
/// A longer line is broken.
const MAX_LINE_BYTES: usize = 1 << 20;
/// The start of a line is shown after this long without its end, since it may be a prompt.
pub const LINE_PATIENCE: Duration = Duration::from_millis(500);
const COLOURS: [Color; 5] = [Color::Cyan, Color::Yellow, Color::Green, Color::Magenta, Color::Blue];

pub struct Line {
    pub at: Time,
    /// None for a remark of zzz's own.
    pub service: Option<Name>,
    pub stream: Stream,
    /// Without its newline.
    pub text: Vec<u8>,
}

impl Line {
    pub fn remark(at: Time, text: String) -> Self {
        Self { at, service: None, stream: Stream::Stderr, text: text.into_bytes() }
    }
}

/// A job, and the path of one of its steps or none.
pub type Run = (JobId, String);
/// A service, or one run of a schedule.
type Key = (Name, Option<Run>);

#[derive(Default)]
pub struct Weave {
    strands: BTreeMap<Key, Strand>,
    /// Where the last round had to stop.
    next: Option<Key>,
    colours: BTreeMap<Name, Color>,
    pub width: usize,
}

struct Strand {
    reader: Reader,
    /// For each stream, a line that has begun.
    begun: [Option<Begun>; 2],
    may_have_grown: bool,
    /// Its job has ended, so it goes once it has been read.
    is_whole: bool,
}

struct Begun {
    /// Of its latest piece.
    origin: Origin,
    since: Instant,
    text: Vec<u8>,
}

impl Weave {
    pub fn has(&self, name: &Name) -> bool {
        self.strands.contains_key(&(name.clone(), None))
    }

    pub fn add(&mut self, name: Name, reader: Reader) {
        self.add_strand((name, None), reader);
    }

    pub fn add_run(&mut self, schedule: Name, job: Run, reader: Reader) {
        self.add_strand((schedule, Some(job)), reader);
    }

    fn add_strand(&mut self, key: Key, reader: Reader) {
        let colour = COLOURS[self.colours.len() % COLOURS.len()];
        self.colours.entry(key.0.clone()).or_insert(colour);
        self.strands.entry(key).or_insert(Strand {
            reader,
            begun: Default::default(),
            may_have_grown: true,
            is_whole: false,
        });
    }

    pub fn end_run(&mut self, schedule: Name, job: Run) {
        if let Some(run) = self.strands.get_mut(&(schedule, Some(job))) {
            (run.is_whole, run.may_have_grown) = (true, true);
        }
    }

    /// Nothing watches their logs.
    pub fn look_at_runs(&mut self) {
        self.strands.iter_mut().filter(|((_, job), _)| job.is_some()).for_each(|(_, run)| run.may_have_grown = true);
    }

    pub fn has_runs(&self) -> bool {
        self.strands.keys().any(|(_, job)| job.is_some())
    }

    /// With no name, any may have.
    pub fn has_grown(&mut self, name: Option<&Name>) {
        match name {
            Some(name) => {
                if let Some(strand) = self.strands.get_mut(&(name.clone(), None)) {
                    strand.may_have_grown = true;
                }
            }
            None => self.strands.values_mut().for_each(|strand| strand.may_have_grown = true),
        }
    }

    pub fn is_behind(&self) -> bool {
        self.next.is_some() || self.strands.values().any(|strand| strand.may_have_grown)
    }

    pub fn has_begun_line(&self) -> bool {
        self.strands.values().any(|strand| strand.begun.iter().any(Option::is_some))
    }

    /// One round of reading. A line that has not ended is given too, once it is older than `patience`.
    pub fn read(&mut self, mut lines: Vec<Line>, patience: Duration) -> Vec<Line> {
        let (mut cost, first) = (0, self.next.take());
        for (key @ (name, _), strand) in
            self.strands.range_mut((first.map_or(Bound::Unbounded, Bound::Included), Bound::Unbounded))
        {
            if cost >= ROUND_BYTES {
                self.next = Some(key.clone());
                break;
            }
            let before = lines.len();
            strand.read(name, if strand.is_whole { Duration::ZERO } else { patience }, &mut lines);
            cost += lines[before..].iter().map(|line| size_of::<Line>() + name.len() + line.text.len()).sum::<usize>();
        }
        self.strands.retain(|_, strand| !strand.is_whole || strand.may_have_grown);
        lines.sort_by_key(|line| line.at);
        let widths = lines.iter().filter_map(|line| line.service.as_ref()).map(|name| name.chars().count());
        self.width = widths.fold(self.width, usize::max);
        lines
    }

    /// What goes before a line: its time, and whose it is.
    pub fn label(&self, line: &Line) -> String {
        let colour = line.service.as_ref().and_then(|name| self.colours.get(name)).copied();
        let style = colour.map_or_else(|| Style::new().for_stderr().bold(), |colour| Style::new().fg(colour));
        let (time, name) = (local(line.at.into(), "%T%.3f"), line.service.as_deref().unwrap_or("zzz"));
        format!("{} ", style.apply_to(format_args!("{time} {name:width$} |", width = self.width)))
    }
}

impl Strand {
    fn read(&mut self, name: &Name, patience: Duration, lines: &mut Vec<Line>) {
        let line = |Begun { origin, text, .. }| Line {
            at: Time(origin.at),
            service: Some(name.clone()),
            stream: origin.stream,
            text,
        };
        let (begun, mut taken) = (&mut self.begun, 0);
        let mut take = |piece: Piece<'_>| {
            match piece {
                _ if taken >= SHARE => return Err(io::ErrorKind::WouldBlock.into()),
                Piece::Cut(bytes) => {
                    lines.extend(begun.iter_mut().filter_map(Option::take).map(line));
                    lines.push(Line::remark(
                        Time(0),
                        format!("{name}: {} of its output was rotated away before it could be shown", Size(bytes)),
                    ));
                }
                Piece::Output(origin, bytes) => {
                    taken += bytes.len();
                    let begun = &mut begun[usize::from(origin.stream == Stream::Stderr)];
                    lines.extend(begun.take_if(|earlier| earlier.origin.attempt != origin.attempt).map(line));
                    for part in bytes.split_inclusive(|&byte| byte == b'\n') {
                        let open =
                            begun.get_or_insert_with(|| Begun { origin, since: Instant::now(), text: Vec::new() });
                        open.origin = origin;
                        open.text.extend(part.strip_suffix(b"\n").unwrap_or(part));
                        if part.ends_with(b"\n") || open.text.len() >= MAX_LINE_BYTES {
                            lines.extend(begun.take().map(line));
                        }
                    }
                }
            }
            Ok(())
        };
        if self.may_have_grown {
            self.may_have_grown =
                self.reader.read(&mut take).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        }
        let is_overdue = |begun: &mut Begun| !self.may_have_grown && begun.since.elapsed() >= patience;
        lines.extend(self.begun.iter_mut().filter_map(|begun| begun.take_if(is_overdue)).map(line));
    }
}
