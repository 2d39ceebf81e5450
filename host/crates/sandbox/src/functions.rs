//! Compiled functions, kept between components that embed the same interpreter.
//!
//! Each build of a Python or JavaScript agent is a new component with the same code and new data.
//! Cranelift looks a function up by the SHA-256 of all that decides its machine code, so one
//! component cannot plant code for another.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use proviso_policy::value::sha256;
use wasmparser::{Parser, Payload};
use wasmtime::CacheStore;

use super::cache;

/// Less code than this compiles in a moment.
const MIN_CODE: usize = 2 << 20;

/// The file is a list of keys and values in turn, each after its length.
pub(super) struct Functions {
    path: PathBuf,
    file: Vec<u8>,
    known: HashMap<Vec<u8>, Range<usize>>,
    /// What is to be the file, if there is none yet.
    fresh: Mutex<Vec<u8>>,
}

/// What tells the interpreter in a component from others, if it has one.
pub(super) fn interpreter(component: &[u8]) -> Option<String> {
    let sections = Parser::new(0).parse_all(component).map_while(Result::ok).filter_map(
        |payload| match payload {
            Payload::CodeSectionStart { range, count, .. } => Some((range.len(), count)),
            _ => None,
        },
    );
    let (bytes, functions) = sections.max().filter(|(bytes, _)| *bytes >= MIN_CODE)?;
    // The size may differ by a few bytes from one build to the next.
    Some(sha256(format!("{functions} {}", bytes >> 16)))
}

impl Functions {
    pub fn open(path: &Path) -> Self {
        let file = cache::read(path).unwrap_or_default();
        let mut at = 0;
        let mut next = || {
            let length = u32::from_le_bytes(*file.get(at..)?.first_chunk()?) as usize;
            let start = at + 4;
            at = start + length;
            (at <= file.len()).then_some(start..at)
        };
        let known = std::iter::from_fn(|| Some((file[next()?].to_vec(), next()?))).collect();
        Self { path: path.to_owned(), file, known, fresh: Mutex::default() }
    }

    pub fn save(&self) {
        let fresh = self.fresh.lock().unwrap_or_else(PoisonError::into_inner);
        if !fresh.is_empty() {
            let _ = cache::store(&fresh, &self.path);
        }
    }
}

impl CacheStore for Functions {
    fn get(&self, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        self.known.get(key).map(|range| self.file[range.clone()].into())
    }

    fn insert(&self, key: &[u8], value: Vec<u8>) -> bool {
        if self.known.is_empty() {
            let mut fresh = self.fresh.lock().unwrap_or_else(PoisonError::into_inner);
            for part in [key, &value] {
                fresh.extend((part.len() as u32).to_le_bytes());
                fresh.extend(part);
            }
        }
        true
    }
}

impl fmt::Debug for Functions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}
