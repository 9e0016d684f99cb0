//! The event API and the stream.

use std::net::TcpStream;

use tokio_tungstenite::tungstenite::{self, WebSocket, stream::MaybeTlsStream};

use crate::support::*;

fn post(url: &str, body: &Value) -> Reply {
    http(url, &[], Some(body.to_string().into()))
}

struct Client(WebSocket<MaybeTlsStream<TcpStream>>);

impl Client {
    fn open(url: &str, query: &str) -> Client {
        Client(
            tungstenite::connect(format!("{}/stream?{query}", url.replace("http", "ws")))
                .unwrap()
                .0,
        )
    }

    fn next(&mut self) -> Value {
        serde_json::from_slice(&self.0.read().unwrap().into_data()).unwrap()
    }

    /// The ids in the next message.
    fn ids(&mut self) -> Vec<i64> {
        let data = self.next()["data"].take();
        data.as_array()
            .cloned()
            .unwrap_or(vec![data])
            .iter()
            .map(|record| record["id"].as_i64().unwrap())
            .collect()
    }
}

#[test]
fn a_posted_event_is_answered_with_its_id_and_can_be_read_back() {
    let sandbox = Sandbox::new("");
    let (url, token) = sandbox.serve();
    let ingest = sandbox.run(&["token", "--ingest"]).ok().out();
    let envelope = json!({"source_app": "shop", "session_id": "s9", "hook_event_type": "PreToolUse", "payload": {"tool_name": "Bash", "tool_input": {"command": "git log"}}});
    let saved = post(&format!("{url}/events?token={}", ingest.trim()), &envelope).json();
    assert_eq!(
        ["source_app", "session_id", "hook_event_type", "source", "bash_cli"]
            .map(|name| text(&saved, name)),
        ["shop", "s9", "PreToolUse", "http", "git"]
    );
    assert!((saved["timestamp"].as_i64().unwrap() - now() / 1_000_000).abs() < 600_000);
    assert_eq!(
        Client::open(&url, &format!("token={token}")).next(),
        json!({"type": "initial", "data": [saved]})
    );
    assert_eq!(
        post(&format!("{url}/hooks/claude-code?token={token}"), &payload("Stop", json!({}))).json(),
        json!({})
    );
    sandbox.signal_daemon(rustix::process::Signal::KILL);
    let (url, _) = sandbox.serve();
    let get = |path: &str| {
        http(&format!("{url}{path}"), &[("authorization", &format!("Bearer {token}"))], None).json()
    };
    assert_eq!(get("/events/recent")[0], saved, "the answer came after the commit");
    assert_eq!(get("/events/recent?limit=1").as_array().unwrap().len(), 1);
    assert_eq!(get("/events/filter-options")["source_apps"], json!(["shop"]));
}

#[test]
fn a_webhooks_duplicate_gets_the_first_records_id() {
    let sandbox = Sandbox::new("");
    let (url, token) = sandbox.serve();
    let notify = |turn: &str| {
        post(
            &format!("{url}/codex/notify?token={token}"),
            &json!({"type": "agent-turn-complete", "thread-id": "a", "turn-id": turn, "client": "codex_exec"}),
        )
        .json()
    };
    let first = notify("t1");
    assert_eq!(
        (text(&first, "event_type"), text(&first, "source"), &notify("t1")),
        ("Stop", "notify", &first)
    );
    sandbox.hook_bytes(
        "codex",
        json!({"hook_event_name": "Stop", "session_id": "a", "turn_id": "t2"}).to_string(),
    );
    assert_eq!(notify("t2")["source"], "hook");
    assert_eq!(sandbox.status()["payloads"]["dropped"], json!({"duplicate": 2}));
}

#[test]
fn unfit_requests_are_refused_and_nothing_is_stored() {
    let sandbox = Sandbox::new("");
    let (url, token) = sandbox.serve();
    let (ingest, good) = (sandbox.run(&["token", "--ingest"]).out(), || {
        Some(payload("Stop", json!({})).to_string().into_bytes())
    });
    let foreign = [("origin", "http://evil.example")];
    for (path, headers, body, status) in [
        ("/events".to_owned(), &[][..], good(), 401),
        (format!("/events?token={token}x"), &[], good(), 401),
        (format!("/events?token={token}"), &foreign, good(), 403),
        (format!("/stream?token={token}"), &foreign, None, 403),
        (format!("/events?token={token}"), &[], Some(vec![b' '; 33 << 20]), 413),
        (format!("/events?token={token}"), &[], Some(b"not JSON".to_vec()), 400),
        (
            format!("/events?token={token}"),
            &[],
            Some(payload("Verdict", json!({})).to_string().into()),
            400,
        ),
        (format!("/events/recent?token={}", ingest.trim()), &[], None, 403),
        ("/".to_owned(), &[], None, 401),
        ("/nowhere".to_owned(), &[], None, 404),
        ("/health".to_owned(), &[], None, 200),
    ] {
        let reply = http(&format!("{url}{path}"), headers, body);
        assert_eq!(
            (reply.status, reply.json()["error"].is_string()),
            (status, status != 200),
            "{path}"
        );
        assert!(!reply.headers.contains_key("access-control-allow-origin"));
    }
    assert_eq!(sandbox.events(), [] as [Value; 0]);
}

#[test]
fn a_client_that_reconnects_misses_nothing_and_a_stalled_one_holds_nobody_back() {
    const COUNT: i64 = 1500;
    let sandbox = Sandbox::new("[store]\ncontent = 'full'");
    let (url, token) = sandbox.serve();
    let mut stalled = Client::open(&url, &format!("token={token}&after=0"));
    let mut seen: Vec<i64> = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // Together far more than a socket's buffers hold.
            for _ in 0..COUNT / 50 {
                (0..49).for_each(|_| {
                    sandbox.spool(
                        "claude-code",
                        now(),
                        &json!({"hook_event_name": "Note", "prompt": "word ".repeat(1600)}),
                    )
                });
                sandbox.hook(&json!({"hook_event_name": "Note"}));
            }
        });
        while seen.last() != Some(&COUNT) {
            let (mut client, goal) = (
                Client::open(&url, &format!("token={token}&after={}", seen.last().unwrap_or(&0))),
                seen.len() + 70,
            );
            while seen.len() < goal && seen.last() != Some(&COUNT) {
                seen.extend(client.ids());
            }
        }
    });
    assert!(seen.into_iter().eq(1..=COUNT));
    assert!(std::iter::repeat_with(|| stalled.ids()).flatten().take(COUNT as usize).eq(1..=COUNT));
    assert!(
        Client::open(&url, &format!("token={token}")).ids().into_iter().eq(COUNT - 299..=COUNT)
    );
}

#[test]
fn no_spelling_of_an_events_name_forges_a_record_that_only_hooktel_makes() {
    let sandbox = Sandbox::new("");
    let (url, token) = sandbox.serve();
    let own_types = ["Mark", "Verdict", "Canary", "ModelRequest", "TurnSummary", "SkillActivated"];
    let mut hooks_sent = 0;
    for own in own_types {
        let (start, rest) = own.split_at(2);
        for name in [format!("{own}\n"), format!(" {own}"), format!("{start}\u{1b}[0m{rest}")] {
            sandbox.hook(&payload(&name, json!({})));
            hooks_sent += 1;
        }
        for name in [own.to_owned(), format!("{own}\n"), format!("{start}\u{0}{rest}")] {
            for (route, body) in [
                ("events", payload(&name, json!({}))),
                ("events", json!({"hook_event_type": name, "payload": {}})),
                (
                    "events",
                    json!({"hookEventName": name.replacen(start, &start.to_lowercase(), 1)}),
                ),
                ("codex/notify", json!({"type": name})),
            ] {
                assert_eq!(
                    post(&format!("{url}/{route}?token={token}"), &body).status,
                    400,
                    "{body}"
                );
            }
        }
    }
    let records = sandbox.events();
    assert_eq!((of_type(&records, "Unparsed").len(), records.len()), (hooks_sent, hooks_sent));
}
