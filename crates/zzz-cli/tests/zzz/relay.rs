//! A real SMTP server for a sandbox to send to. It works in `relay/`, and outlives any kill of zzz's processes.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde::Deserialize;

use crate::sandbox::{Sandbox, eventually, free_port};

pub struct Relay<'a> {
    sandbox: &'a Sandbox,
    pub port: u16,
    mode: &'static str,
    process: Option<Child>,
}

#[derive(Debug, Deserialize)]
pub struct Mail {
    pub from: String,
    pub to: Vec<String>,
    pub data: String,
}

impl Mail {
    pub fn headers(&self, name: &str) -> Vec<String> {
        let head = self.data.split("\r\n\r\n").next().unwrap().replace("\r\n ", " ").replace("\r\n\t", " ");
        head.lines().filter_map(|line| Some(line.strip_prefix(name)?.strip_prefix(": ")?.into())).collect()
    }

    pub fn subject(&self) -> String {
        self.headers("Subject").concat()
    }

    /// Its parts as a mail reader has them, each after its file's name if it has one.
    pub fn decoded(&self, s: &Sandbox) -> String {
        s.write("to-read.eml", &self.data);
        s.shell(
            r#"python3 -c '
import email, sys
for part in email.message_from_binary_file(sys.stdin.buffer).walk():
    sys.stdout.buffer.write((part.get_filename() or "").encode() + (part.get_payload(decode=True) or b""))' <to-read.eml"#,
        )
        .ok()
        .replace("\r\n", "\n")
    }
}

impl<'a> Relay<'a> {
    /// It is in the settings, and does not answer yet.
    pub fn down(sandbox: &'a Sandbox, mode: &'static str) -> Self {
        let (port, scheme) = (free_port(), if mode == "implicit" { "smtps" } else { "smtp" });
        sandbox.write("relay/relay.py", include_str!("relay.py"));
        sandbox.configure(&format!(
            r#"(mail :relay "{scheme}://127.0.0.1:{port}" :me "me@example.test" :domain "box.test")"#
        ));
        Self { sandbox, port, mode, process: None }
    }

    pub fn plain(sandbox: &'a Sandbox) -> Self {
        Self::down(sandbox, "plain").started()
    }

    /// With a certificate from an authority that the settings name, and a login.
    pub fn secure(sandbox: &'a Sandbox, mode: &'static str) -> Self {
        let relay = Self::down(sandbox, mode);
        relay.certify("ca", "DNS:ca.test", "");
        relay.certify("cert", "IP:127.0.0.1", "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE");
        sandbox.write("relay/password", "open sesame");
        sandbox.write("password", "open sesame\r\n");
        let [ca, password] = ["relay/ca.pem", "password"].map(|name| sandbox.path(name));
        sandbox.configure(&format!(r#"(mail :ca-file {ca:?} :user "me" :password-file {password:?})"#));
        relay.started()
    }

    pub fn certify(&self, name: &str, subject: &str, options: &str) {
        let key = if name == "cert" { "key.pem".into() } else { format!("{name}.key") };
        let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        self.sandbox.shell(&format!("cd relay; {new} -subj /CN={name} -addext subjectAltName={subject} -keyout {key} -out {name}.pem {options}")).ok();
    }

    fn started(mut self) -> Self {
        self.start();
        self
    }

    pub fn start(&mut self) {
        self.stop();
        let mut python = Command::new("/usr/bin/python3");
        python.args(["relay.py", &self.port.to_string(), self.mode]).current_dir(self.sandbox.path("relay"));
        let process = self.process.insert(python.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        assert_eq!(BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "listening");
    }

    pub fn stop(&mut self) {
        self.process.take().into_iter().for_each(|mut process| _ = process.kill().and_then(|()| process.wait()));
    }

    pub fn mails(&self) -> Vec<Mail> {
        self.sandbox.read("relay/received").lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Once there are that many and nothing more is due, there must be no more.
    #[track_caller]
    pub fn exactly<const N: usize>(&self) -> [Mail; N] {
        eventually("the mail", || (self.mails().len() >= N).then_some(()));
        self.sandbox.zzz("wait").ok();
        let mails = self.mails();
        self.sandbox.write("relay/received", "");
        mails.try_into().unwrap()
    }

    pub fn count(&self, what: &str) -> usize {
        self.sandbox.read(&format!("relay/{what}")).lines().count()
    }
}

impl Drop for Relay<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}
