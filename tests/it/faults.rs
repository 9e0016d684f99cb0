//! Seeded faults, judged by a ledger that is kept outside hooktel.
//!
//! `HOOKTEL_FAULT_EVENTS` and `HOOKTEL_FAULT_SEED` make the run longer, or another one.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use prost::Message;
use rustix::process::{Pid, Resource, Rlimit, Signal};

use crate::support::backend::{Backend, Behaviour};
use crate::support::loki::pairs;
use crate::support::*;

const HOOKS_AT_ONCE: usize = 32;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// With a limit of zero, every write of the daemon's that would grow a file fails, as on a full disk.
fn limit_file_size(pid: i32, bytes: Option<u64>) {
    let _ = rustix::process::prlimit(
        Pid::from_raw(pid),
        Resource::Fsize,
        Rlimit { current: bytes, maximum: None },
    );
}

fn own_copy(sandbox: &Sandbox) -> std::path::PathBuf {
    let script =
        format!("mkdir -p ../bin && cp {BINARY} ../bin/next && mv ../bin/next ../bin/hooktel");
    assert!(sandbox.as_user("sh").args(["-c", &script]).status().unwrap().success());
    sandbox.path("bin/hooktel")
}

/// Sends one event by some route. Says whether it was accepted.
fn send(sandbox: &Sandbox, number: usize, address: &Mutex<String>, token: &str) -> bool {
    let id = format!("e{number}");
    let event = bash(["PreToolUse", "PostToolUse", "Note"][number % 3], &id, "git status");
    let post = |path: &str, body: Value| {
        let url = format!("{}{path}?token={token}", address.lock().unwrap());
        try_http(&url, &[("content-type", "application/json")], Some(body.to_string().into()))
            .is_ok_and(|reply| reply.status == 200)
    };
    match number % 10 {
        0 | 1 => post("/events", event),
        2 | 3 => post(
            "/v1/logs",
            json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [{"attributes": [{"key": "tool_use_id", "value": {"stringValue": id}}]}]}]}]}),
        ),
        // A hook whose clock is hours off, either way.
        4 => {
            sandbox.spool(
                "claude-code",
                now() + (number as i64 % 7 - 3) * 3_600_000_000_000,
                &event,
            );
            true
        }
        _ => sandbox.pipe(&["hook"], event.to_string()).ok().all().is_empty(),
    }
}

#[test]
fn all_that_was_accepted_arrives_whatever_fails() {
    let (count, seed) =
        (setting("HOOKTEL_FAULT_EVENTS", 3000) as usize, setting("HOOKTEL_FAULT_SEED", 1));
    let (backend, mut random) = (Backend::start(), fastrand::Rng::with_seed(seed));
    let (mut dice, refused) = (random.fork(), std::sync::Arc::new(Mutex::new(BTreeSet::new())));
    let noted = refused.clone();
    let mut roll = move || match dice.u8(..24) {
        0 => Behaviour::status(500, "broken"),
        1 => Behaviour::Reply(429, vec![("retry-after", "0")], Vec::new()),
        2 => Behaviour::Reset,
        3 => Behaviour::AcknowledgeAfter(Duration::from_millis(300)),
        4 => Behaviour::AcknowledgeAfter(Duration::from_secs(3600)),
        5 => Behaviour::status(413, ""),
        6 => Behaviour::status(400, "refused"),
        _ => Behaviour::Accept,
    };
    backend.script(move |body| {
        let (behaviour, logs) = (roll(), logs_in(body));
        // These two answers are final.
        if matches!(
            (&behaviour, logs.len()),
            (Behaviour::Reply(400, ..), _) | (Behaviour::Reply(413, ..), 1)
        ) {
            noted.lock().unwrap().extend(logs.into_iter().map(|(id, ..)| id));
        }
        behaviour
    });
    let config = format!(
        "[export.main]\nendpoint = '{}/otlp'\nsignals = ['logs']\ntimeout = '1s'\n",
        backend.url
    );
    let mut sandbox = Sandbox::new(&config);
    sandbox.program = own_copy(&sandbox);
    let (url, token) = sandbox.serve();
    let (address, next, accepted, mut torn) =
        (Mutex::new(url), AtomicUsize::new(0), Mutex::new(BTreeSet::new()), 0);
    std::thread::scope(|scope| {
        for _ in 0..HOOKS_AT_ONCE {
            scope.spawn(|| {
                let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                    .take_while(|number| *number < count);
                numbers
                    .filter(|number| send(&sandbox, *number, &address, &token))
                    .for_each(|number| _ = accepted.lock().unwrap().insert(format!("e{number}")));
            });
        }
        let mut faults: Vec<u8> = Vec::new();
        while next.load(Ordering::Relaxed) < count || !faults.is_empty() {
            if faults.is_empty() {
                faults = vec![0, 0, 0, 1, 2, 3, 4];
                random.shuffle(&mut faults);
            }
            let pause = Duration::from_millis(random.u64(..400));
            match faults.pop().unwrap() {
                0 => _ = sandbox.signal_daemon(Signal::KILL),
                1 => _ = own_copy(&sandbox),
                2 => {
                    sandbox.configure(&if random.bool() {
                        "[export.main".to_owned()
                    } else {
                        format!("{config}gzip = false")
                    });
                    std::thread::sleep(pause);
                    sandbox.configure(&config);
                }
                3 => {
                    torn += 1;
                    sandbox.write(&format!("home/state/spool/{:016x}{torn:016x}", now()), "");
                }
                _ => sandbox.daemon_pid().into_iter().for_each(|pid| {
                    limit_file_size(pid, Some(0));
                    std::thread::sleep(pause);
                    limit_file_size(pid, None);
                }),
            }
            std::thread::sleep(pause);
            if let Some(url) = sandbox.status()["daemon"]["url"].as_str() {
                *address.lock().unwrap() = url.to_owned();
            }
        }
    });
    backend.always(Behaviour::Accept);
    sandbox.flush();
    sandbox.hook(&bash("Note", "afterwards", "ls"));
    sandbox.flush();

    let (status, received, accepted) =
        (sandbox.status(), backend.received(), accepted.into_inner().unwrap());
    let arrived: BTreeSet<String> = received
        .loki
        .entries
        .iter()
        .filter_map(|entry| entry.metadata.get("tool_use_id").cloned())
        .collect();
    let streams = &status["exporters"]["main"]["streams"];
    let total = |name: &str| {
        ["logs", "native_logs"]
            .iter()
            .map(|stream| streams[*stream][name].as_u64().unwrap())
            .sum::<u64>()
    };
    let missing: Vec<_> = accepted.iter().filter(|id| !arrived.contains(*id)).collect();
    let offered: Vec<_> = received.requests.iter().flat_map(|(.., body)| logs_in(body)).collect();
    assert!(
        missing.len() as u64 <= total("rejected")
            && missing.iter().all(|id| refused.lock().unwrap().contains(*id)),
        "seed {seed}: lost {missing:?}"
    );
    assert!(arrived.contains("afterwards") && arrived.len() > count / 4);
    assert!(
        arrived.iter().all(|id| id == "afterwards" || id[1..].parse::<usize>().unwrap() < count),
        "nothing is invented"
    );
    let mut first_bytes = HashMap::new();
    for (_, event_id, bytes) in offered.iter().filter(|(_, event_id, _)| !event_id.is_empty()) {
        assert_eq!(
            *first_bytes.entry(event_id).or_insert(bytes),
            bytes,
            "a repeat has the same bytes"
        );
    }
    let stored = sandbox.events();
    let sent: Vec<&str> = stored
        .iter()
        .filter(|it| ["hook", "http"].contains(&text(it, "source")))
        .filter_map(|it| it["tool_use_id"].as_str())
        .collect();
    assert_eq!(sent.len(), sent.iter().collect::<BTreeSet<_>>().len(), "nothing is stored twice");
    assert_eq!(
        (of_type(&stored, "Unparsed").len(), total("pending"), total("expired")),
        (torn, 0, 0)
    );
    println!(
        "{count} sent, {} accepted, {} refused by the backend, {} requests",
        accepted.len(),
        missing.len(),
        received.requests.len()
    );
}

/// Each log record's `tool_use_id`, `event_id` and bytes.
fn logs_in(body: &[u8]) -> Vec<(String, String, Vec<u8>)> {
    let scopes = ExportLogsServiceRequest::decode(body)
        .unwrap()
        .resource_logs
        .into_iter()
        .flat_map(|resource| resource.scope_logs);
    let parts = |log: opentelemetry_proto::tonic::logs::v1::LogRecord| {
        let [id, event_id] = ["tool_use_id", "event_id"]
            .map(|name| pairs(&log.attributes).remove(name).unwrap_or_default());
        (id, event_id, log.encode_to_vec())
    };
    scopes.flat_map(|scope| scope.log_records).map(parts).collect()
}

#[test]
fn while_the_store_cannot_grow_events_wait_and_health_says_why() {
    let sandbox = Sandbox::new("");
    let (url, token) = sandbox.serve();
    let pid = sandbox.daemon_pid().unwrap();
    limit_file_size(pid, Some(0));
    sandbox.hook(&bash("Note", "kept", "ls"));
    eventually("health fails", || http(&format!("{url}/health"), &[], None).status == 503);
    assert_eq!(
        http(
            &format!("{url}/events?token={token}"),
            &[],
            Some(bash("Note", "refused", "ls").to_string().into())
        )
        .status,
        503
    );
    assert!(sandbox.run(&["doctor"]).out().contains("delivery_failed_hidden"));
    limit_file_size(pid, None);
    eventually("it recovers by itself", || sandbox.status()["payloads"]["stored"] == 1);
    assert_eq!(
        (http(&format!("{url}/health"), &[], None).status, sandbox.daemon_pid()),
        (200, Some(pid))
    );
}

#[test]
fn a_hook_that_cannot_write_still_exits_zero() {
    let sandbox = Sandbox::new("");
    let ran = feed(
        sandbox.as_user("sh").args(["-c", &format!("ulimit -f 1; exec {BINARY} hook")]),
        bash("Note", "big", &"x".repeat(100_000)).to_string().as_bytes(),
    );
    assert_eq!(
        (ran.ok().all(), &sandbox.status()["payloads"]["turned_away"]),
        (String::new(), &json!(1))
    );
}

#[test]
fn a_replaced_binary_takes_over() {
    let mut sandbox = Sandbox::new("");
    sandbox.program = own_copy(&sandbox);
    sandbox.flush();
    own_copy(&sandbox);
    sandbox.hook(&bash("Note", "c1", "ls"));
    let running = || std::fs::read_link(format!("/proc/{}/exe", sandbox.daemon_pid()?)).ok();
    eventually("the daemon runs the new file", || running().as_ref() == Some(&sandbox.program));
    assert_eq!(sandbox.events().len(), 1);
}
