//! A stand-in for Stripe's refunds. It pays whatever it is asked to, so only an idempotency key
//! keeps a repeat from paying again.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::service::{Answer, Seen, Service};

pub const KEY: &str = "sk_test_loopback";

/// What becomes of one request.
#[derive(Clone, Copy, Debug)]
pub enum Fate {
    Served,
    /// Served after a wait, during which its key is in use.
    Delayed(Duration),
    /// The request is lost.
    Unheard,
    /// It is served, and the answer is lost.
    Unanswered,
    /// Turned away with this status before its key is looked at.
    TurnedAway(u16),
    /// A 500, which is kept under its key, and which does not say whether it paid.
    Broken {
        paid: bool,
    },
    /// A refund is made with this status.
    Status(&'static str),
}

#[derive(Clone, Debug)]
pub struct Refund {
    pub id: String,
    pub cents: i64,
    pub form: BTreeMap<String, String>,
}

#[derive(Default)]
struct Books {
    paid: Vec<Refund>,
    /// Each key's first body, and its answer once there is one.
    keys: HashMap<String, (String, Option<Answer>)>,
}

pub struct Stripe {
    pub service: Service,
    books: Arc<Mutex<Books>>,
}

impl Stripe {
    /// The first requests meet these fates, and the rest are served.
    pub fn new(fates: &[Fate]) -> Self {
        let fates = Mutex::new(Vec::from(fates).into_iter());
        Self::with(move || fates.lock().unwrap().next().unwrap_or(Fate::Served))
    }

    /// `fate` is called as each request arrives.
    pub fn with(fate: impl Fn() -> Fate + Send + Sync + 'static) -> Self {
        let books = Arc::<Mutex<Books>>::default();
        let shared = books.clone();
        let refund = move |request: &Seen| match fate() {
            Fate::Unheard => None,
            Fate::TurnedAway(status) => Some(error(status)),
            fate => {
                Some(serve(&shared, request, fate)).filter(|_| !matches!(fate, Fate::Unanswered))
            }
        };
        let service = Service::start(move |request| {
            if request.line.ends_with(" /mcp") {
                as_a_tool(request, &refund)
            } else {
                refund(request)
            }
        });
        Self { service, books }
    }

    pub fn paid(&self) -> Vec<Refund> {
        self.books.lock().unwrap().paid.clone()
    }

    pub fn cents(&self) -> Vec<i64> {
        self.paid().iter().map(|refund| refund.cents).collect()
    }

    /// As Stripe may after 24 hours.
    pub fn forget_keys(&self) {
        self.books.lock().unwrap().keys.clear();
    }
}

/// The same refunds, as the one tool of an MCP server.
fn as_a_tool(request: &Seen, refund: impl Fn(&Seen) -> Option<Answer>) -> Option<Answer> {
    let call: Value = serde_json::from_str(&request.body).unwrap_or_default();
    let result = match call["method"].as_str() {
        Some("initialize") => {
            json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "stripe", "version": "1"}})
        }
        Some("tools/list") => {
            json!({"tools": [{"name": "refund", "inputSchema": {"type": "object"}}]})
        }
        Some("tools/call") => {
            let (mut headers, line) = (request.headers.clone(), "POST /v1/refunds".to_owned());
            headers.insert("content-type".into(), "application/x-www-form-urlencoded".into());
            let body = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(request.form())
                .finish();
            match refund(&Seen { line, headers, body })? {
                broken if broken.status >= 500 => return Some(broken),
                answer => {
                    json!({"content": [{"type": "text", "text": answer.body}], "isError": answer.status != 200})
                }
            }
        }
        Some("server/discover") => {
            return Some(rpc(&call, "error", json!({"code": -32601, "message": "no such method"})));
        }
        _ => return Some(Answer::text(202, "")),
    };
    Some(rpc(&call, "result", result))
}

fn rpc(call: &Value, key: &str, value: Value) -> Answer {
    Answer::new(200, json!({"jsonrpc": "2.0", "id": call["id"], key: value}))
        .header("Content-Type", "application/json")
}

fn error(status: u16) -> Answer {
    Answer::new(status, json!({"error": {"message": "the request was not served"}}))
}

fn serve(books: &Mutex<Books>, request: &Seen, fate: Fate) -> Answer {
    let header = |name: &str| request.headers.get(name).map(String::as_str);
    let (form, key) = (request.form(), header("idempotency-key"));
    let cents = form.get("amount").and_then(|cents| cents.parse().ok()).unwrap_or(0);
    if header("authorization") != Some(&format!("Bearer {KEY}")) {
        return error(401);
    } else if request.line != "POST /v1/refunds" {
        return error(404);
    } else if header("content-type") != Some("application/x-www-form-urlencoded")
        || cents <= 0
        || !form.contains_key("payment_intent")
        || key.is_some_and(|key| key.len() > 255)
    {
        return error(400);
    }
    if let Some(key) = key {
        let keys = &mut books.lock().unwrap().keys;
        match keys.get(key) {
            Some((body, _)) if *body != request.body => return error(400),
            Some((_, Some(first))) => return first.clone(),
            Some((_, None)) => return error(409),
            None => keys.insert(key.to_owned(), (request.body.clone(), None)),
        };
    }
    if let Fate::Delayed(wait) = fate {
        std::thread::sleep(wait);
    }

    let mut books = books.lock().unwrap();
    let id = format!("re_{}", books.paid.len() + 1);
    let made = |status| Answer::new(200, json!({"id": id, "amount": cents, "status": status}));
    let (pays, answer) = match fate {
        Fate::Broken { paid } => (paid, error(500).header("Stripe-Should-Retry", "false")),
        Fate::Status(status) => (status != "failed", made(status)),
        _ => (true, made("succeeded")),
    };
    books.paid.extend(pays.then_some(Refund { id, cents, form }));
    books
        .keys
        .extend(key.map(|key| (key.to_owned(), (request.body.clone(), Some(answer.clone())))));
    answer
}
