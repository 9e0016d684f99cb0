//! Reads JSON as agents write it: of any size and depth, and with text that need not be valid
//! Unicode.

use std::ops::Range;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

pub const MAX_DEPTH: usize = 64;
/// A parsed value costs about 70 bytes however short it was written, so their number is what bounds
/// memory.
pub const MAX_VALUES: usize = 200_000;

/// Stands for a count that cannot be right. It is small enough to be added to.
pub const ABSURD: i64 = 1_000_000_000_000;

const MAX_PATH: usize = 4096;

pub struct Parsed<T> {
    pub value: T,
    /// Something past a limit was left out.
    pub cut: bool,
}

fn without_byte_order_marks(mut bytes: &[u8]) -> &[u8] {
    // Some agents on Windows send two.
    while let Some(rest) = bytes.strip_prefix(b"\xef\xbb\xbf") {
        bytes = rest;
    }
    bytes
}

/// Parses a row into a type that borrows from it. A row that this refuses may still be read by
/// [`row`], which leaves out what is past the limits.
pub fn borrowed_row<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    // The parser has a limit of its own for the depth.
    if bytes.len() >= MAX_VALUES && !within_limits(bytes) {
        return None;
    }
    sonic_rs::from_slice(bytes).ok()
}

/// Parses a history's row, which must be one value and no more.
pub fn row<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let bytes = without_byte_order_marks(bytes);
    if !within_limits(bytes) {
        let is_one_value = length_of_value(bytes) == Some(bytes.trim_ascii_end().len());
        return Some(parse(bytes, false).ok().filter(|_| is_one_value)?.value);
    }
    let mut deserializer = sonic_rs::Deserializer::from_slice(bytes).utf8_lossy();
    let value = deserializer.deserialize().ok()?;
    deserializer.end().ok().map(|()| value)
}

/// The length of the value with which some bytes start, if it is whole.
pub fn length_of_value(bytes: &[u8]) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<IgnoredAny>();
    values.next()?.ok().map(|_| values.byte_offset())
}

/// An object of the members that are whole in one that was cut.
pub fn whole_members(start: &[u8]) -> Option<Vec<u8>> {
    let start = without_byte_order_marks(start);
    let (_, last_comma) = marks(start).filter(|(mark, _)| *mark == b',').last()?;
    start.starts_with(b"{").then(|| prune(&start[..last_comma.end], true))
}

/// Parses one value. `truncated` says that the bytes are known to be only its start.
pub fn parse<T: DeserializeOwned>(bytes: &[u8], truncated: bool) -> Result<Parsed<T>, String> {
    let bytes = without_byte_order_marks(bytes);
    let pruned = (truncated || !within_limits(bytes)).then(|| prune(bytes, truncated));
    let value = sonic_rs::Deserializer::from_slice(pruned.as_deref().unwrap_or(bytes))
        .utf8_lossy()
        .deserialize()
        .map_err(|error| match bytes {
            _ if bytes.trim_ascii().is_empty() => "the payload is empty".to_owned(),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [_, 0, ..] | [0, b'{', ..] => {
                "not JSON: it looks like UTF-16, and must be UTF-8".to_owned()
            }
            _ if error.is_eof() => "not JSON: it ends too early".to_owned(),
            // The parser's own message quotes the payload.
            _ => format!("not JSON: invalid at line {}, column {}", error.line(), error.column()),
        })?;
    Ok(Parsed { value, cut: pruned.is_some() })
}

/// The brackets, commas, colons and strings of a text, each as its first byte and its range.
fn marks(bytes: &[u8]) -> impl Iterator<Item = (u8, Range<usize>)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at
            + bytes
                .get(at..)?
                .iter()
                .position(|byte| matches!(byte, b'{' | b'}' | b'[' | b']' | b',' | b':' | b'"'))?;
        at = start + 1;
        if bytes[start] == b'"' {
            // The range of a string that does not end goes past the last byte.
            at += string_length(&bytes[at..]).unwrap_or(bytes.len() + 1 - at);
        }
        Some((bytes[start], start..at))
    })
}

/// The length of a string's text with its closing quote, which no backslash escapes.
fn string_length(text: &[u8]) -> Option<usize> {
    let is_closing = |quote: &usize| {
        let backslashes = text[..*quote].iter().rev().take_while(|byte| **byte == b'\\').count();
        backslashes.is_multiple_of(2)
    };
    memchr::memchr_iter(b'"', text).find(is_closing).map(|quote| quote + 1)
}

fn within_limits(bytes: &[u8]) -> bool {
    if bytes.len() < MAX_VALUES && memchr::memchr2_iter(b'{', b'[', bytes).nth(MAX_DEPTH).is_none()
    {
        return true;
    }
    let (mut depth, mut values) = (0_usize, 0);
    marks(bytes).all(|(mark, _)| {
        match mark {
            b'{' | b'[' => (depth, values) = (depth + 1, values + 1),
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            _ => {}
        }
        depth <= MAX_DEPTH && values <= MAX_VALUES
    })
}

/// Empties containers that are too deep, ends those with too many values, and closes what a
/// truncation left open.
fn prune(bytes: &[u8], truncated: bool) -> Vec<u8> {
    let mut pruned = Pruned::default();
    let mut copied = 0;
    let mut previous_mark = None;
    for (mark, range) in marks(bytes) {
        if pruned.skipped_depth > 0 {
            pruned.skip(mark);
            copied = range.start;
            if pruned.skipped_depth > 0 {
                continue;
            }
        }
        if range.end > bytes.len() {
            if previous_mark == Some(b':') {
                pruned.keep_start_of_string(&bytes[copied..]);
            }
            break;
        }
        pruned.kept.extend_from_slice(&bytes[copied..range.end]);
        copied = range.end;
        pruned.note(mark);
        if matches!(mark, b'}' | b']') && pruned.closers.is_empty() {
            break;
        }
        previous_mark = Some(mark);
    }
    if truncated {
        pruned.kept.truncate(pruned.valid_length);
        pruned.kept.extend(pruned.closers.iter().rev());
    }
    pruned.kept
}

#[derive(Default)]
struct Pruned {
    kept: Vec<u8>,
    /// The brackets that close the open containers.
    closers: Vec<u8>,
    /// The length of `kept` at the last point where closing the open containers gives valid JSON.
    valid_length: usize,
    values: usize,
    /// How deep the text is inside a container whose rest is left out.
    skipped_depth: usize,
}

impl Pruned {
    fn skip(&mut self, mark: u8) {
        match mark {
            b'{' | b'[' => self.skipped_depth += 1,
            b'}' | b']' => self.skipped_depth -= 1,
            _ => {}
        }
    }

    /// Takes note of the mark with which `kept` now ends.
    fn note(&mut self, mark: u8) {
        match mark {
            b'{' | b'[' => {
                self.closers.push(if mark == b'{' { b'}' } else { b']' });
                self.values += 1;
                self.valid_length = self.kept.len();
                self.skipped_depth = usize::from(self.closers.len() >= MAX_DEPTH);
            }
            b'}' | b']' => {
                self.closers.pop();
                self.valid_length = self.kept.len();
            }
            b',' => {
                self.values += 1;
                self.valid_length = self.kept.len() - 1;
                // The top level holds the ids, so it gets more room.
                let limit = if self.closers.len() > 1 { MAX_VALUES } else { MAX_VALUES + 1000 };
                if self.values > limit {
                    self.kept.pop();
                    self.skipped_depth = 1;
                }
            }
            _ => {}
        }
    }

    /// Keeps a string that was cut, less an escape that may be incomplete.
    fn keep_start_of_string(&mut self, text: &[u8]) {
        const LONGEST_ESCAPE: usize = 6;
        let near_end = text.iter().rev().take(LONGEST_ESCAPE).position(|byte| *byte == b'\\');
        let mut start = &text[..text.len() - near_end.unwrap_or(0)];
        while let Some(shorter) = start.strip_suffix(b"\\") {
            start = shorter;
        }
        self.kept.extend_from_slice(start);
        self.kept.push(b'"');
        self.valid_length = self.kept.len();
    }
}

/// Tolerant reads: a missing key, or a value of another shape, is simply not there.
pub trait Lenient {
    /// Text that is not empty.
    fn text(&self, key: &str) -> Option<&str>;
    /// A whole number, however it is written. It is bounded so that sums cannot overflow.
    fn int(&self, key: &str) -> Option<i64>;
    /// A count of tokens, which is 0 if it is not stated and [`ABSURD`] if it is no count.
    fn count(&self, key: &str) -> i64;
    /// The first of several keys that has text.
    fn any_text(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.text(key))
    }
    /// Text that is short enough to be a file's path.
    fn path(&self, key: &str) -> Option<&str> {
        self.text(key).filter(|path| path.len() < MAX_PATH)
    }
    fn is_true(&self, key: &str) -> bool;
    fn items(&self, key: &str) -> &[Value];
}

impl Lenient for Value {
    fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    fn int(&self, key: &str) -> Option<i64> {
        let value = self.get(key)?;
        bounded_int(value.as_f64().or_else(|| value.as_str()?.parse().ok())?)
    }

    fn count(&self, key: &str) -> i64 {
        match self.int(key) {
            Some(count) if count >= 0 => count,
            _ if self[key].is_null() => 0,
            _ => ABSURD,
        }
    }

    fn is_true(&self, key: &str) -> bool {
        self[key] == true || self[key] == "true"
    }

    fn items(&self, key: &str) -> &[Value] {
        self[key].as_array().map_or(&[], Vec::as_slice)
    }
}

pub fn bounded_int(number: f64) -> Option<i64> {
    (number.abs() < 1e12).then(|| number.round() as i64)
}

/// The keys under which an object holds its text, the best first.
pub const TEXT_KEYS: [&str; 3] = ["text", "content", "message"];

/// The text of a reply that is a string, a list of content blocks, or an object that holds one.
pub fn first_text(reply: &Value) -> &str {
    match reply {
        Value::String(text) => text,
        Value::Array(blocks) => {
            blocks.iter().map(first_text).find(|text| !text.is_empty()).unwrap_or_default()
        }
        Value::Object(object) => {
            TEXT_KEYS.iter().find_map(|key| object.get(*key)).map_or("", first_text)
        }
        _ => "",
    }
}

/// The bytes of text in a value.
pub fn text_size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(text_size).sum(),
        Value::Object(object) => object.values().map(text_size).sum(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn what_is_too_deep_or_too_many_is_left_out_and_the_rest_kept() {
        for inner in
            ["[".repeat(100_000) + &"]".repeat(100_000), format!("[{}0]", "{},".repeat(MAX_VALUES))]
        {
            let parsed =
                parse::<Value>(format!(r#"{{"a":1,"big":{inner},"z":"]"}}"#).as_bytes(), false)
                    .unwrap();
            assert!(parsed.cut);
            assert_eq!((&parsed.value["a"], &parsed.value["z"]), (&json!(1), &json!("]")));
        }
    }

    #[test]
    fn every_truncation_of_an_object_parses() {
        let text = r#"{"a":"x\\\"é\u00e9\\\\", "b":[1, {"c":null}, "d"], "e":{"f":"long text"}}"#
            .as_bytes();
        for length in 1..=text.len() {
            assert!(parse::<Value>(&text[..length], true).unwrap().value.is_object(), "{length}");
        }
        assert_eq!(
            parse::<Value>(&text[..text.len() - 6], true).unwrap().value["e"]["f"],
            "long t"
        );
    }
}
