use std::sync::Arc;

use serde_json::json;

use super::*;
use crate::agents::kit::history::{Cursor, Limits};
use crate::agents::kit::install::{InstallRecord, Options, Plan, Scope};
use crate::agents::{self, Arrival};
use crate::enrich::session::{Output, Session};
use crate::model::event::Place;
use crate::model::record::time::{MILLI, Nanos, SECOND};
use crate::model::record::{EventId, Field};
use crate::otlp::Batch;
use crate::otlp::gateway::Gateway;
use crate::spool::Header;
use crate::system::config::{Config, Signal};
use crate::system::home::Home;

const START: Nanos = 1_800_000_000 * SECOND;

#[test]
fn calls_without_ids_are_paired_and_get_their_outcomes_from_a_history_that_is_resumed() {
    let classifier = agents::classifier(&Config::default(), "");
    let mut session = Session::default();
    session.lacks = AGENT.lacks;
    let steps = [
        (0, "asked", None),
        (10, "before", Some("git status")),
        (20, "before", Some("make")),
        (30, "before", Some("make")),
        (120, "after", Some("make")),
        (210, "after", Some("git status")),
        (330, "after", Some("make")),
    ];
    for (millis, step, line) in steps {
        let payload =
            json!({"chat": "c", "step": step, "run": line.map(|line| json!({"line": line}))});
        // The hook's command names no agent, so the payload has to be recognised.
        let arrival = Arrival {
            id: EventId::fresh(START + millis * MILLI),
            header: &Header::default(),
            remote: false,
        };
        session.observe(agents::decode_value(&classifier, &payload, &arrival).unwrap().sent);
    }

    let file = tempfile::NamedTempFile::new().unwrap();
    let format = AGENT.followed_format().unwrap();
    let place = Place {
        agent_tool: Some(AGENT.tool.into()),
        session: Some("c".into()),
        ..Place::default()
    };
    let mut cursor = Cursor::live(format, file.path().to_owned(), &place);
    let mut results = Vec::new();
    for (line, status) in [("make", 2), ("git status", 0), ("make", 0)] {
        results.push(json!({"id": format!("own-{}", results.len()), "run": {"line": line}, "status": status}));
        std::fs::write(file.path(), json!(results).to_string()).unwrap();
        cursor = Cursor::resume(format, cursor.save().unwrap()).unwrap();
        cursor.follow(&classifier, Limits { until: None, must_exist: true }, &mut |evidence, _| {
            session.learn_native(evidence, START + 400 * MILLI);
        });
    }
    session.finish(START + SECOND);

    let (mut calls, mut turn_ids, mut summaries) = (Vec::new(), Vec::new(), Vec::new());
    for output in session.take_output() {
        match output {
            Output::Record(record) if record.closes_call() => {
                assert_eq!(record.str(Field::AgentTool), "made-up");
                turn_ids.push(record.str(Field::TurnId).to_owned());
                calls.push(record.body_of(|field| {
                    [Field::BashCli, Field::Outcome, Field::DurationMs].contains(&field)
                }));
            }
            Output::TurnEnded { summary, .. } => summaries.push(summary),
            _ => {}
        }
    }
    assert_eq!(
        calls,
        [
            r#"{"bash_cli":"make","outcome":"error","duration_ms":100}"#,
            r#"{"bash_cli":"git","outcome":"ok","duration_ms":200}"#,
            r#"{"bash_cli":"make","outcome":"ok","duration_ms":300}"#,
        ]
    );
    assert_eq!(summaries.len(), 1);
    assert_eq!(turn_ids, [summaries[0].str(Field::TurnId); 3]);
}

#[test]
fn its_unlisted_text_is_content_even_if_the_config_replaces_the_lists() {
    let forwarded = |service: &str| {
        let attribute = |key: &str, text: &str| json!({"key": key, "value": {"stringValue": text}});
        let attributes =
            [attribute("said", "hush"), attribute("engine", "v8"), attribute("session.id", "c1")];
        let request = json!({"resourceLogs": [{
            "resource": {"attributes": [attribute("service.name", service)]},
            "scopeLogs": [{"logRecords": [{"attributes": attributes}]}],
        }]});
        let batch = Batch::from_json(Signal::Logs, request.to_string().as_bytes()).unwrap();
        let config = Config::parse("[gateway]\nfull_attributes = []", "config".as_ref()).unwrap();
        let delivery = Gateway::default().apply(batch, [0; 32], &Arc::new(config), "id");
        String::from_utf8(delivery.batch.to_json().unwrap()).unwrap()
    };
    for service in ["made-up", "some-service"] {
        let sent = forwarded(service);
        assert!(!sent.contains("hush") && sent.contains("v8") && sent.contains("c1"), "{sent}");
    }
}

#[test]
fn a_file_that_it_owns_is_written_and_removed() {
    let root = tempfile::tempdir().unwrap();
    let home = Home::locate(Some(root.path().join("home"))).unwrap();
    let places =
        Places { user: root.path().join("agent"), moved: true, project: root.path().into() };
    let options = Options {
        program: "/opt/my tools/hooktel".to_owned(),
        home_arguments: Vec::new(),
        scope: Scope::User,
        native: None,
        mcp: false,
        notify: false,
        agent_version: None,
    };
    let mut plan = Plan::new(InstallRecord::load(&home));
    (AGENT.recipe.add_hooks)(&places, &options, &mut plan).unwrap();
    plan.carry_out(&home).unwrap();
    let written = std::fs::read_to_string(hooks_file(&places)).unwrap();
    assert_eq!(written, "always: '/opt/my tools/hooktel' hook --agent made-up\n");

    let mut plan = Plan::new(InstallRecord::load(&home));
    (AGENT.recipe.remove_hooks)(&places, Scope::User, &mut plan).unwrap();
    plan.carry_out(&home).unwrap();
    assert!(!hooks_file(&places).exists());
}
