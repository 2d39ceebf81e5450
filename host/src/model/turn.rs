//! One turn of the model's, with all that its provider needs sent back. The guest is given only
//! the words and the calls. The rest stays here, and rejoins the turn when the guest repeats it.

use super::chat::{Message, ToolCall};
use super::fields::Fields;

#[derive(Clone, Default)]
pub(super) struct Turn(pub Vec<Part>);

/// The `Fields` of text and of a call are those that came with it, and that we do not read.
#[derive(Clone)]
pub(super) enum Part {
    Text(String, Fields),
    Call(ToolCall, Fields),
    /// Such as reasoning, or its signature.
    Opaque(Fields),
}

impl Turn {
    pub fn of(text: Option<String>, calls: impl IntoIterator<Item = ToolCall>) -> Self {
        let text = text.map(|text| Part::Text(text, Fields::new()));
        let calls = calls.into_iter().map(|call| Part::Call(call, Fields::new()));
        Self(text.into_iter().chain(calls).collect())
    }

    pub fn text(&self) -> Option<String> {
        let texts = self.0.iter().filter_map(|part| match part {
            Part::Text(text, _) => Some(text.clone()),
            _ => None,
        });
        texts.reduce(|all, text| all + &text)
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.0.iter().filter_map(|part| match part {
            Part::Call(call, _) => Some(call),
            _ => None,
        })
    }

    /// Libraries drop the fields that they do not know, but a call needs its id.
    pub fn is_repeated_by(&self, message: &Message) -> bool {
        match self.calls().next() {
            Some(_) => {
                self.calls().any(|ours| message.tool_calls.iter().any(|call| call.id == ours.id))
            }
            None => message.tool_calls.is_empty() && self.says_the_same(message),
        }
    }

    fn says_the_same(&self, message: &Message) -> bool {
        self.text().unwrap_or_default().trim() == message.text().trim()
    }

    /// What the guest says that the turn was, with this turn's other parts in their places.
    pub fn as_told_by(&self, message: &Message) -> Self {
        let mut calls = message.tool_calls.clone();
        let is_same_text = self.says_the_same(message);
        let kept = self.0.iter().filter_map(|part| match part {
            Part::Opaque(_) => Some(part.clone()),
            Part::Text(text, _) => (is_same_text && !text.trim().is_empty()).then(|| part.clone()),
            Part::Call(ours, more) => {
                let at = calls.iter().position(|call| call.id == ours.id)?;
                Some(Part::Call(calls.remove(at), more.clone()))
            }
        });
        let mut parts = Vec::from_iter(kept);
        if !is_same_text && !message.text().trim().is_empty() {
            let at = parts.iter().position(|part| matches!(part, Part::Call(..)));
            parts.insert(
                at.unwrap_or(parts.len()),
                Part::Text(message.text().to_owned(), Fields::new()),
            );
        }
        parts.extend(Self::of(None, calls).0);
        Self(parts)
    }
}
