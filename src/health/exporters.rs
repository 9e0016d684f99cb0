//! Reads each exporter's accounts, and finds what holds it up now and what it has lately lost.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::problems::Problem;
use crate::model::record::Content;
use crate::model::record::time::{HOUR, Nanos};
use crate::store::control::DaemonState;
use crate::store::{Account, Refusal, Reply, Store};
use crate::system::config::Config;

const SHOWN_REFUSALS: usize = 5;
/// How long a refusal stays in the headline after the backend has accepted data again.
const RECENT: Nanos = HOUR;
const REFUSAL_FIX: &str = "the backend's own words say what it refuses. What it refused is not \
    sent again, and stays in the store";
const EXPIRY_FIX: &str = "raise store.max_size, so that it holds a longer outage";
const SILENCE_FIX: &str =
    "check that the backend runs and that the endpoint and proxy are right; the backlog is kept";

#[derive(Default, Serialize)]
pub struct Exporter {
    #[serde(skip)]
    name: String,
    pub endpoint: Option<String>,
    pub content: Option<Content>,
    /// It has none until a daemon has started it.
    pub streams: BTreeMap<String, Account>,
    /// The latest few, of the `kept_refusals` that the store remembers.
    pub refusals: Vec<Refusal>,
    pub kept_refusals: usize,
    #[serde(skip)]
    pub all_refusals: Vec<Refusal>,
}

/// Every exporter that the config or the store knows, by its name.
pub type Exporters = BTreeMap<String, Exporter>;

pub fn read_all(store: &Store, config: &Config) -> Result<Exporters> {
    let mut exporters = Exporters::new();
    for (name, stream) in store.streams()? {
        let account = store.account(&name, stream)?.unwrap_or_default();
        exporters.entry(name).or_default().streams.insert(stream.name(), account);
    }
    for (name, exporter) in &mut exporters {
        exporter.name.clone_from(name);
        exporter.all_refusals = store.refusals(name)?;
        exporter.refusals = exporter.all_refusals.iter().take(SHOWN_REFUSALS).cloned().collect();
        exporter.kept_refusals = exporter.all_refusals.len();
    }
    for (name, settings) in &config.export {
        let unstarted = || Exporter { name: name.clone(), ..Exporter::default() };
        let exporter = exporters.entry(name.clone()).or_insert_with(unstarted);
        exporter.endpoint = Some(settings.endpoint.to_string());
        exporter.content = Some(settings.content);
    }
    Ok(exporters)
}

impl Exporter {
    pub(super) fn has_delivered_since(&self, moment: Nanos) -> bool {
        let mut replies = self.streams.values().filter_map(|it| it.last_reply.as_ref());
        replies.any(|reply| reply.ok && reply.time > moment)
    }

    /// One problem for each cause, however many streams it holds up.
    pub(super) fn problems(&self, daemon: Option<&DaemonState>) -> Vec<Problem> {
        let mut causes: Vec<(Problem, Vec<&str>)> = Vec::new();
        for (stream, account) in &self.streams {
            let Some(cause) = self.cause_of(stream, account, daemon) else { continue };
            match causes.iter_mut().find(|(known, _)| known.message == cause.message) {
                Some((_, streams)) => streams.push(stream),
                None => causes.push((cause, vec![stream])),
            }
        }
        let named = |(cause, streams): (Problem, Vec<&str>)| Problem {
            message: format!("{} {}: {}", self.name, streams.join(", "), cause.message),
            ..cause
        };
        causes.into_iter().map(named).collect()
    }

    fn cause_of(
        &self,
        stream: &str,
        account: &Account,
        daemon: Option<&DaemonState>,
    ) -> Option<Problem> {
        // A refusal is final, so nothing waits behind it, and only later data can show a recovery.
        let still_holds =
            |reply: &&Reply| account.pending > 0 || !self.has_delivered_since(reply.time);
        let failure = account.last_reply.as_ref().filter(|reply| !reply.ok);
        if let Some(reply) = failure.filter(still_holds) {
            return Some(Problem::new(&reply.message, reply.fix.as_deref().unwrap_or(REFUSAL_FIX)));
        }
        match daemon {
            Some(daemon) if daemon.unanswered.contains(&(self.name.clone(), stream.to_owned())) => {
                Some(Problem::new("the backend has not answered yet", SILENCE_FIX))
            }
            None if account.pending > 0 => {
                Some(Problem::new("data waits, and no daemon sends it", "run `hooktel flush`"))
            }
            _ => None,
        }
    }

    pub(super) fn recent_loss(&self, now: Nanos) -> Option<Problem> {
        let refusals = Vec::from_iter(self.all_refusals.iter().filter(|it| now - it.time < RECENT));
        let latest = refusals.first()?;
        let how_often = match refusals.len() {
            1 => "once".to_owned(),
            times => format!("{times} times"),
        };
        let mut message = format!(
            "{} lost data {how_often} in the last hour; the latest was {}: {}",
            self.name, latest.stream, latest.message
        );
        // A check sends only logs, so it cannot show that the other signals pass again.
        let is_unproven = |account: &Account| account.last_reply.as_ref().is_some_and(|it| !it.ok);
        for (stream, _) in self.streams.iter().filter(|(_, account)| is_unproven(account)) {
            message += &format!("; it has accepted no {stream} since");
        }
        let fix = if latest.is_expiry() { EXPIRY_FIX } else { REFUSAL_FIX };
        Some(Problem::new(message, fix))
    }
}
