//! Tells whether the user has reviewed a hook.

use serde_json::{Value, json};

use crate::agents::kit::install::hook_groups::Found;
use crate::enrich::json::Lenient;

fn snake_case(event: &str) -> String {
    let spaced: String = event
        .chars()
        .flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase()))
        .collect();
    spaced.trim_start_matches('_').to_owned()
}

/// The hook's entry under `[hooks.state]`.
pub fn state<'a>(config: &'a Value, found: &Found) -> &'a Value {
    let entry = |file: &std::path::Path| {
        let key = format!(
            "{}:{}:{}:{}",
            file.display(),
            snake_case(&found.hook.event),
            found.position.0,
            found.position.1
        );
        config["hooks"]["state"].get(key)
    };
    entry(&found.hook.file)
        .or_else(|| entry(&found.hook.file.canonicalize().ok()?))
        .unwrap_or(&Value::Null)
}

/// Whether the trust on record is for the hook as it is now. A hash that we cannot recompute gets
/// the benefit of the doubt.
pub fn covers(state: &Value, found: &Found) -> bool {
    let Some(trusted) = state.text("trusted_hash") else { return false };
    let as_init_writes_it = !found.has_matcher
        && found.handler.as_object().is_some_and(|handler| handler.len() == 3)
        && found.handler["timeout"].is_u64();
    let Some(trusted) =
        trusted.strip_prefix("sha256:").filter(|hash| as_init_writes_it && hash.len() == 64)
    else {
        return true;
    };
    let handler = json!({"async": false, "command": found.line, "timeout": found.handler["timeout"], "type": "command"});
    let identity = json!({"event_name": snake_case(&found.hook.event), "hooks": [handler]});
    hex::encode(ring::digest::digest(&ring::digest::SHA256, identity.to_string().as_bytes()))
        == trusted
}
