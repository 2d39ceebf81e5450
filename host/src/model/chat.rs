//! A request and a reply as the guest sees them. They name no provider.

use proviso_policy::value::{clip, document};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Number;
use serde_json::value::RawValue;

use super::fields::{self, Fields};

/// Only these keys are passed on, and content is only ever text. An image's URL, say, would have
/// the endpoint fetch from an address that the guest chose.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Chat {
    pub messages: Vec<Message>,
    #[serde(default)]
    pub tools: Vec<Tool>,
    pub tool_choice: Option<ToolChoice>,
    /// A JSON Schema that the reply's content has to fit.
    pub schema: Option<Fields>,
    /// False for a schema that a strict decoder would refuse, such as one with optional properties.
    pub strict: Option<bool>,
    pub max_tokens: Option<u64>,
    #[serde(default, deserialize_with = "number")]
    pub temperature: Option<Number>,
    #[serde(default, deserialize_with = "number")]
    pub top_p: Option<Number>,
    #[serde(default)]
    pub stop: Vec<String>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Message {
    pub role: Role,
    pub content: Option<String>,
    #[serde(default)]
    pub tool_calls: Vec<ToolCall>,
    pub tool_call_id: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Role {
    System,
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Tool {
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub parameters: Fields,
}

/// `{"name": NAME}` for one tool, and otherwise a word.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum ToolChoice {
    Auto,
    None,
    Required,
    Name(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ToolCall {
    #[serde(default)]
    pub id: String,
    pub name: String,
    /// As the model wrote them, which may not be JSON. Parsing them here would round a number.
    #[serde(default, deserialize_with = "text_or_document")]
    pub arguments: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Reply {
    pub content: Option<String>,
    #[serde(default)]
    pub tool_calls: Vec<ToolCall>,
    pub finish_reason: Option<String>,
    pub usage: Option<Tokens>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Tokens {
    #[serde(alias = "prompt_tokens")]
    pub input: u64,
    #[serde(alias = "completion_tokens")]
    pub output: u64,
}

const MAX_NAME: usize = 64;

fn fits_a_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-".contains(character)
}

impl Chat {
    pub fn read(text: &str) -> Result<Self, String> {
        let text = fields::without_halves(text);
        // The first reading bounds how deep a schema can nest.
        let chat = document::parse(&text).and_then(|_| serde_json::from_str::<Self>(&text));
        let mut chat = chat.map_err(|error| {
            format!("the request to the model is not valid: {}", clip(&error.to_string(), 300))
        })?;
        if let Some(why) = chat.fault() {
            return Err(why.to_owned());
        }
        chat.messages
            .iter_mut()
            .flat_map(|message| &mut message.tool_calls)
            .for_each(ToolCall::make_acceptable);
        chat.tools.iter_mut().for_each(Tool::make_acceptable);
        chat.tool_choice.take_if(|choice| chat.tools.is_empty() || *choice == ToolChoice::Auto);
        chat.stop.retain(|stop| !stop.is_empty());
        Ok(chat)
    }

    fn fault(&self) -> Option<&'static str> {
        let is_name =
            |name: &str| (1..=MAX_NAME).contains(&name.len()) && name.chars().all(fits_a_name);
        let is_over = |number: &Option<Number>, most: f64| {
            number
                .as_ref()
                .and_then(Number::as_f64)
                .is_some_and(|number| !(0.0..=most).contains(&number))
        };
        let is_choice_offered = match &self.tool_choice {
            Some(ToolChoice::Name(name)) => self.tools.iter().any(|tool| tool.name == *name),
            Some(ToolChoice::Required) => !self.tools.is_empty(),
            _ => true,
        };
        if self.messages.is_empty() {
            Some("the request to the model has no messages")
        } else if !self.tools.iter().all(|tool| is_name(&tool.name)) {
            Some("a tool's name must be at most 64 ASCII letters, digits, `_` and `-`")
        } else if self.max_tokens == Some(0) {
            Some("`max_tokens` must be at least 1")
        } else if !is_choice_offered {
            Some("`tool_choice` asks for a tool that is not among `tools`")
        } else if is_over(&self.temperature, 2.0) || is_over(&self.top_p, 1.0) {
            Some("`temperature` must be from 0 to 2, and `top_p` from 0 to 1")
        } else if self.stop.len() > 16 {
            Some("`stop` may have at most 16 strings")
        } else {
            None
        }
    }

    pub fn is_strict(&self) -> bool {
        self.strict.unwrap_or(true)
    }
}

impl Message {
    pub fn new(role: Role, content: String) -> Self {
        Self { role, content: Some(content), tool_calls: Vec::new(), tool_call_id: None }
    }

    pub fn text(&self) -> &str {
        self.content.as_deref().unwrap_or_default()
    }
}

impl Tool {
    /// Strict servers want both keys, even of a tool with no parameters.
    fn make_acceptable(&mut self) {
        let least = Fields::of("object").with("properties", Fields::new());
        self.parameters = least.and(&self.parameters).without(&["$schema"]);
    }

    /// Its name and its description, as every API has them.
    pub fn heading(&self) -> Fields {
        let description = Some(&self.description).filter(|description| !description.is_empty());
        Fields::new().with("name", &self.name).with_some("description", description)
    }
}

impl ToolCall {
    /// Servers refuse a history with the model's own slips in it, and the model would then never
    /// see the tool's complaint.
    fn make_acceptable(&mut self) {
        if !document::parse(&self.arguments).is_ok_and(|arguments| arguments.is_object()) {
            self.arguments = "{}".to_owned();
        }
        let name = self.name.chars().chain(self.name.is_empty().then_some('_'));
        self.name = name.map(|c| if fits_a_name(c) { c } else { '_' }).take(MAX_NAME).collect();
    }
}

fn text_or_document<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(fields::arguments(&Box::<RawValue>::deserialize(deserializer)?))
}

/// A fraction in `[agent.config]` reaches the guest as a string, and may come back as one.
fn number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Number>, D::Error> {
    serde_json::from_str(&text_or_document(deserializer)?).map_err(serde::de::Error::custom)
}
