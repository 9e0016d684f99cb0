//! `OTEL_RESOURCE_ATTRIBUTES` as a run's tags.

use crate::support::backend::Backend;
use crate::support::corpus::Scenario;
use crate::support::loki::Pairs;
use crate::support::*;

const STANDARD: &str = "OTEL_RESOURCE_ATTRIBUTES";

fn hook_with(sandbox: &Sandbox, agent: &str, variable: (&str, &str), payload: &Value) {
    let mut hook = sandbox.command(&["hook", "--agent", agent]);
    assert_eq!(feed(hook.envs([variable]), payload.to_string().as_bytes()).ok().all(), "");
}

/// The labels and the metadata of the one entry that a hook with these attributes leads to.
fn entry_with(config: &str, attributes: &str) -> (Pairs, Pairs) {
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, config);
    hook_with(&sandbox, "claude-code", (STANDARD, attributes), &payload("Notification", json!({})));
    sandbox.flush();
    let received = backend.received();
    let [entry] = &received.loki.entries[..] else { panic!("one entry") };
    (entry.labels.clone(), entry.metadata.clone())
}

#[test]
fn each_run_keeps_its_own_tags_on_all_its_records() {
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, "");
    let runs = [
        ("codex/default", (STANDARD, "ci.run=codex-cli")),
        ("claude-code/tools", ("HOOKTEL_RESOURCE_ATTRIBUTES", "ci.run=claude-code")),
    ];
    for (name, variable) in runs {
        let scenario = Scenario::named(name);
        for hook in scenario.hooks() {
            hook_with(&sandbox, scenario.agent, variable, &hook);
        }
    }
    sandbox.finish();
    let received = backend.received();
    let of_agents = received.loki.entries.iter().map(|entry| &entry.metadata);
    let of_agents: Vec<&Pairs> = of_agents.filter(|it| it.contains_key("agent_tool")).collect();
    assert!(of_agents.iter().any(|metadata| metadata["event_type"] == "TurnSummary"));
    for metadata in of_agents {
        assert_eq!(metadata.get("ci_run"), metadata.get("agent_tool"), "{metadata:?}");
    }
    let has_spans = |body: &[u8]| contains(body, "execute_tool");
    let mut traces = received.requests.iter().filter(|(.., body)| has_spans(body)).peekable();
    assert!(traces.peek().is_some() && traces.all(|(.., body)| contains(body, "ci.run")));
}

#[test]
fn a_resumed_session_does_not_keep_the_tags_of_its_first_run() {
    let sandbox = Sandbox::new("");
    let start = |source: &str| payload("SessionStart", json!({"source": source}));
    hook_with(&sandbox, "claude-code", (STANDARD, "ci.run=1"), &start("startup"));
    sandbox.hook(&start("resume"));
    sandbox.flush();
    let events = sandbox.events();
    let tags: Vec<&str> = events.iter().map(|event| text(event, "resource_attributes")).collect();
    assert_eq!(tags, [r#"{"ci.run":"1"}"#, ""]);
}

#[test]
fn init_keeps_the_shells_tags_for_hooks_that_never_see_them() {
    let backend = Backend::start();
    let sandbox = Sandbox::new("");
    for attributes in ["ci.run=1,first=yes", "ci.run=2", ""] {
        let mut init = sandbox.command(&["init", "--agent", "claude-code", "--loki", &backend.url]);
        feed(init.env(STANDARD, attributes), b"").ok();
        sandbox.free_the_port();
        sandbox.hook(&payload("Notification", json!({})));
        sandbox.flush();
        sandbox.run(&["stop"]).ok();
    }
    let received = backend.received();
    let notes =
        received.loki.select(r#"{service_name="claude-code-hooks"} | event_type="Notification""#);
    let tags =
        notes.iter().map(|note| ["ci_run", "first"].map(|key| note.metadata.get(key).cloned()));
    assert_eq!(json!(tags.collect::<Vec<_>>()), json!([["1", "yes"], ["2", null], [null, null]]));
}

#[test]
fn a_tag_opens_no_stream_and_changes_no_field() {
    let attributes = "service.name=shop,service.instance.id=7,k8s.pod.name=pod-7,outcome=error,\
        session.id=other,...=dots,user=bot,team=ignored,deployment.environment.name=ci,\
        service.namespace=ignored, note = a%2Cb%20c ,url=https://ci.example/run?n=1,broken";
    let (labels, metadata) = entry_with("[identity]\nteam = 'core'\nnamespace = 'own'", attributes);
    assert_eq!(labels.len(), 4, "{labels:?}");
    for (name, value) in [
        ("service_name", "claude-code-hooks"),
        ("service_namespace", "own"),
        ("deployment_environment_name", "ci"),
    ] {
        assert_eq!(labels[name], value);
    }
    for (name, value) in [
        ("tag_service_instance_id", "7"),
        ("tag_k8s_pod_name", "pod-7"),
        ("tag_outcome", "error"),
        ("session_id", "s1"),
        ("user", "bot"),
        ("team", "core"),
        ("note", "a,b c"),
        ("url", "https://ci.example/run?n=1"),
    ] {
        assert_eq!(metadata.get(name).map(String::as_str), Some(value), "{name}: {metadata:?}");
    }
    assert!(!metadata.contains_key("outcome"));
}

#[test]
fn a_secret_in_a_tag_is_redacted_and_a_commit_is_not() {
    let token = format!("ghp_{}", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6");
    let commit = "9fceb02d0ae598e95dc970b74767f19372d61af8";
    let attributes =
        format!("db.password=hunter22,note={token},run.id={token},vcs.ref.head.revision={commit}");
    let (_, metadata) = entry_with("", &attributes);
    for name in ["db_password", "note", "run_id"] {
        assert_eq!(metadata[name], "[REDACTED]");
    }
    assert_eq!(metadata["vcs_ref_head_revision"], commit);
}

#[test]
fn tags_past_the_limit_are_counted() {
    let many: Vec<String> = (0..200).map(|number| format!("n{number:03}=1")).collect();
    let attributes = format!("huge={},{}", "x".repeat(50_000), many.join(","));
    let (_, metadata) = entry_with("", &attributes);
    assert_eq!([&metadata["n031"], &metadata["hooktel_dropped_attributes"]], ["1", "169"]);
}

#[test]
fn init_says_which_tags_it_keeps_and_writes_no_secret() {
    let sandbox = Sandbox::new("");
    let mut init = sandbox.command(&["init", "--agent", "claude-code"]);
    let said = feed(init.env(STANDARD, "ci.run=1,db.password=hunter22"), b"").ok().all();
    assert!(said.contains("tagged with ci.run, db.password"), "{said}");
    assert!(!(said + &sandbox.read("home/config.toml")).contains("hunter22"));
}

#[test]
fn only_the_user_tag_names_a_person() {
    let attributes = "user.email=a@example.com,enduser.id=a@example.com,host.name=a-laptop,\
        user=b@example.com";
    let (_, metadata) = entry_with("", attributes);
    assert!(!metadata.contains_key("user_email") && !metadata.contains_key("host_name"));
    assert_eq!([&metadata["enduser_id"], &metadata["user"]], ["[REDACTED]", "b@example.com"]);
}
