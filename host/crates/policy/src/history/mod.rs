//! What has gone into an agent and come out of it, as rules can read it.
//!
//! Each call leaves [`Notes`], which the store keeps by session. A decision asks [`Question`]s of
//! them, and records the [`Answers`] among its grounds.

mod notes;
mod trust;
mod words;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use self::notes::{Flags, Item, Mark, Notes};
pub use self::trust::Trusted;
pub(crate) use self::trust::{action_exposes, query_exposes, report_exposes};
pub use self::words::Ground;
use crate::expr::EvalError;
use crate::value::{Text, Type, Value, to_json_text};

/// One of the lists of `history`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum List {
    Inputs,
    Reads(Text),
    Proposals(Text),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Question {
    Exposed,
    Grounded(Ground),
    List(List),
}

/// What some expressions can ask. Only that is kept.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Uses {
    pub exposed: bool,
    pub grounded: bool,
    pub lists: BTreeSet<List>,
}

impl Uses {
    pub fn any(&self) -> bool {
        *self != Self::default()
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.exposed |= other.exposed;
        self.grounded |= other.grounded;
        self.lists.extend(other.lists.iter().cloned());
    }
}

/// By the text of each question.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Answers(BTreeMap<String, Answer>);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Is(Box<RawValue>),
    /// With why. A rule that needs it blocks.
    Unknown(String),
}

impl Answer {
    pub fn of(value: &impl Serialize) -> Self {
        Self::Is(serde_json::value::to_raw_value(value).unwrap_or_default())
    }
}

impl Answers {
    pub fn insert(&mut self, question: &Question, answer: Answer) {
        self.0.insert(question.to_string(), answer);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The questions of one evaluation. One that has no answer yet gets a stand-in, so that a single
/// pass finds many. Whatever comes of such a pass is thrown away.
pub struct Asking {
    answers: Answers,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    values: HashMap<String, Value>,
    lacking: BTreeSet<Question>,
}

impl Asking {
    pub(crate) fn new(answers: &Answers) -> Self {
        Self { answers: answers.clone(), seen: Mutex::default() }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn ask(&self, question: &Question, ty: &Type) -> Result<Value, EvalError> {
        let (text, mut seen) = (question.to_string(), self.seen());
        if let Some(value) = seen.values.get(&text) {
            return Ok(value.clone());
        }
        let value = match self.answers.0.get(&text) {
            Some(Answer::Is(json)) => ty.read(&format!("`{text}`"), json.get()),
            Some(Answer::Unknown(why)) => Err(format!("`{text}` is not known: {why}")),
            None => {
                seen.lacking.insert(question.clone());
                Ok(match question {
                    Question::Exposed => Value::Bool(false),
                    Question::Grounded(_) => Value::Bool(true),
                    Question::List(_) => Value::List([].into()),
                })
            }
        };
        let value = value.map_err(|why| EvalError::Fault(why.into()))?;
        seen.values.insert(text, value.clone());
        Ok(value)
    }

    /// None if every question had its answer.
    pub(crate) fn lacking(&self) -> Option<Vec<Question>> {
        Some(Vec::from_iter(self.seen().lacking.iter().cloned())).filter(|all| !all.is_empty())
    }
}

impl fmt::Display for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inputs => f.write_str("inputs"),
            Self::Reads(name) => write!(f, "reads.{name}"),
            Self::Proposals(name) => write!(f, "proposals.{name}"),
        }
    }
}

/// As an expression would have it.
impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exposed => f.write_str("history.exposed"),
            Self::Grounded(Ground::Text(text)) => write!(f, "grounded({})", to_json_text(text)),
            Self::Grounded(Ground::Number(digits)) => write!(f, "grounded({digits})"),
            Self::List(list) => write!(f, "history.{list}"),
        }
    }
}
