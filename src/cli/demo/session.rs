//! Keeps the clock of one made-up session, and collects its payloads and transcript rows.

use std::path::PathBuf;

use serde_json::Value;

use crate::model::record::time::{self, MILLI, Nanos};

pub struct Payload {
    pub time: Nanos,
    pub agent: &'static str,
    pub json: String,
}

pub struct Session<'a> {
    pub random: &'a mut fastrand::Rng,
    /// The value of its hooks' `--agent`.
    pub agent: &'static str,
    pub id: String,
    pub turn_id: String,
    pub folder: String,
    pub transcript: PathBuf,
    pub clock: Nanos,
    pub payloads: Vec<Payload>,
    pub rows: Vec<Value>,
}

pub fn new_id(random: &mut fastrand::Rng) -> String {
    format!("{:08x}-{:04x}-{:012x}", random.u32(..), random.u16(..), random.u64(..1 << 48))
}

impl Session<'_> {
    /// Moves the clock on by about `millis`, and gives by how much.
    pub fn pass(&mut self, millis: i64) -> i64 {
        let spent = self.random.i64(millis / 2..=millis * 3 / 2);
        self.clock += spent * MILLI;
        spent
    }

    pub fn timestamp(&self) -> String {
        time::to_rfc3339(self.clock)
    }

    pub fn send(&mut self, payload: Value) {
        let json = payload.to_string();
        self.payloads.push(Payload { time: self.clock, agent: self.agent, json });
        self.clock += 3 * MILLI;
    }

    pub fn write_row(&mut self, mut row: Value) {
        row["timestamp"] = self.timestamp().into();
        self.rows.push(row);
    }
}
