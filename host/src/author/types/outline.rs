//! What the bindings have to say, in no language.

use std::collections::HashSet;

use proviso_policy::value::{Text, Type};
use proviso_policy::{Kind, Policy, Schema};

#[derive(Default)]
pub(super) struct Outline {
    /// Each comes after those that it uses.
    pub definitions: Vec<(String, Definition)>,
    pub functions: Vec<Function>,
    type_names: Names,
}

pub(super) enum Definition {
    Args(Vec<Field>),
    /// Every field is optional: a database does not say which columns of a query can be null.
    Row(Vec<Field>),
    Enum(Vec<Text>),
}

pub(super) struct Field {
    pub name: Text,
    pub ty: Ty,
    pub optional: bool,
}

pub(super) enum Ty {
    Bool,
    Int,
    Decimal,
    /// Also a date or a timestamp.
    String,
    Json,
    Named(String),
    /// Of items that may be null, if the flag is set.
    List(Box<Ty>, bool),
}

pub(super) struct Function {
    /// As in the manifest.
    pub name: Text,
    /// One line of plain text.
    pub about: String,
    /// The name of its args' type.
    pub args: String,
    pub call: Call,
}

pub(super) enum Call {
    Query { row: Ty, many: bool, decimals: Vec<Text> },
    Report,
    Propose,
}

impl Call {
    /// The SDK's method.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Query { .. } => "query",
            Self::Report => "report",
            Self::Propose => "propose",
        }
    }
}

impl Outline {
    pub fn of(policy: &Policy) -> Self {
        let mut outline = Self::default();
        for (name, query) in &policy.queries {
            let call = outline.query(name, &query.ty);
            outline.function(name, query.about.as_deref(), &query.args, call);
        }
        for (name, report) in &policy.reports {
            outline.function(name, report.about.as_deref(), &report.args, Call::Report);
        }
        for (name, action) in policy.menu() {
            outline.function(name, action.about.as_deref(), &action.args, Call::Propose);
        }
        outline
    }

    fn function(&mut self, name: &Text, about: Option<&str>, args: &Schema, call: Call) {
        let stem = format!("{}Args", pascal(name));
        let fields = self.fields(&stem, args);
        let args = self.define(&stem, Definition::Args(fields));
        // Rust refuses a comment that can change the direction of text.
        let is_gap = |c: char| {
            c.is_whitespace()
                || c.is_control()
                || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        };
        let words: Vec<_> =
            about.unwrap_or(name).split(is_gap).filter(|word| !word.is_empty()).collect();
        self.functions.push(Function { name: name.clone(), about: words.join(" "), args, call });
    }

    fn query(&mut self, name: &str, answer: &Type) -> Call {
        let cell = |ty: &Type| match ty {
            Type::Bool => Ty::Bool,
            Type::Int => Ty::Int,
            Type::Decimal => Ty::Decimal,
            Type::String | Type::Enum(_) | Type::Date | Type::Timestamp => Ty::String,
            _ => Ty::Json,
        };
        let (row, many) =
            if let Type::List(row) = answer { (&**row, true) } else { (answer, false) };
        let Type::Record(fields) = row else {
            // The SDKs make decimals only of a row's fields.
            let row = if *row == Type::Decimal { Ty::String } else { cell(row) };
            return Call::Query { row, many, decimals: Vec::new() };
        };
        let columns = Vec::from_iter(fields.iter().map(|(name, ty)| Field {
            name: name.clone(),
            ty: cell(ty),
            optional: true,
        }));
        let decimals = columns.iter().filter(|column| matches!(column.ty, Ty::Decimal));
        let decimals = decimals.map(|column| column.name.clone()).collect();
        let row = Ty::Named(self.define(&format!("{}Row", pascal(name)), Definition::Row(columns)));
        Call::Query { row, many, decimals }
    }

    fn fields(&mut self, stem: &str, object: &Schema) -> Vec<Field> {
        let Kind::Object(fields) = &object.kind else { return Vec::new() };
        let fields = fields.iter().map(|(name, schema)| Field {
            name: name.clone(),
            ty: self.ty(&format!("{stem}{}", pascal(name)), schema),
            optional: schema.optional,
        });
        fields.collect()
    }

    fn ty(&mut self, stem: &str, schema: &Schema) -> Ty {
        match &schema.kind {
            Kind::Bool => Ty::Bool,
            Kind::Int => Ty::Int,
            Kind::Decimal { .. } => Ty::Decimal,
            Kind::String { .. } | Kind::Date | Kind::Timestamp => Ty::String,
            Kind::List { of, .. } => Ty::List(Box::new(self.ty(stem, of)), of.optional),
            Kind::Enum(members) => Ty::Named(self.define(stem, Definition::Enum(members.to_vec()))),
            Kind::Object(_) => {
                let fields = self.fields(stem, schema);
                Ty::Named(self.define(stem, Definition::Args(fields)))
            }
        }
    }

    fn define(&mut self, wanted: &str, definition: Definition) -> String {
        let name = self.type_names.claim(wanted);
        self.definitions.push((name.clone(), definition));
        name
    }
}

/// Keeps identifiers apart where two of the manifest's names give the same one.
#[derive(Default)]
pub(super) struct Names(HashSet<String>);

impl Names {
    pub fn claim(&mut self, wanted: &str) -> String {
        let (mut name, mut number) = (wanted.to_owned(), 1);
        while !self.0.insert(name.clone()) {
            number += 1;
            name = format!("{wanted}{number}");
        }
        name
    }
}

/// `order_items` as `OrderItems`. Any text gives an identifier.
pub(super) fn pascal(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name: String = words.map(|word| word[..1].to_uppercase() + &word[1..]).collect();
    if name.starts_with(char::is_alphabetic) { name } else { format!("N{name}") }
}
