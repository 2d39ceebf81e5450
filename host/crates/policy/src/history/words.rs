//! When a value stands in someone's words, and when two values are the same but for their spelling.

use crate::value::{Decimal, Value};

/// A value that `grounded` is asked about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ground {
    Text(String),
    /// In its shortest form.
    Number(String),
}

/// What may stand between a token and the space before it, and after it.
const OPENING: &[char] =
    &['(', '[', '{', '<', '"', '\'', '`', '“', '‘', '«', '„', '「', '（', '#', '*', '¿', '¡'];
const CLOSING: &[char] = &[
    ')', ']', '}', '>', '"', '\'', '`', '”', '’', '“', '»', '」', '）', '*', '.', ',', ';', ':',
    '!', '?', '…', '。', '、', '，', '！', '？',
];
const CURRENCIES: &[char] = &['$', '€', '£', '¥', '₹'];

/// A space that does not break holds the groups of one number together.
fn is_space(character: char) -> bool {
    character.is_whitespace() && !['\u{a0}', '\u{2007}', '\u{202f}'].contains(&character)
}

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let bare =
        text.split(is_space).map(|word| word.trim_start_matches(OPENING).trim_end_matches(CLOSING));
    bare.filter(|token| !token.is_empty())
}

/// Only digits as people write a number: `007` and `1e3` are names.
fn number(token: &str) -> Option<String> {
    let digits = token.strip_prefix('-').unwrap_or(token);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_plain =
        is_digits(whole) && is_digits(fraction) && (whole == "0" || !whole.starts_with('0'));
    Some(token.parse::<Decimal>().ok().filter(|_| is_plain)?.normalized().to_string())
}

impl Ground {
    /// None for a value that is not text, a number or a time.
    pub(crate) fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Int(_) | Value::Decimal(_) => Some(Self::Number(value.key())),
            Value::String(_) | Value::Date(_) | Value::Timestamp(_) => {
                Some(Self::Text(value.to_string()))
            }
            _ => None,
        }
    }

    /// Each token of `text`, and each number that one spells.
    pub(super) fn all_in(text: &str) -> impl Iterator<Item = Self> {
        tokens(text).flat_map(|token| {
            let amount = token.strip_prefix(CURRENCIES).or(token.strip_suffix(CURRENCIES));
            let number = number(amount.unwrap_or(token)).map(Self::Number);
            [Self::Text(token.to_owned())].into_iter().chain(number)
        })
    }

    /// What any text in which it stands has among its tokens. If that is not the value itself,
    /// [`Self::stands_in`] has the last word.
    pub fn clue(&self) -> Option<Self> {
        match self {
            Self::Number(_) => Some(self.clone()),
            Self::Text(text) => tokens(text)
                .max_by_key(|token| token.len())
                .map(|token| Self::Text(token.to_owned())),
        }
    }

    /// Whether `text` has it from the start of a token to the end of one.
    pub fn stands_in(&self, text: &str) -> bool {
        let Self::Text(wanted) = self else {
            return Self::all_in(text).any(|found| found == *self);
        };
        let is_bounded = |(at, _): (usize, &str)| {
            let before = text[..at].trim_end_matches(OPENING).chars().next_back();
            let after = text[at + wanted.len()..].trim_start_matches(CLOSING).chars().next();
            before.is_none_or(is_space) && after.is_none_or(is_space)
        };
        self.clue().is_some() && text.match_indices(wanted.as_str()).any(is_bounded)
    }

    /// What is left of it when a service has changed its case, its spacing or its punctuation.
    pub fn folded(&self) -> String {
        let (Self::Text(text) | Self::Number(text)) = self;
        fold(text)
    }
}

pub(super) fn fold(text: &str) -> String {
    let number = text.trim().parse::<Decimal>().map(|number| number.normalized().to_string());
    let lower = number.unwrap_or_else(|_| text.to_uppercase().to_lowercase());
    lower.chars().filter(|character| character.is_alphanumeric()).collect()
}

/// `text` and each of its parts that a service might take out, all folded.
pub(super) fn folded_parts(text: &str) -> impl Iterator<Item = String> {
    let is_between =
        |character: char| character.is_whitespace() || "<>()[]{}\"',;:=&?/|".contains(character);
    [text].into_iter().chain(text.split_whitespace()).chain(text.split(is_between)).map(fold)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// By the index of tokens, as the store answers, and by reading the text.
    fn stands(value: &str, text: &str) -> bool {
        let value = Ground::Text(value.to_owned());
        let has_clue =
            value.clue().is_some_and(|clue| Ground::all_in(text).any(|token| token == clue));
        let is_token = value.clue().as_ref() == Some(&value);
        assert!(has_clue || !value.stands_in(text));
        assert!(!(is_token && has_clue) || value.stands_in(text));
        value.stands_in(text)
    }

    #[test]
    fn a_value_stands_between_spaces_and_punctuation() {
        for (value, text) in [
            ("bob@example.com", "Write to <bob@example.com>."),
            ("A-1001", "Order #A-1001, please"),
            ("#W12", "Order #W12?"),
            ("pw!", "Set it to 'pw!'."),
            ("Le Marais", "Book “Le Marais”\r\nnow"),
            ("José", "Pay José"),
        ] {
            assert!(stands(value, text), "{value}");
        }
    }

    #[test]
    fn a_part_or_a_likeness_does_not() {
        for (value, text) in [
            ("bob@example.co", "bob@example.com"),
            ("example.com", "bob@example.com"),
            ("bob@example.com", "bob@example.com.au"),
            ("1001", "A-1001"),
            ("000", "1,000 or 1\u{202f}000"),
            ("DE89", "de89"),
            ("DЕ89", "DE89"),
            ("DE89\u{200b}", "DE89"),
            (" DE89", "to DE89"),
            ("Jose\u{301}", "José"),
            ("Marais Hotel", "Le Marais Hotels"),
            ("", "a  b"),
            (".", "a . b"),
        ] {
            assert!(!stands(value, text), "{value}");
        }
    }

    #[test]
    fn a_number_stands_by_its_value() {
        let stands = |digits: &str, text: &str| Ground::Number(digits.to_owned()).stands_in(text);
        assert!(["50", "$50.00.", "(50.0€)"].iter().all(|text| stands("50", text)));
        assert!(
            !["150", "-50", "50%", "050", "0.50", ".50", "1,50", "5e1", "50k"]
                .iter()
                .any(|text| stands("50", text))
        );
    }
}
