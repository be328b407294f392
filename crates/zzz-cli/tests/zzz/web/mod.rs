//! `zzz web`: the dashboard, the API and metrics.

mod access;
mod api;
mod browser;
mod contract;
mod live;
mod metrics;
mod pages;

use serde_json::Value;

use crate::sandbox::{Output, Sandbox, Up, eventually};

/// Every page but those of one job, schedule or service.
const SECTIONS: [&str; 8] = ["/", "/jobs", "/schedules", "/services", "/queues", "/mail", "/nodes", "/trace"];

struct Web<'a> {
    sandbox: &'a Sandbox,
    server: Up,
    origin: String,
    token: String,
}

#[derive(Debug)]
struct Answer {
    status: u16,
    /// In lower case.
    head: String,
    body: String,
}

impl Answer {
    fn of(curl: Output) -> Self {
        let text = curl.ok();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Self { status: head.split(' ').nth(1).unwrap().parse().unwrap(), head: head.to_lowercase(), body: body.into() }
    }

    #[track_caller]
    fn ok(self) -> String {
        assert_eq!(self.status, 200, "{self:?}");
        self.body
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    fn is(self, status: u16, part: &str) {
        assert!(self.status == status && (self.body.contains(part) || self.head.contains(part)), "{self:?}");
    }
}

impl<'a> Web<'a> {
    /// A token file must be named `token`.
    fn start(sandbox: &'a Sandbox, flags: &str) -> Self {
        let server = Up::start(sandbox, &format!("exec $Z web {flags}"));
        let url = eventually("its URL", || sandbox.read("up.out").strip_suffix('\n').map(String::from));
        let (origin, token) = url.split_once("/?token=").unwrap_or((url.trim_end_matches('/'), ""));
        let token = if token.is_empty() { sandbox.read("token").trim().into() } else { token.into() };
        Self { sandbox, server, origin: origin.into(), token }
    }

    /// With no token, unless the arguments have it.
    fn curl(&self, path: &str, arguments: &[&str]) -> Answer {
        let mut curl = self.sandbox.program("curl");
        curl.args(["-sSig", "--path-as-is"]).args(arguments).arg(format!("{}{path}", self.origin));
        Answer::of(Output::of(curl.spawn().unwrap()))
    }

    fn ask(&self, path: &str, arguments: &[&str]) -> Answer {
        self.curl(path, &[&["--oauth2-bearer", &self.token], arguments].concat())
    }

    fn get(&self, path: &str) -> Answer {
        self.ask(path, &[])
    }

    fn post(&self, path: &str, body: impl ToString) -> Answer {
        self.ask(path, &["--data-raw", &body.to_string()])
    }
}
