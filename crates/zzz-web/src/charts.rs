//! Bars over time, in SVG. Sizes are attributes, since the content security policy allows no inline style.

use jiff::Timestamp;
use maud::{Markup, html};
use zzz_api::brief::between;
use zzz_api::reply::Period;
use zzz_api::request::Span;
use zzz_core::words::{counted, grouped, joined};

use crate::visit::Visit;
use crate::widgets::seconds;

/// How many labels the time axis has.
const TICKS: usize = 4;

/// Its name, which the style sheet knows, and its value.
type Series = (&'static str, fn(&Period) -> f64);

struct Chart<'a> {
    title: &'a str,
    summary: String,
    /// From the bottom up, each with its height above the one before.
    series: &'a [Series],
    /// Of the value axis.
    top: f64,
    top_label: String,
    explain: fn(&Period) -> String,
}

pub fn throughput(visit: &Visit<'_>, periods: &[Period], span: Span) -> Markup {
    const SERIES: [Series; 3] = [
        ("failed", |it| (it.failed + it.interrupted) as f64),
        ("succeeded", |it| it.succeeded as f64),
        ("cancelled", |it| it.cancelled as f64),
    ];
    let ended = |it: &Period| it.succeeded + it.failed + it.interrupted + it.cancelled;
    let most = periods.iter().map(ended).max().unwrap_or(0).max(1);
    let step = 10_u64.pow(most.ilog10());
    let top = most.div_ceil(step) * step;
    let summary = format!("{} ended", counted(periods.iter().map(ended).sum::<u64>(), "job"));
    let explain =
        |it: &Period| joined(SERIES.map(|(name, value)| format!("{} {name}", grouped(value(it) as u64))), ", ");
    Chart { title: "Throughput", summary, series: &SERIES, top: top as f64, top_label: grouped(top), explain }
        .draw(visit, periods, span)
}

pub fn waiting(visit: &Visit<'_>, periods: &[Period], span: Span) -> Markup {
    const SERIES: [Series; 2] = [
        ("mean", |it| it.mean_wait_seconds.unwrap_or(0.0)),
        ("longest", |it| (it.longest_wait_seconds.unwrap_or(0.0) - it.mean_wait_seconds.unwrap_or(0.0)).max(0.0)),
    ];
    let longest = periods.iter().filter_map(|it| it.longest_wait_seconds).reduce(f64::max);
    let summary = longest.map_or("nothing has waited".into(), |longest| format!("{} at most", seconds(longest)));
    // So that a few milliseconds do not look like a backlog.
    let top = longest.unwrap_or(0.0).max(1.0);
    let explain = |it: &Period| match it.mean_wait_seconds.zip(it.longest_wait_seconds) {
        Some((mean, longest)) => format!("{} in the mean, {} at most", seconds(mean), seconds(longest)),
        None => "no job".into(),
    };
    Chart { title: "Waiting to start", summary, series: &SERIES, top, top_label: seconds(top), explain }
        .draw(visit, periods, span)
}

impl Chart<'_> {
    fn draw(&self, visit: &Visit<'_>, periods: &[Period], span: Span) -> Markup {
        let format = match span {
            Span::Hour | Span::Day => "%R",
            Span::Week => "%a %R",
            Span::Month => "%b %-d",
        };
        let when = |period: &Period| visit.local(period.start, format);
        html! {
            figure.card.chart {
                figcaption {
                    h3 { (self.title) } span.faint { (self.summary) }
                    span.legend { @for (name, _) in self.series { span data-state=(name) { (name) } } }
                }
                span.scale { (self.top_label) }
                svg role="img" aria-label={ (self.title) ": " (self.summary) }
                    viewBox={ "0 0 " (periods.len()) " 100" } preserveAspectRatio="none" {
                    @for (place, period) in periods.iter().enumerate() {
                        g {
                            title { (when(period)) ": " ((self.explain)(period)) }
                            rect.column x=(place) y="0" width="1" height="100" {}
                            (self.stack(place, period))
                        }
                    }
                }
                div.axis {
                    @for tick in 0..TICKS { span { (periods.get(periods.len() * tick / TICKS).map(when).unwrap_or_default()) } }
                }
            }
        }
    }

    fn stack(&self, place: usize, period: &Period) -> Markup {
        let values = self.series.iter().map(|(name, value)| (name, value(period))).filter(|(_, value)| *value > 0.0);
        // One failure among thousands is still seen.
        let bars = values.scan(100.0, |y, (name, value)| {
            let height = (value / self.top * 100.0).max(2.0).min(*y);
            *y -= height;
            Some((name, *y, height))
        });
        html! {
            @for (name, y, height) in bars {
                rect data-state=(name) x={ (place) ".12" } width="0.76" y=(format_args!("{y:.1}")) height=(format_args!("{height:.1}")) {}
            }
        }
    }
}

/// The stretch of time that the bars of a timeline share.
#[derive(Clone, Copy)]
pub struct Timeline {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Timeline {
    pub fn bar(self, state: &str, start: Timestamp, end: Timestamp) -> Markup {
        let whole = between(self.start, self.end).as_secs_f64().max(1e-3);
        let share = |from, to| between(from, to).as_secs_f64() / whole * 100.0;
        let width = share(start, end).clamp(0.6, 100.0);
        let x = share(self.start, start).min(100.0 - width);
        html! {
            svg.bar aria-hidden="true" {
                rect data-state=(state) x=(format_args!("{x:.2}%")) width=(format_args!("{width:.2}%")) height="100%" rx="2" {}
            }
        }
    }
}
