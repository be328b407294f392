//! What a page is rendered from.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{Markup, html};
use serde::de::DeserializeOwned;
use zzz_api::brief::between;
use zzz_api::{Client, Error, Fault, FaultKind};

use crate::site::Site;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Load,
    /// Of a page that is open, whose log has a stream of its own.
    Update,
}

pub struct Visit<'a> {
    pub client: &'a Client,
    pub now: Timestamp,
    pub may_act: bool,
    pub occasion: Occasion,
    query: &'a str,
    zone: TimeZone,
}

impl<'a> Visit<'a> {
    pub fn new(site: &'a Site, query: &'a str, occasion: Occasion) -> Self {
        let (client, may_act) = (&site.client, !site.settings.is_read_only);
        Self { client, now: Timestamp::now(), may_act, occasion, query, zone: TimeZone::system() }
    }

    pub fn query<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(read_query(self.query)?)
    }

    pub fn local(&self, time: Timestamp, format: &str) -> String {
        time.to_zoned_datetime(self.zone.clone()).strftime(format).to_string()
    }

    /// Without the date, if that is today's.
    pub fn clock(&self, time: Timestamp) -> Markup {
        let is_same = |format| self.local(time, format) == self.local(self.now, format);
        let format = if is_same("%F") {
            "%T"
        } else if is_same("%Y") {
            "%b %-d %T"
        } else {
            "%F %T"
        };
        self.time(time, &self.local(time, format))
    }

    /// In a schedule's own zone, so that they agree with its expression. The last says which zone that is.
    pub fn times_in(&self, zone: Option<&str>, times: &[Timestamp]) -> Vec<Markup> {
        let zone = zone.and_then(|name| TimeZone::get(name).ok()).unwrap_or_else(|| self.zone.clone());
        let mut day = self.now.to_zoned_datetime(zone.clone()).date();
        let show = |(place, &time): (usize, &Timestamp)| {
            let there = time.to_zoned_datetime(zone.clone());
            let date = match std::mem::replace(&mut day, there.date()) {
                before if before == there.date() => "",
                _ if between(self.now, time).as_secs() > 180 * 86_400 => "%b %-d %Y ",
                _ => "%a %b %-d ",
            };
            let (clock, zone) =
                (if there.second() == 0 { "%R" } else { "%T" }, if place + 1 == times.len() { " %Z" } else { "" });
            self.time(time, &there.strftime(&[date, clock, zone].concat()).to_string())
        };
        times.iter().enumerate().map(show).collect()
    }

    /// `3m ago`, or `in 2h`.
    pub fn relative(&self, time: Timestamp) -> Markup {
        let seconds = between(time.min(self.now), time.max(self.now)).as_secs();
        let units = [(2 * 86_400, 86_400, 'd'), (2 * 3600, 3600, 'h'), (120, 60, 'm')];
        let (_, length, unit) = units.into_iter().find(|&(least, ..)| seconds >= least).unwrap_or((0, 1, 's'));
        let span = format!("{}{unit}", (seconds + length / 2) / length);
        self.time(time, &if time > self.now { format!("in {span}") } else { format!("{span} ago") })
    }

    fn time(&self, time: Timestamp, text: &str) -> Markup {
        html! { time datetime=(format_args!("{time:.0}")) title=(self.local(time, "%F %T %Z")) { (text) } }
    }
}

/// A field that a form has left empty is not given.
pub fn read_query<T: DeserializeOwned>(query: &str) -> Result<T, Fault> {
    let given: Vec<_> =
        query.split('&').filter(|it| it.split_once('=').is_some_and(|(_, it)| !it.is_empty())).collect();
    serde_urlencoded::from_str(&given.join("&"))
        .map_err(|error| FaultKind::Invalid.with(format_args!("this address does not read: {error}")))
}
