//! How much is written to the disk for each event, at one event a second with an exporter.

use std::time::{Duration, Instant};

use crate::backlog::fill_spool;
use crate::support::*;
use crate::workload::Workload;
use crate::{baseline, exporter, sandbox, sink};

/// Enough for the sessions to be well under way, and their saved states large.
const EARLIER_EVENTS: i64 = 1200;
const EVENTS: u32 = 300;

/// What a process and the children that it has waited for have sent to the disk. A file that is
/// deleted before it gets there does not count.
fn bytes_written(process: &str) -> i64 {
    let counts = std::fs::read_to_string(format!("/proc/{process}/io")).unwrap();
    let count = |name: &str| -> i64 {
        counts.lines().find_map(|line| line.strip_prefix(name)?.parse().ok()).unwrap()
    };
    count("write_bytes: ") - count("cancelled_write_bytes: ")
}

struct Run {
    sandbox: Sandbox,
    workload: Workload,
    daemon: String,
    daemon_before: i64,
    by_hooks: i64,
}

impl Run {
    fn start(sandbox: Sandbox) -> Run {
        let mut workload = Workload::new(3, sandbox.root.path());
        fill_spool(&sandbox, &mut workload, EARLIER_EVENTS);
        sandbox.flush();
        let daemon = sandbox.daemon_pid().unwrap().to_string();
        Run { daemon_before: bytes_written(&daemon), by_hooks: 0, sandbox, workload, daemon }
    }

    fn send(&mut self) {
        let hook = self.workload.next(now());
        let before = bytes_written("self");
        self.sandbox.hook_bytes(hook.agent, hook.payload.to_string());
        self.by_hooks += bytes_written("self") - before;
    }

    fn kilobytes_an_event(&self) -> f64 {
        self.sandbox.flush();
        let total = bytes_written(&self.daemon) - self.daemon_before + self.by_hooks;
        total as f64 / f64::from(EVENTS) / 1000.0
    }
}

pub fn writes() {
    let config = exporter(&sink());
    let sandboxes = [Some(sandbox(&config)), baseline(&config)];
    let mut runs: Vec<Run> = sandboxes.into_iter().flatten().map(Run::start).collect();
    let started = Instant::now();
    for number in 1..=EVENTS {
        runs.iter_mut().for_each(Run::send);
        std::thread::sleep(Duration::from_secs(number.into()).saturating_sub(started.elapsed()));
    }
    for run in &runs {
        let version = run.sandbox.run(&["--version"]).out();
        println!("  {}: {:.1} KB an event", version.trim(), run.kilobytes_an_event());
    }
}
