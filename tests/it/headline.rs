//! The state now, which `status` leads with.

use crate::support::backend::Behaviour;
use crate::support::*;
use crate::verdicts::{DOCTOR, SETTINGS, WHOLE_RUN, edit, expect, play, wired};

/// Waits until `status` gives a state, and returns its headline and its last verdict.
fn headline(sandbox: &Sandbox, state: &str) -> (String, Value) {
    eventually(state, || sandbox.status()["now"]["state"] == state);
    let status = sandbox.status();
    assert!(sandbox.run(&["status"]).out().starts_with(&format!("Now          {state}: ")));
    (status["now"].to_string(), status["last_verdict"]["verdict"].clone())
}

#[test]
fn the_state_now_outweighs_a_check_that_passed() {
    for (behaviour, cause, fix) in [
        (Behaviour::status(401, "bad token"), "HTTP 401: bad token", "check the token"),
        (Behaviour::Hang, "default logs", "check that the backend runs"),
        (Behaviour::status(400, "no such tenant"), "HTTP 400: no such tenant", "not sent again"),
    ] {
        let (sandbox, backend) = wired();
        headline(&sandbox, "unchecked");
        expect(&sandbox, DOCTOR, "healthy", "");
        assert_eq!(headline(&sandbox, "healthy").1, "healthy");
        backend.always(behaviour);
        play(&sandbox, WHOLE_RUN);
        let (now, last_verdict) = headline(&sandbox, "failing");
        assert!(now.contains(cause) && now.contains(fix), "{now}");
        assert_eq!(last_verdict, "stale");
    }
}

#[test]
fn a_recovery_outweighs_a_check_that_failed_and_a_refusal_is_remembered() {
    let (sandbox, backend) = wired();
    backend.always(Behaviour::status(401, "bad token"));
    expect(&sandbox, DOCTOR, "delivery_failed_hidden", "");
    assert_eq!(headline(&sandbox, "failing").1, "delivery_failed_hidden");
    backend.always(Behaviour::Accept);
    sandbox.flush();
    let (now, last_verdict) = headline(&sandbox, "unchecked");
    assert!(now.contains("has recovered") && last_verdict == "stale", "{now}");

    backend.always(Behaviour::status(400, "no such tenant"));
    play(&sandbox, WHOLE_RUN);
    headline(&sandbox, "failing");
    backend.always(Behaviour::Accept);
    expect(&sandbox, DOCTOR, "healthy", "");
    let (now, _) = headline(&sandbox, "degraded");
    assert!(now.contains("no such tenant"), "{now}");
}

#[test]
fn a_check_stops_counting_when_the_hooks_or_the_config_change() {
    let (sandbox, _backend) = wired();
    expect(&sandbox, DOCTOR, "healthy", "");
    edit(&sandbox, SETTINGS, "\"hooks\": {", "\"model\": \"opus\", \"hooks\": {");
    headline(&sandbox, "healthy");
    let wired_settings = sandbox.read(SETTINGS);
    sandbox.write(SETTINGS, "{}");
    assert!(headline(&sandbox, "unchecked").0.contains("have changed"));
    expect(&sandbox, DOCTOR, "manifest_drift", "");
    headline(&sandbox, "failing");
    sandbox.write(SETTINGS, wired_settings);
    headline(&sandbox, "unchecked");
    expect(&sandbox, DOCTOR, "healthy", "");
    edit(&sandbox, "home/config.toml", "/otlp", "/elsewhere");
    assert_eq!(sandbox.status()["last_verdict"]["verdict"], "stale");
}
