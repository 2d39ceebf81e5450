//! A session as messages for the model.

use proviso_guest::{Proposed, Request, Turn, Value, json};

/// Of a turn that failed, which its input may be the cause of.
const MAX_FAILED_INPUT: usize = 2_000;

/// In one note.
const MAX_PROPOSALS: usize = 50;

/// The session's last `turns`, and the present input. What was proposed is told for all turns.
///
/// It is told in the user's next message. Some providers refuse an earlier turn's tool calls
/// without the reasoning that went with them, and some a second system message.
pub fn messages(request: &Request, turns: usize) -> Vec<Value> {
    let (left_out, kept) = request.history.split_at(request.history.len() - turns);
    let mut note = match left_out.len() {
        0 => String::new(),
        count => {
            format!("[From the host: {count} earlier turns are left out.]\n{}", account(left_out))
        }
    };
    let mut messages = Vec::new();
    for turn in kept {
        let (input, answer) = match turn.output.as_deref() {
            Some(output) => (turn.input.clone(), output),
            None => (start_of(&turn.input), "(This turn ended in an error.)"),
        };
        messages.push(json!({"role": "user", "content": note + &input}));
        messages.push(json!({"role": "assistant", "content": if answer.is_empty() { "(No answer.)" } else { answer }}));
        note = account(std::slice::from_ref(turn));
    }
    messages.push(json!({"role": "user", "content": note + &request.input}));
    messages
}

fn start_of(input: &str) -> String {
    match input.char_indices().nth(MAX_FAILED_INPUT) {
        Some((end, _)) => format!("{} [The rest is left out.]", &input[..end]),
        None => input.to_owned(),
    }
}

fn account(turns: &[Turn]) -> String {
    let proposals = Vec::from_iter(turns.iter().flat_map(|turn| &turn.proposals));
    let (left_out, kept) = proposals.split_at(proposals.len().saturating_sub(MAX_PROPOSALS));
    if kept.is_empty() {
        return String::new();
    }
    let lines = kept.iter().map(|Proposed { action, args, outcome, .. }| {
        format!("\n{action} {args}: {}", super::told(outcome))
    });
    let more = match (
        left_out.len(),
        left_out.iter().filter(|proposal| proposal.outcome.is_applied()).count(),
    ) {
        (0, _) => String::new(),
        (count, applied) => {
            format!("\nBefore those there were {count} more, of which {applied} were applied.")
        }
    };
    format!(
        "[From the host: the actions that you proposed above stand like this now.{}{more}]\n",
        String::from_iter(lines)
    )
}
