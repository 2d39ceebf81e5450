//! The bindings in TypeScript.

use proviso_policy::value::{Text, to_json_text};

use super::HEADER;
use super::outline::{Call, Definition, Field, Function, Names, Outline, Ty, pascal};

pub(super) fn render(outline: &Outline) -> String {
    let head = format!(
        "// {HEADER}\n\n\
         import type {{ Decimal, Host, Outcome, Report }} from \"./proviso-guest/index.ts\";\n"
    );
    let definitions = outline.definitions.iter().map(|(name, definition)| match definition {
        Definition::Args(fields) => record(name, fields, true),
        Definition::Row(fields) => record(name, fields, false),
        Definition::Enum(members) => format!("export type {name} = {};\n", quoted(members, " | ")),
    });
    let mut names = Names::default();
    let functions = outline.functions.iter().map(|each| function(each, &mut names));
    [head].into_iter().chain(definitions).chain(functions).collect::<Vec<_>>().join("\n")
}

fn record(name: &str, fields: &[Field], is_args: bool) -> String {
    // An empty interface would accept anything.
    if fields.is_empty() {
        return format!("export type {name} = Record<string, never>;\n");
    }
    let fields = fields.iter().map(|field| {
        let mark = if is_args && field.optional { "?" } else { "" };
        format!("  {}{mark}: {};\n", to_json_text(&&*field.name), ty(&field.ty, field.optional))
    });
    format!("export interface {name} {{\n{}}}\n", fields.collect::<Vec<_>>().concat())
}

fn function(Function { name, about, args, call }: &Function, names: &mut Names) -> String {
    let (answer, more) = match call {
        Call::Query { row, many, decimals } => (
            if *many {
                format!("{}[]", ty(row, false))
            } else {
                format!("{} | null", ty(row, false))
            },
            format!(", [{}]", quoted(decimals, ", ")),
        ),
        Call::Report => ("Report".to_owned(), String::new()),
        Call::Propose => ("Outcome".to_owned(), String::new()),
    };
    let (verb, about) = (call.verb(), about.replace("*/", "* /"));
    let ident = names.claim(&format!("{verb}{}", pascal(name)));
    format!(
        "/** {about} */\nexport function {ident}(host: Host, args: {args}): {answer} {{\n  \
         return host.{verb}(\"{name}\", args{more});\n}}\n"
    )
}

fn ty(of: &Ty, optional: bool) -> String {
    let name = match of {
        Ty::Bool => "boolean",
        Ty::Int => "number",
        Ty::Decimal => "Decimal",
        Ty::String => "string",
        Ty::Json => "unknown",
        Ty::Named(name) => name,
        Ty::List(item, optional) => &format!("Array<{}>", ty(item, *optional)),
    };
    if optional { format!("{name} | null") } else { name.to_owned() }
}

fn quoted(texts: &[Text], between: &str) -> String {
    texts.iter().map(|text| to_json_text(&&**text)).collect::<Vec<_>>().join(between)
}
