//! Whether a reach has grown since its lock file. What is not plainly narrower counts as wider.

use std::collections::BTreeSet;

use toml::{Table, Value as Toml};

use super::Reach;
use super::lock::FORMAT;
use crate::value::Decimal;

/// What a change to one entry of the lock means.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A table of things, each compared by itself.
    Group,
    /// A query, a report, an action or an arg. It may go, and may not be added.
    Grant,
    /// It restricts. It may be added, and may not go or change.
    Guard,
    /// Others refer to it, so it matters only when it changes.
    Definition,
    /// It may go, and may not be added or change.
    Permission,
    Exact,
    /// A list that may only shrink.
    Set,
    Ceiling,
    Floor,
    /// It follows from other entries, and is there to be read.
    Summary,
}

fn kind(path: &[&str]) -> Kind {
    match path {
        [] | ["limits" | "caller" | "consts" | "queries" | "reports" | "actions" | "services"] => {
            Kind::Group
        }
        ["imports"] | [_, _, "reads" | "columns" | "writes" | "tells"]
            if path[0] != "consts" && path[0] != "caller" =>
        {
            Kind::Set
        }
        ["limits", _] => Kind::Ceiling,
        ["consts", ..] | [_, _, "facts", _] => Kind::Definition,
        ["caller", rest @ ..] | [_, _, "args", rest @ ..] => declaration(rest),
        ["queries" | "reports" | "actions", _] => Kind::Grant,
        ["services", _] => Kind::Permission,
        [_, _, "worst_case"] => Kind::Summary,
        [_, _, "facts" | "checks" | "sealed" | "budgets"] | [_, _, "budgets", _] => Kind::Group,
        [_, _, "budgets", _, "max"] => Kind::Ceiling,
        [_, _, "checks" | "sealed" | "budgets", ..] | [_, _, "hold_if" | "once_per"] => Kind::Guard,
        _ => Kind::Exact,
    }
}

/// `path` starts at a table of fields.
fn declaration(path: &[&str]) -> Kind {
    match path {
        [] => Kind::Group,
        [_] => Kind::Grant,
        [_, "fields", rest @ ..] => declaration(rest),
        [_, "of", ..] => declaration(&path[1..]),
        [_, "max" | "scale"] => Kind::Ceiling,
        [_, "min"] => Kind::Floor,
        [_, "enum"] => Kind::Set,
        [_, "pattern" | "unique"] => Kind::Guard,
        [_, "optional"] => Kind::Permission,
        _ => Kind::Exact,
    }
}

impl Reach {
    pub(crate) fn compare(&self, lock: &str) -> Result<Vec<String>, String> {
        let lock: Table = lock.parse().map_err(|error: toml::de::Error| {
            format!("it is not a lock file: {}", error.message())
        })?;
        if lock.get("format") != Some(&FORMAT.into()) {
            return Err(format!(
                "this version of Proviso reads lock files of format {FORMAT} only"
            ));
        }
        let mut changes = Vec::new();
        compare(
            &mut Vec::new(),
            Some(&lock.into()),
            Some(&self.locked.clone().into()),
            &mut changes,
        );
        Ok(changes)
    }
}

fn compare<'a>(
    path: &mut Vec<&'a str>,
    old: Option<&'a Toml>,
    new: Option<&'a Toml>,
    changes: &mut Vec<String>,
) {
    let number = |value: &Toml| value.as_str()?.parse::<Decimal>().ok();
    let order = old.and_then(number).zip(new.and_then(number)).map(|(old, new)| new.cmp(&old));
    let is_table = old.or(new).is_some_and(Toml::is_table)
        && old.zip(new).is_none_or(|(old, new)| old.same_type(new));
    let change = match (kind(path), old, new) {
        _ if old == new => return,
        (Kind::Summary, ..)
        | (Kind::Grant | Kind::Permission | Kind::Definition, _, None)
        | (Kind::Guard | Kind::Definition | Kind::Ceiling | Kind::Floor, None, _) => return,
        (Kind::Ceiling, ..) if order.is_some_and(|order| order.is_le()) => return,
        (Kind::Floor, ..) if order.is_some_and(|order| order.is_ge()) => return,
        (Kind::Grant, None, _) => "is new".to_owned(),
        (Kind::Group | Kind::Grant | Kind::Definition, ..) if is_table => {
            let keys: BTreeSet<_> = [old, new]
                .into_iter()
                .flatten()
                .filter_map(Toml::as_table)
                .flat_map(Table::keys)
                .collect();
            for key in keys {
                path.push(key);
                compare(
                    path,
                    old.and_then(|old| old.get(key)),
                    new.and_then(|new| new.get(key)),
                    changes,
                );
                path.pop();
            }
            return;
        }
        (Kind::Set, ..) => {
            let items =
                |list: Option<&'a Toml>| list.and_then(Toml::as_array).into_iter().flatten();
            let added: Vec<_> = items(new)
                .filter(|item| !items(old).any(|known| known == *item))
                .map(show)
                .collect();
            if added.is_empty() {
                return;
            }
            format!("now has {}", added.join(", "))
        }
        (_, Some(old), Some(new)) => format!("was {}, and is now {}", show(old), show(new)),
        (_, Some(old), None) => format!("was dropped; it was {}", show(old)),
        (_, None, new) => format!("is new: {}", new.map(show).unwrap_or_default()),
    };
    changes.push(format!("{} {change}", path.join(".")));
}

fn show(value: &Toml) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| format!("`{text}`"))
}
