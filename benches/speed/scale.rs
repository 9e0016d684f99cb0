//! The same costs with a million, and twelve million, stored records. It needs about 15 GB of disk.

use crate::backlog::fill_spool;
use crate::support::*;
use crate::workload::Workload;
use crate::{exporter, hook, median_millis, memory, millis, sandbox, sink};

const DAY: i64 = 86_400_000_000_000;
const RUNS: u64 = 3;
const EVENTS_IN_RUN: i64 = 70_000;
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

/// Gives the microseconds that an event takes from the spool to the receiver. The runs are long
/// enough to include the work that is done only now and then.
fn measure(sandbox: &Sandbox, seed: u64, empty: Option<f64>) -> f64 {
    let before = stored(sandbox);
    let mut took = 0.0;
    for run in 0..RUNS {
        fill_spool(sandbox, &mut Workload::new(seed + run, sandbox.root.path()), EVENTS_IN_RUN);
        took += millis(|| sandbox.finish());
    }
    let each = took * 1000.0 / (RUNS as f64 * EVENTS_IN_RUN as f64);
    println!(
        "  {before} records: {each:.0} us an event ({:.2} x empty), {} bytes a record, daemon's peak {:.0} MiB",
        each / empty.unwrap_or(each),
        file_size(sandbox) / stored(sandbox) as u64,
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

/// Grows the store with copies of its records, which is far quicker than capturing them. The
/// copies' ids are all scattered, which is the worst case for the index of ids.
fn grow_to(sandbox: &Sandbox, wanted: i64) {
    sandbox.run(&["stop"]).ok();
    let count = stored(sandbox);
    let store = rusqlite::Connection::open(sandbox.path("home/state/store.db")).unwrap();
    let run = |sql: &str| store.execute_batch(sql).unwrap();
    run("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -2000000");
    for shift in (count..wanted).step_by(count as usize) {
        let copied = count.min(wanted - shift);
        let back = shift / count * 4 * DAY;
        run(&format!(
            "INSERT INTO records SELECT id + {shift}, randomblob(16), time - {back}, stamp, kind, session, body
                 FROM records WHERE id <= {copied};
             INSERT INTO timeline (time, id, kind, shape, session, duration, input, output, cache_read, cache_write, cost, wait, links)
                 SELECT time - {back}, id + {shift}, kind, shape, session, duration, input, output,
                 cache_read, cache_write, cost, wait, links FROM timeline WHERE id <= {copied};"
        ));
    }
    run(&format!(
        "INSERT INTO event_ids SELECT substr(event_id, 1, 8), id FROM records
             WHERE id > (SELECT value FROM counters WHERE name = 'ids_indexed_through') ORDER BY 1;
         UPDATE counters SET value = {wanted}
             WHERE name IN ('last_id', 'records', 'ids_indexed_through')"
    ));
}

/// Takes all that is stored for sent.
fn skip_backlog(sandbox: &Sandbox) {
    let store = rusqlite::Connection::open(sandbox.path("home/state/store.db")).unwrap();
    let sql = "UPDATE cursors SET filtered = filtered + ?1 - position, position = ?1 WHERE stream NOT LIKE 'native%'";
    store.execute(sql, [stored(sandbox)]).unwrap();
}

pub fn run() {
    let receiver = exporter(&sink());
    let empty = measure(&sandbox(&receiver), 100, None);
    let sandbox = sandbox(&(exporter("http://127.0.0.1:9") + LIMITS));
    fill_spool(&sandbox, &mut Workload::new(2, sandbox.root.path()), EVENTS_IN_RUN);
    sandbox.run(&["events", "--limit", "1"]).ok();
    grow_to(&sandbox, 1_000_000);
    let backlog = sandbox.logs_account()["pending"].as_f64().unwrap();
    sandbox.configure(&(receiver.clone() + LIMITS));
    let drained = millis(|| _ = sandbox.run(&["flush", "--timeout", "20m"]).ok());
    println!(
        "  a backlog of {backlog} records drains at {:.0} a second; daemon's peak {:.0} MiB",
        backlog / drained * 1000.0,
        memory(&sandbox, "VmHWM")
    );
    questions(&sandbox);
    measure(&sandbox, 200, Some(empty));
    grow_to(&sandbox, 12_000_000);
    skip_backlog(&sandbox);
    measure(&sandbox, 300, Some(empty));
    retention(&sandbox, &receiver);
}

fn retention(sandbox: &Sandbox, receiver: &str) {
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
        (crate::percentile((0..100).map(|_| capture()).collect(), 50), file_size(sandbox));
    let target = size - (512 << 20);
    sandbox.configure(&format!("{receiver}[store]\nmax_age = '1000d'\nmax_size = {target}"));
    let mut during = Vec::new();
    let took = millis(|| {
        during.extend(std::iter::from_fn(|| (file_size(sandbox) > target).then(capture)))
    });
    let (median, worst) = (crate::percentile(during.clone(), 50), crate::percentile(during, 100));
    println!(
        "  retention gives back 512 MiB in {:.0} s; meanwhile a commit takes {median:.0} ms, at worst {worst:.0} ms (otherwise {calm:.1} ms)",
        took / 1000.0
    );
}
