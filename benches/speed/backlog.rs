//! How fast a backlog gets to a receiver, on loopback and over a long round trip.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use prost::Message;

use crate::support::loki::Loki;
use crate::support::*;
use crate::workload::{PACE, Workload};
use crate::{baseline, exporter, memory, millis, sandbox, sink};

const COUNT: i64 = 100_000;
/// These take 100 minutes, so Loki can be asked about all of them.
const RECENT_COUNT: i64 = 24_000;
const ROUND_TRIP: Duration = Duration::from_millis(100);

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

/// Takes every signal a round trip away. It answers a query from the latest batch of logs, so that
/// it need not decode the others.
fn distant_receiver(answers_queries: bool) -> String {
    type Latest = State<Arc<Mutex<Bytes>>>;
    let push = async |State(latest): Latest, body: Bytes| {
        *latest.lock().unwrap() = body;
        StatusCode::NO_CONTENT
    };
    let query = async move |State(latest): Latest, Query(asked): Query<HashMap<String, String>>| {
        if !answers_queries {
            return Err(StatusCode::NOT_FOUND);
        }
        let mut loki = Loki::default();
        loki.push(&Message::decode(&gunzip(&latest.lock().unwrap())[..]).unwrap()).unwrap();
        Ok(axum::Json(loki.query_range(&asked)))
    };
    let delay = async |response: axum::response::Response| {
        tokio::time::sleep(ROUND_TRIP).await;
        response
    };
    let router = axum::Router::new()
        .route("/otlp/v1/logs", post(push))
        .route("/loki/api/v1/query_range", get(query))
        .fallback(async |_: Bytes| StatusCode::NO_CONTENT)
        .layer(axum::middleware::map_response(delay))
        .layer(DefaultBodyLimit::disable());
    backend::serve(router.with_state(Arc::default()))
}

/// Stores a backlog while the exporter's backend is down, and times its delivery to `url`.
fn records_a_second(sandbox: &Sandbox, url: &str, settings: &str) -> f64 {
    let config = |url: &str| format!("[export.main]\nendpoint = '{url}/otlp'\n{settings}");
    let down = axum::Router::new().fallback(async |_: Bytes| StatusCode::SERVICE_UNAVAILABLE);
    sandbox.configure(&config(&backend::serve(down)));
    fill_spool(sandbox, &mut Workload::new(1, sandbox.root.path()), RECENT_COUNT);
    sandbox.run(&["flush", "--final", "--timeout", "1s"]);
    while sandbox.status()["payloads"]["received"] != RECENT_COUNT {
        std::thread::sleep(ROUND_TRIP);
    }
    sandbox.run(&["stop"]).ok();

    sandbox.configure(&config(url));
    let took = millis(|| _ = sandbox.run(&["flush", "--timeout", "20m"]).ok());
    let records = sandbox.logs_account()["delivered"].as_f64().unwrap();
    assert_eq!(sandbox.status()["records"]["total"].as_f64(), Some(records));
    records / took * 1000.0
}

pub fn distant() {
    let report = |what: &str, sandbox: Sandbox, url: &str, settings: &str| {
        let rate = records_a_second(&sandbox, url, settings);
        println!("  {rate:5.0} records/s, peak {:.0} MiB: {what}", memory(&sandbox, "VmHWM"));
    };
    let (loki, unknown) = (distant_receiver(true), distant_receiver(false));
    report("to Loki", sandbox(""), &loki, "");
    report("to a backend that answers no query", sandbox(""), &unknown, "");
    report("the same, with reaches_loki = false", sandbox(""), &unknown, "reaches_loki = false");
    if let Some(baseline) = baseline("") {
        report("the baseline, to Loki", baseline, &loki, "");
    }
}
