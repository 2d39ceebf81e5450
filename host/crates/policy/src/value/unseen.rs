//! The characters that show as nothing, or that move their neighbours. A person who judges an
//! agent's text has to be shown them.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// An unseen character, unless it is one that honest spelling needs just where it stands.
#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static UNSEEN: LazyLock<Regex> = LazyLock::new(|| {
    let emoji = r"\p{Extended_Pictographic}[\x{FE0E}\x{FE0F}\p{Emoji_Modifier}]?";
    // The scripts in which a joiner or a non-joiner changes how letters are drawn.
    let joining = "Arab Syrc Nkoo Mong Deva Beng Guru Gujr Orya Taml Telu Knda Mlym Sinh Mymr Khmr";
    let joining: String = joining.split(' ').map(|script| format!(r"\p{{scx={script}}}")).collect();
    let pattern = format!(
        r"(?x)
          \x{{1F3F4}} \x{{E0067}} \x{{E0062}} # the flags of England, Scotland and Wales
            (?: \x{{E0065}}\x{{E006E}}\x{{E0067}} | \x{{E0073}}\x{{E0063}}\x{{E0074}} | \x{{E0077}}\x{{E006C}}\x{{E0073}} )
            \x{{E007F}}
        | {emoji} (?: \x{{200D}} {emoji} )*
        | [0-9\#*] \x{{FE0F}} \x{{20E3}}
        | [ [{joining}] && [\p{{L}}\p{{M}}] && \P{{Default_Ignorable_Code_Point}} ] \p{{Join_Control}}
        | ( [\p{{Cc}}\p{{Cf}}\p{{Zl}}\p{{Zp}}\p{{Default_Ignorable_Code_Point}}] )"
    );
    Regex::new(&pattern).expect("a valid pattern")
});

/// `text` with each unseen character as `spell` writes it. Tabs and line ends are among them.
pub fn spelt(text: &str, spell: impl Fn(char) -> String) -> Cow<'_, str> {
    // Most text is plain, and a short-lived process then never compiles the pattern.
    if text.is_ascii() {
        let spelt = |c: char| if c.is_control() { spell(c) } else { c.into() };
        let is_plain = !text.contains(char::is_control);
        return if is_plain { text.into() } else { text.chars().map(spelt).collect() };
    }
    UNSEEN.replace_all(text, |found: &Captures| match found.get(1) {
        Some(unseen) => unseen.as_str().chars().map(&spell).collect(),
        None => found[0].to_owned(),
    })
}

/// As [`spelt`], with each but those in `kept` written as `\u{200b}` is.
pub fn escaped<'t>(text: &'t str, kept: &[char]) -> Cow<'t, str> {
    spelt(text, |c| if kept.contains(&c) { c.into() } else { c.escape_unicode().to_string() })
}

#[cfg(test)]
mod tests {
    use super::escaped;

    #[test]
    fn honest_spelling_is_kept_and_nothing_else() {
        let wales = "\u{1f3f4}\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}";
        for honest in [
            "نامه\u{200c}ها",
            "क्\u{200d}ष",
            "🧑🏽\u{200d}🍳",
            "❤\u{fe0f}",
            "1\u{fe0f}\u{20e3}",
            wales,
        ] {
            assert_eq!(escaped(honest, &[]), honest);
        }
        for (text, shown) in [
            ("a\u{200d}b", r"a\u{200d}b"),
            ("ه\u{200c}\u{200c}", "ه\u{200c}\\u{200c}"),
            ("❤\u{fe0f}\u{fe01}", "❤\u{fe0f}\\u{fe01}"),
            ("🍳\u{200d}", r"🍳\u{200d}"),
            ("🏴\u{e0068}\u{e007f}", r"🏴\u{e0068}\u{e007f}"),
            ("\u{3164}\u{34f}\u{2062}\u{202e}\u{2028}", r"\u{3164}\u{34f}\u{2062}\u{202e}\u{2028}"),
            ("\x1b\t", "\\u{1b}\t"),
        ] {
            assert_eq!(escaped(text, &['\t']), shown);
        }
    }
}
