//! How fast a backlog gets from the spool to a receiver, with logs, traces and metrics.

use crate::support::*;
use crate::workload::{PACE, Workload};
use crate::{baseline, exporter, memory, millis, sandbox, sink};

const COUNT: i64 = 100_000;

/// Leaves the events of a period that ends now in the spool, as the sandbox's own hook would.
pub fn fill_spool(sandbox: &Sandbox, workload: &mut Workload, count: i64) {
    let start = now() - count * PACE;
    let mut logs = sandbox.spool_logs();
    let writes_files = sandbox.run(&["--version"]).out().contains(" 0.1.");
    for time in (0..count).map(|number| start + number * PACE) {
        let hook = workload.next(time);
        if writes_files {
            sandbox.spool(hook.agent, time, &hook.payload);
        } else {
            logs.add(hook.agent, time, &hook.payload);
        }
    }
    logs.seal();
    // A real backlog has long been written to the disk.
    rustix::fs::sync();
}

fn events_a_second(sandbox: &Sandbox) -> f64 {
    fill_spool(sandbox, &mut Workload::new(1, sandbox.root.path()), COUNT);
    let took = millis(|| _ = sandbox.run(&["flush", "--final", "--timeout", "20m"]).ok());
    let status = sandbox.status();
    assert_eq!(status["payloads"]["received"], COUNT);
    assert_eq!(sandbox.logs_account()["delivered"], status["records"]["total"]);
    let rate = COUNT as f64 / took * 1000.0;
    println!(
        "  {}: {rate:.0} events/s, into {} records; peak {:.0} MiB",
        sandbox.run(&["--version"]).out().trim(),
        status["records"]["total"],
        memory(sandbox, "VmHWM")
    );
    rate
}

pub fn drain() {
    let config = exporter(&sink());
    let rate = events_a_second(&sandbox(&config));
    if let Some(baseline) = baseline(&config) {
        println!("  {:.2} x the baseline's rate", rate / events_a_second(&baseline));
    }
}
