//! Which column a name means, by SQLite's rules.

use proviso_policy::sql::quoted;
use sqlparser::ast::Expr;

use super::kind::Known;

/// A column of a table or of a SELECT.
#[derive(Clone, PartialEq)]
pub(super) struct Field {
    pub name: String,
    pub known: Known,
    /// `*` leaves it out.
    pub is_hidden: bool,
    /// USING has joined it to an earlier one, which its bare name means.
    pub is_joined: bool,
}

impl Field {
    pub fn new(name: String, known: Known) -> Self {
        Self { name, known, is_hidden: false, is_joined: false }
    }

    pub fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
}

/// One entry of a FROM.
pub(super) struct Source {
    pub name: String,
    pub fields: Vec<Field>,
}

impl Source {
    pub fn column(&self, field: &Field) -> Expr {
        Expr::CompoundIdentifier(vec![quoted(&self.name), quoted(&field.name)])
    }
}

#[derive(Default)]
pub(super) struct Scope<'a> {
    pub sources: Vec<Source>,
    /// What the SELECT has named with AS. Such a name counts where no column has it.
    pub aliases: Vec<(Expr, Field)>,
    /// Whether a RIGHT or FULL join has USING, whose bare name means either column.
    pub has_either: bool,
    pub outer: Option<&'a Scope<'a>>,
}

impl<'a> Scope<'a> {
    pub fn inside(outer: &'a Self) -> Self {
        Self { outer: Some(outer), ..Self::default() }
    }

    pub fn own(&self, table: Option<&str>, name: &str) -> Option<(&Source, &Field)> {
        let mut sources = self
            .sources
            .iter()
            .filter(|source| table.is_none_or(|table| source.name.eq_ignore_ascii_case(table)));
        sources
            .find_map(|source| Some((source, source.fields.iter().find(|field| field.is(name))?)))
    }

    /// With the expression to put in the name's place, if the name alone might come to mean another.
    pub fn find(&self, table: Option<&str>, name: &str) -> Option<(Option<Expr>, Known)> {
        if let Some((source, field)) = self.own(table, name) {
            let is_shared = self
                .sources
                .iter()
                .flat_map(|source| &source.fields)
                .any(|other| other.is_joined && other.is(name));
            let explicit = (is_shared && !self.has_either).then(|| source.column(field));
            return Some((explicit, field.known.clone()));
        }
        match self.aliases.iter().find(|(_, field)| table.is_none() && field.is(name)) {
            Some((expr, field)) => {
                Some((Some(Expr::Nested(Box::new(expr.clone()))), field.known.clone()))
            }
            None => self.outer?.find(table, name),
        }
    }
}
