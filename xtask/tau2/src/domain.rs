//! What the runner knows of a domain. It is all data, in the folder of that name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// `domain.toml`, and where the domain's other files are.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Domain {
    /// The benchmark's time, in Unix seconds.
    now: Option<u64>,
    /// For each table that holds parts of records: their collection, and the column with their id.
    /// No other table may change at all.
    pub tables: BTreeMap<String, (String, String)>,
    /// For each kind of fault: the checks that stand for it, or `args.NAME` for an arg's declaration.
    pub faults: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    pub disputed: Vec<Dispute>,

    #[serde(skip)]
    pub example: PathBuf,
    /// Has `load.sql`, which fills the tables from `source(json)`, and `dump.sql`, which makes a
    /// view `COLLECTION_json(id, record)` for each collection.
    #[serde(skip)]
    pub mapping: PathBuf,
    #[serde(skip)]
    pub data: PathBuf,
}

/// A step whose label we hold to be wrong. The gate must do the opposite of what the label says.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dispute {
    pub case: String,
    /// From one.
    pub step: usize,
    pub why: String,
}

impl Domain {
    pub fn load(name: &str) -> Result<Self> {
        ensure!(
            ["retail", "airline"].contains(&name),
            "the domain is `retail` or `airline`, not `{name}`"
        );
        let here = Path::new(env!("CARGO_MANIFEST_DIR"));
        let root = here.ancestors().nth(2).context("the runner is inside the workspace")?;
        let data = std::env::var_os("TAU2_DATA")
            .map_or_else(|| root.join("../shared/tau2"), PathBuf::from)
            .join(name);
        ensure!(
            data.join("db.json").exists(),
            "there is no {0}/db.json.\nIt is data/tau2/domains/{name}/db.json in https://github.com/sierra-research/tau2-bench, at \
             commit a2c02472.\nPut it there, or set TAU2_DATA to a folder that has {name}/db.json. docs/tau2.md describes the files of cases.",
            data.display()
        );
        let mapping = here.join(name);
        let domain = toml::from_str(&read(&mapping.join("domain.toml"))?).context("domain.toml")?;
        Ok(Self { example: root.join("examples").join(name), mapping, data, ..domain })
    }

    pub fn now(&self) -> SystemTime {
        self.now.map_or_else(SystemTime::now, |seconds| {
            SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
        })
    }
}

pub fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}
