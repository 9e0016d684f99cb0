//! When logs go in large batches, and that Loki counts none of those twice.

use std::collections::HashSet;
use std::time::Duration;

use axum::http::StatusCode;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use prost::Message;
use rustix::process::Signal;

use crate::support::backend::{Backend, Behaviour};
use crate::support::*;

const RECORDS: usize = 4000;
/// No batch of a quarter of Loki's block has as many records.
const LARGE: usize = 400;
const HOUR: i64 = 3_600_000_000_000;
const RECENT: [i64; 2] = [0, 0];
const OLD: [i64; 2] = [9 * HOUR, 6 * HOUR];

fn records_in(body: &[u8]) -> usize {
    let request = ExportLogsServiceRequest::decode(body).unwrap();
    let scopes = request.resource_logs.iter().flat_map(|stream| &stream.scope_logs);
    scopes.map(|scope| scope.log_records.len()).sum()
}

fn large_requests(backend: &Backend) -> usize {
    backend.received().requests.iter().filter(|(.., body)| records_in(body) > LARGE).count()
}

fn default_loki() -> Backend {
    let backend = Backend::start();
    backend.received().loki.closes_blocks = true;
    backend.received().loki.hides_old_entries = true;
    backend
}

/// A Loki that meets its second large batch with `fault`.
fn loki_with(fault: Behaviour) -> Backend {
    let backend = default_loki();
    let mut replies = vec![fault, Behaviour::Accept];
    backend.script(move |body| {
        let scripted = (records_in(body) > LARGE).then(|| replies.pop()).flatten();
        scripted.unwrap_or(Behaviour::Accept)
    });
    backend
}

/// Stores a backlog, and then starts to export it. Its first tenth has the first of the `ages`.
fn start_export(backend: &Backend, ages: [i64; 2], settings: &str) -> Sandbox {
    let sandbox = Sandbox::new("");
    for number in 0..RECORDS {
        let event = bash("Custom", &format!("{number:036}"), "git log");
        let age = if number < RECORDS / 10 { ages[0] } else { ages[1] };
        sandbox.spool("claude-code", now() - age, &event);
    }
    sandbox.flush();
    let table = format!("[export.main]\nendpoint = '{}/otlp'\nsignals = ['logs']", backend.url);
    sandbox.configure(&format!("{table}\nbackfill = true\n{settings}"));
    sandbox.run(&["flush", "--timeout", "100ms"]);
    sandbox
}

#[track_caller]
fn assert_each_counts_once(sandbox: &Sandbox, backend: &Backend) {
    sandbox.flush();
    let records = backend.records();
    let ids: HashSet<&str> = records.iter().map(|record| text(record, "event_id")).collect();
    assert_eq!((records.len(), ids.len()), (RECORDS, RECORDS));
    let account = sandbox.logs_account();
    assert!(account["delivered"] == RECORDS && account["last_reply"]["ok"] == true, "{account}");
}

#[test]
fn batches_are_large_only_where_no_repeat_can_count_twice() {
    let hides_nothing = Backend::start();
    let answers_no_query = || {
        let backend = default_loki();
        backend.received().query_failure = Some(StatusCode::NOT_FOUND);
        backend
    };
    for (case, backend, ages, settings, is_large) in [
        ("a recent backlog", default_loki(), RECENT, "", true),
        ("one that Loki will soon hide", default_loki(), [5 * HOUR / 2; 2], "", false),
        ("one that Loki hides", default_loki(), OLD, "", false),
        ("a Loki that hides nothing", hides_nothing, OLD, "", true),
        ("queries are turned off", default_loki(), RECENT, "verify = false", false),
        ("an unknown backend", answers_no_query(), RECENT, "", false),
        ("no Loki", answers_no_query(), OLD, "reaches_loki = false", true),
    ] {
        assert_each_counts_once(&start_export(&backend, ages, settings), &backend);
        assert_eq!(large_requests(&backend) > 0, is_large, "{case}");
    }
}

#[test]
fn a_collector_in_front_of_loki_gets_small_batches() {
    let (collector, loki) = (Backend::start(), default_loki());
    collector.script({
        let loki = loki.clone();
        move |body| {
            loki.received().loki.push(&Message::decode(body).unwrap()).unwrap();
            Behaviour::Reply(200, Vec::new(), Vec::new())
        }
    });
    let settings = format!("verify = {{ loki_url = '{}' }}", loki.url);
    assert_each_counts_once(&start_export(&collector, RECENT, &settings), &loki);
    assert_eq!(large_requests(&collector), 0);
}

#[test]
fn a_large_batch_counts_once_whether_or_not_it_was_stored() {
    for fault in [Behaviour::Reset, Behaviour::status(503, "down")] {
        let backend = loki_with(fault);
        assert_each_counts_once(&start_export(&backend, RECENT, ""), &backend);
        assert!(large_requests(&backend) >= 2);
    }
}

#[test]
fn a_large_batch_over_the_tenants_rate_is_sent_again_with_no_query() {
    let backend = loki_with(Behaviour::status(429, "ingestion rate limit exceeded for user fake"));
    let sandbox = start_export(&backend, RECENT, "");
    eventually("it is refused", || large_requests(&backend) >= 2);
    backend.received().query_failure = Some(StatusCode::SERVICE_UNAVAILABLE);
    assert_each_counts_once(&sandbox, &backend);
    assert!(large_requests(&backend) >= 3);
}

#[test]
fn a_large_batch_that_was_stored_in_part_is_completed() {
    let backend = loki_with(Behaviour::status(429, "Per stream rate limit exceeded"));
    let sandbox = start_export(&backend, RECENT, "");
    eventually("it is refused", || large_requests(&backend) == 2);
    let mut received = backend.received();
    let (.., body) = received.requests.iter().rfind(|it| records_in(&it.2) > LARGE).unwrap();
    let mut request = ExportLogsServiceRequest::decode(&body[..]).unwrap();
    request.resource_logs[0].scope_logs[0].log_records.truncate(LARGE - 7);
    received.loki.push(&request).unwrap();
    drop(received);
    assert_each_counts_once(&sandbox, &backend);
}

#[test]
fn a_kill_during_a_large_batch_counts_nothing_twice() {
    let backend = loki_with(Behaviour::AcknowledgeAfter(Duration::from_secs(600)));
    let sandbox = start_export(&backend, RECENT, "timeout = '10m'");
    eventually("it is in flight", || large_requests(&backend) == 2);
    let killed = sandbox.signal_daemon(Signal::KILL);
    eventually("the daemon is gone", || sandbox.daemon_pid() != killed);
    assert_each_counts_once(&sandbox, &backend);
}

#[test]
fn a_batch_in_doubt_waits_until_loki_can_be_asked() {
    let backend = loki_with(Behaviour::Reset);
    let sandbox = start_export(&backend, RECENT, "");
    eventually("its answer is lost", || large_requests(&backend) == 2);
    backend.received().query_failure = Some(StatusCode::SERVICE_UNAVAILABLE);
    let requests = backend.received().requests.len();
    eventually("status says why", || sandbox.run(&["status"]).out().contains("cannot ask Loki"));
    assert_eq!(backend.received().requests.len(), requests);
    backend.received().query_failure = None;
    assert_each_counts_once(&sandbox, &backend);
}
