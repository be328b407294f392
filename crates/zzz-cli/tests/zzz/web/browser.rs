//! Headless Chromium, driven over a pipe by its DevTools protocol.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Web;
use crate::sandbox::PATIENCE;

const FLAGS: &str = "--headless --remote-debugging-pipe --user-data-dir=chromium --no-first-run --disable-gpu \
    --disable-background-networking --disable-component-update --disable-sync --disable-quic --disable-breakpad \
    --disable-dev-shm-usage --window-size=1280,900 '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'";

pub struct Browser {
    chromium: Child,
    messages: Receiver<Value>,
    session: Value,
    calls: u64,
    origin: String,
    /// What pages have asked. Each was answered with yes.
    pub dialogs: Vec<String>,
    /// Exceptions in scripts, and breaches of the content security policy.
    pub complaints: Vec<String>,
}

impl Browser {
    /// On the first page, by the printed URL.
    pub fn on(web: &Web<'_>) -> Self {
        // Chromium will not have a sandbox as root.
        let flags = format!("{FLAGS} {}", if rustix::process::geteuid().is_root() { "--no-sandbox" } else { "" });
        let mut shell = web.sandbox.program("bash");
        shell.args(["-c", &format!("exec chromium {flags} 3<&0 4>&1 </dev/null &>chromium.log")]);
        shell.env("PATH", std::env::var_os("PATH").unwrap()).env("TMPDIR", web.sandbox.root.path());
        let (mut chromium, (tell, messages)) = (shell.stdin(Stdio::piped()).spawn().unwrap(), mpsc::channel());
        let mut said = BufReader::new(chromium.stdout.take().unwrap()).split(0).map_while(Result::ok);
        std::thread::spawn(move || said.try_for_each(|it| tell.send(serde_json::from_slice(&it).unwrap_or_default())));
        let (origin, dialogs, complaints) = (web.origin.clone(), Vec::new(), Vec::new());
        let mut browser = Self { chromium, messages, session: Value::Null, calls: 0, origin, dialogs, complaints };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].take();
        browser.session =
            browser.call("Target.attachToTarget", json!({ "targetId": tab, "flatten": true }))["sessionId"].take();
        ["Page.enable", "Runtime.enable", "Log.enable"]
            .into_iter()
            .for_each(|method| _ = browser.call(method, json!({})));
        browser.open(&format!("/?token={}", web.token));
        browser
    }

    fn send(&mut self, method: &str, params: Value) -> u64 {
        self.calls += 1;
        let mut message = json!({ "id": self.calls, "method": method, "params": params, "sessionId": self.session });
        message.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        self.chromium.stdin.as_mut().unwrap().write_all(format!("{message}\0").as_bytes()).unwrap();
        self.calls
    }

    /// Null if it has failed, as any may while a page is being left.
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        loop {
            let mut message = self.messages.recv_timeout(PATIENCE).expect("Chromium does not answer");
            let details = &message["params"];
            match message["method"].as_str() {
                None if message["id"] == id => return message["result"].take(),
                Some("Page.javascriptDialogOpening") => {
                    self.dialogs.push(details["message"].as_str().unwrap().into());
                    self.send("Page.handleJavaScriptDialog", json!({ "accept": true }));
                }
                Some("Runtime.exceptionThrown") => self.complaints.push(details.to_string()),
                Some("Log.entryAdded") if details["entry"]["source"] == "security" => {
                    self.complaints.push(details.to_string());
                }
                _ => {}
            }
        }
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({ "expression": script, "returnByValue": true }))["result"]["value"].take()
    }

    #[track_caller]
    pub fn until(&mut self, condition: &str) {
        let began = Instant::now();
        while self.evaluate(&format!("Boolean({condition})")) != true {
            assert!(began.elapsed() < PATIENCE, "gave up waiting for {condition}, on:\n{}", self.text("body"));
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn go_to(&mut self, path: &str) {
        self.evaluate("window.isOld = true");
        self.call("Page.navigate", json!({ "url": format!("{}{path}", self.origin) }));
        self.until("!window.isOld && document.readyState === 'complete'");
    }

    /// Returns once the page has had its first update.
    pub fn open(&mut self, path: &str) {
        self.go_to(path);
        self.sees("#pulse", "live");
    }

    pub fn text(&mut self, selector: &str) -> String {
        self.evaluate(&format!("{}.textContent", find(selector))).as_str().unwrap_or_default().into()
    }

    #[track_caller]
    pub fn sees(&mut self, selector: &str, text: &str) {
        self.until(&format!("{}.textContent.includes({})", find(selector), json!(text)));
    }

    /// With the mouse, so it must be visible.
    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.until(&format!("{}.checkVisibility()", find(selector)));
        let spot = "it.scrollIntoView({block: 'center'}); const box = it.getBoundingClientRect(); \
            return [box.x + 5, box.y + box.height / 2]";
        let at = self.evaluate(&format!("((it) => {{ {spot} }})(document.querySelector({}))", json!(selector)));
        for kind in ["mousePressed", "mouseReleased"] {
            self.call(
                "Input.dispatchMouseEvent",
                json!({ "type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": 1 }),
            );
        }
    }

    /// A line break is Enter.
    pub fn press(&mut self, keys: &str) {
        for key in keys.chars() {
            let (name, text, code) = if key == '\n' { ("Enter".into(), '\r', 13) } else { (key.to_string(), key, 0) };
            self.call(
                "Input.dispatchKeyEvent",
                json!({ "type": "keyDown", "key": name, "text": text, "windowsVirtualKeyCode": code }),
            );
            self.call("Input.dispatchKeyEvent", json!({ "type": "keyUp", "key": name }));
        }
    }
}

fn find(selector: &str) -> String {
    format!("document.querySelector({})?", json!(selector))
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.chromium.kill().and_then(|()| self.chromium.wait());
        assert!(self.complaints.is_empty() || std::thread::panicking(), "{:#?}", self.complaints);
    }
}
