//! An HTTP service on loopback, which answers as a closure says and remembers what it was sent.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Seen {
    /// As in `POST /path?query`.
    pub line: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Seen {
    /// For the call of a tool, its arguments.
    pub fn form(&self) -> BTreeMap<String, String> {
        if let Ok(call) = serde_json::from_str::<Value>(&self.body) {
            return serde_json::from_value(call["params"]["arguments"].clone()).unwrap_or_default();
        }
        form_urlencoded::parse(self.body.as_bytes()).into_owned().collect()
    }

    fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let head = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
        let headers = head.iter().skip(1).filter_map(|line| line.split_once(": "));
        let headers: BTreeMap<_, _> =
            headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let mut body = vec![0; headers.get("content-length").map_or(Some(0), |n| n.parse().ok())?];
        reader.read_exact(&mut body).ok()?;
        let line = head.first()?.strip_suffix(" HTTP/1.1")?.to_owned();
        Some(Self { line, headers, body: String::from_utf8(body).ok()? })
    }
}

#[derive(Clone)]
pub struct Answer {
    pub status: u16,
    headers: String,
    pub body: String,
}

impl Answer {
    pub fn new(status: u16, body: Value) -> Self {
        Self::text(status, &body.to_string())
    }

    pub fn text(status: u16, body: &str) -> Self {
        Self { status, headers: String::new(), body: body.to_owned() }
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }
}

pub struct Service {
    address: SocketAddr,
    seen: Arc<Mutex<Vec<Seen>>>,
    stopped: Arc<AtomicBool>,
}

impl Service {
    /// With no answer, the connection is closed. Each request has a thread, so `answer` may block.
    pub fn start(answer: impl Fn(&Seen) -> Option<Answer> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let service = Self { address, seen: Arc::default(), stopped: Arc::default() };
        let (seen, stopped) = (service.seen.clone(), service.stopped.clone());
        let serve = Arc::new(move |mut stream: TcpStream| {
            let request = Seen::read(&stream)?;
            seen.lock().unwrap().push(request.clone());
            let Answer { status, headers, body } = answer(&request)?;
            // With no length, so that a limit on size has to count.
            let text = format!("HTTP/1.1 {status} -\r\n{headers}Connection: close\r\n\r\n{body}");
            stream.write_all(text.as_bytes()).ok()
        });
        thread::spawn(move || {
            let open = listener.incoming().take_while(|_| !stopped.load(Ordering::SeqCst));
            for stream in open.flatten() {
                let serve = serve.clone();
                thread::spawn(move || serve(stream));
            }
        });
        service
    }

    /// Gives these in order, and then closes every connection.
    pub fn answering(answers: impl IntoIterator<Item = Option<Answer>>) -> Self {
        let answers = Mutex::new(Vec::from_iter(answers).into_iter());
        Self::start(move |_| answers.lock().unwrap().next()?)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn lines(&self) -> Vec<String> {
        self.seen().into_iter().map(|seen| seen.line).collect()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        // Wakes the listener.
        let _ = TcpStream::connect(self.address);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(300), "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}
