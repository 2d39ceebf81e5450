//! What the policy and the store tell each other about a SQL statement, so that neither has to
//! know the other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Text, Type};

/// What a statement of the manifest may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// One SELECT.
    Read,
    /// One INSERT, UPDATE or DELETE.
    Write,
}

/// How a column keeps its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    String,
    Date,
    Timestamp,
    Json,
    /// An array.
    #[allow(dead_code, reason = "only PostgreSQL has arrays, and it is optional")]
    List(&'static Stored),
}

impl Stored {
    pub fn ty(self) -> Type {
        match self {
            Self::Bool => Type::Bool,
            Self::Int => Type::Int,
            Self::Decimal { .. } | Self::MinorUnits { .. } | Self::Float => Type::Decimal,
            Self::String => Type::String,
            Self::Date => Type::Date,
            Self::Timestamp => Type::Timestamp,
            Self::Json => Type::Json,
            Self::List(item) => Type::list(item.ty()),
        }
    }
}

/// A column of a table or of a result. An expression has no declared type.
#[derive(Clone, Debug)]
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
}

/// The database's account of a statement that it has prepared and not run.
#[derive(Debug, Default)]
pub struct Described {
    pub columns: Vec<Column>,
    pub parameters: usize,
    pub footprint: Footprint,
    /// Whether the database computes with decimals exactly.
    pub has_decimals: bool,
    /// The columns of every table and view that the statement touches, by lower-case name.
    pub tables: BTreeMap<String, Vec<Column>>,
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
    #[allow(dead_code, reason = "only PostgreSQL asks for them")]
    pub params: Vec<Type>,
    pub names: Arc<Vec<Text>>,
    pub columns: Vec<Stored>,
}

impl SqlProblem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), offset: None, help: None }
    }
}
