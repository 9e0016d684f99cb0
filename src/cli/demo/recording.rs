//! Reads the demo's recording, and moves it to the present.
//!
//! The recording is a made-up hour of a team's work, with sessions of every agent. Each line is a
//! [`Line`]. `docs/testing.md` says how to change it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::model::record::time::{self, DAY, MILLI, MINUTE, Nanos, SECOND, rfc3339};

const RECORDING: &[u8] = include_bytes!("recording.jsonl.zst");
/// The recording's own present, which is noon on 2026-01-01 in UTC. Its last turn begins then.
const RECORDED_AT: Nanos = 1_767_268_800 * SECOND;
/// Starts the path of a transcript.
const FOLDER: &str = "$FOLDER/";

/// How long ago the team mended its Git instructions. Before that, Git fails a lot.
pub const AGE_OF_CHANGE: Nanos = 28 * MINUTE;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Payload(Payload),
    /// A row of the transcript with this name.
    Row {
        file: String,
        json: Value,
    },
}

#[derive(Deserialize)]
pub struct Payload {
    #[serde(with = "rfc3339")]
    pub time: Nanos,
    /// The value of its hook's `--agent`.
    pub agent: String,
    pub json: Value,
}

/// Writes the transcripts into `folder`, and gives the payloads in order of time.
pub fn unpack(folder: &Path, now: Nanos) -> Result<Vec<Payload>> {
    let mut payloads = Vec::new();
    let mut transcripts: BTreeMap<String, String> = BTreeMap::new();
    let lines = zstd::decode_all(RECORDING)?;
    for line in serde_json::Deserializer::from_slice(&lines).into_iter() {
        let mut line: Value = line?;
        relocate(&mut line, folder, now - RECORDED_AT);
        match serde_json::from_value(line)? {
            Line::Payload(payload) => payloads.push(payload),
            Line::Row { file, json } => {
                transcripts.entry(file).or_default().push_str(&format!("{json}\n"))
            }
        }
    }
    for (file, rows) in transcripts {
        std::fs::write(folder.join(file), rows)?;
    }
    Ok(payloads)
}

/// Moves each transcript's path into `folder`, and each time on by `delay`.
fn relocate(value: &mut Value, folder: &Path, delay: Nanos) {
    match value {
        Value::Object(members) => members.values_mut().for_each(|it| relocate(it, folder, delay)),
        Value::Array(items) => items.iter_mut().for_each(|it| relocate(it, folder, delay)),
        Value::String(text) => {
            if let Some(file) = text.strip_prefix(FOLDER) {
                *text = folder.join(file).to_string_lossy().into_owned();
            } else if let Some(moment) = time::from_rfc3339(text) {
                *text = time::to_rfc3339(moment + delay);
            }
        }
        Value::Number(number) => {
            // No count in the recording is anywhere near a time in milliseconds.
            let is_time = |millis: &i64| (millis - RECORDED_AT / MILLI).abs() < DAY / MILLI;
            if let Some(millis) = number.as_i64().filter(is_time) {
                *number = (millis + delay / MILLI).into();
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}
