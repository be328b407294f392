//! Writing messages: those of `send-mail`, zzz's own notices, and bounces.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use mail_builder::MessageBuilder;
use mail_builder::headers::content_type::ContentType;
use mail_builder::headers::raw::Raw;
use mail_builder::mime::MimePart;
use zzz_api::reply::Unreached;
use zzz_core::routine::{Addresses, SendMail};
use zzz_core::words::{grouped, joined};

use super::Message;
use super::message::{is_utf16, pieces};
use crate::attempt::lasting;

pub fn mail(mail: &SendMail, body: Vec<u8>, attached: &[PathBuf], max_size: usize) -> Result<Message> {
    let too_large = || lasting(format_args!("the message is over the limit of {} bytes", grouped(max_size as u64)));
    let (mut files, mut room) = (Vec::new(), max_size);
    for path in attached.iter().chain(&mail.enclose) {
        let mut content = Vec::new();
        let read = File::open(path).and_then(|file| file.take(room as u64 + 1).read_to_end(&mut content));
        let length = read.map_err(|why| lasting(format_args!("cannot read {}: {why}", path.display())))?;
        room = room.checked_sub(length).ok_or_else(too_large)?;
        files.push((path, content));
    }
    if mail.raw {
        let whole = files.first().map_or(&body, |(_, content)| content);
        return Message::check(whole).map(|()| Message::parse(whole)).map_err(lasting);
    }
    if is_utf16(&body) {
        return Err(lasting("its body is in UTF-16; save it as UTF-8"));
    }
    let mut builder = MessageBuilder::new().text_body(String::from_utf8_lossy(&body));
    for (path, content) in files {
        builder = builder.attachment(
            media_type(path),
            one_line(&path.file_name().unwrap_or_default().to_string_lossy()),
            content,
        );
    }
    let mut message = finish(builder, mail.subject.as_deref())?;
    let list = |lists: &[Addresses]| joined(lists.iter().map(|it| header_form(&it.written)), ", ");
    message.add_if_missing("To", || list(&mail.to));
    if !mail.cc.is_empty() {
        message.add_if_missing("Cc", || list(&mail.cc));
    }
    if message.to_bytes().len() > max_size { Err(too_large()) } else { Ok(message) }
}

pub fn notice(to: &[String], subject: &str, text: &str) -> Result<Message> {
    let mut message = finish(MessageBuilder::new().text_body(text), Some(subject))?;
    message.add_if_missing("To", || to.join(", "));
    message.add_if_missing("Auto-Submitted", || "auto-generated".into());
    Ok(message)
}

/// A delivery status notification, as in RFC 3464, with the headers of the `original`.
pub fn bounce(to: &str, problems: &[Unreached], original: &Message, kept_as: &str) -> Result<Message> {
    let host = crate::host_name();
    let list = joined(problems.iter().map(|it| format!("  {}: {}\n", it.address, it.why)), "");
    let text = format!("zzz on {host} could not deliver your message to:\n\n{list}\nIt is kept as {kept_as}.\n");
    let status = |Unreached { address, why }: &Unreached| {
        let why: String = why.chars().map(|c| if c.is_ascii() { c } else { '?' }).collect();
        format!("\nFinal-Recipient: rfc822; {address}\nAction: failed\nStatus: 5.0.0\nDiagnostic-Code: smtp; {why}\n")
    };
    let report = format!("Reporting-MTA: dns; {host}\n{}", joined(problems.iter().map(status), ""));
    let parts = vec![
        MimePart::new("text/plain", text),
        MimePart::new("message/delivery-status", report).transfer_encoding("7bit"),
        MimePart::new("text/rfc822-headers", String::from_utf8_lossy(&original.fields.concat()).into_owned()),
    ];
    let body = MimePart::new(ContentType::new("multipart/report").attribute("report-type", "delivery-status"), parts);
    let builder = MessageBuilder::new().header("To", Raw::new(to)).header("Auto-Submitted", Raw::new("auto-replied"));
    finish(builder.body(body), Some("Undelivered mail"))
}

/// Its date and its id are left for delivery to add, as for any message.
fn finish(builder: MessageBuilder<'_>, subject: Option<&str>) -> Result<Message> {
    let builder = subject.into_iter().fold(builder, |builder, subject| builder.subject(one_line(subject)));
    let mut message = Message::parse(&builder.write_to_vec()?);
    ["Date", "Message-ID"].into_iter().for_each(|name| message.remove(name));
    Ok(message)
}

/// Of a list of addresses. Each owner's name that is not ASCII is encoded.
pub fn header_form(written: &str) -> String {
    let encoded = |entry: &str| {
        let (name, rest) = entry.rsplit_once('<').filter(|(name, _)| !name.is_ascii())?;
        let (address, after) = rest.split_once('>')?;
        let built = MessageBuilder::new().to((name.trim().trim_matches('"'), address.trim())).write_to_vec().ok()?;
        Some(format!(" {}{after}", Message::parse(&built).text("To")?))
    };
    joined(pieces(written, ",;:").map(|entry| encoded(entry).unwrap_or(entry.into())), "").trim_start().into()
}

/// As RFC 2047 has it.
pub fn subject_form(written: &str) -> String {
    finish(MessageBuilder::new(), Some(written)).ok().and_then(|built| built.text("Subject")).unwrap_or(written.into())
}

fn one_line(text: &str) -> String {
    joined(text.split(char::is_control).filter(|piece| !piece.is_empty()), " ")
}

/// For what a reader would show in place. It goes by the name for any other.
fn media_type(path: &Path) -> &'static str {
    match path.extension().unwrap_or_default().to_ascii_lowercase().as_encoded_bytes() {
        b"txt" | b"log" | b"md" => "text/plain",
        b"csv" => "text/csv",
        b"html" | b"htm" => "text/html",
        b"pdf" => "application/pdf",
        b"png" => "image/png",
        b"jpg" | b"jpeg" => "image/jpeg",
        _ => "application/octet-stream",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_in_a_list_is_encoded_by_itself() {
        for list in ["a@x.test, Jörg <j@x.test>", "Zoë <a@x.test>, \"Ö, J\" <j@x.test>", "us: a@x.test, Ö <j@x.test>;"]
        {
            let form = header_form(list);
            assert!(form.is_ascii(), "{form}");
            assert_eq!(zzz_core::address::parse_list(form.as_bytes()).unwrap(), ["a@x.test", "j@x.test"]);
        }
    }
}
