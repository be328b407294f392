//! The mail that has not been delivered, and why.

use maud::{Markup, html};
use zzz_api::reply::{Mail, MailPage, Unreached};
use zzz_api::request::MailQuery;
use zzz_core::units::Size;
use zzz_core::words::counted;

use super::ROWS;
use crate::controls::{Action, Controls};
use crate::frame::Page;
use crate::visit::{Result, Visit};
use crate::widgets::{badge, empty, job_link, link, pager, prose};

const MOST_RECIPIENTS: usize = 5;

pub fn show(visit: &Visit<'_>) -> Result<Page> {
    let (query, controls) = (MailQuery { limit: Some(ROWS), ..visit.query()? }, Controls::new(visit, "job"));
    let MailPage { mail, next } = visit.client.mail(query)?;
    let table = html! {
        table {
            thead { tr {
                (controls.pick_all())
                th.number.minor { "Job" } th { "State" } th { "Message" }
                @for heading in ["Size", "Added", "Next try"] { th.number.minor { (heading) } }
            } }
            tbody { @for mail in &mail { (row(visit, mail, controls)) } }
        }
    };
    let body = html! {
        h1 { "Mail" }
        @if !mail.is_empty() {
            (controls.form(&[Action::Retry, Action::Cancel], table, html! {}))
        } @else if next.is_some() {
            div.card { (empty("No mail among these jobs", "")) }
        } @else {
            div.card { (empty("No mail is waiting", "What `sendmail`, `send-mail` and `mail-me` could not yet deliver shows here.")) }
        }
        (pager(query.after.map(|_| ("Oldest", "/mail".into())), next.map(|id| ("Newer", link("/mail", [("after", id)])))))
    };
    Ok(Page::new("Mail", body))
}

fn row(visit: &Visit<'_>, Mail { id, state, added, due, delivery, why, .. }: &Mail, controls: Controls) -> Markup {
    let others = delivery.recipients.len().saturating_sub(MOST_RECIPIENTS) as u64;
    html! {
        tr id={ "job-" (id) } {
            (controls.pick(&id.to_string()))
            td.number.minor { (job_link(*id)) }
            td { (badge(state)) }
            td.prose {
                a.open href={ "/jobs/" (id) } { strong { (if delivery.subject.is_empty() { "No subject" } else { &delivery.subject }) } }
                @if !delivery.from.is_empty() { span.faint { " from " (delivery.from) } }
                @for Unreached { address, why } in delivery.recipients.iter().take(MOST_RECIPIENTS) {
                    small { "to " (address) @if !why.is_empty() { span.faint { ": " (why) } } }
                }
                @if others > 0 { small { "and " (counted(others, "other")) } }
                @if delivery.recipients.iter().all(|it| it.why.is_empty()) { small.faint { (prose(why)) } }
            }
            td.number.minor { @if delivery.size > 0 { (Size(delivery.size)) } }
            td.number.faint.minor { (visit.relative(*added)) }
            td.number.minor { @if let Some(due) = due { (visit.relative(*due)) } }
        }
    }
}
