//! The table of jobs, in which a long run of like ones can take a single line.

use std::io;

use zzz_api::reply::Job;
use zzz_core::id::JobId;
use zzz_core::state::State;
use zzz_core::words::counted;

use crate::table::{self, Column};
use crate::terminal::Out;

const COLUMNS: [Column; 8] = [
    Column::number("ID"),
    Column::text("STATE"),
    Column::text("DETAIL").minor(),
    Column::elastic("QUEUE").minor(),
    Column::number("RAN").minor(),
    Column::number("AGO").minor(),
    Column::elastic("NAME"),
    Column::elastic("COMMAND"),
];

const SHORTEST_RUN: u64 = 6;
/// So that a million jobs take no more memory than this many.
const ROWS_IN_TABLE: usize = 1000;

pub type Row = [String; 8];

pub struct Listing {
    collapses: bool,
    rows: Vec<Row>,
    run: Option<Run>,
}

/// Jobs that are listed one after another, and whose rows differ only in their times, their numbers and their arguments.
struct Run {
    first: JobId,
    last: JobId,
    count: u64,
    /// No more than it takes to know that the run is long.
    rows: Vec<Row>,
    /// The latest row, with the name and the command cut to what they all start with.
    common: Row,
}

impl Listing {
    pub fn new(collapses: bool) -> Self {
        Self { collapses, rows: Vec::new(), run: None }
    }

    pub fn add(&mut self, out: &mut Out, job: &Job, row: Row) -> io::Result<()> {
        let may_join = self.collapses && job.state != State::Running;
        match &mut self.run {
            Some(run) if may_join && is_like(&run.rows[0], &row) => run.add(job.id, row),
            _ => {
                self.close_run();
                self.run = Some(Run { first: job.id, last: job.id, count: 1, rows: vec![row.clone()], common: row });
            }
        }
        if self.rows.len() < ROWS_IN_TABLE { Ok(()) } else { table::print(out, &COLUMNS, self.rows.drain(..)) }
    }

    pub fn end(mut self, out: &mut Out) -> io::Result<()> {
        self.close_run();
        table::print(out, &COLUMNS, self.rows).and_then(|()| out.flush())
    }

    fn close_run(&mut self) {
        let Some(Run { first, last, count, rows, common }) = self.run.take() else { return };
        let [_, state, detail, queue, _, ago, name, command] = common;
        if count < SHORTEST_RUN {
            return self.rows.extend(rows);
        }
        let detail =
            if detail.is_empty() { counted(count, "job") } else { format!("{}, {detail}", counted(count, "job")) };
        // A dash would make it a range, which has other jobs in it if there are gaps.
        let between = if last.0 - first.0 + 1 == count { '-' } else { '…' };
        self.rows.push([format!("{first}{between}{last}"), state, detail, queue, String::new(), ago, name, command]);
    }
}

impl Run {
    fn add(&mut self, id: JobId, row: Row) {
        let ([.., ago, name, command], [.., its_ago, its_name, its_command]) = (&mut self.common, &row);
        ago.clone_from(its_ago);
        for (common, other) in
            [(name, its_name), (command, its_command)].into_iter().filter(|(ours, theirs)| **ours != **theirs)
        {
            let shared =
                common.trim_end_matches('…').chars().zip(other.chars()).take_while(|(ours, theirs)| ours == theirs);
            *common = shared.map(|(ours, _)| ours).chain(['…']).collect();
        }
        (self.last, self.count) = (id, self.count + 1);
        if (self.rows.len() as u64) < SHORTEST_RUN {
            self.rows.push(row);
        }
    }
}

fn is_like(one: &Row, other: &Row) -> bool {
    let likeness = |[_, state, detail, queue, _, _, name, command]: &Row| {
        let program = command.split(' ').next().map(String::from);
        (state.clone(), detail.clone(), queue.clone(), name.replace(|c: char| c.is_ascii_digit(), ""), program)
    };
    likeness(one) == likeness(other)
}
