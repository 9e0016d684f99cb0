//! Finds what holds up capture or export now, and what a backend has lately refused.

use anyhow::Result;
use serde::Serialize;

use crate::model::record::time::{HOUR, Nanos};
use crate::store::control::DaemonState;
use crate::store::{Account, Reply, Risk, Store, Stream};
use crate::system::home::Home;

/// How long a refusal stays in the headline after the backend has accepted data again.
const RECENT: Nanos = HOUR;
const REFUSAL_FIX: &str = "the backend's own words say what it refuses. What it refused is not \
    sent again, and stays in the store";
const EXPIRY_FIX: &str = "raise store.max_size, so that it holds a longer outage";
const SILENCE_FIX: &str =
    "check that the backend runs and that the endpoint and proxy are right; the backlog is kept";

#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    pub message: String,
    pub fix: String,
}

impl Problem {
    fn new(message: impl Into<String>, fix: impl Into<String>) -> Problem {
        Problem { message: message.into(), fix: fix.into() }
    }
}

/// What is known of the pipeline outside the store.
pub struct Surroundings<'a> {
    pub home: &'a Home,
    pub daemon: Option<&'a DaemonState>,
    pub daemon_error: Option<&'a str>,
    pub config_error: Option<&'a str>,
    pub max_size: u64,
}

impl Surroundings<'_> {
    pub(super) fn problems(&self) -> Vec<Problem> {
        let of_daemon = |cause: fn(&DaemonState) -> Option<String>| self.daemon.and_then(cause);
        let causes = [
            (
                of_daemon(|daemon| daemon.store_error.clone()),
                "free some disk space, or mend the store's permissions",
            ),
            (
                of_daemon(|daemon| daemon.port_error.clone()),
                "free the port, or run `hooktel init`, which picks another",
            ),
            (of_daemon(DaemonState::spool_problem), "run `hooktel doctor`, which names the owner"),
            (self.daemon_error.map(str::to_owned), "run `hooktel stop`"),
            (
                self.config_error.map(|error| format!("exports are stopped: {error}")),
                "mend the config",
            ),
        ];
        causes.into_iter().filter_map(|(cause, fix)| Some(Problem::new(cause?, fix))).collect()
    }
}

pub(super) fn loss_to_damage(store: &Store) -> Result<Option<Problem>> {
    Ok(store.standing_loss()?.map(|(salvage, file)| {
        let fix = format!(
            "run `hooktel import` to get back what the transcripts still have, then delete {}",
            file.display()
        );
        Problem::new(salvage.to_string(), fix)
    }))
}

/// What is about to go unsent, or has been left unsent.
pub(super) fn backlogs_in_danger(store: &Store, max_size: u64) -> Result<Vec<Problem>> {
    let risks = store.backlogs_at_risk(max_size)?;
    let mut problems =
        Vec::from_iter(risks.iter().map(|it| Problem::new(it.to_string(), Risk::FIX)));
    for (exporter, count) in store.backlogs_left_behind()? {
        problems.push(Problem::new(
            format!("{exporter} has left the config with {count} of its records unsent"),
            format!("to send them, name an exporter {exporter} again"),
        ));
    }
    Ok(problems)
}

pub(super) struct Exporter {
    pub name: String,
    accounts: Vec<(Stream, Account)>,
}

impl Exporter {
    pub(super) fn read_all(store: &Store) -> Result<Vec<Exporter>> {
        let mut exporters: Vec<Exporter> = Vec::new();
        for (name, stream) in store.streams()? {
            let account = store.account(&name, stream)?.unwrap_or_default();
            match exporters.iter_mut().find(|exporter| exporter.name == name) {
                Some(known) => known.accounts.push((stream, account)),
                None => exporters.push(Exporter { name, accounts: vec![(stream, account)] }),
            }
        }
        Ok(exporters)
    }

    pub(super) fn has_delivered_since(&self, moment: Nanos) -> bool {
        let mut replies = self.accounts.iter().filter_map(|(_, it)| it.last_reply.as_ref());
        replies.any(|reply| reply.ok && reply.time > moment)
    }

    /// One problem for each cause, however many streams it holds up.
    pub(super) fn problems(&self, daemon: Option<&DaemonState>) -> Vec<Problem> {
        let mut causes: Vec<(Problem, Vec<String>)> = Vec::new();
        for (stream, account) in &self.accounts {
            let Some(cause) = self.cause_of(*stream, account, daemon) else { continue };
            match causes.iter_mut().find(|(known, _)| known.message == cause.message) {
                Some((_, streams)) => streams.push(stream.name()),
                None => causes.push((cause, vec![stream.name()])),
            }
        }
        let named = |(cause, streams): (Problem, Vec<String>)| Problem {
            message: format!("{} {}: {}", self.name, streams.join(", "), cause.message),
            ..cause
        };
        causes.into_iter().map(named).collect()
    }

    fn cause_of(
        &self,
        stream: Stream,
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
            Some(daemon) if daemon.unanswered.contains(&(self.name.clone(), stream.name())) => {
                Some(Problem::new("the backend has not answered yet", SILENCE_FIX))
            }
            None if account.pending > 0 => {
                Some(Problem::new("data waits, and no daemon sends it", "run `hooktel flush`"))
            }
            _ => None,
        }
    }

    pub(super) fn recent_loss(&self, store: &Store, now: Nanos) -> Result<Option<Problem>> {
        let mut refusals = store.refusals(&self.name)?;
        refusals.retain(|refusal| now - refusal.time < RECENT);
        let Some(latest) = refusals.first() else { return Ok(None) };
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
        for (stream, _) in self.accounts.iter().filter(|(_, account)| is_unproven(account)) {
            message += &format!("; it has accepted no {} since", stream.name());
        }
        let fix = if latest.is_expiry() { EXPIRY_FIX } else { REFUSAL_FIX };
        Ok(Some(Problem::new(message, fix)))
    }
}
