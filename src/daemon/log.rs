//! Writes the daemon's log, which has a line for each change of state and never one for an event.
//!
//! Every line is redacted. Libraries' own lines are left out, since they can quote a request.

use std::io::{self, Write};
use std::path::PathBuf;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::enrich::redact::Redactor;
use crate::system::platform;

const MAX_SIZE: u64 = 1 << 20;
const MAX_LINE: usize = 1000;

/// Sends what `tracing` is given to a file and to standard error.
pub fn start(file: PathBuf) {
    let lines = tracing_subscriber::fmt::layer().with_target(false);
    let lines = lines.with_writer(move || LogFile(file.clone()));
    let own_only = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    let _ = tracing_subscriber::registry().with(lines).with(own_only).try_init();
    // A panic's message can quote a payload, so only its place is logged.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("internal fault at {:?}", panic.location())
    }));
}

/// The file is opened for each line, since it may have been deleted or the disk may have been full.
struct LogFile(PathBuf);

impl Write for LogFile {
    fn write(&mut self, whole_line: &[u8]) -> io::Result<usize> {
        let line = Redactor::default().line(&String::from_utf8_lossy(whole_line), MAX_LINE) + "\n";
        let _ = io::stderr().write_all(line.as_bytes());
        if std::fs::metadata(&self.0).is_ok_and(|log| log.len() > MAX_SIZE) {
            let _ = std::fs::rename(&self.0, self.0.with_extension("log.1"));
        }
        if let Ok(mut log) = platform::append_to_private_file(&self.0) {
            let _ = log.write_all(line.as_bytes());
        }
        Ok(whole_line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
