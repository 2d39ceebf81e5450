//! A running `proviso serve`, and a client for it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use reqwest::header::HeaderMap;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::runtime::Runtime;

use super::Project;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

const PATIENCE: Duration = Duration::from_secs(120);

/// Waits until `probe` gives something.
#[track_caller]
pub fn until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

impl Project {
    /// A token for the manifest's agent.
    pub fn token(&self, name: &str, roles: &str) -> String {
        self.cli(&["token", "create", name, "--role", roles]).exits(0).out.trim().to_owned()
    }

    pub fn serve(&self, args: &[&str]) -> Node {
        Node::start(self.command(&[&["serve", "--listen", "127.0.0.1:0"], args].concat()))
    }
}

/// It is killed when it is dropped.
pub struct Node {
    pub url: String,
    child: Child,
    log: NamedTempFile,
    client: reqwest::Client,
}

impl Node {
    pub fn start(mut command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let child = command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        let client = reqwest::Client::builder().no_proxy().timeout(PATIENCE);
        let client = client.redirect(reqwest::redirect::Policy::none()).build().unwrap();
        let mut node = Self { url: String::new(), child, log, client };
        BufReader::new(node.child.stdout.take().unwrap()).read_line(&mut node.url).unwrap();
        let url = node.url.trim().strip_prefix("listening on ").map(str::to_owned);
        node.url = url.unwrap_or_else(|| panic!("it did not start:\n{}", node.log()));
        node
    }

    pub fn call(&self, method: &str, path: &str) -> Call {
        Call(self.client.request(method.parse().unwrap(), format!("{}{path}", self.url)))
    }

    pub fn get(&self, token: &str, path: &str) -> Reply {
        self.call("GET", path).bearer(token).send()
    }

    pub fn post(&self, token: &str, path: &str, body: impl ToString) -> Reply {
        self.call("POST", path).bearer(token).json(body).send()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for it to end.
    pub fn exit_code(&mut self) -> Option<i32> {
        until("the server ends", || self.child.try_wait().unwrap()).code()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    /// Waits for a line of the log with this message.
    #[track_caller]
    pub fn logs(&self, message: &str) -> Value {
        until(message, || {
            let log = self.log();
            let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            lines.find(|line| line["message"] == message)
        })
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            let log = self.log();
            log.lines().rev().take(10).for_each(|line| eprintln!("server: {line}"));
        }
    }
}

#[must_use]
pub struct Call(reqwest::RequestBuilder);

impl Call {
    pub fn bearer(self, token: &str) -> Self {
        Self(self.0.bearer_auth(token))
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self(self.0.header(name, value))
    }

    pub fn body(self, media_type: &str, body: impl ToString) -> Self {
        Self(self.0.header("content-type", media_type).body(body.to_string()))
    }

    pub fn bytes(self, body: Vec<u8>) -> Self {
        Self(self.0.body(body))
    }

    pub fn json(self, body: impl ToString) -> Self {
        self.body("application/json", body)
    }

    pub fn try_send(self) -> reqwest::Result<Reply> {
        RUNTIME.block_on(async {
            let response = self.0.send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Ok(Reply { status, headers, text: response.text().await? })
        })
    }

    #[track_caller]
    pub fn send(self) -> Reply {
        self.try_send().unwrap()
    }

    pub fn stream(self) -> Stream {
        Stream(RUNTIME.block_on(async { self.0.send().await }).unwrap(), Vec::new())
    }
}

/// An answer that is still arriving.
pub struct Stream(reqwest::Response, Vec<u8>);

impl Stream {
    /// All of it so far, once that has `text` or has ended.
    pub fn until(&mut self, text: &str) -> String {
        while !String::from_utf8_lossy(&self.1).contains(text) {
            let Some(chunk) = RUNTIME.block_on(self.0.chunk()).unwrap() else { break };
            self.1.extend(chunk);
        }
        String::from_utf8_lossy(&self.1).into_owned()
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    /// The JSON of a 200.
    #[track_caller]
    pub fn ok(self) -> Value {
        serde_json::from_str(&self.is(200).text).unwrap()
    }

    /// Asserts that it is a problem with this status, whose detail has this in it.
    #[track_caller]
    pub fn problem(&self, status: u16, detail: &str) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        let problem: Value = serde_json::from_str(&self.text).unwrap();
        assert_eq!(problem["status"], status);
        super::has(&problem["detail"], detail);
        problem
    }
}
