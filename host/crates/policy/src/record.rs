//! The facts of a decision as the ledger keeps them, from which it can be made again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;

use crate::expr::EvalError;
use crate::value::Value;
use crate::{Env, Kept, Reported, Rules, Source};

/// The facts that came from outside. The others can be computed from these.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Gathered {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    values: Kept,
    /// The facts that have no value, and why.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    missing: BTreeMap<String, EvalError>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reports: Vec<Reported>,
}

impl Env {
    /// To be taken between gathering and deciding.
    pub fn gathered(&self, rules: &Rules) -> Gathered {
        let mut gathered = Gathered { reports: self.reported.clone(), ..Gathered::default() };
        for fact in rules.facts.iter().filter(|fact| !matches!(fact.source, Source::Value(_))) {
            let name = fact.name.to_string();
            match &self.slots[fact.slot] {
                Ok(value) => gathered.values.extend(to_raw_value(value).map(|raw| (name, raw))),
                Err(why) => drop(gathered.missing.insert(name, why.clone())),
            }
        }
        gathered
    }

    /// Stands in for [`Env::gather`].
    pub fn recall(&mut self, rules: &Rules, gathered: &Gathered) {
        self.slots.resize(rules.slots.len(), Ok(Value::Null));
        self.reported.clone_from(&gathered.reports);
        for fact in &rules.facts {
            let (name, ty) = &rules.slots[fact.slot];
            self.slots[fact.slot] = match (&fact.source, gathered.values.get(&**name)) {
                (Source::Value(_), _) => self.fact(fact, &mut |_| None),
                (_, Some(raw)) => {
                    ty.read(name, raw.get()).map_err(|why| EvalError::Fault(why.into()))
                }
                (_, None) => Err(gathered.missing.get(&**name).cloned().unwrap_or_else(|| {
                    EvalError::Fault(format!("fact `{name}` was not recorded").into())
                })),
            };
        }
    }
}
