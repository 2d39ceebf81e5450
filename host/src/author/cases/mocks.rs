//! The services of one case. No request of a case leaves the process.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use proviso_gate::services::{Failure, Transport};
use proviso_policy::value::{Body, Decimal, Outgoing, Response, to_json_text};
use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::expect::differs;

/// An answer. Each is given once, in order, but the last that fits is given again and again.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Canned {
    method: Option<String>,
    path: Option<String>,
    tool: Option<String>,
    /// For a tool, its `isError`.
    #[serde(default)]
    error: bool,
    status: Option<u16>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    body: Option<Box<RawValue>>,
    /// The request arrives, and no answer comes back.
    #[serde(default)]
    drop: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Expected {
    service: Option<String>,
    method: Option<String>,
    path: Option<String>,
    tool: Option<String>,
    /// Fields that it must have. A form's are strings.
    #[serde(default)]
    body: BTreeMap<String, Json>,
}

#[derive(Clone)]
pub(super) struct Mocks(Arc<Mutex<State>>);

struct State {
    canned: BTreeMap<String, Vec<Canned>>,
    sent: Vec<Outgoing>,
    unanswered: Vec<String>,
}

fn fits(wanted: &Option<String>, found: &str) -> bool {
    wanted.as_ref().is_none_or(|wanted| wanted == found)
}

impl Mocks {
    pub fn new(canned: BTreeMap<String, Vec<Canned>>) -> Self {
        Self(Arc::new(Mutex::new(State { canned, sent: Vec::new(), unanswered: Vec::new() })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The requests that had no answer, and how the effects differ from `expected`.
    pub fn failures(&self, expected: Option<&[Expected]>) -> Vec<String> {
        let State { sent, unanswered, .. } = &*self.state();
        let mut failures = unanswered.clone();
        let Some(expected) = expected else { return failures };
        if expected.len() != sent.len() {
            let all = to_json_text(&Vec::from_iter(sent.iter().map(Outgoing::to_string)));
            failures.push(format!("`sent` has {}, but these were sent: {all}", expected.len()));
            return failures;
        }
        for ((expected, sent), number) in expected.iter().zip(sent).zip(1..) {
            let differences = expected.differences(sent).into_iter();
            failures.extend(differences.map(|how| format!("request {number} of `sent`: {how}")));
        }
        failures
    }
}

#[async_trait]
impl Transport for Mocks {
    async fn send(&self, request: &Outgoing, _: Option<(&str, &str)>) -> Result<Response, Failure> {
        let mut state = self.state();
        state.sent.push(request.clone());
        state.answer(request)
    }

    async fn read(&self, request: &Outgoing) -> Result<Response, Failure> {
        self.state().answer(request)
    }
}

impl State {
    fn answer(&mut self, request: &Outgoing) -> Result<Response, Failure> {
        let answers = self.canned.entry(request.service.clone()).or_default();
        let fitting: Vec<_> = (0..answers.len())
            .filter(|at| {
                fits(&answers[*at].method, &request.method)
                    && fits(&answers[*at].path, &request.path)
                    && fits(&answers[*at].tool, &request.path)
            })
            .collect();
        let Canned { status, error, headers, body, drop, .. } = match fitting[..] {
            [last] => answers[last].clone(),
            [first, ..] => answers.remove(first),
            [] => {
                self.unanswered.push(format!("`services` has no answer to {request}"));
                return Err(Failure::Unanswered(
                    "the case has no answer to this request".to_owned(),
                ));
            }
        };
        if drop {
            return Err(Failure::Unanswered(format!(
                "service `{}` did not answer",
                request.service
            )));
        }
        Ok(Response {
            status: status.unwrap_or(if error { Response::TOOL_ERROR } else { 200 }),
            headers: headers
                .into_iter()
                .map(|(name, value)| (name.to_lowercase(), value))
                .collect(),
            body: body.map_or("{}".to_owned(), |body| body.get().to_owned()),
        })
    }
}

impl Expected {
    fn differences(&self, sent: &Outgoing) -> Vec<String> {
        let body: Json = match &sent.body {
            Some(Body::Json(text)) => serde_json::from_str(text).unwrap_or_default(),
            Some(Body::Form(text)) => form_urlencoded::parse(text.as_bytes()).collect(),
            None => Json::Null,
        };
        let parts = [
            ("service", &self.service, &sent.service),
            ("method", &self.method, &sent.method),
            ("path", &self.path, &sent.path),
            ("tool", &self.tool, &sent.path),
        ];
        let parts = parts.into_iter().filter_map(|(part, expected, found)| {
            differs(part, expected.as_ref(), Some(found), PartialEq::eq)
        });
        let fields = self.body.iter().filter_map(|(field, expected)| {
            differs(&format!("body.{field}"), Some(expected), Some(&body[field]), is_same)
        });
        parts.chain(fields).collect()
    }
}

/// Numbers compare by value, so 5 is 5.00.
fn is_same(expected: &Json, found: &Json) -> bool {
    let decimal = |json: &Json| json.as_number()?.to_string().parse::<Decimal>().ok();
    expected == found || decimal(expected).is_some_and(|number| Some(number) == decimal(found))
}
