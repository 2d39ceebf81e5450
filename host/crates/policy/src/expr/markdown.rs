//! `markdown_literal`: text that can neither mention, link nor hide.
//!
//! Backslash escapes are not enough, since forges look for mentions and links after rendering.
//! They leave code spans alone, so each line becomes one.

use crate::value::unseen;

pub(super) fn literal(text: &str) -> String {
    let (mut literal, mut after_blank) = (String::new(), false);
    for line in text.lines().map(str::trim_end) {
        if line.is_empty() {
            after_blank = true;
            continue;
        }
        if !literal.is_empty() {
            literal.push_str(if after_blank { "\n\n" } else { " \n" });
        }
        after_blank = false;
        let line = unseen::escaped(line, &['\t']);
        let ticks = "`".repeat(1 + line.split(|c| c != '`').map(str::len).max().unwrap_or(0));
        // The outer spaces keep a neighbouring backtick or backslash from joining the delimiter.
        literal.push_str(&format!(" {ticks} {line} {ticks} "));
    }
    literal
}

#[cfg(test)]
mod tests {
    use super::literal;

    #[test]
    fn no_line_can_end_its_span_or_hide_a_character() {
        assert_eq!(literal("hi @all"), " ` hi @all ` ");
        assert_eq!(literal("a`` @all `"), " ``` a`` @all ` ``` ");
        assert_eq!(literal("a\r\nb\n\n\n\nc"), " ` a `  \n ` b ` \n\n ` c ` ");
        assert_eq!(literal("a\u{202e}\r\u{e0041}é"), r" ` a\u{202e}\u{d}\u{e0041}é ` ");
    }
}
