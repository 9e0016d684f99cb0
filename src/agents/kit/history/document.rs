//! Reads a history that is one JSON document, with its rows in a list.

use std::io::Read;
use std::ops::Range;
use std::path::Path;

use regex::bytes::Regex;
use serde_json::Value;

use super::{MAX_ROW, Reading, RowReader, Trouble};
use crate::enrich::json;
use crate::system::platform;

const MAX_DOCUMENT: usize = 512 << 20;

pub struct Document {
    /// All that it says beside its rows.
    pub heading: Value,
    bytes: Vec<u8>,
    rows: Vec<Range<usize>>,
    is_cut: bool,
}

fn bytes_of(path: &Path, most: usize, if_more: Trouble) -> Result<Vec<u8>, Trouble> {
    let file = platform::open_regular(path)?;
    if file.metadata()?.len() > most as u64 {
        return Err(if_more);
    }
    let mut bytes = Vec::new();
    file.take(most as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads a file that is one row.
pub fn small_json_file(path: &Path) -> Result<Value, Trouble> {
    json::row(&bytes_of(path, MAX_ROW, Trouble::OversizeRow)?).ok_or(Trouble::UnreadableRow)
}

impl Document {
    /// A document that was cut short gives the rows before the cut.
    pub fn open(path: &Path, key_of_rows: &str) -> Result<Document, Trouble> {
        let bytes = bytes_of(path, MAX_DOCUMENT, Trouble::TooLarge)?;
        let opening = Regex::new(&format!(r#""{key_of_rows}"\s*:\s*\["#)).expect("a plain key");
        let Some(start) = opening.find(&bytes).map(|found| found.end()) else {
            let is_json = json::length_of_value(&bytes).is_some();
            return Err(if is_json { Trouble::UnknownFormat } else { Trouble::NotReadable });
        };
        let (mut rows, mut at) = (Vec::new(), start);
        while let Some(length) = json::length_of_value(&bytes[at..]) {
            rows.push(at..at + length);
            let rest = bytes[at + length..].trim_ascii_start();
            at = bytes.len() - rest.len() + usize::from(rest.starts_with(b","));
        }
        let is_cut = !bytes[at..].trim_ascii_start().starts_with(b"]");
        let around = [&bytes[..start], if is_cut { b"]}" } else { &bytes[at..] }].concat();
        let heading = json::parse(&around, true).map_err(|_| Trouble::NotReadable)?.value;
        Ok(Document { heading, bytes, rows, is_cut })
    }

    /// The rows that can be read, for a look at the first few.
    pub fn rows(&self) -> impl Iterator<Item = Value> {
        let within_limit = self.rows.iter().filter(|row| row.len() <= MAX_ROW);
        within_limit.filter_map(|row| json::row(&self.bytes[row.clone()]))
    }

    /// Gives each row to `take`, and notes those that are lost.
    pub fn each_row(&self, reading: &mut Reading, mut take: impl FnMut(&[u8], &mut Reading)) {
        for row in &self.rows {
            reading.context.offset = row.start as u64;
            if row.len() > MAX_ROW {
                reading.note(Trouble::OversizeRow);
            } else {
                take(&self.bytes[row.clone()], reading);
            }
        }
        if self.is_cut {
            reading.note(Trouble::UnreadableRow);
        }
    }

    /// Reads it like a file of JSON lines whose first is the heading.
    pub fn read_as_lines<R: RowReader>(&self, reading: &mut Reading) {
        let mut memory = R::default();
        memory.take_bytes(self.heading.to_string().as_bytes(), reading);
        self.each_row(reading, |row, reading| memory.take_bytes(row, reading));
    }
}
