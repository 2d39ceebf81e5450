//! The form above a list, which turns into the API's own filters.

use proviso_policy::Kind as Declared;
use proviso_policy::value::time;

use crate::run::Listing;
use crate::server::access::Grant;
use crate::server::problem::{Kind, Problem};
use crate::server::reading::{self, Paging};

pub(super) type Pairs = Vec<(String, String)>;

/// What an address can have beside the filters.
const OF_THE_PAGE: [&str; 2] = ["cursor", "limit"];

pub(super) struct Filters {
    /// Those that are set.
    given: Pairs,
    pub caller_fields: Vec<String>,
    pub actions: Vec<String>,
    pub args: Vec<String>,
}

impl Filters {
    pub fn new(grant: &Grant, query: Pairs) -> Self {
        let (host, given) = (
            grant.agent.host(),
            query.into_iter().map(|(key, value)| (key, value.trim().to_owned())),
        );
        let fields = |declared: &Declared| match declared {
            Declared::Object(fields) => fields.keys().map(ToString::to_string).collect(),
            _ => Vec::new(),
        };
        let policy = &host.gate().policy;
        let args = std::collections::BTreeSet::from_iter(
            policy.actions.values().flat_map(|action| fields(&action.args.kind)),
        );
        Self {
            given: given.filter(|(_, value)| !value.is_empty()).collect(),
            caller_fields: fields(&policy.caller.kind),
            actions: policy.actions.keys().map(ToString::to_string).collect(),
            args: args.into_iter().collect(),
        }
    }

    pub fn get(&self, key: &str) -> &str {
        self.given.iter().find(|(given, _)| given == key).map_or("", |(_, value)| value)
    }

    pub fn is(&self, key: &str, value: &str) -> bool {
        self.get(key) == value
    }

    pub fn caller(&self, field: &str) -> &str {
        self.get(&format!("caller.{field}"))
    }

    /// Whether any is set but the text.
    pub fn are_in_use(&self) -> bool {
        self.given
            .iter()
            .any(|(key, _)| !OF_THE_PAGE.contains(&&**key) && !["q", "arg_name"].contains(&&**key))
    }

    pub fn narrow(&self) -> bool {
        self.are_in_use() || !self.get("q").is_empty()
    }

    pub fn listing(&self, paging: Paging) -> Result<Listing, Problem> {
        let mut query = Pairs::new();
        for (key, value) in &self.given {
            query.push(match (&**key, key.strip_prefix("caller.")) {
                (_, Some(field)) => ("caller".to_owned(), format!("{field}={value}")),
                ("arg_value", _) => ("arg".to_owned(), format!("{}={value}", self.get("arg_name"))),
                ("to", _) => {
                    let next_day = time::date(value).and_then(|day| day.tomorrow().ok());
                    let next_day = next_day.ok_or_else(|| {
                        Problem::new(
                            Kind::Input,
                            "the last day has to be a date such as 2025-01-31",
                        )
                    })?;
                    ("until".to_owned(), next_day.to_string())
                }
                _ => (key.clone(), value.clone()),
            });
        }
        reading::listing(query, paging)
    }

    /// The query of this page.
    pub fn here(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.given).finish()
    }

    /// The query of the page that starts at `cursor`, or of the first if that is empty.
    pub fn at(&self, cursor: &str) -> String {
        let others = self
            .given
            .iter()
            .filter(|(key, _)| key != "cursor")
            .map(|(key, value)| (&**key, &**value));
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(others.chain((!cursor.is_empty()).then_some(("cursor", cursor))))
            .finish()
    }
}
