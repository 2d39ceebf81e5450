//! The bindings in Rust.

use proviso_policy::value::Text;

use super::HEADER;
use super::outline::{Call, Definition, Field, Function, Names, Outline, Ty, pascal};

const KEYWORDS: &str = "_ Self abstract as async await become box break const continue crate do \
    dyn else enum extern false final fn for gen if impl in let loop macro match mod move mut \
    override priv pub ref return self static struct super trait true try type typeof unsafe \
    unsized use virtual where while yield";

pub(super) fn render(outline: &Outline) -> String {
    let head = format!(
        "//! {HEADER}\n\n#![allow(dead_code, non_snake_case, unused_imports)]\n\n\
         use proviso_guest::{{Decimal, Host, Outcome, Report, Result, Value}};\n\
         use serde::{{Deserialize, Serialize}};\n"
    );
    let definitions = outline.definitions.iter().map(|(name, definition)| match definition {
        Definition::Args(fields) => record(name, "Serialize", fields),
        Definition::Row(fields) => record(name, "Deserialize", fields),
        Definition::Enum(members) => enumeration(name, members),
    });
    let items = [head].into_iter().chain(definitions).chain(outline.functions.iter().map(function));
    items.collect::<Vec<_>>().join("\n")
}

fn record(name: &str, derive: &str, fields: &[Field]) -> String {
    let mut names = Names::default();
    let fields = fields.iter().map(|field| {
        let plain = field.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let ident = names.claim(&identifier(plain));
        let ty = ty(&field.ty, field.optional);
        format!("{}    pub {ident}: {ty},\n", rename(&field.name, &ident))
    });
    let fields = fields.collect::<Vec<_>>().concat();
    format!("#[derive(Clone, Debug, PartialEq, {derive})]\npub struct {name} {{\n{fields}}}\n")
}

fn enumeration(name: &str, members: &[Text]) -> String {
    let mut names = Names::default();
    let variants = members.iter().map(|member| {
        let ident = names.claim(&identifier(pascal(member)));
        format!("{}    {ident},\n", rename(member, &ident))
    });
    let variants = variants.collect::<Vec<_>>().concat();
    format!(
        "#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]\npub enum {name} {{\n{variants}}}\n"
    )
}

fn function(Function { name, about, args, call }: &Function) -> String {
    let answer = match call {
        Call::Query { row, many: true, .. } => format!("Vec<{}>", ty(row, false)),
        Call::Query { row, .. } => ty(row, true),
        Call::Report => "Report".to_owned(),
        Call::Propose => "Outcome".to_owned(),
    };
    let verb = call.verb();
    format!(
        "/// {about}\npub fn {verb}_{name}(host: &Host, args: &{args}) -> Result<{answer}> {{\n    \
         host.{verb}({name:?}, args)\n}}\n"
    )
}

fn ty(of: &Ty, optional: bool) -> String {
    let name = match of {
        Ty::Bool => "bool",
        Ty::Int => "i64",
        Ty::Decimal => "Decimal",
        Ty::String => "String",
        Ty::Json => "Value",
        Ty::Named(name) => name,
        Ty::List(item, optional) => &format!("Vec<{}>", ty(item, *optional)),
    };
    if optional { format!("Option<{name}>") } else { name.to_owned() }
}

fn identifier(plain: String) -> String {
    if KEYWORDS.split(' ').any(|keyword| keyword == plain) {
        format!("{plain}_")
    } else if plain.starts_with(|c: char| c == '_' || c.is_alphabetic()) {
        plain
    } else {
        format!("n_{plain}")
    }
}

fn rename(name: &str, ident: &str) -> String {
    if name == ident { String::new() } else { format!("    #[serde(rename = {name:?})]\n") }
}
