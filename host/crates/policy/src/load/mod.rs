//! Loading a manifest, in two steps: [`Manifest::parse`] says which database to open, and
//! [`Manifest::check`] type-checks the rest against that database's schema.

mod action;
mod args;
mod bodies;
mod budgets;
mod calls;
mod columns;
mod diagnostic;
mod document;
mod format;
mod history;
mod include;
mod model;
mod names;
mod queries;
mod remote;
mod reports;
mod rules;
mod seals;
mod services;
mod settings;
mod shapes;
mod spellings;
mod sql;
mod written;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

pub use self::diagnostic::Diagnostic;
use self::diagnostic::File;
use self::document::Node;
use self::format::Format;
pub use self::shapes::Shapes;
use super::{Policy, Report, Schema, Settings};
use crate::history::{List, Uses};
use crate::value::{
    Declared, Described, Draft, Record, SqlProblem, Text, Type, Value, sha256, to_json_text,
};

type Result<T> = std::result::Result<T, Diagnostic>;

/// Asks the database about a statement, without running it.
pub type Describe<'a> = &'a mut dyn FnMut(&Draft) -> std::result::Result<Described, SqlProblem>;

/// The tables whose entries are defined once, for actions to `use`, and the keys of an entry.
const SHARED: [(&str, &[&[&str]]); 4] = [
    ("facts", rules::FACT_KEYS),
    ("checks", &[rules::CHECK_KEYS]),
    ("budgets", &[budgets::KEYS]),
    ("effects", &[calls::ANY_EFFECT_KEYS]),
];

/// What any file of a manifest may define.
const DEFINITIONS: &[&str] =
    &["consts", "types", "queries", "reports", "actions", "facts", "checks", "budgets", "effects"];

/// What only its main file may.
const SETTINGS: &[&str] = &[
    "format",
    "include",
    "agent",
    "database",
    "caller",
    "limits",
    "services",
    "model",
    "reviewers",
    "notify",
];

/// A manifest whose syntax and settings are sound.
#[derive(Clone, Debug)]
pub struct Manifest {
    root: Arc<Node>,
    format: Format,
    /// Of its files, by name.
    texts: BTreeMap<String, String>,
    pub settings: Settings,
}

/// What the loading of every query and action has in common.
struct Loader<'a> {
    root: &'a Node,
    format: Format,
    describe: Describe<'a>,
    declared: Arc<Declared>,
    types: args::Named,
    caller: Schema,
    reports: IndexMap<Text, Arc<Report>>,
    consts: (Value, Type),
    /// The shared definitions that something has used, by table and name.
    used: HashSet<(&'static str, Text)>,
    /// What all the expressions so far ask of the history.
    history: Uses,
    /// The type of `result` in each list of it that has been named.
    results: BTreeMap<List, Type>,
    warnings: Vec<Diagnostic>,
}

impl Manifest {
    /// The stack that checking one may need, for the expression parser.
    pub const STACK: usize = 64 << 20;

    /// `path` is only for messages. `read` gives the path and the text of an included file.
    pub fn parse(path: &str, text: String, read: include::Read<'_>) -> Result<Self> {
        let mut texts = BTreeMap::from([("proviso.toml".to_owned(), text.clone())]);
        let mut root = Node::parse(File { path: path.to_owned(), text })?;
        let format = Format::of(&root)?;
        root.only(&[SETTINGS, DEFINITIONS].concat())?;
        include::merge(&mut root, read, &mut texts)?;
        let settings = settings::settings(&root)?;
        Ok(Self { settings, root: Arc::new(root), format, texts })
    }

    /// Reports the first error of each query and action, so that one pass finds several.
    pub fn check(&self, describe: Describe<'_>) -> std::result::Result<Policy, Vec<Diagnostic>> {
        let mut shapes = Shapes::default();
        let describe =
            &mut |draft: &Draft| describe(draft).inspect(|described| shapes.add(draft, described));
        let mut loader =
            Loader::new(&self.root, self.format, describe).map_err(|error| vec![error])?;
        let mut errors = Vec::new();
        let queries = loader.section("queries", Loader::query, &mut errors);
        let before = errors.len();
        loader.reports = loader.section("reports", Loader::report, &mut errors);
        // An action that uses a broken report would only repeat its error.
        let actions = if errors.len() > before {
            IndexMap::new()
        } else {
            loader.section("actions", Loader::action, &mut errors)
        };
        if !errors.is_empty() {
            return Err(errors);
        }
        let mut warnings = loader.unused().map_err(|error| vec![error])?;
        warnings.append(&mut loader.warnings);
        let Loader { caller, consts: (consts, _), reports, history, .. } = loader;
        seals::verify(&self.root, &reports, &actions).map_err(|error| vec![error])?;
        let mut files = self.texts.clone();
        files.insert(Shapes::FILE.to_owned(), to_json_text(&shapes));
        let record = to_json_text(&files);
        Ok(Policy {
            record,
            queries,
            reports,
            actions,
            history,
            warnings,
            ..self.policy(caller, consts)
        })
    }

    pub fn hash(&self) -> String {
        sha256(to_json_text(&self.texts))
    }

    /// Whether any of its files has this text. A field that none names cannot be read.
    pub(crate) fn mentions(&self, name: &str) -> bool {
        self.texts.values().any(|text| text.contains(name))
    }

    /// With no queries, reports or actions, so that no schema can be wrong for it.
    pub fn without_rules(&self) -> Result<Policy> {
        let describe = &mut |_: &Draft| Ok(Described::default());
        let Loader { caller, consts: (consts, _), .. } =
            Loader::new(&self.root, self.format, describe)?;
        Ok(self.policy(caller, consts))
    }

    fn policy(&self, caller: Schema, consts: Value) -> Policy {
        Policy {
            hash: self.hash(),
            record: to_json_text(&self.texts),
            settings: self.settings.clone(),
            manifest: self.clone(),
            caller,
            consts,
            queries: IndexMap::new(),
            reports: IndexMap::new(),
            actions: IndexMap::new(),
            history: Uses::default(),
            warnings: Vec::new(),
        }
    }
}

impl<'a> Loader<'a> {
    fn new(root: &'a Node, format: Format, describe: Describe<'a>) -> Result<Self> {
        let consts =
            root.read("consts", |consts| consts.entries().and_then(|_| consts.constant()))?;
        let consts =
            consts.unwrap_or_else(|| (Value::Record(Record::default()), Type::Record([].into())));
        let declared = root
            .read("database", |database| columns::declared(database, describe))?
            .unwrap_or_default();
        let types = args::named_types(root)?;
        let caller = args::inputs(root, "caller", &types)?;
        Ok(Self {
            root,
            format,
            describe,
            declared,
            types,
            caller,
            consts,
            reports: IndexMap::new(),
            used: HashSet::new(),
            history: Uses::default(),
            results: BTreeMap::new(),
            warnings: Vec::new(),
        })
    }

    fn section<T>(
        &mut self,
        key: &str,
        load: fn(&mut Self, &'a Node) -> Result<T>,
        errors: &mut Vec<Diagnostic>,
    ) -> IndexMap<Text, T> {
        let nodes =
            self.root.section(key).map_err(|error| errors.push(error)).into_iter().flatten();
        let loaded = nodes.map(|node| Ok((node.name()?, load(self, node)?)));
        loaded
            .filter_map(|loaded: Result<_>| loaded.map_err(|error| errors.push(error)).ok())
            .collect()
    }

    /// A shared definition has no types until an action uses it, but its keys can be checked.
    fn unused(&self) -> Result<Vec<Diagnostic>> {
        let mut warnings = Vec::new();
        for (table, keys) in SHARED {
            for node in self.root.section(table)? {
                if !self.used.contains(&(table, node.only(&keys.concat())?.key.clone())) {
                    let help = format!(
                        "to use it in an action, write `use = \"{}\"` as one of its {table}",
                        node.key
                    );
                    warnings.push(
                        node.key_span
                            .error(format!("nothing uses `{table}.{}`", node.key))
                            .help((table != "facts").then_some(help)),
                    );
                }
            }
        }
        Ok(warnings)
    }
}
