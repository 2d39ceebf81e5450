//! The `model` import: one endpoint, or a script. The guest chooses what is said, and the manifest
//! chooses where it goes and how much.

mod chat;
mod client;
mod conversation;
mod emulated;
mod fields;
mod mend;
mod turn;
mod wire;

use proviso_policy::value::{clip, to_json_text};
use proviso_policy::{ModelSource, Tools};

use self::chat::{Chat, Reply, Role, Tokens};
use self::client::Client;
pub(crate) use self::conversation::Conversation;
use self::turn::{Part, Turn};
use self::wire::{End, Received};

/// Why a call has no reply. The first field is the code that the guest sees.
pub(crate) struct Refused(pub &'static str, pub String);

impl Refused {
    fn nonsense(why: &str) -> Self {
        Self("failed", format!("the model's reply makes no sense: {why}"))
    }
}

pub(crate) struct Model {
    settings: proviso_policy::Model,
    source: Source,
}

enum Source {
    Endpoint(Box<Client>),
    Script(Vec<Reply>),
}

/// The most tokens that a reply may have, and which limit says so.
struct Cap(u64, &'static str);

impl Model {
    /// `script` has the lines of the script, with their numbers, if the model is one.
    pub fn new(settings: proviso_policy::Model, script: &[(usize, &str)]) -> Result<Self, String> {
        let replies = script.iter().map(|(number, line)| match serde_json::from_str(line) {
            Ok(Reply { content: None, tool_calls, .. }) if tool_calls.is_empty() => {
                Err(format!("line {number}: {EMPTY}"))
            }
            read => read.map_err(|why| format!("line {number}: {why}")),
        });
        let source = match &settings.source {
            ModelSource::Endpoint(service) => {
                Source::Endpoint(Box::new(Client::new(&settings, (**service).clone())))
            }
            ModelSource::Script(_) => Source::Script(replies.collect::<Result<_, _>>()?),
        };
        Ok(Self { settings, source })
    }

    /// JSON in and out, as wit/agent.wit describes it.
    pub async fn chat(
        &self,
        request: &str,
        conversation: &Conversation,
    ) -> Result<String, Refused> {
        let chat = Chat::read(request).map_err(|why| Refused("schema", why))?;
        let (input, earlier) = (estimate(request), conversation.used().calls);
        let cap = self.cap(&chat, input, conversation)?;
        conversation.count_call();

        let emulates = self.settings.tools == Tools::JsonSchema
            && !chat.tools.is_empty()
            && matches!(self.source, Source::Endpoint(_));
        let received = match &self.source {
            Source::Endpoint(client) if emulates => {
                client.ask(&self.settings, &emulated::request(&chat), cap.0, conversation).await
            }
            Source::Endpoint(client) => {
                client.ask(&self.settings, &chat, cap.0, conversation).await
            }
            Source::Script(replies) => scripted(replies, earlier),
        };
        let Received { mut turn, end, tokens } = received.inspect_err(|Refused(code, _)| {
            // A call that failed may have been billed all the same, unless it was too long to start.
            if *code != "too_long" {
                conversation.charge(Tokens { input, output: 0 });
            }
        })?;
        let tokens = tokens.unwrap_or_else(|| {
            let said = to_json_text(&(turn.text(), Vec::from_iter(turn.calls())));
            Tokens { input, output: estimate(&said) }
        });
        conversation.charge(tokens);

        let stops = turn.text().and_then(|text| before_stop(&text, &chat.stop).map(drop)).is_some();
        let is_whole_anyway = stops && turn.calls().next().is_none();
        if !is_whole_anyway {
            whole(end, &cap)?;
        }
        if emulates {
            turn = emulated::reply(&turn, &chat).map_err(Refused::nonsense)?;
        }
        // A script says exactly what the gate is to see.
        let tools = if let Source::Endpoint(_) = self.source { &chat.tools[..] } else { &[] };
        for part in &mut turn.0 {
            if let Part::Call(call, _) = part {
                mend::call(call, tools);
            }
        }
        Ok(to_json_text(&reply(&chat, &conversation.keep(&chat, turn), tokens)?))
    }

    fn cap(&self, chat: &Chat, input: u64, conversation: &Conversation) -> Result<Cap, Refused> {
        let (proviso_policy::Model { calls, tokens, max_tokens, .. }, used) =
            (&self.settings, conversation.used());
        let room = [used.input, used.output, input].into_iter().fold(*tokens, u64::saturating_sub);
        if used.calls >= *calls {
            return Err(Refused(
                "limit",
                format!("a run may call the model {calls} times (`model.calls`)"),
            ));
        } else if room == 0 {
            return Err(Refused(
                "limit",
                format!("a run may use {tokens} tokens (`model.tokens`)"),
            ));
        }
        let asked = chat.max_tokens.unwrap_or(u64::MAX);
        Ok(match asked.min(*max_tokens).min(room) {
            most if most == *max_tokens => Cap(most, "`model.max_tokens`"),
            most if most == room => Cap(most, "what is left of `model.tokens`"),
            most => Cap(most, "the request's `max_tokens`"),
        })
    }
}

const EMPTY: &str = "it has neither content nor a tool call";

fn scripted(replies: &[Reply], earlier: u64) -> Result<Received, Refused> {
    let next = usize::try_from(earlier).ok().and_then(|at| replies.get(at)).cloned();
    let used_up =
        || Refused("failed", format!("the model's script has only {} replies", replies.len()));
    let Reply { content, tool_calls, finish_reason, usage } = next.ok_or_else(used_up)?;
    Ok(Received {
        turn: Turn::of(content, tool_calls),
        end: End::of(finish_reason.as_deref()),
        tokens: usage,
    })
}

/// Half an answer can read as a whole one, and half an amount as a smaller one.
fn whole(end: End, Cap(most, limit): &Cap) -> Result<(), Refused> {
    match end {
        End::Whole => Ok(()),
        End::CutOff => Err(Refused(
            "limit",
            format!(
                "the model's reply was cut off, at {most} tokens ({limit}) or at the end of its context"
            ),
        )),
        End::Broken(why) => {
            Err(Refused("failed", format!("the model's reply was broken off: {}", clip(&why, 500))))
        }
    }
}

fn reply(chat: &Chat, turn: &Turn, tokens: Tokens) -> Result<Reply, Refused> {
    let tool_calls = Vec::from_iter(turn.calls().cloned());
    let mut content =
        turn.text().map(|text| match (&chat.schema, before_stop(&text, &chat.stop)) {
            (Some(_), _) => mend::bare_json(&text).to_owned(),
            (None, Some(said)) => said.to_owned(),
            (None, None) => text,
        });
    if tool_calls.is_empty() && content.get_or_insert_default().trim().is_empty() {
        // After a tool's result, a model may have nothing to add.
        let follows_a_tool = chat.messages.last().is_some_and(|last| last.role == Role::Tool);
        if !follows_a_tool {
            return Err(Refused::nonsense(EMPTY));
        }
    }
    let finish_reason = if tool_calls.is_empty() { "stop" } else { "tool_calls" };
    Ok(Reply {
        content,
        tool_calls,
        finish_reason: Some(finish_reason.to_owned()),
        usage: Some(tokens),
    })
}

/// None if the text has none of `stops`. Not every API can stop by itself.
fn before_stop<'a>(text: &'a str, stops: &[String]) -> Option<&'a str> {
    Some(&text[..stops.iter().filter_map(|stop| text.find(stop)).min()?])
}

/// For text that the endpoint has not counted.
fn estimate(text: &str) -> u64 {
    text.len().div_ceil(4) as u64
}
