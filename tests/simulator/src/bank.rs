//! The payment services. A request waits here until the world has it served, or its time is up.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Poll;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use proviso_gate::services::{Failure, Transport};
use proviso_policy::value::{Outgoing, Response};
use proviso_store::Clock;

use crate::clock::FakeClock;
use crate::dice::Dice;

/// As in the manifest.
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Bank {
    clock: FakeClock,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    inbox: Vec<Request>,
    /// The cents of each payment, by the proposal that it names.
    paid: BTreeMap<String, Vec<i64>>,
    /// The status with which each idempotency key was first answered.
    keys: BTreeMap<String, u16>,
}

struct Request {
    body: serde_json::Value,
    key: Option<String>,
    deadline: Timestamp,
    answer: Arc<OnceLock<Result<Response, Failure>>>,
}

#[derive(Clone, Copy, Debug)]
pub enum Mood {
    Pays,
    Declines,
    IsUnreachable,
    IsBusy,
    FailsBeforePaying,
    FailsAfterPaying,
    PaysAndLosesTheAnswer,
}

impl Bank {
    pub fn new(clock: FakeClock) -> Self {
        Self { clock, books: Mutex::default() }
    }

    pub fn paid(&self) -> BTreeMap<String, Vec<i64>> {
        self.books.lock().unwrap().paid.clone()
    }

    pub fn has_paid(&self, proposal: &str) -> bool {
        self.books.lock().unwrap().paid.contains_key(proposal)
    }

    /// Serves one request, whose sender may have crashed since.
    pub fn serve(&self, dice: &mut Dice, is_calm: bool) -> Option<Mood> {
        use Mood::*;
        let books = &mut *self.books.lock().unwrap();
        books.inbox.retain(|request| self.clock.now() < request.deadline);
        let at = (!books.inbox.is_empty()).then(|| dice.index(books.inbox.len()))?;
        let request = books.inbox.remove(at);
        let moods = [
            (12, Pays),
            (2, Declines),
            (1, IsUnreachable),
            (1, IsBusy),
            (1, FailsBeforePaying),
            (1, FailsAfterPaying),
            (2, PaysAndLosesTheAnswer),
        ];
        let mood = if is_calm { Pays } else { dice.pick(&moods) };
        let status = |status| Ok(Response { status, body: "{}".to_owned(), ..Response::default() });
        let answer = match mood {
            Pays => status(books.settle(&request, 200)),
            Declines => status(books.settle(&request, 402)),
            IsUnreachable => Err(Failure::NotSent("it cannot be reached".to_owned())),
            IsBusy => status(429),
            FailsBeforePaying => status(500),
            FailsAfterPaying | PaysAndLosesTheAnswer => {
                books.settle(&request, 200);
                status(500)
            }
        };
        if !matches!(mood, PaysAndLosesTheAnswer) {
            request.answer.get_or_init(|| answer);
        }
        Some(mood)
    }
}

impl Books {
    /// Pays if `status` is 200, unless the request's key has been answered before.
    fn settle(&mut self, request: &Request, status: u16) -> u16 {
        if let Some(first) = request.key.as_ref().and_then(|key| self.keys.get(key)) {
            return *first;
        }
        self.keys.extend(request.key.clone().map(|key| (key, status)));
        if status == 200 {
            let proposal = request.body["proposal"].as_str().unwrap().to_owned();
            self.paid.entry(proposal).or_default().push(request.body["cents"].as_i64().unwrap());
        }
        status
    }
}

#[async_trait]
impl Transport for Bank {
    async fn send(
        &self,
        request: &Outgoing,
        header: Option<(&str, &str)>,
    ) -> Result<Response, Failure> {
        let (deadline, answer) = (self.clock.now() + TIMEOUT, Arc::new(OnceLock::new()));
        self.books.lock().unwrap().inbox.push(Request {
            body: serde_json::from_str(request.body.as_ref().unwrap().text()).unwrap(),
            key: header.filter(|_| request.service == "card").map(|(_, key)| key.to_owned()),
            deadline,
            answer: answer.clone(),
        });
        poll_fn(|_| match answer.get() {
            Some(answer) => Poll::Ready(answer.clone()),
            None if self.clock.now() >= deadline => {
                Poll::Ready(Err(Failure::Unanswered("it did not answer".to_owned())))
            }
            None => Poll::Pending,
        })
        .await
    }
}
