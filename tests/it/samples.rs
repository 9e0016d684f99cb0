//! The samples that a backend for metrics gets. `dashboards/tests` has Prometheus judge them.

use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value as Number;

use crate::support::backend::{Backend, Behaviour};
use crate::support::*;

/// The values of a metric's one series, in which a repeat is left out.
fn values(backend: &Backend, name: &str) -> Vec<i64> {
    let received = backend.received();
    let named = received.metrics.iter().filter(|(_, metric)| metric.name == name);
    let points = named.flat_map(|(_, metric)| match &metric.data {
        Some(Data::Sum(sum)) => &sum.data_points,
        Some(Data::Gauge(gauge)) => &gauge.data_points,
        other => panic!("{other:?}"),
    });
    let mut points = Vec::from_iter(points);
    points.sort_by_key(|point| point.time_unix_nano);
    let whole = |value| if let Some(Number::AsInt(number)) = value { number } else { -1 };
    let mut values = Vec::from_iter(points.iter().map(|point| whole(point.value)));
    values.dedup();
    values
}

fn call(sandbox: &Sandbox, number: usize) {
    sandbox.spool("claude-code", now(), &bash("PostToolUse", &format!("c{number}"), "ls"));
}

#[test]
fn a_counter_starts_at_zero_and_never_falls_though_answers_are_lost() {
    let backend = Backend::start();
    let mut requests = 0;
    backend.script(move |_| {
        requests += 1;
        if requests % 3 == 2 { Behaviour::Reset } else { Behaviour::Accept }
    });
    let sandbox = Sandbox::exporting(&backend.url, "signals = ['metrics']");
    for number in 0..3 {
        call(&sandbox, number);
        sandbox.flush();
        sandbox.run(&["stop"]).ok();
    }
    assert_eq!(values(&backend, "hooktel.tool.calls"), [0, 1, 2, 3]);
}

#[test]
fn what_was_counted_before_an_exporter_came_is_no_rise_there() {
    let (backend, sandbox) = (Backend::start(), Sandbox::new(""));
    call(&sandbox, 0);
    sandbox.flush();
    sandbox.configure(&format!("[export.main]\nendpoint = '{}/otlp'", backend.url));
    sandbox.flush();
    call(&sandbox, 1);
    sandbox.flush();
    assert_eq!(values(&backend, "hooktel.tool.calls"), [1, 2]);
}

#[test]
fn a_flush_leaves_the_backlogs_true_size() {
    let backend = Backend::start();
    backend.script_by_signal(|signal, _| match signal {
        "logs" => Behaviour::AcknowledgeAfter(std::time::Duration::from_millis(300)),
        _ => Behaviour::Accept,
    });
    let sandbox = Sandbox::exporting(&backend.url, "");
    call(&sandbox, 0);
    sandbox.finish();
    assert_eq!(values(&backend, "hooktel.export.backlog").last(), Some(&0));
}
