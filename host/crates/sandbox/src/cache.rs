//! Keeping compiled components between processes. The cache only ever saves time: if anything
//! about it is wrong, the component is compiled afresh.

use std::any::Any;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use wasmtime::Engine;
use wasmtime::component::Component;

use super::Binary;

/// It is given a component's size, and what it returns is dropped when the compile ends.
type Watcher = fn(usize) -> Box<dyn Any>;

static WATCHER: OnceLock<Watcher> = OnceLock::new();

/// Lets the command line show progress. An interpreter takes seconds to compile.
pub fn while_compiling(watcher: Watcher) {
    let _ = WATCHER.set(watcher);
}

pub(super) fn compile(engine: &Engine, binary: &Binary) -> wasmtime::Result<Component> {
    let Some(folder) = folder() else { return afresh(engine, binary) };
    let mut settings = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut settings);
    let path = folder.join(format!("{}-{:016x}.cwasm", binary.sha256, settings.finish()));

    #[expect(unsafe_code)]
    // SAFETY: the file is loaded as native code. Only this user can write to its folder, and
    // `store` puts nothing there but the whole output of `serialize`, which is never modified.
    let cached = unsafe { Component::deserialize_file(engine, &path) };
    cached.or_else(|_| {
        let component = afresh(engine, binary)?;
        let _ = store(&component, &folder, &path);
        Ok(component)
    })
}

fn afresh(engine: &Engine, binary: &Binary) -> wasmtime::Result<Component> {
    let _watching = WATCHER.get().map(|watcher| watcher(binary.component.len()));
    Component::new(engine, &binary.component)
}

fn store(component: &Component, folder: &Path, path: &Path) -> wasmtime::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&component.serialize()?)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// The cache's folder, if it is this user's alone.
#[cfg(unix)]
fn folder() -> Option<PathBuf> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};

    let var = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let home = || {
        Some(var("XDG_CACHE_HOME").or_else(|| Some(var("HOME")?.join(".cache")))?.join("proviso"))
    };
    let folder = var("PROVISO_CACHE").or_else(home)?.join("compiled");
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    // With no link left in the path, only someone who can rename a parent could swap the folder.
    let folder = folder.canonicalize().ok()?;
    let me = rustix::process::geteuid().as_raw();
    let is_private =
        folder.metadata().is_ok_and(|found| found.uid() == me && found.mode() & 0o077 == 0);
    let stays_put = |parent: &Path| {
        let (shared, sticky) = (0o022, 0o1000);
        parent.metadata().is_ok_and(|found| {
            [0, me].contains(&found.uid())
                && (found.mode() & shared == 0 || found.mode() & sticky != 0)
        })
    };
    (is_private && folder.ancestors().all(stays_put)).then_some(folder)
}

/// Elsewhere we cannot tell who can write to a folder.
#[cfg(not(unix))]
fn folder() -> Option<PathBuf> {
    None
}
