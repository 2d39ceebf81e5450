//! Pointing at the place in a manifest where something is wrong.

use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde_json::json;

/// One file of a manifest.
#[derive(Debug)]
pub(super) struct File {
    /// Its path, as a message should show it.
    pub path: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub(super) struct Span {
    pub file: Arc<File>,
    pub bytes: Range<usize>,
}

impl Span {
    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic { span: self.clone(), message: message.into(), notes: Vec::new() }
    }

    pub fn at(&self, bytes: Range<usize>) -> Self {
        let text = &self.file.text;
        let start = text.floor_char_boundary(bytes.start);
        Self {
            file: self.file.clone(),
            bytes: start..text.ceil_char_boundary(bytes.end).max(start),
        }
    }

    pub fn text(&self) -> &str {
        &self.file.text[self.bytes.clone()]
    }

    /// The line and the column where it starts, both from one.
    fn position(&self) -> (usize, usize) {
        let before = &self.file.text[..self.bytes.start];
        let line = before.rsplit('\n').next().unwrap_or_default();
        (before.matches('\n').count() + 1, line.chars().count() + 1)
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.file.path, self.position().0)
    }
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    span: Span,
    message: String,
    notes: Vec<(Level<'static>, String)>,
}

impl Diagnostic {
    pub(super) fn help(mut self, help: impl Into<Option<String>>) -> Self {
        self.notes.extend(help.into().map(|help| (Level::HELP, help)));
        self
    }

    pub(super) fn note(mut self, note: String) -> Self {
        self.notes.push((Level::NOTE, note));
        self
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn as_error(&self) -> String {
        self.render(Level::ERROR)
    }

    pub fn as_warning(&self) -> String {
        self.render(Level::WARNING)
    }

    fn render(&self, level: Level<'_>) -> String {
        let Span { file, bytes } = &self.span;
        let snippet = Snippet::source(&file.text)
            .path(&file.path)
            .annotation(AnnotationKind::Primary.span(bytes.clone()));
        let notes = self.notes.iter().map(|(level, text)| level.clone().message(text));
        Renderer::plain()
            .render(&[level.primary_title(&self.message).element(snippet).elements(notes)])
    }

    pub fn to_json(&self) -> serde_json::Value {
        let (line, column) = self.span.position();
        let notes: Vec<_> = self.notes.iter().map(|(_, text)| text).collect();
        json!({"file": self.span.file.path, "line": line, "column": column, "message": self.message, "notes": notes})
    }
}
