//! Defines a notice. Its JSON is what the user's command reads.

use serde::Serialize;

use super::ledger::Occasion;
use crate::insight::sessions::{Session, Wait};
use crate::model::record::Content;
use crate::model::record::time::{MINUTE, Nanos};
use crate::store::SessionName;

/// What should have been told longer ago than this is history, such as a backlog in the spool, or
/// what happened before notifications were switched on.
pub const NEWS_AGE: Nanos = 5 * MINUTE;

#[derive(Serialize)]
pub struct Notice {
    #[serde(flatten)]
    pub about: About,
    pub title: String,
    pub message: String,
    #[serde(flatten)]
    pub session: Option<SessionFacts>,
    #[serde(skip)]
    pub occasion: Occasion,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum About {
    Permission {
        since: String,
        waits_for: Wait,
    },
    Question {
        since: String,
        waits_for: Wait,
    },
    Prompt {
        since: String,
    },
    DailyBudget(Spend),
    SessionBudget(Spend),
    PlanLimit {
        level: Level,
        agent_tool: String,
        used_percent: i64,
        window_ms: i64,
        resets_at: String,
    },
}

#[derive(Clone, Copy, Serialize)]
pub struct Spend {
    pub level: Level,
    pub cost_usd: f64,
    pub budget_usd: f64,
}

#[derive(Clone, Copy, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Near,
    Passed,
}

#[derive(Serialize)]
pub struct SessionFacts {
    pub session_id: String,
    pub short_id: String,
    pub agent_tool: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git_branch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_title: Option<String>,
}

impl SessionFacts {
    /// The store can still have text from before its level was lowered.
    pub fn of(session: Session, level: Content) -> SessionFacts {
        SessionFacts {
            session_id: session.session_id,
            short_id: session.short_id,
            agent_tool: session.agent_tool,
            project: session.project,
            git_branch: session.git_branch,
            session_title: session.title.filter(|_| level > Content::Metadata),
        }
    }

    /// Its agent, and where that works.
    pub fn worker(&self) -> String {
        match &self.project {
            Some(project) => format!("{} in {project}", self.agent_tool),
            None => self.agent_tool.clone(),
        }
    }
}

impl Notice {
    /// The session whose wait it tells of.
    pub fn waiting_session(&self) -> Option<SessionName> {
        let is_wait = matches!(
            self.about,
            About::Permission { .. } | About::Question { .. } | About::Prompt { .. }
        );
        self.session.as_ref().filter(|_| is_wait).map(|session| SessionName {
            session_id: session.session_id.clone(),
            agent_tool: session.agent_tool.clone(),
        })
    }
}
