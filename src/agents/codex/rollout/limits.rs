//! Reads how much of a subscription's limits has been used, which Codex repeats after each request.

use super::Reader;
use super::rows::{RateLimits, Window};
use crate::model::event::{Evidence, PlanWindow};
use crate::model::record::EventId;
use crate::model::record::time::{MINUTE, Nanos, SECOND};

fn window_in<'a>(limits: &'a RateLimits, window: &Window, now: Nanos) -> Option<PlanWindow<'a>> {
    // Old versions give the time that is left.
    let resets_at = match window.resets_at.int() {
        Some(seconds) => seconds.checked_mul(SECOND)?,
        None => now.checked_add(window.resets_in_seconds.int()?.checked_mul(SECOND)?)?,
    };
    Some(PlanWindow {
        limit: limits.limit_id.get(),
        length: window.window_minutes.int()?.checked_mul(MINUTE)?,
        used_percent: window.used_percent.float()?,
        resets_at,
    })
}

impl Reader<'_> {
    pub(super) fn plan_limits(&mut self, limits: &RateLimits) {
        let windows = [&limits.primary, &limits.secondary].map(|it| window_in(limits, it, self.at));
        let reported_before = std::mem::take(&mut self.memory.limits_reported);
        for window in windows.into_iter().flatten() {
            let note = window.to_note(self.place());
            let Some(id) = note.event_id.map(EventId::head) else { continue };
            self.memory.limits_reported.push(id);
            if !reported_before.contains(&id) {
                self.evidence.push(Evidence::Derived(note));
            }
        }
    }
}
