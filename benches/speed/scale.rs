//! The same costs with a million, and ten million, stored records. It needs about 10 GB of disk.

use crate::support::*;
use crate::throughput::HOUR;
use crate::workload::Workload;
use crate::{exporter, hook, median_millis, memory, millis, sandbox, sink};

const LIMITS: &str = "[store]\nmax_size = '100GiB'\nmax_age = '1000d'\n";

fn stored(sandbox: &Sandbox) -> i64 {
    sandbox.status()["records"]["kept"].as_i64().unwrap()
}

fn file_size(sandbox: &Sandbox) -> u64 {
    ["", "-wal"]
        .iter()
        .filter_map(|suffix| {
            std::fs::metadata(sandbox.path(&format!("home/state/store.db{suffix}"))).ok()
        })
        .map(|file| file.len())
        .sum()
}

/// Gives the microseconds that an event takes from the spool to the receiver.
fn measure(sandbox: &Sandbox, seed: u64, baseline: Option<f64>) -> f64 {
    const COUNT: i64 = 50_000;
    let before = stored(sandbox);
    let runs = (0..3).map(|run| {
        Workload::new(seed + run).spool(sandbox, COUNT, now() - HOUR / 60..now());
        millis(|| sandbox.flush()) * 1000.0 / COUNT as f64
    });
    let each = crate::percentile(runs.collect(), 50);
    let (ratio, bytes) =
        (each / baseline.unwrap_or(each), file_size(sandbox) / stored(sandbox) as u64);
    println!(
        "  {before} records: {each:.0} us an event ({ratio:.2} x empty), {bytes} bytes a record, daemon's peak {:.0} MiB",
        memory(sandbox, "VmHWM")
    );
    hook::report("  hook", sandbox, sandbox.command(&["hook"]), 2048, 1000);
    each
}

fn questions(sandbox: &Sandbox) {
    let (url, token) = sandbox.serve();
    let report = |range: &[&str]| {
        median_millis(5, || {
            _ = sandbox.run(&[&["report", "--by", "bash_cli"], range].concat()).ok()
        })
    };
    let overview = median_millis(5, || {
        assert_eq!(
            http(&format!("{url}/api/overview?since=24h&token={token}"), &[], None).status,
            200
        )
    });
    let store = rusqlite::Connection::open(sandbox.path("home/state/store.db")).unwrap();
    let scan = millis(|| {
        store.query_row("SELECT sum(length(body)) FROM records", [], |_| Ok(())).unwrap()
    });
    println!(
        "    report: a day {:.0} ms, all {:.0} ms; a day's overview {overview:.0} ms; SQLite reads every record in {scan:.0} ms",
        report(&["--since", "24h"]),
        report(&[])
    );
}

/// Grows the store tenfold with copies of its records under new ids, which is far quicker than capturing them.
fn multiply(sandbox: &Sandbox) {
    sandbox.run(&["stop"]).ok();
    let (count, store) =
        (stored(sandbox), rusqlite::Connection::open(sandbox.path("home/state/store.db")).unwrap());
    store
        .execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -2000000",
        )
        .unwrap();
    for copy in 1..10 {
        let (shift, back) = (copy * count, copy * 31 * 24 * HOUR);
        let copies = format!(
            "INSERT INTO records SELECT id + {shift}, randomblob(16), time - {back}, stamp, kind, session, body FROM records WHERE id <= {count};
             INSERT INTO timeline SELECT time - {back}, id + {shift}, kind, shape, session, duration, input, output, cache_read, cache_write, cost FROM timeline WHERE id <= {count};"
        );
        store.execute_batch(&copies).unwrap();
    }
    let added = 9 * count;
    let accounts = format!(
        "UPDATE counters SET value = value + {added} WHERE name IN ('last_id', 'records');
         UPDATE cursors SET position = position + {added}, filtered = filtered + {added} WHERE stream NOT LIKE 'native%'"
    );
    store.execute_batch(&accounts).unwrap();
}

pub fn run() {
    let receiver = exporter(&sink());
    let empty = measure(&sandbox(&receiver), 100, None);
    let (sandbox, mut workload, start) = (
        sandbox(&(exporter("http://127.0.0.1:9") + LIMITS)),
        Workload::new(2),
        now() - 30 * 24 * HOUR,
    );
    for part in 0..10 {
        workload.spool(&sandbox, 92_000, start + part * 72 * HOUR..start + (part + 1) * 72 * HOUR);
        sandbox.run(&["events", "--limit", "1"]).ok();
    }
    let backlog = sandbox.logs_account()["pending"].as_f64().unwrap();
    sandbox.configure(&(receiver.clone() + LIMITS));
    let drained = millis(|| _ = sandbox.run(&["flush", "--timeout", "20m"]).ok());
    println!(
        "  a backlog of {backlog} records over 30 days drains at {:.0} a second; daemon's peak {:.0} MiB",
        backlog / drained * 1000.0,
        memory(&sandbox, "VmHWM")
    );
    questions(&sandbox);
    measure(&sandbox, 200, Some(empty));
    multiply(&sandbox);
    measure(&sandbox, 300, Some(empty));

    let (url, token) = sandbox.serve();
    let capture = || {
        millis(|| {
            assert_eq!(
                http(
                    &format!("{url}/events?token={token}"),
                    &[],
                    Some(payload("Note", json!({})).to_string().into())
                )
                .status,
                200
            )
        })
    };
    let (calm, size) =
        (crate::percentile((0..100).map(|_| capture()).collect(), 50), file_size(&sandbox));
    let target = size - (512 << 20);
    sandbox.configure(&format!("{receiver}[store]\nmax_age = '1000d'\nmax_size = {target}"));
    let mut during = Vec::new();
    let took = millis(|| {
        during.extend(std::iter::from_fn(|| (file_size(&sandbox) > target).then(capture)))
    });
    let (median, worst) = (crate::percentile(during.clone(), 50), crate::percentile(during, 100));
    println!(
        "  retention gives back 512 MiB in {:.0} s; meanwhile a commit takes {median:.0} ms, at worst {worst:.0} ms (otherwise {calm:.1} ms)",
        took / 1000.0
    );
}
