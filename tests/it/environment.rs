//! What the shell's `OTEL_EXPORTER_OTLP_*` variables mean for each signal.

use std::collections::BTreeSet;

use crate::support::backend::Backend;
use crate::support::*;

fn init_with(sandbox: &Sandbox, variables: &[(&str, &str)], arguments: &[&str]) {
    let mut init = sandbox.command(&[&["init"], arguments].concat());
    init.envs(variables.iter().map(|(name, value)| (format!("OTEL_EXPORTER_OTLP_{name}"), value)));
    Ran(init.output().unwrap()).ok();
    sandbox.free_the_port();
}

fn send_all_signals(sandbox: &Sandbox) {
    sandbox.hook(&bash("PostToolUse", &now().to_string(), "ls"));
    sandbox.flush();
}

/// Each distinct key and content type that a backend was sent.
fn seen_by(backend: &Backend) -> Vec<String> {
    let describe = |(_, headers, _): &(i64, reqwest::header::HeaderMap, Vec<u8>)| {
        let header = |name| headers.get(name).map_or("none", |value| value.to_str().unwrap());
        format!("{} {}", header("x-key"), header("content-type"))
    };
    let seen: BTreeSet<String> =
        backend.received().requests.drain(..).map(|it| describe(&it)).collect();
    seen.into_iter().collect()
}

#[test]
fn each_signal_gets_its_own_variables_and_no_others() {
    let [logs, traces, metrics] = [(); 3].map(|()| Backend::start());
    let sandbox = Sandbox::new("");
    let variables = [
        ("ENDPOINT", &*format!("{}/otlp", metrics.url)),
        ("HEADERS", "x-key=general"),
        ("LOGS_ENDPOINT", &format!("{}/otlp/v1/logs", logs.url)),
        ("LOGS_HEADERS", "x-key=logs"),
        ("TRACES_ENDPOINT", &format!("{}/otlp/v1/traces", traces.url)),
        ("TRACES_HEADERS", "x-key=traces"),
        ("TRACES_PROTOCOL", "http/json"),
    ];
    init_with(&sandbox, &variables, &[]);
    send_all_signals(&sandbox);
    assert_eq!(seen_by(&logs), ["logs application/x-protobuf"]);
    assert_eq!(seen_by(&traces), ["traces application/json"]);
    assert_eq!(seen_by(&metrics), ["general application/x-protobuf"]);

    // With --endpoint all signals go to one host, which must not get the others' keys.
    let sandbox = Sandbox::new("");
    init_with(&sandbox, &variables, &["--endpoint", &format!("{}/otlp", logs.url)]);
    send_all_signals(&sandbox);
    assert_eq!(seen_by(&logs), ["logs application/x-protobuf", "none application/x-protobuf"]);
}

#[test]
fn init_mends_an_exporter_that_sends_the_logs_headers_everywhere() {
    let [logs, others] = [(); 2].map(|()| Backend::start());
    let (logs_url, general_url) =
        (format!("{}/otlp/v1/logs", logs.url), format!("{}/otlp", others.url));
    let written = format!("endpoints = {{ logs = '{logs_url}' }}\nheaders = {{ x-key = 'logs' }}");
    let sandbox = Sandbox::exporting(&others.url, &written);
    let variables =
        [("ENDPOINT", &*general_url), ("LOGS_ENDPOINT", &logs_url), ("LOGS_HEADERS", "x-key=logs")];
    init_with(&sandbox, &variables, &[]);
    send_all_signals(&sandbox);
    assert_eq!(seen_by(&logs), ["logs application/x-protobuf"]);
    assert_eq!(seen_by(&others), ["none application/x-protobuf"]);
}
