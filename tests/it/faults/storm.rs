//! Seeded faults of every kind at once, judged by a ledger that is kept outside hooktel.
//!
//! `HOOKTEL_FAULT_EVENTS` and `HOOKTEL_FAULT_SEED` make the run longer, or another one.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value as Number;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use rustix::process::Signal;

use super::{limit_file_size, newer_release, own_copy};
use crate::support::backend::{Backend, Behaviour, Received};
use crate::support::loki::pairs;
use crate::support::*;

const SENDERS_AT_ONCE: usize = 32;
const TRANSCRIPTS: usize = 4;
const HOUR: i64 = 3_600_000_000_000;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Hook,
    /// A hook whose clock is hours off, either way.
    SkewedHook,
    /// A hook, and a model request in a transcript that is being written.
    Transcript,
    Http,
    NativeLog,
    NativeSpan,
    NativeMetric,
}

fn route_of(number: usize) -> Route {
    match number % 11 {
        0 | 1 => Route::Http,
        2 => Route::NativeLog,
        3 => Route::NativeSpan,
        4 => Route::NativeMetric,
        5 => Route::SkewedHook,
        6 => Route::Transcript,
        _ => Route::Hook,
    }
}

fn id_of(number: usize) -> String {
    format!("e{number}")
}

struct Senders<'a> {
    sandbox: &'a Sandbox,
    address: Mutex<String>,
    token: String,
    /// Each transcript has one writer at a time, as an agent's has.
    transcripts: [Mutex<()>; TRANSCRIPTS],
}

impl Senders<'_> {
    /// Says whether the event was accepted.
    fn send(&self, number: usize) -> bool {
        let id = id_of(number);
        let event = bash(["PreToolUse", "PostToolUse", "Note"][number % 3], &id, "git status");
        let attributes = json!([{"key": "tool_use_id", "value": {"stringValue": id}}]);
        match route_of(number) {
            Route::Hook => self.sandbox.hook(&event),
            Route::SkewedHook => {
                self.sandbox.spool("claude-code", now() + (number as i64 % 7 - 3) * HOUR, &event)
            }
            Route::Transcript => self.hook_in_mid_row(number, event),
            Route::Http => return self.post("/events", event),
            Route::NativeLog => {
                let logs = json!([{"attributes": attributes}]);
                return self.post(
                    "/v1/logs",
                    json!({"resourceLogs": [{"scopeLogs": [{"logRecords": logs}]}]}),
                );
            }
            Route::NativeSpan => return self.post("/v1/traces", native_span(number, attributes)),
            Route::NativeMetric => return self.post("/v1/metrics", native_increment(attributes)),
        }
        true
    }

    fn post(&self, path: &str, body: Value) -> bool {
        let url = format!("{}{path}?token={}", self.address.lock().unwrap(), self.token);
        let reply =
            try_http(&url, &[("content-type", "application/json")], Some(body.to_string().into()));
        reply.is_ok_and(|reply| reply.status == 200)
    }

    /// The request has as many input tokens as the event's number.
    fn hook_in_mid_row(&self, number: usize, mut event: Value) {
        let session = number % TRANSCRIPTS;
        let path = self.sandbox.path(&format!("transcript-{session}.jsonl"));
        event["session_id"] = format!("growing-{session}").into();
        event["transcript_path"] = json!(path);
        let _writing = self.transcripts[session].lock().unwrap();
        let mut file = std::fs::File::options().create(true).append(true).open(path).unwrap();
        let message = json!({"id": id_of(number), "stop_reason": "end_turn", "usage": {"input_tokens": number}});
        let timestamp = jiff::Timestamp::now().to_string();
        let row = format!(
            "{}\n",
            json!({"type": "assistant", "timestamp": timestamp, "message": message})
        );
        let (start, end) = row.split_at(number % row.len());
        file.write_all(start.as_bytes()).unwrap();
        self.sandbox.hook(&event);
        file.write_all(end.as_bytes()).unwrap();
    }
}

fn native_span(number: usize, attributes: Value) -> Value {
    let (trace_id, span_id) = (format!("{number:032x}"), format!("{number:016x}"));
    let spans =
        json!([{"traceId": trace_id, "spanId": span_id, "name": "work", "attributes": attributes}]);
    let resource =
        json!({"attributes": [{"key": "service.name", "value": {"stringValue": "agent"}}]});
    json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]})
}

fn native_increment(attributes: Value) -> Value {
    let sum = json!({"aggregationTemporality": 1, "dataPoints": [{"asInt": "1", "attributes": attributes}]});
    json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"name": "increments", "sum": sum}]}]}]})
}

/// What the backend itself knows of the requests that it was sent.
#[derive(Default)]
struct BackendLedger {
    /// The `tool_use_id` of each log record and each span that it refused for good.
    refused_logs: BTreeSet<String>,
    refused_spans: BTreeSet<String>,
    /// Each `event_id` with every form in which it came.
    forms: HashMap<String, BTreeSet<Vec<u8>>>,
}

fn call_of(span: &Span) -> String {
    pairs(&span.attributes).remove("tool_use_id").unwrap_or_default()
}

impl BackendLedger {
    fn note(&mut self, signal: &str, body: &[u8], behaviour: &Behaviour) {
        let mut calls = Vec::new();
        if signal == "logs" {
            let resources = ExportLogsServiceRequest::decode(body).unwrap().resource_logs;
            for log in resources.iter().flat_map(|it| &it.scope_logs).flat_map(|it| &it.log_records)
            {
                let mut attributes = pairs(&log.attributes);
                calls.push(attributes.remove("tool_use_id").unwrap_or_default());
                if let Some(event_id) = attributes.remove("event_id") {
                    self.forms.entry(event_id).or_default().insert(log.encode_to_vec());
                }
            }
        } else if signal == "traces" {
            let resources = ExportTraceServiceRequest::decode(body).unwrap().resource_spans;
            calls.extend(
                resources
                    .iter()
                    .flat_map(|it| &it.scope_spans)
                    .flat_map(|it| &it.spans)
                    .map(call_of),
            );
        }
        // These two answers are final.
        if matches!(
            (behaviour, calls.len()),
            (Behaviour::Reply(400, ..), _) | (Behaviour::Reply(413, ..), 1)
        ) {
            let refused =
                if signal == "logs" { &mut self.refused_logs } else { &mut self.refused_spans };
            refused.extend(calls);
        }
    }
}

fn misbehave(backend: &Backend, mut dice: fastrand::Rng) -> Arc<Mutex<BackendLedger>> {
    let ledger = Arc::new(Mutex::new(BackendLedger::default()));
    let noted = ledger.clone();
    backend.script_by_signal(move |signal, body| {
        let behaviour = match dice.u8(..24) {
            0 => Behaviour::status(500, "broken"),
            1 => Behaviour::Reply(429, vec![("retry-after", "0")], Vec::new()),
            2 => Behaviour::Reset,
            3 => Behaviour::AcknowledgeAfter(Duration::from_millis(300)),
            4 => Behaviour::AcknowledgeAfter(Duration::from_secs(3600)),
            5 => Behaviour::status(413, ""),
            6 => Behaviour::status(400, "refused"),
            _ => Behaviour::Accept,
        };
        noted.lock().unwrap().note(signal, body, &behaviour);
        behaviour
    });
    ledger
}

#[derive(Clone, Copy)]
enum Fault {
    Kill,
    ReplaceBinary,
    NewerRelease,
    EditConfig,
    TornPayload,
    FullDisk,
}

/// Causes faults for as long as `is_sending` holds, and each kind at least once. Gives how many
/// payloads it tore.
fn cause_faults(
    senders: &Senders,
    config: &str,
    mut random: fastrand::Rng,
    is_sending: impl Fn() -> bool,
) -> usize {
    use Fault::*;
    let sandbox = senders.sandbox;
    let newer = newer_release(sandbox, 9);
    let mut torn = 0;
    let mut faults = Vec::new();
    while is_sending() || !faults.is_empty() {
        if faults.is_empty() {
            faults = vec![
                Kill,
                Kill,
                Kill,
                ReplaceBinary,
                NewerRelease,
                EditConfig,
                TornPayload,
                FullDisk,
            ];
            random.shuffle(&mut faults);
        }
        let pause = Duration::from_millis(random.u64(..400));
        match faults.pop().unwrap() {
            Kill => _ = sandbox.signal_daemon(Signal::KILL),
            ReplaceBinary => _ = own_copy(sandbox),
            NewerRelease => {
                _ = feed(sandbox.as_user(&newer).arg("hook"), br#"{"hook_event_name":"Note"}"#)
            }
            EditConfig => {
                let edited = if random.bool() {
                    "[export.main".to_owned()
                } else {
                    format!("{config}gzip = false")
                };
                sandbox.configure(&edited);
                std::thread::sleep(pause);
                sandbox.configure(config);
            }
            TornPayload => {
                torn += 1;
                sandbox.write(&format!("home/state/spool/{:016x}{torn:016x}", now()), "");
            }
            FullDisk => {
                if let Some(pid) = sandbox.daemon_pid() {
                    limit_file_size(pid, Some(0));
                    std::thread::sleep(pause);
                    limit_file_size(pid, None);
                }
            }
        }
        std::thread::sleep(pause);
        if let Some(url) = sandbox.status()["daemon"]["url"].as_str() {
            *senders.address.lock().unwrap() = url.to_owned();
        }
    }
    torn
}

/// The sum of the last value that the backend got for each series of a metric.
fn last_total(received: &Received, name: &str) -> usize {
    let mut series = HashMap::new();
    for (_, metric) in received.metrics.iter().filter(|(_, metric)| metric.name == name) {
        let Some(Data::Sum(sum)) = &metric.data else { panic!("{name} is a sum") };
        for point in &sum.data_points {
            let Some(Number::AsInt(value)) = point.value else { panic!("{name} is whole") };
            // A request that was given up on can still arrive after a later one.
            let highest: &mut i64 = series.entry(format!("{:?}", point.attributes)).or_default();
            *highest = value.max(*highest);
        }
    }
    series.values().sum::<i64>() as usize
}

#[test]
fn all_that_was_accepted_arrives_whatever_fails() {
    let count = setting("HOOKTEL_FAULT_EVENTS", 3000) as usize;
    let mut random = fastrand::Rng::with_seed(setting("HOOKTEL_FAULT_SEED", 1));
    let backend = Backend::start();
    let ledger = misbehave(&backend, random.fork());
    let config = format!("[export.main]\nendpoint = '{}/otlp'\ntimeout = '1s'\n", backend.url);
    let mut sandbox = Sandbox::new(&config);
    sandbox.program = own_copy(&sandbox);
    for session in 0..TRANSCRIPTS {
        let start = json!({"session_id": format!("growing-{session}"), "source": "startup"});
        sandbox.hook(&payload("SessionStart", start));
    }
    let (url, token) = sandbox.serve();
    let senders = Senders {
        sandbox: &sandbox,
        address: Mutex::new(url),
        token,
        transcripts: Default::default(),
    };
    let next = AtomicUsize::new(0);
    let accepted = Mutex::new(Vec::new());
    let torn = std::thread::scope(|scope| {
        for _ in 0..SENDERS_AT_ONCE {
            scope.spawn(|| {
                while let number = next.fetch_add(1, Ordering::Relaxed)
                    && number < count
                {
                    if senders.send(number) {
                        accepted.lock().unwrap().push(number);
                    }
                }
            });
        }
        cause_faults(&senders, &config, random, || next.load(Ordering::Relaxed) < count)
    });
    backend.always(Behaviour::Accept);
    sandbox.finish();
    // A total that was refused is made good by the next one.
    *senders.address.lock().unwrap() = sandbox.serve().0;
    assert!(senders.post("/v1/metrics", native_increment(json!([]))));
    sandbox.hook(&bash("Note", "afterwards", "ls"));
    sandbox.flush();

    let run = Run { count, accepted: accepted.into_inner().unwrap(), stored: sandbox.events() };
    let status = sandbox.status();
    let (received, ledger) = (backend.received(), ledger.lock().unwrap());
    run.check_store(torn);
    run.check_logs(&received, &ledger);
    run.check_spans(&received, &ledger);
    run.check_metrics(&received);
    for (stream, account) in status["exporters"]["main"]["streams"].as_object().unwrap() {
        assert_eq!([&account["pending"], &account["expired"]], [0, 0], "{stream}");
    }
    assert_eq!(status["transcripts"], json!({}));
    let refused = ledger.refused_logs.len() + ledger.refused_spans.len();
    println!(
        "{count} sent, {} accepted, {refused} logs and spans refused by the backend",
        run.accepted.len()
    );
}

struct Run {
    count: usize,
    accepted: Vec<usize>,
    stored: Vec<Value>,
}

impl Run {
    fn accepted_by(&self, is_chosen: impl Fn(Route) -> bool) -> Vec<usize> {
        self.accepted.iter().copied().filter(|number| is_chosen(route_of(*number))).collect()
    }

    fn check_store(&self, torn: usize) {
        let sent = self.stored.iter().filter(|it| ["hook", "http"].contains(&text(it, "source")));
        let ids: Vec<&str> = sent.filter_map(|it| it["tool_use_id"].as_str()).collect();
        assert_eq!(ids.len(), ids.iter().collect::<BTreeSet<_>>().len(), "nothing is stored twice");
        assert_eq!(of_type(&self.stored, "Unparsed").len(), torn);

        let requests = of_type(&self.stored, "ModelRequest");
        let mut tokens: Vec<usize> =
            requests.iter().map(|it| it["input_tokens"].as_u64().unwrap() as usize).collect();
        let mut written = self.accepted_by(|route| route == Route::Transcript);
        tokens.sort_unstable();
        written.sort_unstable();
        assert_eq!(tokens, written, "each row of a transcript counts once");
    }

    fn check_logs(&self, received: &Received, ledger: &BackendLedger) {
        let entries = received.loki.entries.iter();
        let arrived: BTreeSet<&String> =
            entries.filter_map(|entry| entry.metadata.get("tool_use_id")).collect();
        for number in
            self.accepted_by(|route| ![Route::NativeSpan, Route::NativeMetric].contains(&route))
        {
            let id = id_of(number);
            assert!(
                arrived.contains(&id) || ledger.refused_logs.contains(&id),
                "the log of {id} is lost"
            );
        }
        assert!(arrived.contains(&"afterwards".to_owned()) && arrived.len() > self.count / 4);
        let was_sent =
            |id: &&String| *id == "afterwards" || id[1..].parse::<usize>().unwrap() < self.count;
        assert!(arrived.iter().all(was_sent), "nothing is invented");
        assert!(ledger.forms.values().all(|forms| forms.len() == 1), "a repeat has the same bytes");
    }

    fn check_spans(&self, received: &Received, ledger: &BackendLedger) {
        let arrived: BTreeSet<String> =
            received.spans.iter().map(|(_, span)| call_of(span)).collect();
        let native = self.accepted_by(|route| route == Route::NativeSpan).into_iter().map(id_of);
        let own =
            closings(&self.stored).into_iter().map(|call| text(call, "tool_use_id").to_owned());
        for id in native.chain(own) {
            assert!(
                arrived.contains(&id) || ledger.refused_spans.contains(&id),
                "the span of {id} is lost"
            );
        }
    }

    fn check_metrics(&self, received: &Received) {
        assert_eq!(last_total(received, "hooktel.tool.calls"), closings(&self.stored).len());
        let tokens =
            self.accepted_by(|route| route == Route::Transcript).into_iter().sum::<usize>();
        assert_eq!(last_total(received, "hooktel.tokens"), tokens);
        // A post whose answer was lost may have been stored, and the last one came after the
        // faults.
        let accepted = self.accepted_by(|route| route == Route::NativeMetric).len();
        let sent =
            (0..self.count).filter(|number| route_of(*number) == Route::NativeMetric).count();
        assert!((accepted..=sent).contains(&(last_total(received, "increments") - 1)));
    }
}
