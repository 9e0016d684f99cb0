//! Defines what an agent tells its status line, in terms that all agents share.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::event::{Learned, Note, PlanWindow};
use crate::model::record::time::{self, Nanos};

/// What one redraw is given. Whatever the agent does not say is absent.
#[derive(Debug, Default)]
pub struct Status {
    pub origin: Origin,
    /// The agent's own estimate for the session.
    pub cost_usd: Option<f64>,
    pub context_percent: Option<f64>,
    pub cache_expires_at: Option<Nanos>,
    /// When the model last answered. An idle session keeps repeating the limits of that moment.
    pub answered_at: Option<Nanos>,
    pub windows: Vec<Window>,
}

/// What the capture rules judge a session by.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Origin {
    pub session_id: Option<String>,
    pub folder: Option<String>,
    pub launched_in: Option<String>,
}

/// One of the periods in which a plan allows so much work.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Window {
    pub length: Nanos,
    pub used_percent: f64,
    pub resets_at: Nanos,
}

impl From<Window> for PlanWindow<'_> {
    fn from(Window { length, used_percent, resets_at }: Window) -> Self {
        PlanWindow { limit: None, length, used_percent, resets_at }
    }
}

/// The payload that a status line hands over. Each becomes one `PlanLimit`.
#[derive(Debug, Serialize, Deserialize)]
pub struct LimitReport {
    pub origin: Origin,
    pub window: Window,
    pub true_at: Nanos,
}

impl LimitReport {
    /// `arrived` has the payload's id, source and agent.
    pub fn to_note(&self, arrived: Note) -> Note {
        let Note { event_id, source, mut place, .. } = arrived;
        place.time = time::plausible(self.true_at).unwrap_or(place.time);
        place.session.update(self.origin.session_id.as_deref());
        Note { event_id, source, ..PlanWindow::from(self.window).to_note(&place) }
    }
}

/// A number that can be a cost or a percentage.
pub fn amount(value: &Value) -> Option<f64> {
    value.as_f64().filter(|amount| (0.0..1e6).contains(amount))
}
