//! A component's imports, as the sandbox reads them off its file.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize)]
pub struct Component {
    #[serde(rename = "component")]
    pub(super) sha256: String,
    pub(super) imports: Vec<Import>,
    pub(super) nested: Vec<Nested>,
    /// Why it may not run, whatever it imports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) unbounded: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Import {
    pub name: String,
    pub class: ImportClass,
    pub functions: Vec<String>,
    /// Why it is refused, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// An import of something inside the component. It has the class of the outer import of its name.
/// Any other is served by the component's own code, which adds no reach.
#[derive(Debug, Serialize)]
pub(super) struct Nested {
    pub within: String,
    pub name: String,
    pub class: ImportClass,
}

impl Component {
    /// `nested` says where each inner module or component imports something, and what.
    pub fn new(
        sha256: String,
        imports: Vec<Import>,
        nested: Vec<(String, String)>,
        unbounded: Option<String>,
    ) -> Self {
        let classes: BTreeMap<_, _> =
            imports.iter().map(|import| (&import.name, import.class)).collect();
        let nested = nested.into_iter().map(|(within, name)| Nested {
            class: classes.get(&name).copied().unwrap_or(ImportClass::Inert),
            within,
            name,
        });
        Self { sha256, nested: nested.collect(), imports, unbounded }
    }
}

/// What an import lets a component do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ImportClass {
    /// Read what the manifest grants.
    Read,
    /// Send text to the manifest's model endpoint.
    Model,
    /// Write to the run's bounded log.
    Diagnostic,
    /// Ask the gate for an effect.
    Propose,
    /// Nothing: it is a part of WASI that is linked to a version with no outside.
    Inert,
    /// The component is not allowed to run.
    Refused,
}

impl fmt::Display for ImportClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
