//! A price that is added later reaches what is already stored.

use crate::support::backend::Backend;
use crate::support::*;

fn costs(sandbox: &Sandbox) -> Value {
    let total = sandbox.run(&["report", "--json"]).json()["total"].take();
    let run = sandbox.run(&["report", "--session", "last", "--json"]).json();
    let (url, token) = sandbox.serve();
    let page = http(&format!("{url}/api/overview?token={token}"), &[], None).json();
    json!({
        "report": [total["cost_usd"], total["unpriced_requests"]],
        "request": of_type(&sandbox.events(), "ModelRequest")[0]["cost_usd"],
        "turn": run["slowest_turns"][0]["cost_usd"],
        "page": page["total"]["cost_usd"],
    })
}

#[test]
fn a_new_price_reaches_stored_requests_in_local_answers_only() {
    let backend = Backend::start();
    let sandbox = Sandbox::new("");
    let usage = json!({"input_tokens": 1000, "output_tokens": 100});
    let request = json!({"model": "house-blend", "status": "completed", "token_usage": usage});
    for (event, more) in
        [("UserPromptSubmit", json!({})), ("PostModelRequest", request), ("Stop", json!({}))]
    {
        sandbox.hook_bytes("codex", payload(event, more).to_string());
    }
    sandbox.finish();
    assert_eq!(
        costs(&sandbox),
        json!({"report": [null, 1], "request": null, "turn": null, "page": null})
    );
    assert!(sandbox.run(&["report"]).out().contains("The cost lacks 1 model request"));

    sandbox.configure(&format!(
        "[prices]\nhouse-blend = {{ input = 2, output = 10 }}\n\
         [export.main]\nendpoint = '{}/otlp'\nbackfill = true",
        backend.url
    ));
    sandbox.flush();
    assert_eq!(
        costs(&sandbox),
        json!({"report": [0.003, 0], "request": 0.003, "turn": 0.003, "page": 0.003})
    );
    assert!(of_type(&backend.records(), "ModelRequest")[0]["cost_usd"].is_null());
}
