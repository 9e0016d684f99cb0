use super::{History, Pattern, pattern, patterns_in, rates};
use crate::model::record::time::SECOND;
use crate::model::record::{EventId, Field, Outcome, Record, Source, event_type};
use crate::store::Entry;

#[derive(Default)]
struct Work {
    history: History,
    turn: usize,
}

impl Work {
    fn add(&mut self, event_type: &str, fields: &[(Field, &str)], tune: impl FnOnce(&mut Record)) {
        let number = self.history.steps.len();
        let mut record = Record::new(event_type, Source::Hook, number as i64 * SECOND);
        let common = [(Field::AgentTool, "claude-code"), (Field::SessionId, "s")];
        common.iter().chain(fields).for_each(|(field, value)| record.set(*field, *value));
        record.set(Field::TurnId, self.turn.to_string());
        record.set(Field::EventId, EventId::derived(&[&number.to_string()]));
        record.set(Field::DurationMs, 1000_i64);
        record.fill(Field::Fingerprint, Some(format!("{:x}", number + 1000)));
        tune(&mut record);
        self.history.add(&Entry::whole(number as i64, Some(1), &record));
    }

    fn call(&mut self, fields: &[(Field, &str)], fails: bool) {
        self.add("", fields, |record| {
            record.close_with(if fails { Outcome::Error } else { Outcome::Ok })
        });
    }

    /// Distinct calls, one a turn.
    fn calls(mut self, fields: &[(Field, &str)], count: usize, failures: usize) -> Work {
        for number in 0..count {
            self.turn += 1;
            self.call(fields, number < failures);
        }
        self
    }

    fn request(&mut self, attempts: i64) {
        self.add(event_type::MODEL_REQUEST, &[(Field::Outcome, "ok")], |record| {
            record.set(Field::InputTokens, 20_000_i64);
            record.set(Field::CostUsd, 0.25);
            record.set(Field::Attempts, attempts);
        });
    }

    fn subjects(&self, kind: &str) -> Vec<String> {
        let subject = |it: Pattern| match it.subject {
            pattern::Subject::Named(name) => name,
            pattern::Subject::Session => "its session".to_owned(),
        };
        patterns_in(&self.history)
            .into_iter()
            .filter(|it| it.finding == kind)
            .map(subject)
            .collect()
    }
}

fn shell(program: &str) -> [(Field, &str); 3] {
    [(Field::ToolName, "Bash"), (Field::ToolType, "bash"), (Field::BashCli, program)]
}

fn builtin(name: &str) -> [(Field, &str); 2] {
    [(Field::ToolName, name), (Field::ToolType, "builtin")]
}

fn server(name: &str) -> [(Field, &str); 2] {
    [(Field::ToolType, "mcp"), (Field::McpServer, name)]
}

fn usual() -> Work {
    Work::default().calls(&builtin("Read"), 100, 3)
}

const NONE: [&str; 0] = [];

#[test]
fn concentrated_failures() {
    let found = |work: Work| work.subjects("concentrated_failures");
    assert_eq!(found(usual().calls(&shell("git"), 30, 12)), ["git"]);
    assert_eq!(found(usual().calls(&server("jira"), 30, 12)), ["jira"]);
    assert_eq!(
        found(["a", "b", "c"].iter().fold(usual(), |work, program| work.calls(
            &shell(program),
            10,
            5
        ))),
        ["Bash"]
    );
    assert_eq!(found(usual().calls(&shell("git"), 5, 5)), NONE, "too few");
    assert_eq!(
        found(Work::default().calls(&builtin("Read"), 100, 38).calls(&shell("git"), 30, 12)),
        NONE,
        "no worse than the rest"
    );
}

#[test]
fn shell_instead_of_tool() {
    let found = |work: Work| work.subjects("shell_instead_of_tool");
    assert_eq!(found(usual().calls(&shell("sed"), 12, 6)), ["sed"]);
    assert_eq!(found(usual().calls(&shell("gh"), 12, 6).calls(&server("github"), 1, 0)), ["gh"]);
    assert_eq!(
        found(usual().calls(&shell("gh"), 12, 6).calls(&shell("grep"), 12, 6)),
        NONE,
        "it has no such tools"
    );
    assert_eq!(found(usual().calls(&shell("sed"), 50, 2)), NONE, "it works");
}

#[test]
fn dominant_server() {
    let found = |work: Work| work.subjects("dominant_mcp_server");
    assert_eq!(
        found(usual().calls(&server("docs"), 120, 0).calls(&server("jira"), 5, 0)),
        ["docs"]
    );
    assert_eq!(found(usual().calls(&server("docs"), 60, 0).calls(&server("jira"), 40, 0)), NONE);
    assert_eq!(found(usual().calls(&server("docs"), 30, 0)), NONE, "it is merely the only one");
}

#[test]
fn failing_subagent() {
    let found = |count, failures| {
        usual()
            .calls(&[(Field::ToolType, "agent"), (Field::SubagentType, "scout")], count, failures)
            .subjects("failing_subagent")
    };
    assert_eq!([found(12, 6), found(3, 3), found(40, 2)], [vec!["scout"], vec![], vec![]]);
}

#[test]
fn loops() {
    let rounds = |count: usize, round: fn(&mut Work)| {
        let mut work = Work::default();
        (0..count).for_each(|_| round(&mut work));
        work.subjects("loop")
    };
    fn test_run(work: &mut Work) {
        work.call(
            &[&shell("cargo")[..], &[(Field::Fingerprint, "1"), (Field::ErrorFingerprint, "2")]]
                .concat(),
            true,
        );
    }
    assert_eq!(rounds(6, test_run), ["cargo"]);
    assert_eq!(
        rounds(6, |work| work
            .call(&[&builtin("Edit")[..], &[(Field::ErrorFingerprint, "3")]].concat(), true)),
        ["Edit"]
    );
    assert_eq!(rounds(3, test_run), NONE);
    let edit_and_test = |work: &mut Work| {
        work.call(&builtin("Edit"), false);
        test_run(work);
    };
    assert_eq!(rounds(20, edit_and_test), NONE);
    assert_eq!(
        rounds(9, |work| work
            .call(&[&builtin("wait_agent")[..], &[(Field::Fingerprint, "4")]].concat(), false)),
        NONE
    );
}

#[test]
fn repeats_that_succeed_are_a_loop_only_if_they_cost_something() {
    let found = |cost: f64| {
        let mut work = Work::default();
        for _ in 0..6 {
            work.call(&[&builtin("Read")[..], &[(Field::Fingerprint, "5")]].concat(), false);
            work.add(event_type::MODEL_REQUEST, &[], |request| request.set(Field::CostUsd, cost));
        }
        work.subjects("loop").len()
    };
    assert_eq!([found(0.01), found(0.5)], [0, 1]);
}

#[test]
fn spend_without_progress() {
    let found = |requests: usize, fails: bool| {
        let mut work = Work::default();
        for _ in 0..requests {
            work.request(1);
            work.call(&shell("make"), fails);
        }
        patterns_in(&work.history)
            .into_iter()
            .find(|it| it.finding == "spend_without_progress")
            .map(|it| it.cost.usd)
    };
    assert_eq!([found(10, true), found(10, false), found(3, true)], [Some(2.5), None, None]);
    let mut without_hooks = Work::default();
    (0..10).for_each(|_| without_hooks.request(1));
    assert_eq!(without_hooks.subjects("spend_without_progress"), NONE);

    let mut polling = Work::default();
    (0..10).for_each(|_| polling.request(1));
    polling.call(&shell("make"), true);
    assert_eq!(polling.subjects("spend_without_progress"), NONE);
}

#[test]
fn retry_storm() {
    let found = |attempts: &[i64]| {
        let mut work = Work::default();
        attempts.iter().for_each(|attempts| work.request(*attempts));
        work.subjects("retry_storm").len()
    };
    let scattered: Vec<i64> = (0..200).map(|number| 1 + i64::from(number % 25 == 0)).collect();
    assert_eq!([found(&[4, 1, 3, 5]), found(&[1, 9, 1]), found(&scattered)], [1, 0, 0]);
}

#[test]
fn a_fix_needs_more_passes_than_chance_would_give() {
    let passes = |later_passes: usize| {
        let mut work = usual();
        (0..30).for_each(|number| work.call(&shell("git"), number % 2 == 1));
        let work = work.calls(&shell("git"), later_passes, 0);
        rates::concentrated_failures(&work.history)[0].passes_since_fix()
    };
    assert_eq!([passes(0), passes(6), passes(7)], [None, None, Some(7)]);
}
