//! Finds what holds up the daemon now, and what the store has lost or is about to lose.

use anyhow::Result;
use serde::Serialize;

use crate::store::control::DaemonState;
use crate::store::{Risk, Store};
use crate::system::home::Home;

#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct Problem {
    pub message: String,
    pub fix: String,
}

impl Problem {
    pub(super) fn new(message: impl Into<String>, fix: impl Into<String>) -> Problem {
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

    pub(super) fn failed_notifier(&self) -> Option<Problem> {
        let error = self.daemon?.notifier_error.as_ref()?;
        Some(Problem::new(error, "mend that program, or [notifications] in the config"))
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
