//! What one run, with its reviewers, has had of the model so far.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::chat::{Chat, Message, Tokens};
use super::turn::{Part, Turn};

#[derive(Default)]
pub(crate) struct Conversation(Mutex<State>);

#[derive(Clone, Copy, Default)]
pub(crate) struct Used {
    pub calls: u64,
    pub input: u64,
    pub output: u64,
}

#[derive(Default)]
struct State {
    used: Used,
    turns: Vec<Turn>,
    /// The optional fields that the endpoint has refused.
    refused: Vec<&'static str>,
}

impl Conversation {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn used(&self) -> Used {
        self.state().used
    }

    pub(super) fn count_call(&self) {
        self.state().used.calls += 1;
    }

    pub(super) fn charge(&self, Tokens { input, output }: Tokens) {
        let used = &mut self.state().used;
        used.input = used.input.saturating_add(input);
        used.output = used.output.saturating_add(output);
    }

    pub(super) fn refused(&self) -> Vec<&'static str> {
        self.state().refused.clone()
    }

    pub(super) fn set_refused(&self, fields: Vec<&'static str>) {
        self.state().refused = fields;
    }

    /// An assistant's message as it is to be sent.
    pub(super) fn restore(&self, message: &Message) -> Turn {
        let state = self.state();
        let kept = state.turns.iter().rfind(|turn| turn.is_repeated_by(message));
        kept.unwrap_or(&Turn::default()).as_told_by(message)
    }

    /// Keeps a reply to `chat`, and gives it back with an id for each call that no other call has.
    /// Some servers give none, some count from 0 in each reply, and some list one call twice.
    pub(super) fn keep(&self, chat: &Chat, mut turn: Turn) -> Turn {
        let mut seen = HashSet::new();
        turn.0.retain(|part| match part {
            Part::Call(call, _) if !call.id.is_empty() => {
                seen.insert([call.id.clone(), call.name.clone(), call.arguments.clone()])
            }
            _ => true,
        });

        let mut state = self.state();
        let told = chat.messages.iter().flat_map(|message| &message.tool_calls);
        let earlier = state.turns.iter().flat_map(Turn::calls).chain(told);
        let mut taken: HashSet<_> = earlier.map(|call| call.id.clone()).collect();
        let mut number = 0;
        for part in &mut turn.0 {
            let Part::Call(call, _) = part else { continue };
            while call.id.is_empty() || !taken.insert(call.id.clone()) {
                number += 1;
                call.id = format!("call_{number}");
            }
        }
        state.turns.push(turn.clone());
        turn
    }
}
