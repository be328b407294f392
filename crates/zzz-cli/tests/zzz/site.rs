//! A web server on loopback that does whatever a test says.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: String,
    /// How many for this path came before.
    pub earlier: usize,
}

pub struct Site {
    pub url: String,
    pub host: String,
    seen: Arc<Mutex<Vec<Request>>>,
}

pub fn reply(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let (length, headers) =
        (body.as_ref().len(), headers.lines().map(|line| format!("{line}\r\n")).collect::<String>());
    [
        format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n").as_bytes(),
        body.as_ref(),
    ]
    .concat()
}

pub fn html(body: impl AsRef<[u8]>) -> Vec<u8> {
    reply(200, "Content-Type: text/html", body)
}

impl Site {
    pub fn serve(answer: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
        let (host, seen) = (listener.local_addr().unwrap().to_string(), Arc::<Mutex<Vec<Request>>>::default());
        let site = Self { url: format!("http://{host}"), host, seen: Arc::clone(&seen) };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (answer, seen) = (Arc::clone(&answer), Arc::clone(&seen));
                std::thread::spawn(move || {
                    let mut request = read(&stream)?;
                    let mut all = seen.lock().unwrap();
                    request.earlier = all.iter().filter(|it| it.path == request.path).count();
                    all.push(request.clone());
                    drop(all);
                    (&stream).write_all(&answer(&request)).ok()
                });
            }
        });
        site
    }

    pub fn requests(&self, start_of_path: &str) -> Vec<Request> {
        self.seen.lock().unwrap().iter().filter(|request| request.path.starts_with(start_of_path)).cloned().collect()
    }
}

/// Asked to be a proxy, it answers in the place of every site.
fn read(mut stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let lines: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let [method, path, _] = lines.first()?.split(' ').collect::<Vec<_>>()[..] else { return None };
    if method == "CONNECT" {
        return stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok().and_then(|()| read(stream));
    }
    let headers: HashMap<_, _> = lines
        .iter()
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        .collect();
    let mut body = String::new();
    reader
        .take(headers.get("content-length").map_or(0, |length| length.parse().unwrap()))
        .read_to_string(&mut body)
        .ok()?;
    Some(Request { method: method.into(), path: path.into(), headers, body, earlier: 0 })
}
