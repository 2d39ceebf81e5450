//! The forms in which applications keep times in SQLite, which has none of its own.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeForm {
    Date,
    Sequelize,
    JavaScript,
    Prisma,
    Sqlite,
    SqlAlchemy,
    Django,
    Rfc3339,
    Unix,
    UnixMillis,
    UnixMicros,
    Julian,
}

impl TimeForm {
    /// Rows that have several of these forms are taken to have the first.
    pub const NAMED: [(&str, Self); 13] = [
        ("date", Self::Date),
        ("sequelize", Self::Sequelize),
        ("javascript", Self::JavaScript),
        ("prisma", Self::Prisma),
        ("sqlite", Self::Sqlite),
        ("sqlalchemy", Self::SqlAlchemy),
        ("django", Self::Django),
        ("rails", Self::Django),
        ("rfc3339", Self::Rfc3339),
        ("unix", Self::Unix),
        ("unix_ms", Self::UnixMillis),
        ("unix_us", Self::UnixMicros),
        ("julian", Self::Julian),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMED.into_iter().find_map(|(known, form)| (known == name).then_some(form))
    }

    pub fn name(self) -> &'static str {
        Self::NAMED.into_iter().find(|(_, form)| *form == self).map_or("", |(name, _)| name)
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Unix | Self::UnixMillis | Self::UnixMicros | Self::Julian)
    }
}
