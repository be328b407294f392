//! The `every` form: a name, its times, a job, and its policies.

use std::time::Duration;

use zzz_calendar::When;

use super::Problem;
use super::form::{Form, flag, parsed, parsed_by, positive_duration, word};
use super::job::{JobReader, check_size};
use super::untaken::Untaken;
use crate::schedule::{Overlap, Schedule};

pub const SCHEDULE_OPTIONS: [&str; 7] =
    ["tz", "catch-up", "overlap", "jitter", "expect-success", "on-overdue", "every-node"];
/// The options of a job that mean nothing for one that is run again and again.
pub const NOT_FOR_SCHEDULES: [&str; 6] = ["name", "at", "after", "after-any-end", "key", "merge"];

/// A job's options may stand on the schedule or on its job.
pub fn read(form: &Form<'_>, mut options: Untaken<'_>, reader: &mut JobReader<'_>) -> Option<Schedule> {
    let [name, expression, job_form] = form.arguments[..] else {
        let expected =
            r#"expected a name, its times and one job, as in (every "nightly" "30 2 * * *" (run "./report"))"#;
        reader.problems.add(Problem::at(form.head, expected));
        return None;
    };
    let (name, when) = (reader.problems.note(parsed(name)), reader.problems.note(parsed::<When>(expression)));
    let zone = options.take("tz", reader, |value, _| parsed_by(value, zzz_calendar::zone));
    let catch_up = options.take("catch-up", reader, |value, _| parsed(value)).unwrap_or_default();
    let overlap = options.take("overlap", reader, |value, _| parsed(value)).unwrap_or_default();
    let is_on_every_node = options.take("every-node", reader, |value, _| match overlap {
        Overlap::Queue => {
            Err(Problem::at(value, "runs on every node cannot wait their turn; choose another `:overlap`"))
        }
        _ => flag(value),
    });
    let jitter = options.take("jitter", reader, |value, _| match when {
        Some(When::Boot) => Err(Problem::at(value, "`@reboot` has no time to be spread around")),
        _ => positive_duration(value),
    });
    let expect_success = options.take("expect-success", reader, |value, _| Ok(positive_duration(value)));
    let on_overdue = options.take("on-overdue", reader, |value, reader| match expect_success {
        None => Err(Problem::at(value, "it needs `:expect-success`, to say when that is")),
        Some(_) => Ok(reader.lone_handler(value).inspect(|job| check_size(value, job, reader.problems))),
    });
    let on_overdue = on_overdue.flatten();
    let expect_success: Option<Duration> = expect_success
        .and_then(|read| reader.problems.note(read.map_err(|problem| problem.of_option("expect-success"))));

    let job = options.standing_job(job_form, "schedule", &SCHEDULE_OPTIONS, &NOT_FOR_SCHEDULES, reader)?;
    let expression = word(expression).ok()?.split_whitespace().collect::<Vec<_>>().join(" ");
    Some(Schedule {
        name: name?,
        when: when?,
        expression,
        zone,
        job,
        catch_up,
        overlap,
        jitter,
        expect_success,
        on_overdue,
        is_on_every_node: is_on_every_node.is_some(),
    })
}
