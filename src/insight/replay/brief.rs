//! Retells a session in few tokens, for a model: a line for each step, and only the main totals.

use schemars::JsonSchema;
use serde::Serialize;

use super::retelling::{Retelling, Whereabouts};
use super::steps::{Step, StepKind};
use crate::insight::fate::Doubt;
use crate::insight::words::{money, start_of};
use crate::model::record::Fate;
use crate::model::record::time::{self, spoken};

/// The most characters of a prompt or a reply, and of any other text.
const MAX_SAID: usize = 500;
const MAX_LINE: usize = 100;

#[derive(Serialize, JsonSchema)]
pub struct Brief {
    pub session_id: String,
    pub agent_tool: String,
    pub project: Option<String>,
    pub git_branch: Option<String>,
    /// Captured text.
    pub title: Option<String>,
    pub state: String,
    pub first_time: String,
    pub last_time: String,
    pub prompts: usize,
    pub calls: u64,
    pub failures: u64,
    pub cost_usd: Option<f64>,
    /// Some requests have no price, so more was spent than `cost_usd` says.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cost_partial: bool,
    #[serde(flatten)]
    pub whereabouts: Whereabouts,
    /// Captured text: a line for each step, with its time of day in UTC. A call has its outcome
    /// unless that is `ok`. A text that was cut ends in "…".
    pub steps: Vec<String>,
    /// Captured text: the paths that it edited, the most changed first.
    pub files: Vec<String>,
    pub commits: Vec<String>,
    pub pull_requests: Vec<i64>,
    /// What became of its lines.
    pub fate: Fate,
    /// Why that is `unknown`.
    pub doubt: Option<Doubt>,
    pub landed_share: Option<f64>,
    /// The default branch's commits that have its lines.
    pub landed_in: Vec<String>,
}

impl From<Retelling> for Brief {
    fn from(Retelling { replay, whereabouts }: Retelling) -> Brief {
        let (session, changes, code) = (replay.session, replay.changes, replay.code);
        let landings = code.commits.iter().filter(|it| it.on_default_branch);
        Brief {
            session_id: session.session_id,
            agent_tool: session.agent_tool,
            project: session.project,
            git_branch: session.git_branch,
            title: session.title,
            state: session.state,
            first_time: session.first_time,
            last_time: session.last_time,
            prompts: session.prompts,
            calls: session.figures.calls,
            failures: session.figures.failures,
            cost_usd: session.figures.cost_usd,
            cost_partial: session.figures.is_cost_partial(),
            whereabouts,
            steps: replay.steps.iter().map(line_of).collect(),
            files: changes.files.into_iter().map(|file| file.path).collect(),
            commits: changes.commits.into_iter().map(|it| it.commit).collect(),
            pull_requests: changes.pull_requests,
            fate: code.fate,
            doubt: code.doubt,
            landed_share: code.landed_share,
            landed_in: landings.map(|it| it.short_hash().to_owned()).collect(),
        }
    }
}

fn line_of(step: &Step) -> String {
    let kind = <&str>::from(step.kind).to_owned();
    let is_slow = |millis: &i64| *millis * time::MILLI >= 10 * time::SECOND;
    let facts = [
        step.time.get("2026-01-01T".len().."2026-01-01T00:00".len()).map(str::to_owned),
        step.in_subagent.as_ref().map(|name| format!("[{name}]")),
        (step.kind != StepKind::Call).then_some(kind),
        step.name.clone(),
        match step.outcome.as_deref() {
            Some("ok") => None,
            None if step.kind == StepKind::Call => Some("open".to_owned()),
            _ => step.outcome.clone(),
        },
        step.duration_ms.filter(is_slow).map(spoken),
        step.wait_ms.filter(is_slow).map(|millis| format!("waited {}", spoken(millis))),
        step.cost_usd.map(money),
        step.check.as_ref().zip(step.check_outcome.as_ref()).map(|(it, how)| format!("{it}={how}")),
        step.turn_check.as_ref().map(|word| format!("checks={word}")),
        step.fate.filter(|it| *it != Fate::NoCode).map(|it| format!("fate={}", <&str>::from(it))),
        step.risk.as_ref().map(|risks| format!("risk={risks}")),
    ];
    let mut line = Vec::from_iter(facts.into_iter().flatten()).join(" ");
    let said = step.text.as_deref().map(|text| start_of(text, MAX_SAID));
    if let Some(text) = said.or_else(|| step.summary.as_deref().map(|it| start_of(it, MAX_LINE))) {
        line += &format!(": {text}");
    }
    if let Some(cause) = step.error.as_ref().or(step.error_type.as_ref()) {
        line += &format!(" → {cause}");
    }
    line
}
