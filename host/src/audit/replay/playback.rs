//! Playing a run's recorded answers to its guest, for as long as it asks the same things.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use proviso_policy::value::{clip, document};
use proviso_policy::{Policy, Proposed, admit};
use proviso_sandbox::{Answer, Imports, Read, Sandbox, Start, Stopped};
use proviso_store::ledger::{self, Ended, Entry, Event, Logged, Prompt, Status};
use serde_json::{Value as Json, json};

use crate::run::{ended, recorded};

/// What the guest said, and what it was answered. A call that the run's end cut short has no answer.
type Call = (Json, Option<Answer>);

#[derive(Default)]
struct Tape {
    calls: VecDeque<Call>,
    played: usize,
    difference: Option<String>,
}

struct Playback {
    tape: Arc<Mutex<Tape>>,
    policy: Arc<Policy>,
    proposals: usize,
}

/// The number of calls that were the same, and the first difference.
pub(super) async fn play(
    sandbox: &Sandbox,
    start: Start,
    policy: &Arc<Policy>,
    entries: &[Entry],
) -> (usize, Option<String>) {
    let (calls, recorded) = record(entries);
    let tape = Arc::new(Mutex::new(Tape { calls, ..Tape::default() }));
    let playback = Playback { tape: tape.clone(), policy: policy.clone(), proposals: 0 };
    let ended = ended(sandbox.run(start, Box::new(playback)).await.0);

    let Tape { calls, played, difference } =
        std::mem::take(&mut *tape.lock().unwrap_or_else(PoisonError::into_inner));
    // Where the host or the clock ended the run, the record stops and the guest need not.
    let was_cut = recorded
        .as_ref()
        .is_none_or(|recorded| matches!(recorded.status, Status::Limit | Status::Interrupted));
    let difference = match (difference, calls.front()) {
        (Some(_), None) if was_cut => None,
        (Some(difference), _) => Some(difference),
        (None, Some((next, _))) => {
            Some(differ(&format!("call {}", played + 1), next, &json!(ended)))
        }
        (None, None) if was_cut || recorded.as_ref() == Some(&ended) => None,
        (None, None) => Some(differ("the end", &json!(recorded), &json!(ended))),
    };
    (played, difference)
}

pub(super) fn differ(place: &str, recorded: &Json, found: &Json) -> String {
    let [recorded, found] = [recorded, found].map(Json::to_string);
    // Start where they part, or a long prompt would show nothing.
    let same = recorded.bytes().zip(found.bytes()).take_while(|(a, b)| a == b).count();
    let from = recorded.floor_char_boundary(if same > 200 { same - 60 } else { 0 });
    format!(
        "{place}: recorded {}, but now {}",
        clip(&recorded[from..], 400),
        clip(&found[from..], 400)
    )
}

/// The agent's calls, and its end.
fn record(entries: &[Entry]) -> (VecDeque<Call>, Option<Ended>) {
    let (mut calls, mut seen, mut ended) = (VecDeque::<Call>::new(), HashSet::new(), None);
    for entry in entries {
        let data = entry.data.clone().unwrap_or_default();
        match &entry.event {
            Event::Read(read @ ledger::Read { reviewer: None, .. }) => {
                let answer = Some(if read.ok { Ok(data) } else { Err(data) });
                match calls.back_mut().filter(|(_, answer)| answer.is_none()) {
                    Some(prompt) => prompt.1 = answer,
                    None => calls.push_back((asked(read), answer)),
                }
            }
            Event::Prompt(Prompt { reviewer: None }) => {
                calls.push_back((json!({"chat": document::parse(&data).unwrap_or_default()}), None))
            }
            Event::Log(Logged { level, text, reviewer: None }) => {
                calls.push_back((json!({"log": [level, text]}), Some(Ok(String::new()))))
            }
            Event::Proposal(proposal) if seen.insert(&proposal.id) => {
                calls.push_back((
                    proposed(&proposal.action, &proposal.args),
                    Some(Ok(proposal.for_agent())),
                ));
            }
            Event::Told(proposal) => calls
                .back_mut()
                .into_iter()
                .for_each(|call| call.1 = Some(Ok(proposal.for_agent()))),
            Event::End(end) => ended = Some(Ended { usage: None, ..end.clone() }),
            _ => {}
        }
    }
    (calls, ended)
}

fn asked(ledger::Read { function, name, args, .. }: &ledger::Read) -> Json {
    json!({function.to_string(): [name, args]})
}

fn proposed(action: &str, args: &Json) -> Json {
    json!({"propose": [action, args]})
}

impl Playback {
    fn answer(&self, said: &Json) -> Result<Answer, Stopped> {
        let mut tape = self.tape.lock().unwrap_or_else(PoisonError::into_inner);
        match tape.calls.pop_front_if(|(recorded, _)| recorded == said) {
            Some((_, answer)) => {
                tape.played += 1;
                answer.ok_or(Stopped)
            }
            None => {
                let recorded =
                    tape.calls.front().map_or(json!("the end"), |(recorded, _)| recorded.clone());
                let difference = differ(&format!("call {}", tape.played + 1), &recorded, said);
                tape.difference.get_or_insert(difference);
                Err(Stopped)
            }
        }
    }
}

#[async_trait]
impl Imports for Playback {
    async fn read(&mut self, read: Read) -> Result<Answer, Stopped> {
        self.answer(&asked(&recorded(Some(&read))))
    }

    async fn chat(&mut self, request: String) -> Result<Answer, Stopped> {
        match self.policy.settings.agent.model {
            true => self.answer(&json!({"chat": request})),
            false => self.answer(&asked(&recorded(None))),
        }
    }

    async fn log(&mut self, level: &'static str, text: String) -> Result<(), Stopped> {
        self.answer(&json!({"log": [level, text]})).map(drop)
    }

    async fn propose(&mut self, action: String, args: String) -> Result<String, Stopped> {
        self.proposals += 1;
        let sent = Proposed::new(action, args);
        let (action, args) = match admit(&self.policy, &sent, self.proposals) {
            Ok(admitted) => (admitted.action.to_string(), admitted.args.to_json()),
            Err(_) => sent.echo(),
        };
        self.answer(&proposed(&action, &args))?.map_err(|_| Stopped)
    }
}
