//! How fast `import` reads a history.

use std::path::Path;
use std::process::Stdio;

use crate::support::*;
use crate::workload::{PACE, Workload};
use crate::{baseline, memory, millis, percentile, sandbox};

const EVENTS: i64 = 100_000;
const RUNS: usize = 3;

/// Gives the median time in milliseconds, each run into a new store.
fn time_import(history: &Path, new_sandbox: impl Fn() -> Option<Sandbox>) -> Option<f64> {
    let mut times = Vec::new();
    for run in 1..=RUNS {
        let sandbox = new_sandbox()?;
        let mut import = sandbox.command(&["import", "--agent", "claude-code", "--json"]);
        import.env("CLAUDE_CONFIG_DIR", history);
        let mut summary = Value::Null;
        times.push(millis(|| summary = Ran(import.output().unwrap()).ok().json()));
        if run == RUNS {
            let megabytes = summary["bytes"].as_f64().unwrap() / 1e6;
            println!(
                "  {}: {megabytes:.0} MB into {} records at {:.0} MB/s; daemon's peak {:.0} MiB",
                sandbox.run(&["--version"]).out().trim(),
                summary["records_added"],
                megabytes / percentile(times.clone(), 50) * 1000.0,
                memory(&sandbox, "VmHWM")
            );
        }
    }
    Some(percentile(times, 50))
}

pub fn history() {
    let user = sandbox("");
    let mut workload = Workload::new(4, user.root.path());
    let start = now() - EVENTS * PACE;
    for number in 0..EVENTS {
        workload.next(start + number * PACE);
    }
    rustix::fs::sync();
    let history = user.path("claude");
    let own = time_import(&history, || Some(sandbox(""))).unwrap();
    let earlier = time_import(&history, || baseline(""));
    let Some(words) = std::env::var("HOOKTEL_IMPORT_PEER").ok().and_then(|it| shlex::split(&it))
    else {
        return println!("  no peer was timed: HOOKTEL_IMPORT_PEER is not set");
    };
    let mut peer = user.as_user(&words[0]);
    peer.args(&words[1..]).stdout(Stdio::null());
    let peers = crate::median_millis(RUNS, || assert!(peer.status().unwrap().success()));
    println!("  {:.2} x the peer's {peers:.0} ms", own / peers);
    if let Some(earlier) = earlier {
        println!("  the baseline: {:.2} x the peer's", earlier / peers);
    }
}
