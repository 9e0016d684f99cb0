//! What reaches a backend, and what each of its answers does.

use std::sync::Arc;

use opentelemetry_proto::tonic::collector::logs::v1::{
    ExportLogsPartialSuccess, ExportLogsServiceResponse,
};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use prost::Message;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::support::backend::{Backend, Behaviour};
use crate::support::corpus::Scenario;
use crate::support::loki::pairs;
use crate::support::*;

const LOGS_ONLY: &str = "signals = ['logs']";

fn note(sandbox: &Sandbox, count: usize) {
    (0..count).for_each(|_| {
        sandbox.spool("claude-code", now(), &json!({"hook_event_name": "Notification"}))
    });
}

#[test]
fn the_three_queries_select_the_right_records_over_every_protocol() {
    for protocol in ["http/protobuf", "http/json", "grpc"] {
        let backend = Backend::start();
        let headers =
            "headers = { Authorization = 'Basic%20dXNlcjpwYXNz', X-Scope-OrgID = 'team' }";
        let sandbox = Sandbox::exporting(
            &backend.url,
            &format!("protocol = '{protocol}'\n{LOGS_ONLY}\n{headers}\n[store]\nmax_age = '100y'"),
        );
        for name in ["claude-code/mcp", "codex/default"] {
            let scenario = Scenario::named(name);
            scenario
                .lines("hooks.jsonl")
                .iter()
                .for_each(|hook| sandbox.spool(scenario.agent, now(), hook));
        }
        sandbox.finish();
        let (stored, received) = (sandbox.events(), backend.received());
        for (stage, field, value) in [
            ("", "agent_tool", "codex-cli"),
            ("", "tool_type", "mcp"),
            ("| json ", "bash_cli", "git"),
        ] {
            let found = received.loki.select(&format!(
                r#"{{service_name="claude-code-hooks"}} {stage}| {field}="{value}""#
            ));
            assert!(
                !found.is_empty()
                    && found.len() == stored.iter().filter(|record| record[field] == value).count(),
                "{protocol}: {field}"
            );
        }
        assert_eq!(received.loki.entries.len(), stored.len());
        for entry in &received.loki.entries {
            assert_eq!(
                entry.labels.keys().collect::<Vec<_>>(),
                ["service_instance_id", "service_name"]
            );
            let body: serde_json::Map<String, Value> = serde_json::from_str(&entry.line).unwrap();
            assert!(
                body.keys().all(|field| entry.metadata.contains_key(field))
                    && !body.contains_key("summary"),
                "{}",
                entry.line
            );
        }
        let headers = &received.requests[0].1;
        assert_eq!(
            [&headers["authorization"], &headers["x-scope-orgid"]],
            ["Basic dXNlcjpwYXNz", "team"]
        );
    }
}

#[test]
fn chosen_labels_go_on_the_resource() {
    let backend = Backend::start();
    backend.received().loki.promoted.push("agent_tool");
    let sandbox = Sandbox::exporting(
        &backend.url,
        "labels = ['agent_tool']\n[identity]\nnamespace = 'dev'\nenvironment = 'laptop'",
    );
    note(&sandbox, 1);
    sandbox.flush();
    let query = r#"{agent_tool="claude-code",service_namespace="dev",deployment_environment_name="laptop"}"#;
    assert_eq!(backend.received().loki.select(query).len(), 1);
}

#[test]
fn failures_that_may_pass_keep_the_backlog_and_say_why() {
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, LOGS_ONLY);
    let login_page =
        Behaviour::Reply(200, vec![("content-type", "text/html")], b"<html>Sign in".to_vec());
    let failures = [401, 403, 404, 429, 500, 503, 260, 302]
        .map(|code| (code, Behaviour::status(code, "the backend's words")));
    for (pending, (code, behaviour)) in (1..).zip(failures.into_iter().chain([(200, login_page)])) {
        backend.always(behaviour);
        note(&sandbox, 1);
        eventually("the reply is on record", || {
            assert_eq!(sandbox.run(&["flush", "--timeout", "400ms"]).code(), 1);
            text(&sandbox.logs_account()["last_reply"], "message")
                .starts_with(&format!("HTTP {code}: "))
        });
        let account = sandbox.logs_account();
        assert!(
            account["pending"] == pending && account["last_reply"]["fix"].is_string(),
            "{account}"
        );
    }
    backend.always(Behaviour::Accept);
    sandbox.flush();
    assert_eq!(backend.records().len(), 9);
}

#[test]
fn a_grpc_refusal_of_credentials_keeps_the_backlog() {
    let backend = Backend::start();
    backend.always(Behaviour::status(401, ""));
    let sandbox = Sandbox::exporting(&backend.url, &format!("protocol = 'grpc'\n{LOGS_ONLY}"));
    note(&sandbox, 1);
    eventually("flush says why", || {
        sandbox
            .run(&["flush", "--timeout", "500ms"])
            .all()
            .contains("1 pending: gRPC Unauthenticated: who are you")
    });
}

#[test]
fn retry_after_is_honoured() {
    let backend = Backend::start();
    let mut replies = vec![Behaviour::Reply(429, vec![("retry-after", "2")], Vec::new())];
    backend.script(move |_| replies.pop().unwrap_or(Behaviour::Accept));
    let sandbox = Sandbox::exporting(&backend.url, LOGS_ONLY);
    sandbox.hook(&json!({"hook_event_name": "Notification"}));
    eventually("it arrives with no flush", || backend.records().len() == 1);
    let requests = &backend.received().requests;
    assert!(requests[1].0 - requests[0].0 >= 2_000_000_000 && requests[1].2 == requests[0].2);
}

#[test]
fn batches_halve_on_413() {
    let backend = Backend::start();
    backend.script(|body| {
        if body.len() > 40_000 || contains(body, "Oversize") {
            Behaviour::status(413, "too big")
        } else {
            Behaviour::Accept
        }
    });
    let sandbox = Sandbox::exporting(&backend.url, &format!("{LOGS_ONLY}\nbackfill = true"));
    (0..3000).for_each(|number| {
        sandbox.spool(
            "claude-code",
            now(),
            &bash(
                if number == 2990 { "Oversize" } else { "Custom" },
                &format!("{number:036}"),
                "git log",
            ),
        )
    });
    sandbox.flush();
    let order: Vec<String> =
        backend.records().iter().map(|record| text(record, "tool_use_id").to_owned()).collect();
    assert!(order.len() == 2999 && order.is_sorted(), "oldest first");
    assert_eq!(sandbox.logs_account()["rejected"], 1);
}

#[test]
fn a_refusal_is_recorded_in_the_backends_words_and_blocks_nothing() {
    let partial = ExportLogsServiceResponse {
        partial_success: Some(ExportLogsPartialSuccess {
            rejected_log_records: 1,
            error_message: "one is bad".into(),
        }),
    };
    let in_json = br#"{"partialSuccess":{"rejectedLogRecords":"2","errorMessage":"two are bad"}}"#;
    for (behaviour, words, rejected, unconfirmed) in [
        (Behaviour::status(400, "cannot parse"), "cannot parse", 3, 0),
        (Behaviour::status(400, "max entry size exceeded"), "max entry size", 0, 3),
        (Behaviour::status(400, "missing required labels 'a'"), "labels 'a'", 0, 3),
        (
            Behaviour::status(400, "entry too far behind, total ignored: 2 out of 3"),
            "too far behind",
            2,
            1,
        ),
        (Behaviour::Reply(200, Vec::new(), partial.encode_to_vec()), "one is bad", 1, 2),
        (Behaviour::Reply(200, Vec::new(), in_json.to_vec()), "two are bad", 2, 1),
    ] {
        let backend = Backend::start();
        let mut replies = vec![behaviour];
        backend.script(move |_| replies.pop().unwrap_or(Behaviour::Accept));
        let sandbox = Sandbox::exporting(&backend.url, LOGS_ONLY);
        for count in [3, 1] {
            note(&sandbox, count);
            sandbox.flush();
        }
        let account = sandbox.logs_account();
        assert_eq!(
            ["rejected", "unconfirmed", "delivered"].map(|name| account[name].as_i64().unwrap()),
            [rejected, unconfirmed, 1],
            "{words}"
        );
        assert!(
            sandbox.run(&["status"]).out().contains(words)
                && backend.received().requests.len() == 2
        );
    }
}

#[test]
fn a_clock_that_jumps_costs_no_record() {
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, LOGS_ONLY);
    let hour = 3_600_000_000_000;
    for offset in [0, -5 * hour, 9000 * hour, 0] {
        sandbox.spool("claude-code", now() + offset, &json!({"hook_event_name": "Notification"}));
        sandbox.flush();
    }
    assert_eq!(
        backend.records().iter().map(|record| record["event_time"].is_string()).collect::<Vec<_>>(),
        [false, true, true, false]
    );
}

#[test]
fn each_exporter_has_its_own_cursor_and_follows_config_edits() {
    let [good, down, late, backfilled] = [(); 4].map(|()| Backend::start());
    down.always(Behaviour::status(503, "down"));
    let table = |name: &str, backend: &Backend, more: &str| {
        format!("[export.{name}]\nendpoint = '{}/otlp'\n{LOGS_ONLY}\n{more}\n", backend.url)
    };
    let first = table("good", &good, "") + &table("down", &down, "");
    let sandbox = Sandbox::new(&first);
    let send = || sandbox.hook(&json!({"hook_event_name": "Notification"}));
    send();
    eventually("the good one is not held up", || good.records().len() == 1);
    sandbox.configure("");
    eventually("the edit applies", || sandbox.status()["exporters"] == json!({}));
    sandbox.configure(&format!("{first}{}oops", table("late", &late, "")));
    send();
    assert!(sandbox.run(&["flush"]).all().contains("line 14"));
    assert_eq!(good.records().len(), 1, "a broken config stops exports");
    down.always(Behaviour::Accept);
    sandbox.configure(&format!(
        "{first}{}{}",
        table("late", &late, ""),
        table("backfilled", &backfilled, "backfill = true")
    ));
    eventually("mending it resumes them", || {
        [&good, &down, &late, &backfilled].map(|backend| backend.records().len()) == [2, 2, 1, 2]
    });
    assert_eq!(sandbox.status()["exporters"]["late"]["streams"]["logs"]["filtered"], 1);
}

/// Puts TLS in front of a backend. Gives its port and its certificate.
fn with_tls(backend: &Backend) -> (u16, String) {
    let issued = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(issued.signing_key.serialize_der().into());
    let mut config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::CryptoProvider::get_default().unwrap().clone(),
    )
    .with_safe_default_protocol_versions()
    .unwrap()
    .with_no_client_auth()
    .with_single_cert(vec![issued.cert.der().clone()], key)
    .unwrap();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let (acceptor, inner) =
        (tokio_rustls::TlsAcceptor::from(Arc::new(config)), backend.url.replace("http://", ""));
    let port = relay(move |client| {
        let (acceptor, inner) = (acceptor.clone(), inner.clone());
        async move {
            copy_bidirectional(
                &mut acceptor.accept(client).await?,
                &mut TcpStream::connect(inner).await?,
            )
            .await
        }
    });
    (port, issued.cert.pem())
}

fn relay<F: Future<Output = std::io::Result<(u64, u64)>> + Send + 'static>(
    handle: impl Fn(TcpStream) -> F + Send + 'static,
) -> u16 {
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    RUNTIME.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(handle(client));
        }
    });
    port
}

#[test]
fn tls_needs_a_trusted_ca_and_goes_through_a_proxy() {
    for protocol in ["http/protobuf", "grpc"] {
        let backend = Backend::start();
        let (port, certificate) = with_tls(&backend);
        // Only the proxy knows the real port, so nothing can arrive without it.
        let proxy = relay(move |client| async move {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while client.read_line(&mut head).await? > 2 {}
            assert!(
                head.starts_with("CONNECT localhost:9 ") && head.contains("Basic bWU6cHc="),
                "{head}"
            );
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            copy_bidirectional(&mut client, &mut TcpStream::connect(("127.0.0.1", port)).await?)
                .await
        });
        let settings = format!(
            "protocol = '{protocol}'\n{LOGS_ONLY}\nproxy = 'http://me:pw@127.0.0.1:{proxy}'\n"
        );
        let sandbox = Sandbox::exporting("https://localhost:9", &settings);
        note(&sandbox, 1);
        eventually("an unknown CA is refused", || {
            sandbox.run(&["flush", "--timeout", "1s"]).all().contains("certificate")
        });
        sandbox.write("home/ca.pem", certificate);
        sandbox.configure(&format!(
            "[export.main]\nendpoint = 'https://localhost:9/otlp'\n{settings}ca_file = 'ca.pem'"
        ));
        sandbox.flush();
        assert_eq!(backend.records().len(), 1);
    }
}

#[test]
fn metrics_are_cumulative_across_restarts_with_bounded_labels() {
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, "signals = ['metrics']");
    for round in 0..2 {
        (0..60).for_each(|number| {
            sandbox.spool(
                "claude-code",
                now(),
                &bash("PostToolUse", &format!("{round}-{number}"), &format!("tool{number}")),
            )
        });
        sandbox.flush();
        sandbox.run(&["stop"]).ok();
    }
    let received = backend.received();
    let latest = |name: &str| {
        received
            .metrics
            .iter()
            .rev()
            .find(|(_, metric)| metric.name == name)
            .unwrap()
            .1
            .data
            .clone()
            .unwrap()
    };
    let (Data::Sum(calls), Data::Histogram(durations)) =
        (latest("hooktel.tool.calls"), latest("hooktel.tool.duration"))
    else {
        panic!("wrong kinds")
    };
    assert_eq!(
        (calls.aggregation_temporality, calls.data_points.len(), durations.data_points[0].count),
        (2, 51, 120)
    );
    let other = calls
        .data_points
        .iter()
        .find(|point| pairs(&point.attributes)["bash_cli"] == "other")
        .unwrap();
    assert_eq!(format!("{:?}", other.value), "Some(AsInt(20))");
    assert!(matches!(latest("hooktel.spool.dropped"), Data::Sum(_)));
}

#[test]
fn json_has_no_nulls_which_the_collector_would_refuse() {
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, "protocol = 'http/json'");
    sandbox.hook(&bash("PreToolUse", "a", "ls"));
    sandbox.hook(&bash("PostToolUse", "a", "ls"));
    sandbox.finish();
    let sent = backend.all_bytes();
    assert!(contains(&sent, "explicitBounds") && !contains(&sent, ":null"));
}

#[test]
fn a_batch_that_is_too_much_for_a_slow_link_shrinks_until_it_gets_through() {
    let backend = Backend::start();
    backend.script(|body| if body.len() > 30_000 { Behaviour::Hang } else { Behaviour::Accept });
    let sandbox =
        Sandbox::exporting(&backend.url, &format!("{LOGS_ONLY}\nbackfill = true\ntimeout = '1s'"));
    for number in 0..300 {
        sandbox.spool("claude-code", now(), &bash("Custom", &format!("{number:036}"), "git log"));
    }
    let log = |number| json!({"attributes": [{"key": "call_id", "value": {"stringValue": format!("{number:0100}")}}]});
    let native = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": (0..1000).map(log).collect::<Value>()}]}]});
    let (url, token) = sandbox.serve();
    let kind = [("content-type", "application/json")];
    let reply =
        http(&format!("{url}/v1/logs?token={token}"), &kind, Some(native.to_string().into()));
    assert_eq!(reply.status, 200);
    sandbox.run(&["flush", "--timeout", "60s"]).ok();
    assert_eq!((backend.records().len(), backend.received().loki.entries.len()), (300, 1300));
    assert_eq!(sandbox.status()["exporters"]["main"]["streams"]["native_logs"]["delivered"], 1000);
}

#[test]
fn only_a_flush_cuts_short_the_wait_that_a_backend_asks_for() {
    let backend = Backend::start();
    backend.always(Behaviour::Reply(429, vec![("retry-after", "600")], Vec::new()));
    let more = format!("{LOGS_ONLY}\n[health]\ncanary_interval = '50ms'");
    let sandbox = Sandbox::exporting(&backend.url, &more);
    sandbox.hook(&bash("Note", "c1", "ls"));
    eventually("the wait is known", || sandbox.logs_account()["last_reply"]["hold"].is_object());
    sandbox.hook(&bash("Note", "c2", "ls"));
    eventually("the daemon sends its canary", || sandbox.status()["last_verdict"].is_object());
    for _ in ["in this daemon", "after a restart"] {
        let doctor = sandbox.run(&["doctor"]).out();
        assert!(doctor.contains("HTTP 429; it asked to be sent nothing for"), "{doctor}");
        assert_eq!(sandbox.run(&["audit", "--expect-command", "true"]).code(), 1);
        assert_eq!(backend.received().requests.len(), 1);
        sandbox.run(&["stop"]).ok();
    }
    sandbox.run(&["flush", "--timeout", "2s"]);
    eventually("the flush tries once", || backend.received().requests.len() == 2);
    let other = Backend::start();
    sandbox.configure(&format!("[export.main]\nendpoint = '{}/otlp'\n{LOGS_ONLY}", other.url));
    eventually("another address need not wait", || of_type(&other.records(), "Note").len() == 2);
    assert_eq!(backend.received().requests.len(), 2);
}

#[test]
fn a_loki_without_structured_metadata_costs_no_record() {
    let words = "stream '{}' includes structured metadata, but this feature is disallowed";
    let backend = Backend::start();
    backend.always(Behaviour::status(400, words));
    let sandbox = Sandbox::exporting(&backend.url, LOGS_ONLY);
    note(&sandbox, 3);
    eventually("the fix is named", || {
        assert_eq!(sandbox.run(&["flush", "--timeout", "400ms"]).code(), 1);
        sandbox.run(&["status"]).out().contains("allow_structured_metadata")
    });
    backend.always(Behaviour::Accept);
    sandbox.flush();
    assert_eq!((backend.records().len(), &sandbox.logs_account()["rejected"]), (3, &json!(0)));
}

#[test]
fn metrics_that_mimir_refuses_in_part_are_not_delivered() {
    let words = "per-user series limit exceeded (err-mimir-max-series-per-user)";
    // There are fewer than nine metrics, with many more data points.
    for (signal, count, expected) in
        [("metrics", 0, [0, 0, 20]), ("metrics", 9, [0, 9, 11]), ("logs", 0, [20, 0, 0])]
    {
        let backend = Backend::start();
        let reply = json!({"partialSuccess": {"rejectedDataPoints": count, "errorMessage": words}});
        backend.always(Behaviour::Reply(200, Vec::new(), reply.to_string().into()));
        let settings = format!("signals = ['{signal}']\nbackfill = true");
        let sandbox = Sandbox::new("");
        for number in 0..20 {
            let mut call = bash("PostToolUse", &number.to_string(), &format!("tool{number}"));
            call["prompt_id"].take();
            sandbox.spool("claude-code", now(), &call);
        }
        sandbox.finish();
        sandbox.run(&["stop"]).ok();
        sandbox.configure(&format!("[export.main]\nendpoint = '{}/otlp'\n{settings}", backend.url));
        sandbox.flush();
        let account = &sandbox.status()["exporters"]["main"]["streams"][signal];
        let counts = ["delivered", "rejected", "unconfirmed"].map(|name| &account[name]);
        assert_eq!(counts, expected, "{account}");
        assert!(text(&account["last_reply"], "message").contains(words));
    }
}

/// A Loki that stores the first request and loses its answer.
fn loki_that_loses_an_answer() -> Backend {
    let backend = Backend::start();
    backend.received().loki.closes_blocks = true;
    let mut replies = vec![Behaviour::Reset];
    backend.script(move |_| replies.pop().unwrap_or(Behaviour::Accept));
    backend
}

/// Stores events at these times, and only then adds an exporter, so that they are one backlog.
fn export_backlog(backend: &Backend, times: impl Iterator<Item = i64>) -> Sandbox {
    let sandbox = Sandbox::new("");
    for (number, time) in times.enumerate() {
        sandbox.spool("claude-code", time, &bash("Custom", &format!("{number:036}"), "git log"));
    }
    sandbox.flush();
    sandbox.run(&["stop"]).ok();
    let endpoint = format!("endpoint = '{}/otlp'", backend.url);
    sandbox.configure(&format!("[export.main]\n{endpoint}\n{LOGS_ONLY}\nbackfill = true"));
    sandbox.flush();
    sandbox
}

#[test]
fn a_resent_batch_is_small_enough_for_loki_to_know_it() {
    let backend = loki_that_loses_an_answer();
    export_backlog(&backend, (0..2000).map(|_| now()));
    assert_eq!(backend.records().len(), 2000);
}

#[test]
fn a_resent_batch_is_never_too_far_behind_itself() {
    let backend = loki_that_loses_an_answer();
    let ten_minutes = 600_000_000_000;
    let sandbox = export_backlog(&backend, (0..30).rev().map(|age| now() - age * ten_minutes));
    let account = sandbox.logs_account();
    assert_eq!([&account["delivered"], &account["rejected"]], [30, 0], "{account}");
    assert_eq!(backend.records().len(), 30);
}

#[test]
fn forwarded_logs_are_as_safe_to_resend() {
    let backend = loki_that_loses_an_answer();
    let sandbox = Sandbox::exporting(&backend.url, LOGS_ONLY);
    let start = now() - 3000 * 5_000_000_000;
    let log = |number: i64| {
        json!({
            "timeUnixNano": (start + number * 5_000_000_000).to_string(),
            "body": {"stringValue": format!("{number:0120}")},
        })
    };
    let logs: Value = (0..3000).map(log).collect();
    let request = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": logs}]}]});
    let (url, token) = sandbox.serve();
    let kind = [("content-type", "application/json")];
    http(&format!("{url}/v1/logs?token={token}"), &kind, Some(request.to_string().into()));
    sandbox.flush();
    assert_eq!(backend.received().loki.entries.len(), 3000);
    assert_eq!(sandbox.status()["exporters"]["main"]["streams"]["native_logs"]["delivered"], 3000);
}
