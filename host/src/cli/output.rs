//! All printing goes through here, so that no text can steer the terminal.

use std::fmt::Write as _;
use std::io::{IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use proviso_policy::value::{to_json_text, unseen};
use serde::Serialize;

pub(super) const PLAIN: Style = Style::new();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const GOOD: Style = AnsiColor::Green.on_default();
pub(super) const BAD: Style = AnsiColor::Red.on_default();
pub(super) const WAITING: Style = AnsiColor::Yellow.on_default();

#[derive(Clone, Copy)]
pub(super) struct Output {
    pub json: bool,
}

impl Output {
    /// Prints one line for a person, unless JSON was asked for. A line break in a part is shown
    /// as `\n`, so that no text can pass for a line of ours.
    pub fn line(self, parts: &[(Style, &str)]) {
        if self.json {
            return;
        }
        let coloured = std::io::stdout().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let mut line = String::new();
        for (style, text) in parts {
            let style = if coloured { *style } else { PLAIN };
            let _ = write!(
                line,
                "{style}{}{style:#}",
                unseen::spelt(text, |c| c.escape_default().to_string())
            );
        }
        write(&format!("{}\n", line.trim_end()));
    }

    pub fn text(self, text: &str) {
        self.line(&[(PLAIN, text)]);
    }

    /// Prints text of several lines, each behind `margin`.
    pub fn block(self, margin: &str, text: &str) {
        text.lines()
            .for_each(|line| self.line(&[(DIM, margin), (PLAIN, &line.replace('\t', "    "))]));
    }

    /// Prints the command's one object, if JSON was asked for.
    pub fn object(self, value: &impl Serialize) {
        self.fragment(&to_json_text(value));
        self.fragment("\n");
    }

    /// Prints a piece of that object, for one that is too large to build first.
    pub fn fragment(self, json: &str) {
        if self.json {
            write(&unseen::spelt(json, |c| {
                if c.is_ascii_whitespace() { c.into() } else { json_escape(c) }
            }));
        }
    }
}

/// Prints to standard error.
pub(super) fn note(text: &str) {
    let text =
        unseen::spelt(text, |c| if c == '\n' { c.into() } else { c.escape_default().to_string() });
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// A closed pipe must not stop a run halfway.
fn write(text: &str) {
    let _ = std::io::stdout().write_all(text.as_bytes());
}

/// JSON's own spelling, which any reader undoes.
fn json_escape(c: char) -> String {
    c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
}

/// Such as `1 run` and `2 runs`.
pub(super) fn counted(count: impl TryInto<u64>, one: &str, many: &str) -> String {
    match count.try_into().unwrap_or(0) {
        1 => format!("1 {one}"),
        count => format!("{count} {many}"),
    }
}
