//! What the policy and the store tell each other about a SQL statement, so that neither has to
//! know the other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Deserializer, Serialize};

use super::{Text, TimeForm, Type};
use crate::sql::Dialect;

/// What a statement of the manifest may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// One SELECT.
    Read,
    /// One INSERT, UPDATE or DELETE.
    Write,
}

/// How a column keeps its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stored {
    Bool,
    Int,
    /// `scale` is the number of places, where the schema fixes it.
    Decimal {
        scale: Option<u32>,
    },
    /// A decimal kept as a whole number of cents, or the like.
    MinorUnits {
        scale: u32,
    },
    /// A binary float. It reads as the shortest decimal that names it.
    Float,
    /// A float of 32 bits, which keeps some seven digits.
    ShortFloat,
    String,
    Date,
    Timestamp,
    /// A timestamp whose form the manifest has declared.
    Time(TimeForm),
    Json,
    /// An array.
    List(#[serde(deserialize_with = "item")] &'static Stored),
}

fn item<'de, D: Deserializer<'de>>(json: D) -> Result<&'static Stored, D::Error> {
    Stored::deserialize(json)?
        .as_item()
        .ok_or_else(|| serde::de::Error::custom("no array has such items"))
}

impl Stored {
    /// None if an array cannot have items of this type.
    pub fn as_item(self) -> Option<&'static Self> {
        static ITEMS: LazyLock<Vec<Stored>> = LazyLock::new(|| {
            use Stored::{Bool, Date, Decimal, Float, Int, Json, ShortFloat, String, Timestamp};
            let decimals = (0..=38).map(Some).chain([None]).map(|scale| Decimal { scale });
            decimals.chain([Bool, Int, Float, ShortFloat, String, Date, Timestamp, Json]).collect()
        });
        ITEMS.iter().find(|item| **item == self)
    }

    pub fn ty(self) -> Type {
        match self {
            Self::Bool => Type::Bool,
            Self::Int => Type::Int,
            Self::Decimal { .. } | Self::MinorUnits { .. } | Self::Float | Self::ShortFloat => {
                Type::Decimal
            }
            Self::String => Type::String,
            Self::Date => Type::Date,
            Self::Timestamp | Self::Time(_) => Type::Timestamp,
            Self::Json => Type::Json,
            Self::List(item) => Type::list(item.ty()),
        }
    }
}

/// A column of a table or of a result. An expression has no declared type.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub stored: Option<Stored>,
}

/// The tables that a statement can touch, through views, triggers and cascades too.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    pub reads: Touched,
    pub writes: Touched,
    /// Whether it also reads something whose sources the database cannot name.
    pub opaque: bool,
}

impl Footprint {
    /// Stands among the tables written for those that cannot be named.
    pub const ANY_TABLE: &str = "(any table)";
}

/// By the table's name, in lower case.
pub type Touched = BTreeMap<String, Touch>;

#[derive(Clone, Debug, Default)]
pub struct Touch {
    /// The columns that are read or updated, as far as the database tells.
    pub columns: BTreeSet<String>,
    /// What leads there, such as "trigger `audit`", if the statement does not name the table.
    pub via: Option<String>,
    /// Whether it is here as a partition of another table that is.
    pub is_partition: bool,
}

/// `[database.columns]`, by the lower-case names of a table and its column.
pub type Declared = BTreeMap<(String, String), Stored>;

/// A statement as the manifest has it, with `$1`, `$2` and so on for its values.
#[derive(Clone, Debug)]
pub struct Draft {
    pub text: String,
    pub params: Vec<Type>,
    pub purpose: Purpose,
    /// Its `types`, by the name of a column that it returns.
    pub types: BTreeMap<String, Stored>,
    pub declared: Arc<Declared>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Purpose {
    /// A query, or a fact of a report.
    Read,
    /// A fact of an action, whose rows the gate locks.
    Fact,
    Effect,
    /// It selects this column of `[database.columns]`, whose rows must be as declared.
    Declaration((String, String)),
}

impl Draft {
    pub fn access(&self) -> Access {
        if self.purpose == Purpose::Effect { Access::Write } else { Access::Read }
    }
}

/// The database's account of a statement that it has prepared and not run.
#[derive(Debug, Default)]
pub struct Described {
    /// What to run in its place, if it would not be exact as it stands.
    pub rewritten: Option<String>,
    pub columns: Vec<Column>,
    pub parameters: usize,
    pub footprint: Footprint,
    pub dialect: Dialect,
    /// The columns of every table and view that the statement touches, by lower-case name.
    pub tables: BTreeMap<String, Vec<Column>>,
    pub basis: Basis,
    /// For a fact, the tables whose rows it locks. None where one writer excludes all others.
    pub locked: Option<BTreeSet<String>>,
    /// The statement with the clause that locks them.
    pub locking: Option<String>,
    /// A guess that the manifest should settle. It is an error in format 2.
    pub doubt: Option<SqlProblem>,
}

/// What the account of a statement rests on. The store holds each run of the statement to it.
#[derive(Clone, Debug, Default)]
pub struct Basis {
    /// For each part of the schema, by the database's number for it, a number that changes when it does.
    pub stamps: BTreeMap<i64, i64>,
    /// The tables that it may read and write, by number. None is any table but Proviso's own.
    pub reads: Option<BTreeSet<i64>>,
    pub writes: Option<BTreeSet<i64>>,
    /// Whether a function, a trigger, a rule or a policy has a part in it.
    pub runs_code: bool,
}

/// Why the database refused a statement.
#[derive(Debug)]
pub struct SqlProblem {
    pub message: String,
    /// The byte of the statement at which the trouble starts.
    pub offset: Option<usize>,
    pub help: Option<String>,
}

/// A statement that is ready to run: its values are `$1`, `$2` and so on.
#[derive(Debug)]
pub struct Statement {
    pub text: String,
    /// What to run in its place, to lock the rows that it returns.
    pub locking: Option<String>,
    /// The names of the settings that it runs under. Their values follow its own.
    pub settings: Vec<String>,
    pub params: Vec<Type>,
    /// The fields of its rows, and for each its position among the columns and how it is stored.
    pub names: Arc<Vec<Text>>,
    pub columns: Vec<(usize, Stored)>,
    pub basis: Arc<Basis>,
}

impl SqlProblem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), offset: None, help: None }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}
