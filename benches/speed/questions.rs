//! How long each question about a week takes, in a store of a million records from 30 days.

use crate::backlog::fill_spool;
use crate::support::*;
use crate::workload::Workload;
use crate::{baseline, millis, percentile, sandbox};

const DAY: i64 = 86_400_000_000_000;
const DAYS: i64 = 30;
/// They make a thirtieth of a million records.
const EVENTS_IN_DAY: i64 = 26_300;
const RUNS: usize = 9;
const CONFIG: &str = "[store]\nmax_size = '100GiB'\nmax_age = '1000d'";
const WEEK: [&str; 2] = ["--since", "7d"];

/// Copies the one day that was captured to each day before it, as other sessions.
fn repeat_day(store: &rusqlite::Connection) {
    let highest = |sql| store.query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap();
    let records = highest("SELECT max(id) FROM records");
    let sessions = highest("SELECT max(key) FROM sessions");
    let run = |sql: &str| store.execute_batch(sql).unwrap();
    run("PRAGMA synchronous = OFF; PRAGMA cache_size = -2000000; BEGIN");
    for day in 1..DAYS {
        let (id, key, back) = (day * records, day * sessions, day * DAY);
        run(&format!(
            "INSERT INTO sessions (key, session_id, agent_tool, project, first_time, last_time, last_id)
                 SELECT key + {key}, hex(randomblob(16)), agent_tool, project, first_time - {back}, last_time - {back},
                 last_id + {id} FROM sessions WHERE key <= {sessions};
             INSERT INTO records SELECT id + {id}, randomblob(16), time - {back}, stamp, kind, session + {key}, body
                 FROM records WHERE id <= {records};
             INSERT INTO timeline (time, id, kind, shape, session, duration, input, output, cache_read, cache_write, cost, wait, links)
                 SELECT time - {back}, id + {id}, kind, shape, session + {key}, duration, input, output,
                 cache_read, cache_write, cost, wait, links FROM timeline WHERE id <= {records};"
        ));
    }
    let total = records * DAYS;
    run(&format!(
        "INSERT INTO event_ids SELECT substr(event_id, 1, 8), id FROM records
             WHERE id > (SELECT value FROM counters WHERE name = 'ids_indexed_through') ORDER BY 1;
         UPDATE counters SET value = {total} WHERE name IN ('last_id', 'records', 'ids_indexed_through');
         COMMIT; PRAGMA wal_checkpoint(TRUNCATE)"
    ));
}

fn fill_store(sandbox: &Sandbox) {
    fill_spool(sandbox, &mut Workload::new(3, sandbox.root.path()), EVENTS_IN_DAY);
    sandbox.finish();
    sandbox.run(&["stop"]).ok();
    repeat_day(&sandbox.store());
}

/// The median time of each program. They take turns, so that all meet the same load.
fn medians(sandboxes: &[Sandbox], question: &[&str]) -> Vec<f64> {
    let mut times = vec![Vec::new(); sandboxes.len()];
    for _ in 0..RUNS {
        for (sandbox, times) in sandboxes.iter().zip(&mut times) {
            times.push(millis(|| drop(sandbox.run(question).ok())));
        }
    }
    times.into_iter().map(|times| percentile(times, 50)).collect()
}

pub fn status_line() {
    let sandbox = sandbox(CONFIG);
    fill_store(&sandbox);
    crate::hook::status_line(&sandbox);
}

pub fn run() {
    let mut sandboxes = vec![sandbox(CONFIG)];
    sandboxes.extend(baseline(CONFIG));
    sandboxes.iter().for_each(fill_store);
    let sandbox = &sandboxes[0];
    let store = sandbox.store();

    let sql = "SELECT count(*), sum(length(body)) FROM timeline t CROSS JOIN records USING (id) WHERE t.time > ?";
    let mut in_week = 0;
    let mut read_week =
        || in_week = store.query_row(sql, [now() - 7 * DAY], |row| row.get(0)).unwrap();
    read_week();
    let by_sqlite = millis(read_week);
    let in_week: i64 = in_week;
    println!(
        "  {} records, of which SQLite reads the week's {in_week} in {by_sqlite:.0} ms",
        sandbox.status()["records"]["kept"]
    );
    let of_week = |question: &[&'static str]| [question, &WEEK].concat();
    for question in [
        of_week(&["report", "--by", "day", "--by", "project", "--by", "model"]),
        of_week(&["report", "--by", "pull_request"]),
        of_week(&["report", "--by", "token_kind"]),
        of_week(&["sessions"]),
        of_week(&["sessions", "--sort", "waste"]),
        of_week(&["sessions", "--sort", "cost"]),
        of_week(&["sessions", "--search", "rounding 4711"]),
        vec!["show", "last"],
        of_week(&["permissions"]),
        of_week(&["unused"]),
        vec!["budget"],
        of_week(&["findings"]),
        vec!["compare", "--before", "7d..84h", "--after", "84h..now"],
    ] {
        // A baseline may be too old for a question.
        let able = sandboxes.iter().rposition(|it| it.run(&question).0.status.success()).unwrap();
        let took = medians(&sandboxes[..=able], &question);
        let earlier = took.get(1).map(|it| format!("; the baseline takes {it:3.0} ms"));
        println!(
            "  {:4.0} ms ({:.2} x{})  {}",
            took[0],
            took[0] / by_sqlite,
            earlier.unwrap_or_default(),
            question.join(" ")
        );
    }
}
