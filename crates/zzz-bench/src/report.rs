//! The table of results, in Markdown, and the medians that go into it.

use std::time::Instant;

use anyhow::{Result, ensure};

pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    /// Shown for comparison.
    None,
}

pub struct Report {
    missed: u32,
}

impl Report {
    pub fn begin() -> Self {
        println!("| Measure | Measured | Beside | Result | Target |\n|---|---|---|---|---|");
        Self { missed: 0 }
    }

    /// `unit` follows both figures.
    pub fn ratio(&mut self, measure: &str, unit: &str, ours: f64, (peer, theirs): (&str, f64), target: Target) {
        let figures = [format!("{}{unit}", figure(ours)), format!("{peer} {}{unit}", figure(theirs))];
        self.row(measure, figures, ours / theirs, target);
    }

    pub fn amount(&mut self, measure: &str, amount: f64, target: Target) {
        self.row(measure, Default::default(), amount, target);
    }

    /// For what is right or wrong, whatever its figures.
    pub fn verdict(&mut self, measure: &str, [ours, theirs]: [String; 2], is_met: bool) {
        self.missed += u32::from(!is_met);
        println!(
            "| {measure} | {ours} | {theirs} | {} |",
            if is_met { "holds | holds" } else { "fails | holds MISSED" }
        );
    }

    pub fn remark(&self, measure: &str, remark: &str) {
        println!("| {measure} | {remark} |  |  |  |");
    }

    fn row(&mut self, measure: &str, [ours, theirs]: [String; 2], result: f64, target: Target) {
        let (target, is_met) = match target {
            Target::AtLeast(least) => (format!("≥ {least}"), result >= least),
            Target::AtMost(most) => (format!("≤ {most}"), result <= most),
            Target::None => (String::new(), true),
        };
        self.missed += u32::from(!is_met);
        println!(
            "| {measure} | {ours} | {theirs} | {} | {target}{} |",
            figure(result),
            if is_met { "" } else { " MISSED" }
        );
    }

    pub fn end(self) -> Result<()> {
        ensure!(self.missed == 0, "targets missed: {}", self.missed);
        Ok(())
    }
}

fn figure(number: f64) -> String {
    match number {
        0.0 => "0".into(),
        ..100.0 => format!("{number:.2}"),
        _ => format!("{number:.0}"),
    }
}

pub fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let began = Instant::now();
    work().map(|()| began.elapsed().as_secs_f64())
}

/// The median of each measure. They take turns, so that drift in the machine's speed falls on all alike.
pub fn medians<const N: usize>(rounds: usize, mut measures: [&mut dyn FnMut() -> Result<f64>; N]) -> Result<[f64; N]> {
    let mut samples = [(); N].map(|()| Vec::new());
    for _ in 0..rounds {
        for (measure, samples) in measures.iter_mut().zip(&mut samples) {
            samples.push(measure()?);
        }
    }
    Ok(samples.map(median))
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
