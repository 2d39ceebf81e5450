//! Splitting a manifest: `include` adds the definitions of other files to the main one.

use std::collections::BTreeMap;

use super::diagnostic::File;
use super::document::{Item, Node};
use super::{DEFINITIONS, Result, SETTINGS};

/// Gives the path to show, and the text, of a file that the manifest names.
pub type Read<'a> = &'a dyn Fn(&str) -> std::result::Result<(String, String), String>;

/// Files are listed by name and never by pattern, so that a stray file cannot become policy.
pub(super) fn merge(
    root: &mut Node,
    read: Read<'_>,
    texts: &mut BTreeMap<String, String>,
) -> Result<()> {
    for listed in root.list("include")?.to_vec() {
        let (path, text) = read(listed.string()?).map_err(|why| listed.error(why))?;
        if texts.insert(format!("./{}", listed.string()?), text.clone()).is_some() {
            return Err(listed.error("this file is included twice"));
        }
        let file = Node::parse(File { path, text })?;
        if let Some(setting) = SETTINGS.iter().find_map(|key| file.get(key)) {
            return Err(setting
                .key_span
                .error(format!("`{}` belongs in the main file", setting.key)));
        }
        for section in file.only(DEFINITIONS)?.entries()?.values() {
            let empty = || Node { item: Item::Table(Default::default()), ..section.clone() };
            let merged = entries_mut(root)?.entry(section.key.clone()).or_insert_with(empty);
            for definition in section.entries()?.values() {
                // Nothing overrides anything: one definition is all of what its name means.
                if let Some(first) =
                    entries_mut(merged)?.insert(definition.key.clone(), definition.clone())
                {
                    let error = definition
                        .key_span
                        .error(format!("`{}.{}` is defined twice", section.key, first.key));
                    return Err(error.note(format!("it is also at {}", first.key_span.place())));
                }
            }
        }
    }
    Ok(())
}

fn entries_mut(node: &mut Node) -> Result<&mut indexmap::IndexMap<crate::value::Text, Node>> {
    match &mut node.item {
        Item::Table(entries) => Ok(entries),
        _ => Err(node.span.error(format!("`{}` must be a table", node.key))),
    }
}
