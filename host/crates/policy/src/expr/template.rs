//! Finding the `${…}` holes in a text. What fills them is up to the user of the text.

use std::ops::Range;

use super::Problem;

/// A run of a template, by its bytes in the source.
#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(Range<usize>),
    /// The expression between `${` and `}`.
    Hole(Range<usize>),
}

/// Splits `source` into text and holes. `$${` stands for a literal `${`.
pub fn split_template(source: &str) -> Result<Vec<Piece>, Problem> {
    let mut pieces = Vec::new();
    let mut start = 0;
    while let Some(open) = source[start..].find("${").map(|at| start + at) {
        pieces.push(Piece::Text(start..open));
        if source[start..open].ends_with('$') {
            pieces.push(Piece::Text(open + 1..open + 2));
            start = open + 2;
            continue;
        }
        let Some(close) = closing_brace(&source[open + 2..]).map(|at| open + 2 + at) else {
            return Err(Problem::new(&(open..open + 2), "this `${` is never closed")
                .help("for a literal `${`, write `$${`"));
        };
        pieces.push(Piece::Hole(open + 2..close));
        start = close + 1;
    }
    pieces.push(Piece::Text(start..source.len()));
    Ok(pieces)
}

/// The first `}` that is not part of an object or a string of the expression.
fn closing_brace(text: &str) -> Option<usize> {
    let (mut depth, mut quote) = (0usize, None);
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match (quote, byte) {
            (Some(_), b'\\') => drop(bytes.next()),
            (Some(open), _) if open == byte => quote = None,
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b'{') => depth += 1,
            (None, b'}') if depth == 0 => return Some(at),
            (None, b'}') => depth -= 1,
            _ => {}
        }
    }
    None
}
