//! Reads what Claude Code gives its status line, which is the only place where it tells a plan's
//! limits.

use serde_json::Value;

use crate::agents::kit::status::{Origin, Status, Window, amount};
use crate::enrich::json::Lenient;
use crate::model::record::time::{self, DAY, HOUR, Nanos, SECOND};

const WINDOWS: [(&str, Nanos); 2] = [("five_hour", 5 * HOUR), ("seven_day", 7 * DAY)];

pub fn read(input: &Value) -> Status {
    let cache = &input["prompt_cache"];
    let cache_expires_at = moment(cache, "expires_at");
    let cache_lifetime = cache.text("ttl").and_then(|it| humantime::parse_duration(it).ok());
    let answered_at = cache_expires_at.zip(cache_lifetime).map(|(end, it)| end - time::span(it));
    let window = |(key, length)| {
        let window = &input["rate_limits"][key];
        let used_percent = amount(&window["used_percentage"])?;
        Some(Window { length, used_percent, resets_at: moment(window, "resets_at")? })
    };
    Status {
        origin: Origin {
            session_id: input.path("session_id").map(str::to_owned),
            folder: input.path("cwd").map(str::to_owned),
            launched_in: input["workspace"].path("project_dir").map(str::to_owned),
        },
        cost_usd: amount(&input["cost"]["total_cost_usd"]),
        context_percent: amount(&input["context_window"]["used_percentage"]),
        cache_expires_at,
        answered_at: answered_at.and_then(time::plausible),
        windows: WINDOWS.into_iter().filter_map(window).collect(),
    }
}

fn moment(object: &Value, key: &str) -> Option<Nanos> {
    time::plausible(object.int(key)?.checked_mul(SECOND)?)
}
