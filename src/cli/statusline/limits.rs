//! Hands the plan's limits that a status line was given over to the daemon.

use anyhow::Result;

use crate::agents::Agent;
use crate::agents::kit::status::{LimitReport, Status};
use crate::model::event::PlanWindow;
use crate::model::record::EventId;
use crate::model::record::time::Nanos;
use crate::spool::{Change, Changes, FORMAT, Header, Spool, hook};
use crate::system::home::Home;

/// Hands over each window that has changed since this session last did. Sessions are told apart
/// because the capture rules may leave one out. What fails is tried again at the next redraw.
pub fn hand_over(home: &Home, agent: &Agent, status: &Status, now: Nanos) -> Result<()> {
    if status.windows.is_empty() {
        return Ok(());
    }
    let spool = Spool::of(home);
    let mut changes = Changes::of(&spool)?;
    let header =
        Header { format: FORMAT, agent: agent.flag.into(), is_limit: true, ..Header::default() };
    let session_id = status.origin.session_id.as_deref().unwrap_or_default();
    let mut has_news = false;
    for &window in &status.windows {
        let subject = format!("{} {session_id} {}", agent.flag, window.length);
        let value = PlanWindow::from(window).key();
        let true_at = match changes.compare(&subject, &value) {
            Change::None => continue,
            // Its session may have been idle for long, and must not outdo a newer report.
            Change::First => status.answered_at.map_or(now, |answered| answered.min(now)),
            Change::Later => now,
        };
        let report = LimitReport { origin: status.origin.clone(), window, true_at };
        spool.put(EventId::fresh(now), &header, &serde_json::to_vec(&report)?)?;
        has_news = true;
        changes.remember(&subject, &value)?;
    }
    if has_news {
        hook::call_daemon(home);
    }
    Ok(())
}
