//! The guest's bounded log, which `log.write`, stdout and stderr share.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::limiter::Exceeded;

/// What a line costs beyond its text, so that empty lines are not free.
const LINE_COST: usize = 64;

#[derive(Clone)]
pub(super) struct Log(Arc<Mutex<Lines>>);

struct Lines {
    waiting: VecDeque<(&'static str, Vec<u8>)>,
    bytes_left: usize,
}

impl Log {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(Lines { waiting: VecDeque::new(), bytes_left: limit })))
    }

    pub fn line(&self, level: &'static str, text: Vec<u8>) -> Result<(), Exceeded> {
        let mut lines = self.lines();
        lines.pay(text.len() + LINE_COST)?;
        lines.waiting.push_back((level, text));
        Ok(())
    }

    /// A stream is written in pieces, which may even split a character. They are joined up again.
    pub fn stream(&self, name: &'static str, bytes: &[u8]) -> Result<(), Exceeded> {
        let mut lines = self.lines();
        if lines.waiting.back().is_none_or(|(level, _)| *level != name) {
            lines.pay(LINE_COST)?;
            lines.waiting.push_back((name, Vec::new()));
        }
        lines.pay(bytes.len())?;
        lines.waiting.back_mut().into_iter().for_each(|(_, text)| text.extend_from_slice(bytes));
        Ok(())
    }

    pub fn next(&self) -> Option<(&'static str, String)> {
        let (level, text) = self.lines().waiting.pop_front()?;
        Some((level, String::from_utf8_lossy(&text).into_owned()))
    }

    fn lines(&self) -> MutexGuard<'_, Lines> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lines {
    fn pay(&mut self, bytes: usize) -> Result<(), Exceeded> {
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or(Exceeded::Log)?;
        Ok(())
    }
}
