//! Keeping compiled components between processes. The cache only ever saves time: if anything
//! about it is wrong, the component is compiled afresh.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use wasmtime::component::Component;

use super::engine::Shared;
use super::{Binary, CompileLimits, compiler, functions};

/// Beyond this, the files that were used longest ago go. An interpreter is some 50 MiB.
const MAX_BYTES: u64 = 2 << 30;

pub(super) fn compile(
    shared: &Shared,
    binary: &Binary,
    limits: CompileLimits,
) -> wasmtime::Result<Component> {
    let mut settings = DefaultHasher::new();
    shared.engine.precompile_compatibility_hash().hash(&mut settings);
    let folder = folder();
    let file = |hash: &str, kind: &str| {
        Some(folder.as_ref()?.join(format!("{hash}-{:016x}.{kind}", settings.finish())))
    };
    let path = file(&binary.sha256, "code");
    if let Some(component) = path.as_deref().and_then(|path| load(shared, path)) {
        return Ok(component);
    }
    let functions =
        functions::interpreter(&binary.component).and_then(|hash| file(&hash, "functions"));
    let code = compiler::compile(shared, &binary.component, limits, functions.as_deref())?;
    // From a file, only the pages that are used take memory.
    if let Some(component) =
        path.filter(|path| store(&code, path).is_ok()).and_then(|path| load(shared, &path))
    {
        return Ok(component);
    }
    #[expect(unsafe_code)]
    // SAFETY: the bytes are the whole output of wasmtime, in this program.
    unsafe {
        Component::deserialize(&shared.engine, code)
    }
}

fn load(shared: &Shared, path: &Path) -> Option<Component> {
    is_whole(path).ok().filter(|is_whole| *is_whole)?;
    #[expect(unsafe_code)]
    // SAFETY: the file is loaded as native code. Only this user can write to its folder, and its
    // checksum shows that it is still what `store` was given.
    unsafe { Component::deserialize_file(&shared.engine, path) }.ok()
}

/// A file is the machine code, and then its CRC-32. Asking counts as using it.
fn is_whole(path: &Path) -> io::Result<bool> {
    let file = File::open(path)?;
    let length = file.metadata()?.len().saturating_sub(4);
    let (mut code, mut sum) =
        (BufReader::with_capacity(1 << 16, &file).take(length), crc32fast::Hasher::new());
    while let part @ [_, ..] = code.fill_buf()? {
        let read = part.len();
        sum.update(part);
        code.consume(read);
    }
    let mut stored = [0; 4];
    code.into_inner().read_exact(&mut stored)?;
    let _ = file.set_modified(SystemTime::now());
    Ok(stored == sum.finalize().to_le_bytes())
}

/// What [`store`] was given, if the file is still whole.
pub(super) fn read(path: &Path) -> Option<Vec<u8>> {
    is_whole(path).ok().filter(|is_whole| *is_whole)?;
    let mut bytes = std::fs::read(path).ok()?;
    bytes.truncate(bytes.len().checked_sub(4)?);
    Some(bytes)
}

pub(super) fn store(code: &[u8], path: &Path) -> io::Result<()> {
    let Some(folder) = path.parent() else { return Ok(()) };
    make_room(folder, MAX_BYTES.saturating_sub(code.len() as u64))?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(code)?;
    file.write_all(&crc32fast::hash(code).to_le_bytes())?;
    file.persist(path)?;
    Ok(())
}

/// A process that has a file mapped keeps it.
fn make_room(folder: &Path, most: u64) -> io::Result<()> {
    let about = |entry: io::Result<std::fs::DirEntry>| {
        let (path, found) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?))).ok()?;
        Some((found.modified().ok()?, found.len(), path))
    };
    let mut files = Vec::from_iter(folder.read_dir()?.filter_map(about));
    files.sort();
    let mut kept = 0;
    for (_, length, path) in files.into_iter().rev() {
        kept += length;
        if kept > most {
            let _ = std::fs::remove_file(path);
        }
    }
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
