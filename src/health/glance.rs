//! Says what is known to be wrong with capture and export, without sending a canary.

use std::time::Duration;

use anyhow::Result;

use super::headline::{Headline, State};
use super::problems::Problem;
use super::setup::Setup;
use super::status::Status;
use super::understanding;
use super::verdict::{self, Receipt};
use crate::store::{Counter, Store, control};
use crate::system::home::Home;

const DAEMONS_PATIENCE: Duration = Duration::from_secs(2);

pub struct Glance {
    /// The worst first.
    pub problems: Vec<Problem>,
    /// Whether any agent has hooks, or any event has arrived.
    pub is_capturing: bool,
}

impl Glance {
    pub fn take(home: &Home, store: &Store) -> Result<Glance> {
        let daemon = control::daemon_state(home, DAEMONS_PATIENCE);
        let Headline { state, message, fix, mut problems, .. } =
            Status::read(home, store, daemon)?.now;
        let agents = Setup::here(home, None).map(|setup| setup.agents_in_use()).unwrap_or_default();
        let of_hooks = agents.iter().map(|agent| agent.receipt(None, false));
        problems.extend(of_hooks.filter(|it| it.state == verdict::State::Failed).map(problem_in));
        let is_capturing = !agents.is_empty() || store.counter(Counter::PayloadsReceived)? > 0;
        // A check that failed mostly has one of the causes above. Having no hooks is no trouble.
        if problems.is_empty() && is_capturing && state == State::Failing {
            problems.push(Problem::new(message, fix.unwrap_or_else(run_doctor)));
        }
        problems.extend(understanding::unread_receipts(store)?.into_iter().map(problem_in));
        Ok(Glance { problems, is_capturing })
    }
}

fn problem_in(receipt: Receipt) -> Problem {
    let message = format!("{}: {}", receipt.name, receipt.evidence);
    Problem::new(message, receipt.fix.unwrap_or_else(run_doctor))
}

fn run_doctor() -> String {
    "run `hooktel doctor`".to_owned()
}
