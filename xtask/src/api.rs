//! The public Rust API is kept for good, so host/api.txt lists it and every change shows in a diff.
//! Much of it is defined in the internal crates, where a new `pub fn` would join it unnoticed.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};

use crate::shell::{cargo, root, run, target};

const LISTING: &str = "host/api.txt";

pub fn check() -> Result<()> {
    let listing = fs::read_to_string(root().join(LISTING))?;
    let listed = BTreeSet::from_iter(listing.lines().map(str::to_owned));
    let public = public_items()?;
    let gone = Vec::from_iter(listed.difference(&public));
    ensure!(gone.is_empty(), "these are in {LISTING}, and have left the API: {gone:#?}");
    let new = Vec::from_iter(public.difference(&listed));
    ensure!(
        new.is_empty(),
        "these have become public. Hide them, or add them to {LISTING}: {new:#?}"
    );
    Ok(())
}

/// From rustdoc's pages, since its JSON needs a nightly compiler. No feature adds to the API.
fn public_items() -> Result<BTreeSet<String>> {
    run(cargo()
        .args(["doc", "--locked", "--no-deps", "--lib", "--package", "proviso"])
        .arg("--no-default-features")
        .env("RUSTDOCFLAGS", "-D warnings"))?;
    let mut items = BTreeSet::new();
    for file in fs::read_dir(target()?.join("doc/proviso"))? {
        let file = file?;
        let name = file.file_name().to_string_lossy().into_owned();
        let [_kind, item, "html"] = Vec::from_iter(name.split('.'))[..] else { continue };
        let members = members(&fs::read_to_string(file.path())?).context(name.clone())?;
        items.extend(members.iter().map(|member| format!("{item}: {member}")));
        items.insert(item.to_owned());
    }
    Ok(items)
}

/// The fields, variants, methods and traits on one item's page.
fn members(page: &str) -> Result<Vec<String>> {
    let (_, page) = page.split_once(r#"id="main-content""#).context("it is no page of an item")?;
    let (mut members, mut is_own) = (Vec::new(), true);
    for anchor in page.split(r#" id=""#).skip(1).filter_map(|rest| rest.split('"').next()) {
        if anchor == "blanket-implementations" {
            break;
        }
        is_own &= !anchor.ends_with("-implementations");
        let of_trait = anchor.strip_prefix("impl-").and_then(|rest| rest.split_once("-for-"));
        match (anchor.split_once('.'), of_trait) {
            (Some(("structfield" | "variant" | "method", name)), _) if is_own => {
                members.push(name.to_owned());
            }
            (_, Some((name, _))) if KEPT_TRAITS.contains(&plain(name)) => {
                members.push(format!("impl {}", plain(name)));
            }
            _ => {}
        }
    }
    Ok(members)
}

/// Those that a user's code can rest on. The others are of the compiler or the internal crates.
const KEPT_TRAITS: [&str; 16] = [
    "Clone",
    "Copy",
    "Debug",
    "Default",
    "Deserialize",
    "Display",
    "Eq",
    "Error",
    "FromStr",
    "Hash",
    "Ord",
    "PartialEq",
    "PartialOrd",
    "Send",
    "Serialize",
    "Sync",
];

/// Without its parameters, which an anchor has in percent-encoding.
fn plain(name: &str) -> &str {
    name.split('%').next().unwrap_or(name)
}
