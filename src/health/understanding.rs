//! Says where hooktel may no longer understand an agent, from the checks of its sessions.
//!
//! These are warnings and change no verdict: every event still arrives, but a number may be off.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::verdict::{Boundary, Check, Receipt};
use crate::agents;
use crate::model::record::time::{self, DAY, Nanos};
use crate::store::{SavedCheck, SessionName, Store, UnreadPlace};

/// `doctor` speaks of the present, so it leaves out the sessions that were checked before this.
const RECENT: Nanos = 7 * DAY;
const UPGRADE: &str =
    "upgrade hooktel and run `hooktel import`; if that does not help, report these words";

/// The checks of all sessions of one version of an agent.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Understanding {
    pub agent_tool: String,
    pub agent_version: Option<String>,
    /// How many rows and payloads had each shape that hooktel does not know.
    pub unknown_shapes: BTreeMap<String, i64>,
    /// The sessions in which the agent wrote a total of its own, and those that differ from it.
    pub sessions_with_totals: i64,
    pub sessions_that_disagree: i64,
    /// The tokens of those that differ, by the agent and by hooktel.
    pub tokens_stated: i64,
    pub tokens_counted: i64,
    pub turns_without_requests: i64,
}

impl Understanding {
    fn of(checks: impl IntoIterator<Item = SavedCheck>) -> Vec<Understanding> {
        let mut by_version: BTreeMap<_, Understanding> = BTreeMap::new();
        for SavedCheck { agent_tool, check, .. } in checks {
            let key = (agent_tool.clone(), check.agent_version.clone());
            let sum = by_version.entry(key).or_insert_with(|| Understanding {
                agent_tool,
                agent_version: check.agent_version,
                ..Understanding::default()
            });
            for (shape, count) in check.unknown_shapes {
                *sum.unknown_shapes.entry(shape).or_default() += count;
            }
            sum.turns_without_requests += check.turns_without_requests;
            sum.sessions_with_totals += i64::from(check.totals.is_some());
            if let Some(totals) = check.totals.filter(|totals| !totals.agree()) {
                sum.sessions_that_disagree += 1;
                sum.tokens_stated += totals.stated;
                sum.tokens_counted += totals.counted;
            }
        }
        by_version.into_values().collect()
    }

    pub fn read(store: &Store) -> Result<Vec<Understanding>> {
        Ok(Understanding::of(store.checks()?))
    }

    /// The agent and its version, as people say it.
    pub fn subject(&self) -> String {
        match &self.agent_version {
            Some(version) => format!("{} {version}", self.agent_tool),
            None => self.agent_tool.clone(),
        }
    }

    /// What looks wrong, each with its fix.
    pub fn warnings(&self) -> Vec<(String, String)> {
        let mut warnings = Vec::new();
        if self.turns_without_requests > 0 {
            warnings.push((
                format!(
                    "turns with calls but no model requests, so with no tokens or cost: {}",
                    self.turns_without_requests
                ),
                self.fix_for_turns_without_requests().to_owned(),
            ));
        }
        if self.sessions_that_disagree > 0 {
            warnings.push((
                format!(
                    "sessions that disagree with the agent's own totals: {} of {}, with {} tokens where it counts {}",
                    self.sessions_that_disagree, self.sessions_with_totals, self.tokens_counted, self.tokens_stated
                ),
                self.fix_for_missing_requests(),
            ));
        }
        if !self.unknown_shapes.is_empty() {
            let shapes: Vec<String> = self
                .unknown_shapes
                .iter()
                .map(|(shape, count)| format!("{shape} ({count})"))
                .collect();
            warnings.push((format!("unknown shapes: {}", shapes.join(", ")), UPGRADE.to_owned()));
        }
        warnings
    }

    fn fix_for_turns_without_requests(&self) -> &'static str {
        let known = agents::named(&self.agent_tool).and_then(|agent| agent.why_no_requests);
        known.unwrap_or(
            "let the daemon read the agent's transcripts, or run `hooktel init --native gateway`; \
             then `hooktel import` fills these in",
        )
    }

    fn fix_for_missing_requests(&self) -> String {
        let history = agents::named(&self.agent_tool).and_then(|agent| agent.history.as_ref());
        let known = history.and_then(|history| history.missing_requests);
        let example = known.map(|lacks| format!(", such as {lacks}")).unwrap_or_default();
        format!(
            "a transcript lacks some requests{example}; `hooktel init --native gateway` captures them"
        )
    }

    fn receipt(&self) -> Option<Receipt> {
        let (evidence, fixes): (Vec<String>, Vec<String>) = self.warnings().into_iter().unzip();
        let name = format!("understood: {}", self.subject());
        let check = Check(Boundary::Coverage, &name, "");
        (!evidence.is_empty()).then(|| check.unproven(evidence.join("; "), Some(fixes.join("; "))))
    }
}

/// What gives cause for doubt in recent sessions and in the latest import.
pub fn receipts(store: &Store) -> Result<Vec<Receipt>> {
    let mut receipts = recent_receipts(store)?;
    receipts.extend(unread_receipts(store)?);
    Ok(receipts)
}

/// A receipt for each version of an agent whose recent sessions give cause for doubt.
fn recent_receipts(store: &Store) -> Result<Vec<Receipt>> {
    let since = time::now() - RECENT;
    let recent = store.checks()?.into_iter().filter(|saved| saved.saved_at >= since);
    Ok(Understanding::of(recent).iter().filter_map(Understanding::receipt).collect())
}

/// A receipt for each history that the latest import had to pass over.
pub(super) fn unread_receipts(store: &Store) -> Result<Vec<Receipt>> {
    let receipt_of = |unread: &UnreadPlace| {
        let name = format!("history: {}", unread.agent_tool);
        let fix = unread.trouble.fix().to_owned();
        Check(Boundary::Coverage, &name, "").unproven(unread.to_string(), Some(fix))
    };
    let unread = store.unread_places()?;
    Ok(unread.iter().filter(|it| !it.trouble.is_of_a_row()).map(receipt_of).collect())
}

/// A receipt for one session, if it gives cause for doubt.
pub fn session_receipt(store: &Store, session: &SessionName) -> Result<Option<Receipt>> {
    Ok(Understanding::of(store.check_of(session)?).first().and_then(Understanding::receipt))
}
