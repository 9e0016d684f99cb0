//! Writes spool logs as docs/architecture.md describes them, without the hook's own code.

use serde_json::{Value, json};

use super::Sandbox;

/// A hook seals the open log at this size.
const FULL: usize = 128 << 10;

/// One entry of a log, for a hook that ran at `time`.
pub fn log_entry(agent: &str, time: i64, payload: &Value) -> Vec<u8> {
    let body = format!("{}\n{payload}", json!({"format": 2, "agent": agent}));
    let id = [time.to_be_bytes(), fastrand::u64(..).to_be_bytes()].concat();
    let checked = [&id, &(body.len() as u32).to_be_bytes()[..], body.as_bytes()].concat();
    let checksum = xxhash_rust::xxh3::xxh3_64(&checked);
    [b"\xffhk2", &checksum.to_be_bytes()[..], &checked].concat()
}

pub struct SpoolLogs<'a> {
    sandbox: &'a Sandbox,
    entries: Vec<u8>,
}

impl Sandbox {
    /// Leaves payloads as hooks would have, without waking the daemon.
    pub fn spool_logs(&self) -> SpoolLogs<'_> {
        SpoolLogs { sandbox: self, entries: Vec::new() }
    }
}

impl SpoolLogs<'_> {
    pub fn add(&mut self, agent: &str, time: i64, payload: &Value) {
        self.entries.extend(log_entry(agent, time, payload));
        if self.entries.len() >= FULL {
            self.seal();
        }
    }

    pub fn seal(&mut self) {
        let entries = std::mem::take(&mut self.entries);
        let Some(first_id) = entries.get(12..28) else { return };
        let name = format!("home/state/spool/{}", hex::encode(first_id));
        let draft = self.sandbox.write(&format!("{name}.draft"), entries);
        std::fs::rename(draft, self.sandbox.path(&format!("{name}.log"))).unwrap();
    }
}
