//! Reads how much of a subscription's limits has been used, which Codex repeats after each request.

use serde_json::Value;

use super::Reader;
use crate::enrich::json::Lenient;
use crate::model::event::{Evidence, PlanWindow};
use crate::model::record::EventId;
use crate::model::record::time::{MINUTE, Nanos, SECOND};

fn window_in<'a>(limits: &'a Value, key: &str, now: Nanos) -> Option<PlanWindow<'a>> {
    let window = &limits[key];
    // Old versions give the time that is left.
    let resets_at = match window.int("resets_at") {
        Some(seconds) => seconds.checked_mul(SECOND)?,
        None => now.checked_add(window.int("resets_in_seconds")?.checked_mul(SECOND)?)?,
    };
    Some(PlanWindow {
        limit: limits.text("limit_id"),
        length: window.int("window_minutes")?.checked_mul(MINUTE)?,
        used_percent: window["used_percent"].as_f64()?,
        resets_at,
    })
}

impl Reader<'_> {
    pub(super) fn plan_limits(&mut self, limits: &Value) {
        let windows = ["primary", "secondary"].map(|key| window_in(limits, key, self.at));
        let reported_before = std::mem::take(&mut self.memory.limits_reported);
        for window in windows.into_iter().flatten() {
            let record = window.to_record(self.place());
            let Some(id) = record.event_id().map(EventId::head) else { continue };
            self.memory.limits_reported.push(id);
            if !reported_before.contains(&id) {
                self.evidence.push(Evidence::Derived(record));
            }
        }
    }
}
