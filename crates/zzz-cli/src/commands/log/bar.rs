//! What a job that is being followed says of its progress, as the last line of a terminal.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use zzz_api::Client;
use zzz_api::request::List;
use zzz_core::id::JobId;
use zzz_core::state::State;

const REDRAW: Duration = Duration::from_millis(200);

pub struct Bar {
    client: Client,
    id: JobId,
    drawn: Option<ProgressBar>,
    looked: Instant,
}

impl Bar {
    pub fn on_terminal(client: Client, id: JobId) -> Option<Self> {
        io::stderr().is_terminal().then(|| Self { client, id, drawn: None, looked: Instant::now() })
    }

    /// Words that start with "N of M" or "N/M" get a bar.
    pub fn update(&mut self) {
        if self.looked.elapsed() < REDRAW {
            return;
        }
        self.looked = Instant::now();
        let page = self.client.list_if_running(&List::of_job(self.id)).ok().flatten();
        let job = page.and_then(|mut page| page.jobs.pop());
        let Some(words) = job.filter(|job| job.state == State::Running).and_then(|job| job.progress) else {
            return self.clear();
        };
        let spaced = words.replacen('/', " of ", 1);
        let share = match spaced.split(' ').take(3).collect::<Vec<_>>()[..] {
            [done, "of", all] => done.parse().ok().zip(all.parse().ok()),
            _ => None,
        };
        let template = if share.is_some() { "{bar:30} {wide_msg}" } else { "{wide_msg}" };
        let bar = self.drawn.get_or_insert_with(|| ProgressBar::new(0));
        if let Ok(style) = ProgressStyle::with_template(template) {
            bar.set_style(style);
        }
        if let Some((done, all)) = share {
            bar.update(|state| {
                state.set_len(all);
                state.set_pos(done);
            });
        }
        bar.set_message(words);
    }

    pub fn clear(&mut self) {
        if let Some(bar) = self.drawn.take() {
            bar.finish_and_clear();
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.clear();
    }
}
