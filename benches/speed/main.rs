//! Times the real binary, each figure beside a baseline from the same run.
//!
//!     cargo bench                 # all but `scale`
//!     cargo bench -- hook drain   # some
//!
//! `HOOKTEL` names another binary to time, and `HOOKTEL_BASELINE` an earlier one to time beside it.
//! `HOOKTEL_PEER` is a peer's hook command, and `HOOKTEL_IMPORT_PEER` one that reads a history,
//! such as `ccusage daily --offline`. `HOOKTEL_IMPORT_HOME` names a home with real histories, of
//! which `import` times a copy.

mod backlog;
mod catch_up;
mod disk;
mod fate;
mod hook;
mod import;
mod questions;
mod scale;
mod search;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/support/mod.rs"]
mod support;
mod throughput;
mod workload;

use std::time::Instant;

use support::{NO_IMPORT, Sandbox};

fn main() {
    let chosen: Vec<String> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let benches: [(&str, fn()); 15] = [
        ("hook", hook::cost),
        ("idle", hook::idle_and_latency),
        ("doctor", hook::doctor),
        ("disk", disk::writes),
        ("drain", backlog::drain),
        ("distant", backlog::distant),
        ("gateway", throughput::gateway),
        ("transcript", throughput::transcript),
        ("import", import::history),
        ("catch-up", catch_up::nothing_new),
        ("search", search::first_hits),
        ("fate", fate::first_and_again),
        ("questions", questions::run),
        ("statusline", questions::status_line),
        ("scale", scale::run),
    ];
    for (name, bench) in benches {
        if chosen.iter().any(|it| it == name) || chosen.is_empty() && name != "scale" {
            println!("{name}");
            bench();
        }
    }
}

fn sandbox(config: &str) -> Sandbox {
    let mut sandbox = Sandbox::new(config);
    if let Some(program) = std::env::var_os("HOOKTEL") {
        sandbox.program = program.into();
    }
    sandbox
}

/// A sandbox for the earlier binary, if one was named.
fn baseline(config: &str) -> Option<Sandbox> {
    let program = std::env::var_os("HOOKTEL_BASELINE")?;
    let mut sandbox = Sandbox::new(config);
    // An earlier version does not know this table.
    sandbox.write("home/config.toml", sandbox.read("home/config.toml").replace(NO_IMPORT, ""));
    sandbox.program = program.into();
    Some(sandbox)
}

fn exporter(url: &str) -> String {
    format!("[export.main]\nendpoint = '{url}/otlp'\nverify = false\n")
}

/// A receiver that reads each request and does nothing with it.
fn sink() -> String {
    let router = axum::Router::new()
        .fallback(async |_: axum::body::Bytes| axum::http::StatusCode::NO_CONTENT);
    support::backend::serve(router.layer(axum::extract::DefaultBodyLimit::disable()))
}

fn millis(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1000.0
}

fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent).div_ceil(100) - 1]
}

fn median_millis(runs: usize, mut work: impl FnMut()) -> f64 {
    percentile((0..runs).map(|_| millis(&mut work)).collect(), 50)
}

/// A line of the daemon's `/proc` status, such as `VmHWM`, in MiB.
fn memory(sandbox: &Sandbox, name: &str) -> f64 {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", sandbox.daemon_pid().unwrap())).unwrap();
    status
        .lines()
        .find_map(|line| line.strip_prefix(name)?.split_whitespace().nth(1)?.parse::<f64>().ok())
        .unwrap()
        / 1024.0
}
