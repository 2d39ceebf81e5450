//! The bindings in Python. They use `TypedDict`'s call form, which takes any key, even `from`.

use proviso_policy::value::{Text, to_json_text};

use super::HEADER;
use super::outline::{Call, Definition, Field, Function, Outline, Ty};

pub(super) fn render(outline: &Outline) -> String {
    let head = format!(
        "# {HEADER}\n# ruff: noqa\n# fmt: off\n\n\
         from decimal import Decimal\n\
         from typing import Any, Literal, NotRequired, TypedDict, cast\n\n\
         from proviso_guest import Host, Outcome, Report\n"
    );
    let definitions = outline.definitions.iter().map(|(name, definition)| match definition {
        Definition::Args(fields) => record(name, fields, true),
        Definition::Row(fields) => record(name, fields, false),
        Definition::Enum(members) => format!("{name} = Literal{}\n", list(members)),
    });
    let items = [head].into_iter().chain(definitions).chain(outline.functions.iter().map(function));
    items.collect::<Vec<_>>().join("\n")
}

fn record(name: &str, fields: &[Field], is_args: bool) -> String {
    let fields = fields.iter().map(|field| {
        let (key, ty) = (to_json_text(&&*field.name), ty(&field.ty, field.optional));
        match is_args && field.optional {
            true => format!("    {key}: NotRequired[{ty}],\n"),
            false => format!("    {key}: {ty},\n"),
        }
    });
    format!("{name} = TypedDict(\"{name}\", {{\n{}}})\n", fields.collect::<Vec<_>>().concat())
}

fn function(Function { name, about, args, call }: &Function) -> String {
    let verb = call.verb();
    let plain = format!("host.{verb}(\"{name}\", args)");
    let (answer, body) = match call {
        Call::Query { row, many, decimals } => {
            let row = ty(row, false);
            let answer = if *many { format!("list[{row}]") } else { format!("{row} | None") };
            let body = format!("cast({answer}, host.query(\"{name}\", args, {}))", list(decimals));
            (answer, body)
        }
        Call::Report => ("Report".to_owned(), plain),
        Call::Propose => ("Outcome".to_owned(), plain),
    };
    let about = to_json_text(about);
    format!(
        "\ndef {verb}_{name}(host: Host, args: {args}) -> {answer}:\n    {about}\n    return {body}\n"
    )
}

fn ty(of: &Ty, optional: bool) -> String {
    let name = match of {
        Ty::Bool => "bool",
        Ty::Int => "int",
        Ty::Decimal => "Decimal",
        Ty::String => "str",
        Ty::Json => "Any",
        Ty::Named(name) => name,
        Ty::List(item, optional) => &format!("list[{}]", ty(item, *optional)),
    };
    if optional { format!("{name} | None") } else { name.to_owned() }
}

/// A JSON string is a Python string too.
fn list(texts: &[Text]) -> String {
    format!("[{}]", texts.iter().map(|text| to_json_text(&&**text)).collect::<Vec<_>>().join(", "))
}
