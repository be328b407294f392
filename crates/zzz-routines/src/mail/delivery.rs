//! One attempt at one mail.
//!
//! The message is written once, and kept beside the checkpoint. That has what has become of each recipient, and is saved
//! as soon as the relay has answered. So a mail is repeated only if the attempt is lost between the two.

use std::collections::HashSet;
use std::fs;

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use zzz_api::reply::{self, Unreached};
use zzz_api::request::Letter;
use zzz_api::{FaultKind, mail_drop};
use zzz_core::bytes::Bytes;
use zzz_core::config::Relay;
use zzz_core::routine::Sender;
use zzz_core::units::About;
use zzz_core::words::joined;
use zzz_process::trap;
use zzz_store::durable;
use zzz_store::workspace::MAIL_STANDING;

use super::names::Names;
use super::relay::Verdict;
use super::{Message, Office, Route, compose, route};
use crate::attempt::{Attempt, Lasting, between, lasting, now, progress, say};

const MESSAGE: &str = "message.eml";

pub enum Draft {
    Ready(Envelope, Message),
    /// With the reason.
    NotNeeded(String),
}

/// Before any alias.
#[derive(Serialize, Deserialize)]
pub struct Envelope {
    pub from: String,
    pub to: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    id: String,
    began: Timestamp,
    envelope: Envelope,
    sent: HashSet<String>,
    refused: Vec<Unreached>,
    /// Those that its sender has been told of.
    bounced: HashSet<String>,
    /// It has failed for good, so another attempt is one that a person has asked for.
    is_closed: bool,
}

struct Delivery<'a> {
    office: &'a Office,
    attempt: &'a Attempt,
    record: Record,
    deferred: Vec<Unreached>,
}

impl Office {
    /// `draft` is called unless an earlier attempt has got past that.
    pub(super) fn deliver(&self, attempt: &Attempt, draft: impl FnOnce() -> Result<Draft>) -> Result<String> {
        self.take_in(attempt, draft)?.map_or_else(|| self.go_on(attempt), Ok)
    }

    /// Gives the reason if there is nothing to send.
    pub(super) fn take_in(&self, attempt: &Attempt, draft: impl FnOnce() -> Result<Draft>) -> Result<Option<String>> {
        if attempt.load::<Record>()?.is_some() {
            return Ok(None);
        }
        let (envelope, mut message) = match draft()? {
            Draft::Ready(envelope, message) => (envelope, message),
            Draft::NotNeeded(why) => return Ok(Some(why)),
        };
        let (id, began) = (durable::unique_name()?, now());
        let date = jiff::fmt::rfc2822::to_string(&began.to_zoned_datetime(TimeZone::system()))?;
        let domain = super::domain(&self.settings);
        ["Bcc", "Resent-Bcc"].into_iter().for_each(|name| message.remove(name));
        message.add_if_missing("From", || compose::header_form(&envelope.from).replace("<>", "MAILER-DAEMON"));
        message.add_if_missing("Date", || date);
        message.add_if_missing("Message-ID", || format!("<{id}@{domain}>"));
        durable::replace(&attempt.folder().join(MESSAGE), &message.to_bytes(), attempt.folder())?;
        let (sent, refused, bounced) = Default::default();
        attempt.save(&Record { id, began, envelope, sent, refused, bounced, is_closed: false }).map(|()| None)
    }

    pub(super) fn go_on(&self, attempt: &Attempt) -> Result<String> {
        let mut record: Record = attempt.load()?.context("its checkpoint is gone")?;
        if std::mem::take(&mut record.is_closed) {
            record.refused.clear();
        }
        let message = Message::parse(&fs::read(attempt.folder().join(MESSAGE)).context("cannot read the message")?);
        Delivery { office: self, attempt, record, deferred: Vec::new() }.run(message)
    }
}

impl Delivery<'_> {
    fn run(mut self, mut message: Message) -> Result<String> {
        let settings = &self.office.settings;
        let (names, route) = match Names::new(settings) {
            Ok(names) => (names, Ok(Route::of(settings))),
            // It then waits, is listed and is given up on as for any other trouble.
            Err(error) => (Names::without_aliases(settings), Err(format!("{error:#}"))),
        };
        let sender = self.record.envelope.from.parse::<Sender>().map_err(lasting)?.bare;
        let from = sender.as_deref().map(|address| names.sender(address));
        let mut pending = names.recipients(&self.record.envelope.to);
        pending.retain(|it| !self.record.sent.contains(it) && self.record.refused.iter().all(|no| no.address != *it));
        names.rewrite(&mut message);

        if !pending.is_empty() {
            progress(format_args!("sending to {}", pending.join(", ")));
            let handed = match &route {
                Err(why) => Err(anyhow!("{why}")),
                Ok(Route::Relay(relay)) => self.relay(relay, from.as_deref(), &mut pending, &message),
                Ok(Route::Sendmail(program)) => {
                    route::by_sendmail(program, from.as_deref(), &pending, &message.to_bytes())
                }
                Ok(Route::RootsDaemon(socket)) => {
                    let (from, message) = (from.clone().unwrap_or("<>".into()), Bytes(message.to_bytes()));
                    mail_drop::post(socket, Letter { from, to: pending.clone(), message, key: None })
                        .map(drop)
                        .map_err(Into::into)
                }
                Ok(Route::Nowhere) => Err(anyhow!(Route::lack(settings).unwrap_or_default())),
            };
            let verdict = match handed {
                Ok(()) => Verdict::Accepted,
                Err(error) if error.is::<Lasting>() => Verdict::Refused(error.to_string()),
                Err(error) => Verdict::Deferred(format!("{error:#}")),
            };
            self.hear(pending.into_iter().map(|address| (address, verdict.clone())))?;
        }
        self.give_up_if_due()?;
        self.post_standing(from, &message)?;
        // A bounce has no sender, so it gets none. Another user's job cannot reach the queue.
        if let Some(sender) = sender.filter(|_| matches!(route, Ok(Route::Relay(_) | Route::Sendmail(_)))) {
            self.bounce(&sender, &message)?;
        }
        self.conclude()
    }

    /// Takes out of `pending` those that the relay has answered for.
    fn relay(&mut self, relay: &Relay, from: Option<&str>, pending: &mut Vec<String>, message: &Message) -> Result<()> {
        let mut has_broken = false;
        while !pending.is_empty() {
            let (mut session, _turn) = self.office.session(relay, has_broken)?;
            let mut verdicts = Vec::new();
            if let Err(error) = session.send(from, pending, message, &mut verdicts) {
                // A relay hangs up after so many refusals, and would at the same place each time.
                let is_before_data = verdicts.len() < pending.len();
                let heard = pending.iter().cloned().zip(verdicts);
                let unwanted: Vec<_> = heard.filter(|(_, verdict)| *verdict != Verdict::Accepted).collect();
                pending.retain(|address| unwanted.iter().all(|(other, _)| other != address));
                let is_further = is_before_data && !unwanted.is_empty();
                self.hear(unwanted)?;
                // Otherwise once more, to learn whether the trouble is the relay's or this message's.
                if std::mem::replace(&mut has_broken, true) && !is_further {
                    return Err(error);
                }
                continue;
            }
            trap::reach("mail-accepted");
            let has_gone = verdicts.contains(&Verdict::Accepted);
            let (excess, answered): (Vec<_>, _) =
                pending.drain(..).zip(verdicts).partition(|(_, it)| has_gone && it.is_excess());
            pending.extend(excess.into_iter().map(|(address, _)| address));
            self.hear(answered)?;
            session.close();
        }
        Ok(())
    }

    fn hear(&mut self, verdicts: impl IntoIterator<Item = (String, Verdict)>) -> Result<()> {
        let (mut is_news, mut lines) = (false, Vec::new());
        for (address, verdict) in verdicts {
            is_news |= !matches!(verdict, Verdict::Deferred(_));
            match verdict {
                Verdict::Accepted => _ = self.record.sent.insert(address),
                Verdict::Deferred(why) => self.deferred.push(Unreached { address, why }),
                Verdict::Refused(why) => {
                    lines.push(format!("refused for {address}: {why}"));
                    self.record.refused.push(Unreached { address, why });
                }
            }
        }
        if is_news {
            self.attempt.save(&self.record)?;
        }
        lines.iter().for_each(say);
        Ok(())
    }

    fn give_up_if_due(&mut self) -> Result<()> {
        let limit = self.office.settings.give_up_after;
        if between(self.record.began, now()) < limit {
            return Ok(());
        }
        let expired =
            |Unreached { address, why }| (address, Verdict::Refused(format!("given up after {}: {why}", About(limit))));
        let deferred = std::mem::take(&mut self.deferred);
        self.hear(deferred.into_iter().map(expired))
    }

    /// For `mailq`. It is no checkpoint, since an attempt that only has a new excuse has got nowhere.
    fn post_standing(&self, from: Option<String>, message: &Message) -> Result<()> {
        let recipients = [&self.deferred[..], &self.record.refused].concat();
        if recipients.is_empty() {
            return Ok(());
        }
        let standing = reply::Delivery {
            from: from.unwrap_or("<>".into()),
            subject: message.text("Subject").unwrap_or_default(),
            size: message.to_bytes().len() as u64,
            recipients,
        };
        let folder = self.attempt.folder();
        Ok(durable::replace(&folder.join(MAIL_STANDING), &serde_json::to_vec(&standing)?, folder)?)
    }

    fn bounce(&mut self, sender: &str, message: &Message) -> Result<()> {
        let news: Vec<_> =
            self.record.refused.iter().filter(|it| !self.record.bounced.contains(&it.address)).cloned().collect();
        if news.is_empty() {
            return Ok(());
        }
        let kept_as = format!("job {}; `mailq` lists it", std::env::var("ZZZ_JOB").unwrap_or_default());
        let message = Bytes(compose::bounce(sender, &news, message, &kept_as)?.to_bytes());
        // So that it is queued once, whatever crashes.
        let key = format!("bounce-{}-{}", self.record.id, self.record.bounced.len()).parse().ok();
        match self.office.client.post(&Letter { from: "<>".into(), to: vec![sender.into()], message, key }) {
            Err(zzz_api::Error::Fault(fault)) if matches!(fault.kind, FaultKind::Refused | FaultKind::Invalid) => {
                say(format_args!("its bounce was refused: {}", fault.message));
            }
            posted => _ = posted?,
        }
        self.record.bounced.extend(news.into_iter().map(|problem| problem.address));
        self.attempt.save(&self.record)
    }

    fn conclude(mut self) -> Result<String> {
        let told = |problems: &[Unreached]| {
            joined(problems.iter().take(10).map(|it| format!("{}: {}", it.address, it.why)), "; ")
        };
        let mut sent = Vec::from_iter(&self.record.sent);
        sent.sort_unstable();
        let sent = format!("sent to {}", joined(sent, ", "));
        if !(self.record.sent.is_empty() || self.deferred.is_empty() && self.record.refused.is_empty()) {
            say(&sent);
        }
        if !self.deferred.is_empty() {
            bail!("deferred for {}", told(&self.deferred));
        } else if !self.record.refused.is_empty() {
            self.record.is_closed = true;
            self.attempt.save(&self.record)?;
            return Err(lasting(format_args!("undeliverable to {}", told(&self.record.refused))));
        }
        Ok(sent)
    }
}
