//! The components that are committed, so that a first run needs no Wasm toolchain.
//!
//! Two compilers do not give the same bytes. Each component therefore ends in a custom section
//! with one hash over its own bytes and the sources that it was built from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::guests;
use crate::shell::root;

struct Prebuilt {
    package: &'static str,
    source: &'static str,
    component: &'static str,
}

const PREBUILT: &[Prebuilt] = &[
    Prebuilt {
        package: "chat-agent",
        source: "host/builtin/chat-agent",
        component: "host/builtin/chat.wasm",
    },
    Prebuilt {
        package: "refund-agent",
        source: "examples/refund/agent",
        component: "examples/refund/agent.wasm",
    },
    Prebuilt {
        package: "filing-agent",
        source: "examples/filing/agent",
        component: "examples/filing/agent.wasm",
    },
    Prebuilt {
        package: "cold-reviewer",
        source: "examples/review/cold-reviewer",
        component: "examples/review/cold.wasm",
    },
    Prebuilt {
        package: "intent-reviewer",
        source: "examples/review/intent-reviewer",
        component: "examples/review/intent.wasm",
    },
];

const SECTION: &[u8] = b"proviso-source";

/// An id, a size, the name with its length, and a SHA-256.
const STAMP_BYTES: usize = 3 + SECTION.len() + 32;

pub fn refresh() -> Result<()> {
    for prebuilt in PREBUILT {
        let module = std::fs::read(guests::built(prebuilt.package)?)?;
        let mut component =
            wit_component::ComponentEncoder::default().validate(true).module(&module)?.encode()?;
        component.extend(stamp(&component, &sources(prebuilt))?);
        std::fs::write(root().join(prebuilt.component), component)?;
    }
    Ok(())
}

pub fn check() -> Result<()> {
    for prebuilt in PREBUILT {
        let file = std::fs::read(root().join(prebuilt.component)).context(prebuilt.component)?;
        ensure!(
            is_fresh(&file, &sources(prebuilt))?,
            "{} is stale: run `cargo xtask prebuilt`, and commit it",
            prebuilt.component
        );
    }
    Ok(())
}

fn sources(prebuilt: &Prebuilt) -> [PathBuf; 4] {
    [prebuilt.source, "guest-sdk/src", "guest-sdk/Cargo.toml", "wit"].map(|path| root().join(path))
}

fn is_fresh(file: &[u8], sources: &[PathBuf]) -> Result<bool> {
    let (component, found) = file.split_at(file.len().saturating_sub(STAMP_BYTES));
    Ok(found == stamp(component, sources)?)
}

fn stamp(component: &[u8], sources: &[PathBuf]) -> Result<Vec<u8>> {
    let mut hasher = Sha256::new_with_prefix(component);
    sources.iter().try_for_each(|source| hash(source, &mut hasher))?;
    Ok([&[0, STAMP_BYTES as u8 - 2, SECTION.len() as u8], SECTION, &hasher.finalize()].concat())
}

fn hash(path: &Path, hasher: &mut Sha256) -> Result<()> {
    if path.is_dir() {
        let mut entries =
            path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        entries.sort();
        entries.iter().try_for_each(|entry| hash(entry, hasher))?;
    } else if path
        .extension()
        .is_some_and(|ending| ["rs", "toml", "wit"].iter().any(|known| ending == *known))
    {
        // Git may check text out with either line end.
        hasher.update(std::fs::read_to_string(path)?.replace("\r\n", "\n"));
    }
    Ok(())
}

#[test]
fn a_change_to_the_source_or_to_the_component_makes_it_stale() {
    let folder = tempfile::tempdir().unwrap();
    let sources = [folder.path().to_owned()];
    std::fs::write(folder.path().join("lib.rs"), "one").unwrap();
    let file = [&b"component"[..], &stamp(b"component", &sources).unwrap()].concat();
    assert!(is_fresh(&file, &sources).unwrap());
    assert!(!is_fresh(&file[1..], &sources).unwrap());
    std::fs::write(folder.path().join("lib.rs"), "two").unwrap();
    assert!(!is_fresh(&file, &sources).unwrap());
}
