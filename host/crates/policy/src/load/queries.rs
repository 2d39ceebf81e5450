//! Loading queries.

use super::document::Node;
use super::names::Names;
use super::{Loader, Result, args, remote};
use crate::value::Type;
use crate::{Asks, Query};

const OWN_KEYS: &[&str] = &["about", "args", "use", "facts", "checks", "trusted"];
const SQL_KEYS: &[&str] = &["one", "many", "types"];

impl<'a> Loader<'a> {
    pub(super) fn query(&mut self, node: &'a Node) -> Result<Query> {
        node.only(&[OWN_KEYS, SQL_KEYS, remote::KEYS].concat())?;
        let args = args::inputs(node, "args", &self.types)?;
        let mut names = Names::new(self, node, &args).without_proposal();
        let checks = names.checks()?;
        if let Some(sealed) = checks.iter().find(|check| check.sealed) {
            let why =
                format!("check `{}` is `sealed`, which the check of a query cannot be", sealed.id);
            return Err(node.key_span.error(why));
        }
        let (asks, ty) = names.asks()?;
        let rules = names.into_rules(checks);
        let echoed = if let Asks::Database(select) = &asks { &select.sql.echoed[..] } else { &[] };
        let trusted = self.trusted(node, &ty, echoed)?;
        Ok(Query { about: node.read("about", Node::owned)?, args, rules, asks, ty, trusted })
    }
}

impl Names<'_, '_> {
    /// What the query asks, and the type of its answer.
    pub(super) fn asks(&mut self) -> Result<(Asks, Type)> {
        let node = self.owner;
        self.after_history = Some("what a query asks");
        Ok(match node.one_of(&[&SQL_KEYS[..2], &remote::VERBS].concat())? {
            verb if remote::VERBS.contains(&&*verb.key) => {
                let remote = self.remote(node, OWN_KEYS, verb, None, None)?;
                let ty = remote.returns.ty();
                (Asks::Service(Box::new(remote)), ty)
            }
            _ => {
                let (select, ty) = self.select(node.only(&[OWN_KEYS, SQL_KEYS].concat())?, None)?;
                (Asks::Database(Box::new(select)), ty)
            }
        })
    }
}
