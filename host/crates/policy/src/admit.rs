//! The stages that need no database: limits, the allowlist, and the schema of the args.

use serde_json::json;

use crate::value::{Json, Text, Value, clip, sha256, suggest};
use crate::{Policy, Stage};

/// A proposal as it arrived. Nothing in it is trusted.
pub struct Proposed {
    pub action: String,
    pub args: String,
    /// Why the line that it came in is no proposal at all. `args` is then the whole line.
    malformed: Option<String>,
}

impl Proposed {
    /// Of the lines of a staged file. A line that has none is in format 1.
    pub const FORMAT: &str = "1";

    pub fn new(action: String, args: String) -> Self {
        Self { action, args, malformed: None }
    }

    /// Reads one line of a proposals file.
    pub fn from_line(line: &str) -> Self {
        Self::envelope(line).unwrap_or_else(|why| {
            let why = format!(r#"a proposal is {{"action": "…", "args": {{…}}}}, but {why}"#);
            Self { action: String::new(), args: line.to_owned(), malformed: Some(why) }
        })
    }

    fn envelope(line: &str) -> Result<Self, String> {
        let fields = match Json::parse(line) {
            Ok(Json::Object(fields)) => fields,
            Ok(other) => return Err(format!("this line is {}", other.kind())),
            Err(error) if error.is_data() => return Err(format!("this line has a {error}")),
            Err(error) => {
                return Err(format!("this line is not valid JSON (column {})", error.column()));
            }
        };
        let is_known = |key: &str| matches!(key, "format" | "action" | "args");
        if let Some(key) = fields.keys().find(|key| !is_known(key)) {
            return Err(format!("this line has an unknown key `{}`", clip(key, 64)));
        } else if fields.get("format").is_some_and(|format| format.get() != Self::FORMAT) {
            return Err(format!("this line is not in format {}", Self::FORMAT));
        }
        match fields.get("action").map(|action| Json::parse(action.get())) {
            Some(Ok(Json::String(action))) => {
                Ok(Self::new(action, fields.get("args").map_or("{}", |args| args.get()).to_owned()))
            }
            _ => Err("this line has no string for `action`".to_owned()),
        }
    }

    /// Its action and its args as they are shown if it is not admitted.
    pub fn echo(&self) -> (String, serde_json::Value) {
        (clip(&self.action, 128).into_owned(), Json::echo(&self.args))
    }

    /// Undoes [`Self::as_sent`], unless only a hash was kept.
    pub fn as_recorded(data: &str) -> Option<Self> {
        let sent = &crate::value::document::parse(data).ok()?["sent"];
        Some(Self::new(sent["action"].as_str()?.to_owned(), sent["args"].as_str()?.to_owned()))
    }

    /// The exact text, for the ledger. Past a size, only its hash: refusing must stay cheap.
    pub fn as_sent(&self) -> String {
        const MAX_KEPT: usize = 64 << 10;
        let keep = |text: &str| match text.len() {
            ..=MAX_KEPT => json!(text),
            bytes => json!({"bytes": bytes, "sha256": sha256(text)}),
        };
        json!({"sent": {"action": keep(&self.action), "args": keep(&self.args)}}).to_string()
    }
}

/// A proposal for an action on the menu, whose args fit.
#[derive(Clone, Debug)]
pub struct Admitted {
    pub action: Text,
    pub args: Value,
}

/// `number` counts the run's proposals, this one included.
pub fn admit(
    policy: &Policy,
    proposed: &Proposed,
    number: usize,
) -> Result<Admitted, (Stage, String)> {
    let limits = &policy.settings.limits;
    if number > limits.proposals {
        return Err((
            Stage::Limit,
            format!("a run may make at most {} proposals (`limits.proposals`)", limits.proposals),
        ));
    }
    if proposed.action.len() + proposed.args.len() > limits.message {
        return Err((
            Stage::Limit,
            format!("a proposal may be at most {} bytes (`limits.message`)", limits.message),
        ));
    }
    if let Some(why) = &proposed.malformed {
        return Err((Stage::Schema, why.clone()));
    }
    let Some((name, action)) = policy.menu().find(|(name, _)| ***name == *proposed.action) else {
        let help = suggest(&proposed.action, policy.menu().map(|(name, _)| name));
        return Err((
            Stage::Allowlist,
            format!("`{}` is not an allowed action: {help}", clip(&proposed.action, 64)),
        ));
    };
    let args = action.args.read("args", &proposed.args).map_err(|why| (Stage::Schema, why))?;
    Ok(Admitted { action: name.clone(), args })
}
