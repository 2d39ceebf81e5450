//! Reading the files that people write.

use std::io::Read;
use std::path::Path;

use serde::de::IgnoredAny;

const MAX_TEXT_BYTES: u64 = 64 << 20;

pub(crate) fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>, String> {
    let file = std::fs::File::open(path)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    read_from(file, &path.display().to_string(), limit)
}

fn read_from(source: impl Read, name: &str, limit: u64) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    source
        .take(limit + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| format!("cannot read {name}: {error}"))?;
    if bytes.len() as u64 > limit {
        return Err(format!("{name} is larger than {} MiB", limit >> 20));
    }
    Ok(bytes)
}

/// UTF-8, without its byte-order mark and with Unix line ends. The path `-` is standard input.
pub(crate) fn read_text(path: &Path) -> Result<String, String> {
    let bytes = match path.to_str() {
        Some("-") => read_from(std::io::stdin(), "standard input", MAX_TEXT_BYTES)?,
        _ => read_bytes(path, MAX_TEXT_BYTES)?,
    };
    let text = String::from_utf8(bytes)
        .map_err(|_| format!("{} is not UTF-8 text: save it as UTF-8", path.display()))?;
    // UTF-16 without a byte-order mark is valid UTF-8, half of it NULs.
    if let Some(at) = text.find('\0') {
        let path = path.display();
        return Err(format!(
            "{path} has a NUL at byte {at}: remove it, or if this is UTF-16, save it as UTF-8"
        ));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// The lines that are not blank, with their numbers.
pub(crate) fn json_lines(text: &str) -> Result<Vec<(usize, &str)>, String> {
    const MAX_LINES: usize = 100_000;
    let text = text.trim_start_matches('\u{feff}');
    let lines: Vec<_> = (1..)
        .zip(text.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty())
        .take(MAX_LINES + 1)
        .collect();
    if lines.len() > MAX_LINES {
        return Err(format!("there are more than {MAX_LINES} lines"));
    }
    // Some lines of a pretty-printed document can be valid by themselves, and would be acted on.
    let first = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let first_line_is_whole =
        lines.first().is_none_or(|(_, line)| serde_json::from_str::<IgnoredAny>(line).is_ok());
    if !first_line_is_whole
        && text.trim_start().starts_with(['{', '['])
        && first.take(1).all(|value| value.is_ok())
    {
        return Err("this is JSON spread over several lines: write JSON Lines, with one whole object on each line".to_owned());
    }
    Ok(lines)
}
