//! How much is written to the disk for each event, at one event a second with an exporter.
//!
//! It reads the device's own count, so the machine must be otherwise idle. A process's count is of
//! no use: it takes a whole cached block, of up to 2 MiB, for written when one byte of it changes.

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use crate::backlog::fill_spool;
use crate::support::*;
use crate::workload::Workload;
use crate::{baseline, exporter, sandbox, sink};

/// Enough for the sessions to be well under way, and their saved states large.
const EARLIER_EVENTS: i64 = 1200;
/// Enough for SQLite to copy its log into the store once.
const EVENTS: u32 = 300;

/// All that has been written to the device of a sandbox, or is waiting to be.
fn bytes_written(sandbox: &Sandbox) -> u64 {
    const SECTORS_WRITTEN_COLUMN: usize = 6;
    rustix::fs::sync();
    let device = sandbox.root.path().metadata().unwrap().dev();
    let (major, minor) = (rustix::fs::major(device), rustix::fs::minor(device));
    let counts = std::fs::read_to_string(format!("/sys/dev/block/{major}:{minor}/stat"))
        .expect("TMPDIR must be on a block device");
    let sectors = counts.split_whitespace().nth(SECTORS_WRITTEN_COLUMN).unwrap();
    sectors.parse::<u64>().unwrap() * 512
}

fn kilobytes_an_event(sandbox: &Sandbox) -> f64 {
    // Transcripts are the agents' own writes, so they are kept off the disk.
    let transcripts = tempfile::tempdir_in("/dev/shm").unwrap();
    let mut workload = Workload::new(3, transcripts.path());
    fill_spool(sandbox, &mut workload, EARLIER_EVENTS);
    sandbox.flush();
    let before = bytes_written(sandbox);
    let started = Instant::now();
    for number in 1..=EVENTS {
        let hook = workload.next(now());
        sandbox.hook_bytes(hook.agent, hook.payload.to_string());
        std::thread::sleep(Duration::from_secs(number.into()).saturating_sub(started.elapsed()));
    }
    sandbox.flush();
    (bytes_written(sandbox) - before) as f64 / f64::from(EVENTS) / 1000.0
}

pub fn writes() {
    let config = exporter(&sink());
    for sandbox in [Some(sandbox(&config)), baseline(&config)].into_iter().flatten() {
        let version = sandbox.run(&["--version"]).out();
        println!("  {}: {:.1} KB an event", version.trim(), kilobytes_an_event(&sandbox));
    }
}
