//! Whether the user has reviewed a hook. hooktel only reads this: trusting a hook is the user's decision.

use serde_json::{Value, json};

use crate::agents::json::Lenient;
use crate::agents::settings::hooks::Installed;

fn snake_case(event: &str) -> String {
    let spaced: String = event
        .chars()
        .flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase()))
        .collect();
    spaced.trim_start_matches('_').to_owned()
}

/// The hook's entry under `[hooks.state]`.
pub fn state<'a>(config: &'a Value, hook: &Installed) -> &'a Value {
    let entry = |file: &std::path::Path| {
        let key = format!(
            "{}:{}:{}:{}",
            file.display(),
            snake_case(&hook.event),
            hook.position.0,
            hook.position.1
        );
        config["hooks"]["state"].get(key)
    };
    entry(&hook.file).or_else(|| entry(&hook.file.canonicalize().ok()?)).unwrap_or(&Value::Null)
}

/// Whether the trust on record is for the hook as it is now. A hash that we cannot recompute gets the benefit of the doubt.
pub fn covers(state: &Value, hook: &Installed) -> bool {
    let Some(trusted) = state.text("trusted_hash") else { return false };
    let as_init_writes_it = hook.matcher.is_none()
        && hook.handler.as_object().is_some_and(|handler| handler.len() == 3)
        && hook.handler["timeout"].is_u64();
    let Some(trusted) =
        trusted.strip_prefix("sha256:").filter(|hash| as_init_writes_it && hash.len() == 64)
    else {
        return true;
    };
    let handler = json!({"async": false, "command": hook.command, "timeout": hook.handler["timeout"], "type": "command"});
    let identity = json!({"event_name": snake_case(&hook.event), "hooks": [handler]});
    hex::encode(ring::digest::digest(&ring::digest::SHA256, identity.to_string().as_bytes()))
        == trusted
}
