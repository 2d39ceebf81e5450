//! A first manifest for the tools of an MCP server. What the server says of them goes only into comments.

use std::collections::HashSet;

use proviso_gate::services::Tool;
use proviso_policy::value::{Place, Setting, clip, to_json_text};
use serde_json::Value as Json;

/// How far `$ref` and nesting are followed, and how many declarations one arg may come to.
const MAX_DEPTH: usize = 8;
const MAX_PARTS: usize = 200;

const HEAD: &str = "\
# A draft. Every tool is an action that is held for approval. The comments are the server's own words.
# Delete what the agent does not need, make queries of the tools that only read, and add checks.
format = 2
";

pub(crate) fn manifest(service: &str, place: &Place, tools: &[Tool]) -> String {
    let mut text = format!("{HEAD}\n[services.{service}]\n");
    let secrets = |table: &str, all: &[(String, Setting)]| {
        String::from_iter(all.iter().filter_map(|(key, setting)| match setting {
            Setting::Env { name, prefix } => Some(format!(
                "{table}.{} = {{ env = {}, prefix = {} }}\n",
                quoted(key),
                quoted(name),
                quoted(prefix)
            )),
            _ => None,
        }))
    };
    text += &match place {
        Place::Child(child) => format!(
            "mcp.command = {}\nmcp.inherit = {}\n{}",
            list(&child.command),
            list(&child.inherit),
            secrets("mcp.env", &child.env)
        ),
        Place::Mcp(address) | Place::Http(address) => format!(
            "mcp.url = {}\n{}",
            quoted(&address.url.to_string()),
            secrets("headers", &address.headers)
        ),
    };
    let mut taken = HashSet::new();
    for tool in tools {
        text += &action(service, &unique(&tool.name, &mut taken), tool);
    }
    text
}

fn action(service: &str, name: &str, tool: &Tool) -> String {
    let hints = tool.hints.as_object().into_iter().flatten().filter(|(_, hint)| hint.is_boolean());
    let hints = Vec::from_iter(hints.map(|(name, hint)| format!("{name} = {hint}"))).join(", ");
    let mut text = format!("\n{}{}[actions.{name}]\n", comment(&tool.description), comment(&hints));
    let (mut taken, mut with) = (HashSet::new(), String::new());
    for (key, schema) in tool.input["properties"].as_object().into_iter().flatten() {
        let mut reader = Reader { root: &tool.input, parts: 0 };
        let Some(declaration) = reader.field(schema, !is_required(&tool.input, key), 0) else {
            text += &comment(&format!("Left out, since no type of Proviso's fits: {key}"));
            continue;
        };
        let arg = unique(key, &mut taken);
        text += &format!(
            "{}args.{arg} = {declaration}\n",
            comment(schema["description"].as_str().unwrap_or_default())
        );
        with += &format!(
            "with.{} = \"${{args.{arg}}}\"\n",
            if *key == arg { arg.clone() } else { quoted(key) }
        );
    }
    format!(
        "{text}hold_if = \"true\"\n\n[[actions.{name}.effects]]\nservice = \"{service}\"\ntool = {}\n{with}",
        quoted(&tool.name)
    )
}

/// Reads one property of a JSON Schema.
struct Reader<'a> {
    root: &'a Json,
    parts: usize,
}

impl Reader<'_> {
    fn field(&mut self, schema: &Json, is_optional: bool, depth: usize) -> Option<String> {
        self.parts += 1;
        if depth > MAX_DEPTH || self.parts > MAX_PARTS {
            return None;
        }
        let not_null = |choice: &&Json| **choice != "null" && choice["type"] != "null";
        let only = |choices: &'_ Json| {
            <[Json; 1]>::try_from(Vec::from_iter(
                choices.as_array()?.iter().filter(not_null).cloned(),
            ))
            .ok()
        };
        if let Some(pointer) = schema["$ref"].as_str() {
            return self.field(
                self.root.pointer(pointer.strip_prefix('#')?)?,
                is_optional,
                depth + 1,
            );
        } else if let Some([one]) = only(&schema["anyOf"]).or_else(|| only(&schema["oneOf"])) {
            return self.field(&one, is_optional, depth + 1);
        }
        let [ty] = only(&schema["type"]).unwrap_or([schema["type"].clone()]);
        let members = schema["enum"].as_array().and_then(|all| {
            all.iter().map(|member| member.as_str().map(str::to_owned)).collect::<Option<Vec<_>>>()
        });
        let kind = match (members.filter(|members| !members.is_empty()), ty.as_str()) {
            (Some(members), _) => format!("enum = {}", list(&members)),
            (_, Some("string")) => r#"type = "string""#.to_owned(),
            (_, Some("integer")) => r#"type = "int""#.to_owned(),
            (_, Some("number")) => r#"type = "decimal""#.to_owned(),
            (_, Some("boolean")) => r#"type = "bool""#.to_owned(),
            (_, Some("array")) => {
                format!("of = {}", self.field(&schema["items"], false, depth + 1)?)
            }
            (_, Some("object")) => {
                let fields = schema["properties"]
                    .as_object()
                    .filter(|fields| !fields.is_empty())?
                    .iter()
                    .map(|(key, field)| {
                        let declaration =
                            self.field(field, !is_required(schema, key), depth + 1)?;
                        (identifier(key) == *key).then(|| format!("{key} = {declaration}"))
                    });
                format!("fields = {{ {} }}", fields.collect::<Option<Vec<_>>>()?.join(", "))
            }
            _ => return None,
        };
        Some(match (kind.strip_prefix("type = "), is_optional) {
            (_, true) => format!("{{ {kind}, optional = true }}"),
            (Some(name), false) => name.to_owned(),
            (None, false) => format!("{{ {kind} }}"),
        })
    }
}

fn is_required(object: &Json, key: &str) -> bool {
    object["required"].as_array().is_some_and(|required| required.iter().any(|name| name == key))
}

/// Any text gives one that an expression can have as a field.
pub(crate) fn identifier(text: &str) -> String {
    let name = String::from_iter(
        text.chars().take(56).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }),
    );
    let is_fit = name.starts_with(|c: char| !c.is_ascii_digit())
        && !["in", "true", "false", "null"].contains(&&*name);
    if is_fit { name } else { format!("_{name}") }
}

fn unique(text: &str, taken: &mut HashSet<String>) -> String {
    let name = identifier(text);
    let mut choices =
        [name.clone()].into_iter().chain((2..).map(|number| format!("{name}_{number}")));
    choices.find(|choice| taken.insert(choice.clone())).unwrap_or_default()
}

/// JSON's escapes are TOML's too, but TOML has one more character that needs one.
fn quoted(text: &str) -> String {
    to_json_text(&text).replace('\u{7f}', "\\u007f")
}

fn list(items: &[String]) -> String {
    format!("[{}]", Vec::from_iter(items.iter().map(|item| quoted(item))).join(", "))
}

/// Wrapped, and with nothing that could end it or hide in it.
fn comment(text: &str) -> String {
    let mut lines = Vec::<String>::new();
    for word in clip(text, 1000).split_whitespace() {
        let word =
            String::from_iter(word.chars().flat_map(|c| {
                if c.is_ascii_graphic() { vec![c] } else { c.escape_debug().collect() }
            }));
        match lines.last_mut().filter(|line| line.len() + word.len() < 98) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word),
        }
    }
    lines.iter().map(|line| format!("# {line}\n")).collect()
}
