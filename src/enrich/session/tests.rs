use serde_json::{Value, json};

use super::*;
use crate::agents::{self, Arrival};
use crate::enrich::classify::Classifier;
use crate::model::event::{Announcement, CallAccount, Certainty, Ending};
use crate::model::record::Outcome;
use crate::model::record::event_type;
use crate::model::record::time::{DAY, MILLI};
use crate::model::summary;
use crate::spool::Header;
use crate::system::config::Config;

const START: Nanos = 1_800_000_000 * SECOND;

/// A session that is saved and loaded again after every step, as a restart at that point would.
struct Rig {
    classifier: Classifier,
    agent: &'static str,
    session: Session,
    records: Vec<Record>,
    others: Vec<String>,
}

impl Rig {
    fn new(agent: &'static str) -> Rig {
        Rig {
            classifier: agents::classifier(&Config::default(), ""),
            agent,
            session: Session { lacks: agents::named(agent).unwrap().lacks, ..Session::default() },
            records: Vec::new(),
            others: Vec::new(),
        }
    }

    fn step(&mut self, millis: i64, act: impl FnOnce(&mut Session, Nanos)) {
        self.session.tick(START + millis * MILLI);
        act(&mut self.session, START + millis * MILLI);
        for output in self.session.take_output() {
            match output {
                Output::Record(record) => self.records.push(record),
                Output::TurnEnded { mut summary, .. } => {
                    summary::complete(&mut summary, &self.records);
                    self.records.push(summary);
                }
                Output::Thread(_) => {}
                other => self.others.push(format!("{other:?}")),
            }
        }
        let saved = serde_json::to_string(&self.session).unwrap();
        self.session =
            Session { lacks: self.session.lacks, ..serde_json::from_str(&saved).unwrap() };
    }

    fn send(&mut self, millis: i64, payload: &Value) {
        let header = Header {
            agent: self.agent.to_owned(),
            notify: payload["type"].is_string(),
            ..Header::default()
        };
        let arrival =
            Arrival { id: EventId::fresh(START + millis * MILLI), header: &header, remote: true };
        let event = agents::decode_value(&self.classifier, payload, &arrival).unwrap().sent;
        self.step(millis, |session, _| session.observe(event));
    }

    fn hook(&mut self, millis: i64, event: &str, mut more: Value) {
        (more["hook_event_name"], more["session_id"], more["turn_id"]) =
            (event.into(), "s".into(), "t".into());
        self.send(millis, &more);
    }

    fn call(&mut self, millis: i64, event: &str, id: &str, duration: Option<i64>) {
        self.hook(
            millis,
            event,
            json!({"tool_name": "Bash", "tool_use_id": id, "tool_input": {"command": id}, "duration_ms": duration}),
        );
    }

    /// A transcript's row says how a call ended.
    fn tell(&mut self, millis: i64, id: &str, outcome: Outcome) {
        let Place { agent_tool, session, .. } = self.records[0].clone().into();
        let place = Place { time: START + millis * MILLI, agent_tool, session, ..Place::default() };
        let mut call = CallAccount::end(&place, id, Source::Transcript);
        call.close_with(outcome);
        let ending = Ending { call, certainty: Certainty::Stated, post_follows: true };
        self.step(millis, |session, now| {
            session.learn_from_transcript(Evidence::CallEnded(ending), now)
        });
    }

    fn wait_until(&mut self, millis: i64) {
        self.step(millis, |_, _| {});
    }

    fn outcomes(&self) -> Vec<&str> {
        self.records
            .iter()
            .filter(|record| record.closes_call())
            .map(|record| record.str(Field::Outcome))
            .collect()
    }

    fn of_type(&self, event_type: &str) -> Vec<&Record> {
        self.records.iter().filter(|record| record.event_type() == event_type).collect()
    }
}

#[test]
fn a_post_waits_under_a_second_and_later_evidence_only_counts_as_late() {
    let mut rig = Rig::new("codex");
    rig.call(0, "PreToolUse", "a", None);
    rig.call(100, "PostToolUse", "a", None);
    rig.wait_until(600);
    assert_eq!((rig.outcomes().len(), rig.session.held()), (0, 1));
    rig.wait_until(1000);
    let mut told = CallAccount::from(rig.records[0].clone());
    told.close_with(Outcome::Error);
    let late = Evidence::CallEnded(Ending {
        call: told,
        certainty: Certainty::Stated,
        post_follows: true,
    });
    rig.step(2000, |session, now| session.learn_native(vec![late], now));
    rig.step(3000, Session::finish);
    assert_eq!(
        (rig.outcomes(), &rig.others[..]),
        (vec!["unknown"], &["LateEvidence".to_owned()][..])
    );
}

#[test]
fn a_call_is_abandoned_only_at_the_sessions_end_on_a_final_flush_or_after_a_day() {
    let endings: [fn(&mut Rig); 3] = [
        |rig| rig.hook(70_000, "SessionEnd", json!({})),
        |rig| rig.step(70_000, Session::finish),
        |rig| rig.wait_until(DAY / MILLI),
    ];
    for end in endings {
        let mut rig = Rig::new("claude-code");
        rig.call(0, "PreToolUse", "a", None);
        rig.hook(10, "Stop", json!({}));
        rig.step(60_000, Session::stop_waiting);
        assert!(rig.outcomes().is_empty());
        end(&mut rig);
        rig.wait_until(71_000);
        assert_eq!((rig.outcomes(), rig.session.due()), (vec!["abandoned"], None));
    }
}

#[test]
fn notify_yields_to_a_hook_within_two_seconds() {
    for (hook_at, source) in [(1900, "hook"), (2100, "notify")] {
        let mut rig = Rig::new("codex");
        rig.send(0, &json!({"type": "agent-turn-complete", "thread-id": "s", "turn-id": "t", "client": "codex_exec"}));
        rig.hook(hook_at, "Stop", json!({}));
        let stops = rig.of_type("Stop");
        assert_eq!(stops[0].str(Field::Source).replace("http", "hook"), source);
        assert!(
            stops.iter().all(|stop| stop.event_id() == stops[0].event_id()),
            "the store keeps the first"
        );
    }
}

#[test]
fn parallel_work_counts_once_and_a_wait_is_not_a_tools_time() {
    let mut rig = Rig::new("claude-code");
    rig.hook(0, "UserPromptSubmit", json!({}));
    rig.call(1000, "PreToolUse", "a", None);
    rig.call(1000, "PreToolUse", "b", None);
    rig.call(3000, "PostToolUse", "b", Some(2000));
    rig.call(4000, "PostToolUse", "a", Some(3000));
    rig.call(5000, "PreToolUse", "c", None);
    rig.hook(
        5000,
        "PermissionRequest",
        json!({"tool_name": "Bash", "tool_input": {"command": "c"}}),
    );
    assert_eq!(rig.session.activity(), activity::Activity::Waiting);
    rig.call(15_500, "PostToolUse", "c", Some(500));
    rig.hook(16_000, "Stop", json!({}));
    rig.wait_until(30_000);
    let fields = [
        Field::TurnWallMs,
        Field::TurnToolMs,
        Field::TurnWaitMs,
        Field::TurnOtherMs,
        Field::TurnCalls,
    ];
    assert_eq!(
        fields.map(|field| rig.of_type("TurnSummary")[0].int(field).unwrap()),
        [16_000, 3500, 10_000, 2500, 3]
    );
}

#[test]
fn attempts_of_one_request_make_one_record() {
    let mut rig = Rig::new("codex");
    for (millis, attempt, status) in [(0, 1, "failed"), (20_000, 2, "completed")] {
        rig.hook(millis, "PreModelRequest", json!({"request_id": "r"}));
        rig.hook(
            millis + 1000,
            "PostModelRequest",
            json!({"request_id": "r", "attempt_number": attempt, "status": status}),
        );
    }
    rig.step(21_500, |session, _| {
        session.learn_native(
            vec![Evidence::Retried { at: START + 20_500 * MILLI, attempts: 3 }],
            START,
        )
    });
    rig.step(22_000, Session::finish);
    let [request] = rig.of_type("ModelRequest")[..] else { panic!("one request") };
    assert_eq!(
        (request.outcome(), request.int(Field::Attempts), request.int(Field::DurationMs)),
        (Some(Outcome::Ok), Some(3), Some(21_000))
    );
}

#[test]
fn an_interrupt_stops_an_awaited_subagent_and_its_calls() {
    let mut rig = Rig::new("claude-code");
    rig.hook(0, "PreToolUse", json!({"tool_name": "Agent", "tool_use_id": "dispatch"}));
    rig.hook(1, "SubagentStart", json!({"agent_id": "x", "agent_type": "scout"}));
    rig.hook(
        2,
        "PreToolUse",
        json!({"agent_id": "x", "tool_name": "Read", "tool_use_id": "inner"}),
    );
    rig.hook(3, "Interrupt", json!({"reason": "stop"}));
    rig.wait_until(10_000);
    assert_eq!(
        (rig.outcomes(), rig.of_type("SubagentStop").len(), rig.session.due()),
        (vec!["interrupted"; 2], 1, None)
    );
}

#[test]
fn the_order_of_nearby_hooks_and_repeats_of_them_change_no_outcome() {
    let corpora = [
        include_str!("../../../tests/data/corpus/claude-code/tools/hooks.jsonl"),
        include_str!("../../../tests/data/corpus/claude-code/subagent/hooks.jsonl"),
        include_str!("../../../tests/data/corpus/claude-code/parallel/hooks.jsonl"),
        include_str!("../../../tests/data/corpus/claude-code/permissions/hooks.jsonl"),
    ];
    let settle = |hooks: &[Value]| {
        let mut rig = Rig::new("claude-code");
        (0..).zip(hooks).for_each(|(millis, hook)| rig.send(millis, hook));
        rig.step(1000, Session::finish);
        let sent = rig.records.iter().filter(|record| record.was_sent()).count();
        assert_eq!(
            (sent + rig.others.len(), rig.session.due()),
            (hooks.len(), None),
            "every payload is accounted for"
        );
        let mut closed: Vec<String> = rig
            .records
            .iter()
            .filter(|it| it.closes_call())
            .map(|it| it.body_of(|field| [Field::EventId, Field::Outcome].contains(&field)))
            .collect();
        closed.sort();
        closed
    };
    let mut random = fastrand::Rng::with_seed(2);
    for corpus in corpora {
        let hooks: Vec<Value> =
            corpus.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let expected = settle(&hooks);
        for _ in 0..8 {
            let mut shuffled = hooks.clone();
            shuffled.push(hooks[random.usize(..hooks.len())].clone());
            shuffled.chunks_mut(random.usize(2..9)).for_each(|nearby| random.shuffle(nearby));
            assert_eq!(settle(&shuffled), expected);
        }
    }
}

#[test]
fn a_flush_freezes_no_call_that_waits_for_its_evidence() {
    let mut rig = Rig::new("codex");
    rig.call(0, "PreToolUse", "a", None);
    rig.call(100, "PostToolUse", "a", None);
    rig.hook(150, "Stop", json!({}));
    rig.step(200, Session::flush);
    assert_eq!(rig.session.awaits_evidence_until(START + 200 * MILLI), Some(START + 800 * MILLI));
    rig.tell(700, "a", Outcome::Error);
    rig.step(800, Session::flush);
    assert_eq!(rig.outcomes(), ["error"]);
    assert_eq!(rig.of_type("TurnSummary")[0].int(Field::TurnFailures), Some(1));
}

#[test]
fn each_use_of_an_id_gets_its_own_outcome_whenever_its_evidence_comes() {
    let mut rig = Rig::new("codex");
    // The first call's evidence comes after the second has started.
    rig.call(0, "PreToolUse", "a", None);
    rig.call(100, "PostToolUse", "a", None);
    rig.call(200, "PreToolUse", "a", None);
    rig.tell(90, "a", Outcome::Error);
    rig.tell(290, "a", Outcome::Ok);
    rig.call(300, "PostToolUse", "a", None);
    // The third call's is read before its start.
    rig.tell(490, "a", Outcome::Error);
    rig.call(400, "PreToolUse", "a", None);
    rig.call(500, "PostToolUse", "a", None);
    rig.step(600, Session::finish);
    assert_eq!(rig.outcomes(), ["error", "ok", "error"]);
    assert_eq!(rig.of_type("TurnSummary")[0].int(Field::TurnCalls), Some(3));
}

#[test]
fn a_call_that_is_put_off_and_started_again_in_a_later_turn_is_one_call() {
    let mut rig = Rig::new("claude-code");
    for (millis, event, turn) in
        [(0, "PreToolUse", "p1"), (10, "PreToolUse", "p2"), (20, "PostToolUse", "p2")]
    {
        rig.hook(
            millis,
            event,
            json!({"prompt_id": turn, "tool_name": "Read", "tool_use_id": "a"}),
        );
    }
    rig.step(30, Session::finish);
    assert_eq!(rig.outcomes(), ["ok"]);
}

#[test]
fn a_refusal_that_names_no_call_and_is_read_ahead_of_the_hooks_finds_its_command() {
    let mut rig = Rig::new("codex");
    rig.hook(0, "UserPromptSubmit", json!({}));
    let place = Place { time: START + 300 * MILLI, ..rig.records[0].clone().into() };
    let mut call = CallAccount::end(&Place { turn: None, ..place }, "", Source::Transcript);
    call.tool.name = Some("Bash".into());
    call.close_with(Outcome::Denied);
    let refusal = Ending { call, certainty: Certainty::Stated, post_follows: false };
    rig.step(0, |session, now| session.learn_from_transcript(Evidence::CallEnded(refusal), now));
    rig.call(200, "PreToolUse", "a", None);
    rig.hook(400, "Stop", json!({}));
    rig.step(5000, Session::finish);
    assert_eq!(rig.outcomes(), ["denied"]);
}

/// A call that asks at 100 ms, is allowed at 600 ms and ends at 900 ms, whose history is read
/// either before or after all its hooks. Gives its `wait_ms` and `duration_ms`.
fn times_of_a_granted_call(is_history_ahead: bool) -> [Option<i64>; 2] {
    let mut rig = Rig::new("copilot-cli");
    let input = json!({"command": "make"});
    let call = CallAccount::start(&Place { time: START, ..Place::default() }, "a");
    let mut early_rows = vec![
        Evidence::Announced(Announcement::Call { call, input: rig.classifier.input_hash(&input) }),
        Evidence::Announced(Announcement::Wait { call: "a".into(), at: START + 100 * MILLI }),
    ];
    let mut late_rows =
        vec![Evidence::PermissionAnswered { call: "a".into(), at: START + 600 * MILLI }];
    if is_history_ahead {
        early_rows.append(&mut late_rows);
    }
    let read = |rig: &mut Rig, millis, rows: Vec<Evidence>| {
        for row in rows {
            rig.step(millis, |session, now| session.learn_from_transcript(row, now));
        }
    };
    let send = |rig: &mut Rig, millis: i64, mut payload: Value| {
        payload["sessionId"] = "s".into();
        payload["timestamp"] = (START / MILLI + millis).into();
        rig.send(millis, &payload);
    };
    let result = json!({"resultType": "success", "textResultForLlm": "Done."});

    read(&mut rig, 0, early_rows);
    send(&mut rig, 0, json!({"toolName": "view", "toolArgs": input}));
    send(&mut rig, 100, json!({"notification_type": "permission_prompt"}));
    send(&mut rig, 900, json!({"toolName": "view", "toolArgs": input, "toolResult": result}));
    read(&mut rig, 1000, late_rows);
    rig.tell(1000, "a", Outcome::Ok);
    let closing = rig.of_type(event_type::POST_TOOL)[0];
    [Field::WaitMs, Field::DurationMs].map(|field| closing.int(field))
}

#[test]
fn a_wait_is_timed_whether_its_answer_is_read_before_or_after_the_hooks() {
    assert_eq!([true, false].map(times_of_a_granted_call), [[Some(500), Some(400)]; 2]);
}

#[test]
fn a_session_that_lacks_forgotten_requests_is_not_held_to_the_agents_total() {
    let totals_with = |forgotten_until: Option<Nanos>| {
        let mut session = Session { forgotten_until, ..Session::default() };
        for (time, tokens) in [(START, 100), (START + 2 * SECOND, 300)] {
            let place = Place { time, ..Place::default() };
            session.learn_from_transcript(Evidence::TokensStated { place, tokens }, time);
        }
        session.take_changed_check().and_then(|check| check.totals)
    };
    assert_eq!(totals_with(None).map(|totals| totals.stated), Some(300));
    assert_eq!(totals_with(Some(START + SECOND)), None);
}
