//! What differs between the formats. Each difference is a key whose default the format chooses, so
//! nothing past the loader knows of two.

use super::document::Node;
use super::{Loader, Result};
use crate::value::suggest;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Format {
    One,
    Two,
}

impl Format {
    pub fn of(root: &Node) -> Result<Self> {
        let help = "start the file with `format = 2`".to_owned();
        let format = root.need("format").map_err(|missing| missing.help(help))?;
        match format.count::<u32>()? {
            1 => Ok(Self::One),
            2 => Ok(Self::Two),
            _ => Err(format.error("this version of Proviso reads formats 1 and 2 only")),
        }
    }
}

/// A key with two values, of which each format has one as its default.
pub(super) struct Choice {
    pub key: &'static str,
    in_format_1: &'static str,
    in_format_2: &'static str,
    /// What format 1 does, and what to write.
    risk: &'static str,
    help: &'static str,
}

pub(super) const SHARED_BUDGET: Choice = Choice {
    key: "shared",
    in_format_1: "true",
    in_format_2: "false",
    risk: "every agent on the database that has a budget of this name draws on it",
    help: "write `shared = true` to keep that and its totals, in format 2 too; \
           `shared = false` gives this agent its own, which starts at zero",
};

pub(super) const SHARED_ONCE: Choice = Choice {
    risk: "every agent on the database that has an action of this name shares its `once_per` keys",
    help: "write `once_per = { key = \"…\", shared = true }` to keep that and the used keys, in \
           format 2 too; `shared = false` gives this agent its own, with none used",
    ..SHARED_BUDGET
};

pub(super) const JSON_ABSENT: Choice = Choice {
    key: "json_absent",
    in_format_1: "null",
    in_format_2: "omit",
    risk: "an optional arg that was not given is sent as null, which can erase a field",
    help: "write `json_absent = \"omit\"` to leave it out, or `\"null\"` to go on sending it",
};

pub(super) const JSON_DECIMALS: Choice = Choice {
    key: "json_decimals",
    in_format_1: "string",
    in_format_2: "number",
    risk: "a decimal in this body is sent as a string",
    help: "write `json_decimals = \"number\"` to send a number, or `\"string\"` to keep the string",
};

pub(super) const MISSING_FIELDS: Choice = Choice {
    key: "missing_fields",
    in_format_1: "null",
    in_format_2: "error",
    risk: "a field that the answer lacks is null, which a test can take for a value",
    help: "write `missing_fields = \"error\"` to require each field that is not `optional`, \
           or `\"null\"` to go on without them",
};

pub(super) const OPTIONAL_FACT: Choice = Choice {
    key: "optional",
    in_format_1: "true",
    in_format_2: "false",
    risk: "a 404 makes this fact null, and a wrong `url` gives 404s too",
    help: "write `optional = false` to block on a 404, or `optional = true` to keep the null",
};

pub(super) const FREE_ON_FAILURE: Choice = Choice {
    key: "free_on_failure",
    in_format_1: "true",
    in_format_2: "false",
    risk: "a request that fails frees this action's budgets and `once_per` key, whatever its \
           `on_failure` leaves done",
    help: "write `free_on_failure = true` if `on_failure` undoes the SQL effects and gives nothing \
           away, or `false` to count a failed proposal",
};

impl Choice {
    /// Whether `node` has the value that format 1 has by default.
    pub fn read(&self, node: &Node) -> Result<bool> {
        if let Ok(default) = self.in_format_1.parse::<bool>() {
            return Ok(node.bool()? == default);
        }
        let (given, values) = (node.string()?, [self.in_format_1, self.in_format_2]);
        if !values.contains(&given) {
            let wanted = node.wanted(&format!("\"{}\" or \"{}\"", values[0], values[1]));
            return Err(wanted.help(suggest(given, values)));
        }
        Ok(given == self.in_format_1)
    }
}

impl Loader<'_> {
    /// Whether the first of `owners` to have the key, or else the format, makes format 1's choice.
    /// `at_risk` is the place that the choice matters to, if there is one.
    pub(super) fn chooses_as_format_1(
        &mut self,
        choice: &Choice,
        owners: &[&Node],
        at_risk: Option<&Node>,
    ) -> Result<bool> {
        if let Some(written) = owners.iter().find_map(|owner| owner.get(choice.key)) {
            return choice.read(written);
        }
        if let Some(node) = at_risk.filter(|_| self.format == Format::One) {
            let warning = node.key_span.error(format!("in format 1, {}", choice.risk));
            let warning = warning.help(choice.help.to_owned());
            // A shared definition is loaded once for each action that uses it.
            if self.warnings.iter().all(|earlier| earlier.to_json() != warning.to_json()) {
                self.warnings.push(warning);
            }
        }
        Ok(self.format == Format::One)
    }
}
