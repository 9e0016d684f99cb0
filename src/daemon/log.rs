//! The daemon's log: a line for each change of state, never for an event.

use std::io::Write;
use std::path::Path;

use crate::platform;
use crate::record::time;
use crate::redact::Redactor;

const MAX_SIZE: u64 = 1 << 20;

pub fn write(file: &Path, message: &str) {
    let line =
        format!("{} {}\n", time::to_rfc3339(time::now()), Redactor::default().line(message, 1000));
    let _ = std::io::stderr().write_all(line.as_bytes());
    if std::fs::metadata(file).is_ok_and(|log| log.len() > MAX_SIZE) {
        let _ = std::fs::rename(file, file.with_extension("log.1"));
    }
    let _ =
        platform::append_to_private_file(file).and_then(|mut log| log.write_all(line.as_bytes()));
}
