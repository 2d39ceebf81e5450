//! An entry as text, which is what is stored and hashed.

use sha2::{Digest, Sha256};

use super::{Entry, Event};
use crate::Result;
use crate::connection::Row;

#[derive(Clone, Debug)]
pub struct Line {
    pub at: String,
    pub kind: String,
    pub subject: Option<String>,
    /// This and `data` are JSON. As they are stored, a long one starts with the name of a blob.
    pub body: String,
    pub data: Option<String>,
    pub state: Option<String>,
}

/// These part fields and lines. JSON cannot have either.
const FIELD: char = '\x1f';
const LINE: char = '\x1e';

impl Line {
    pub fn parse(&self) -> Result<Entry> {
        let event = Event::read(&self.kind, &self.body)?;
        Ok(Entry {
            event,
            subject: self.subject.clone(),
            data: self.data.clone(),
            state: self.state.clone(),
            notes: None,
        })
    }

    pub fn bytes(&self) -> usize {
        self.body.len() + self.data.as_ref().map_or(0, String::len)
    }

    /// From `at`, `kind`, `subject`, `body` and `data`, which start at the row's third column.
    pub(crate) fn of_format_1(row: &Row) -> Self {
        let [at, kind, subject, body, data] =
            [2, 3, 4, 5, 6].map(|column| row.optional(column).map(str::to_owned));
        let [at, kind, body] = [at, kind, body].map(Option::unwrap_or_default);
        Self { at, kind, subject, body, data, state: None }
    }

    pub(super) fn write(&self, text: &mut String) {
        for field in self.fields() {
            text.push_str(field.unwrap_or_default());
            text.push(FIELD);
        }
        text.push_str(self.state.as_deref().unwrap_or_default());
        text.push(LINE);
    }

    pub(super) fn read_all(text: &str) -> Option<Vec<Self>> {
        let read = |line: &str| {
            let fields = Vec::from_iter(line.split(FIELD).map(str::to_owned));
            let [at, kind, subject, body, data, state] = fields.try_into().ok()?;
            let [subject, data, state] =
                [subject, data, state].map(|field| Some(field).filter(|field| !field.is_empty()));
            Some(Self { at, kind, subject, body, data, state })
        };
        text.split_terminator(LINE).map(read).collect()
    }

    fn fields(&self) -> [Option<&str>; 5] {
        [
            Some(&self.at),
            Some(&self.kind),
            self.subject.as_deref(),
            Some(&self.body),
            self.data.as_deref(),
        ]
    }
}

/// The end of a run's chain: its number of entries, and the hash of the last.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Head {
    pub entries: i64,
    pub hash: String,
}

impl Head {
    /// The head once `line` has been added.
    pub fn then(&self, run: &str, line: &Line) -> Self {
        let entries = self.entries.saturating_add(1);
        let seq = entries.to_string();
        let place = [Some(&*self.hash), Some(run), Some(&seq)];
        let state = line.state.as_deref().map(Some);
        Self { entries, hash: digest(place.into_iter().chain(line.fields()).chain(state)) }
    }
}

/// Each field goes in after its length, so no two lists of fields give the same bytes.
pub(crate) fn digest<'a>(fields: impl IntoIterator<Item = Option<&'a str>>) -> String {
    let mut hasher = Sha256::new();
    for field in fields {
        hasher.update(field.map_or(u64::MAX, |text| text.len() as u64).to_be_bytes());
        hasher.update(field.unwrap_or_default());
    }
    hex::encode(hasher.finalize())
}

/// A number that stands for some text, where a whole hash would take too much room.
pub(super) fn fingerprint(text: &str) -> i64 {
    Sha256::digest(text).iter().take(8).fold(0, |number, byte| number << 8 | i64::from(*byte))
}
