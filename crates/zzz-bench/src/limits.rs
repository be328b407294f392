//! Every limit in `docs/limits.md`, from both sides. `tables/limits.txt` has the rows.

use anyhow::{Result, ensure};

use crate::peers::Bench;
use crate::report::Report;
use crate::report::Target::AtMost;
use crate::table::{self, Row};
use crate::trial::{Cost, Trial};

const KEYS: [&str; 8] = ["at", "past", "says", "gives", "make", "try", "then", "untried"];
const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/limits.md");
const MOST_SECONDS_TO_REFUSE: f64 = 5.0;
const MOST_SECONDS: f64 = 60.0;
const MOST_MEGABYTES: f64 = 2048.0;
const WORST_SHOWN: usize = 3;

pub fn both_sides(bench: &Bench, report: &mut Report) -> Result<()> {
    let rows = table::read("limits.txt", &KEYS)?;
    let manual = std::fs::read_to_string(MANUAL)?;
    for what in manual.lines().filter_map(|line| line.strip_prefix("| ")?.split(" | ").next()).skip(1) {
        ensure!(rows.iter().any(|row| row.heading == what), "the manual's limit on \"{what}\" has no row");
    }
    let (mut all, mut refusals) = (Vec::new(), Vec::new());
    for row in rows.iter().filter(|row| row.is_wanted()) {
        if let Some(reason) = row.get("untried") {
            report.remark(&row.title(), &format!("not tried: {}", reason.replace('\n', " ")));
            continue;
        }
        let at = row.number("at")?;
        let past = if row.get("past").is_some() { row.number("past")? } else { at + 1 };
        let sides = [("at", accepted(bench, row, at)), ("past", beyond(bench, row, past))];
        let figures = sides.each_ref().map(|(side, cost)| match cost {
            Ok(cost) => format!("{side} it {:.2} s, {:.0} MB", cost.cpu_seconds, cost.megabytes),
            Err(error) => {
                eprintln!("{}, {side} the limit: {error:#}", row.title());
                format!("wrong {side} it")
            }
        });
        report.verdict(&row.title(), figures, sides.iter().all(|(_, cost)| cost.is_ok()));
        let [at, past] = sides.map(|(side, cost)| cost.ok().map(|cost| (format!("{}, {side} it", row.title()), cost)));
        refusals.extend(past.clone().filter(|_| row.get("says").is_some()));
        all.extend(at.into_iter().chain(past));
    }
    worst(report, "Slowest refusal, CPU seconds", &refusals, |cost| cost.cpu_seconds, MOST_SECONDS_TO_REFUSE);
    worst(report, "Slowest, CPU seconds", &all, |cost| cost.cpu_seconds, MOST_SECONDS);
    worst(report, "Largest, MB", &all, |cost| cost.megabytes, MOST_MEGABYTES);
    Ok(())
}

/// With `gives`, it must also print that number.
fn accepted(bench: &Bench, row: &Row, size: u64) -> Result<Cost> {
    let trial = Trial::prepare(bench, row, size)?;
    let outcome = trial.run(row.text("try")?)?;
    ensure!(outcome.is_success, "it is refused: {}", outcome.last_words());
    if row.get("gives").is_some() {
        let (given, wanted) = (outcome.stdout.trim(), row.number("gives")?);
        ensure!(given == wanted.to_string(), "it gives {given:.80}, and not {wanted}");
    }
    if let Some(script) = row.get("then") {
        let after = trial.run(script)?;
        ensure!(after.is_success, "it is accepted, but does not work: {}", after.last_words());
    }
    Ok(outcome.cost)
}

/// What is cut or waits gives no more than it does at the limit. All else is refused.
fn beyond(bench: &Bench, row: &Row, size: u64) -> Result<Cost> {
    if row.get("gives").is_some() {
        return accepted(bench, row, size);
    }
    let (trial, words) = (Trial::prepare(bench, row, size)?, row.text("says")?);
    let before = trial.contents()?;
    let outcome = trial.run(row.text("try")?)?;
    ensure!(!outcome.is_success, "it is accepted");
    let is_named = [&outcome.stderr, &outcome.stdout].iter().any(|said| said.replace(',', "").contains(words));
    ensure!(is_named, "the refusal does not say \"{words}\": {}", outcome.last_words());
    ensure!(trial.contents()? == before, "it is refused, but something has been added");
    Ok(outcome.cost)
}

fn worst(report: &mut Report, measure: &str, costs: &[(String, Cost)], figure: fn(&Cost) -> f64, most: f64) {
    let mut figures: Vec<_> = costs.iter().map(|(title, cost)| (title, figure(cost))).collect();
    figures.sort_by(|(_, one), (_, other)| other.total_cmp(one));
    for (title, figure) in figures.into_iter().take(WORST_SHOWN) {
        report.amount(&format!("{measure} ({title})"), figure, AtMost(most));
    }
}
