//! Runs the command `flush`, which waits until all that has been captured is stored and exported.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::Args;
use serde_json::json;

use super::output;
use crate::control::{self, DaemonState, POLL, Request};
use crate::home::Home;
use crate::store::{Account, Store, Stream};

const DAEMON_CHECK_EVERY: Duration = Duration::from_millis(500);

#[derive(Args)]
#[command(
    after_help = "Examples:\n  hooktel flush\n  hooktel flush --final --timeout 2m    As the last step of a CI job"
)]
pub struct Flush {
    /// Give up after this long
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Also close open calls and turns, as abandoned
    #[arg(long = "final")]
    close_open_calls: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// How far one exporter has to get in one stream.
struct Goal {
    exporter: String,
    stream: Stream,
    last_id: i64,
    account_at_start: Account,
}

impl Goal {
    fn all(store: &Store) -> Result<Vec<Goal>> {
        let mut goals = Vec::new();
        for (exporter, stream) in store.streams()? {
            let account_at_start = store.account(&exporter, stream)?.unwrap_or_default();
            goals.push(Goal { exporter, stream, last_id: store.end_of(stream)?, account_at_start });
        }
        Ok(goals)
    }

    fn is_ahead(&self, store: &Store) -> bool {
        let position = store.position(&self.exporter, self.stream);
        position.is_ok_and(|position| position < Some(self.last_id))
    }

    fn describe_waiting(&self, account: &Account) -> Option<String> {
        if account.position >= self.last_id {
            return None;
        }
        let cause = match account.last_reply.as_ref().filter(|reply| !reply.ok) {
            None => "no answer yet".to_owned(),
            Some(reply) => match &reply.fix {
                Some(fix) => format!("{}\n  {fix}", reply.message),
                None => reply.message.clone(),
            },
        };
        let (exporter, stream) = (&self.exporter, self.stream.name());
        Some(format!("{exporter} {stream}: {} pending: {cause}", account.pending))
    }

    fn describe_refused(&self, account: &Account) -> Option<String> {
        let refused_in = |account: &Account| account.rejected + account.unconfirmed;
        let refused = refused_in(account) - refused_in(&self.account_at_start);
        let (exporter, stream) = (&self.exporter, self.stream.name());
        (refused > 0).then(|| {
            format!(
                "{exporter} {stream}: {refused} rejected or unconfirmed; `hooktel status` has the backend's words"
            )
        })
    }
}

impl Flush {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        let started = Instant::now();
        let request = Request::Flush { close_open_calls: self.close_open_calls, only: None };
        let daemon = control::ask(home, &request, self.timeout)?.daemon_state;
        if let Some(error) = &daemon.config_error {
            bail!("events are stored, but exports are stopped until the config is mended: {error}");
        }
        if let Some(problem) = daemon.spool_problem() {
            bail!("{problem}; `hooktel doctor` has the fix");
        }

        let store = Store::open(&home.store_file())?;
        let goals = Goal::all(&store)?;
        let time_left = || self.timeout.saturating_sub(started.elapsed());
        let mut checked = Instant::now();
        while !time_left().is_zero() && goals.iter().any(|goal| goal.is_ahead(&store)) {
            std::thread::sleep(POLL);
            if checked.elapsed() > DAEMON_CHECK_EVERY {
                replace_if_killed(home, &daemon, time_left);
                checked = Instant::now();
            }
        }
        self.report(&store, &goals)
    }

    fn report(&self, store: &Store, goals: &[Goal]) -> Result<ExitCode> {
        let mut waiting = Vec::new();
        let mut refused = Vec::new();
        for goal in goals {
            let account = store.account(&goal.exporter, goal.stream)?.unwrap_or_default();
            waiting.extend(goal.describe_waiting(&account));
            refused.extend(goal.describe_refused(&account));
        }
        let is_flushed = waiting.is_empty();
        if self.json {
            output::json(&json!({"flushed": is_flushed, "waiting": waiting, "refused": refused}))?;
        } else if goals.is_empty() {
            output::line("All is stored. No exporter is configured.")?;
        } else if is_flushed {
            output::line("All is stored, and answered by every exporter.")?;
        }
        for line in waiting.iter().chain(&refused) {
            eprintln!("hooktel: {line}");
        }
        Ok(if is_flushed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// Asking starts a daemon if there is none. A new one would linger before it sends, so it is told
/// to send now.
fn replace_if_killed(home: &Home, first: &DaemonState, time_left: impl Fn() -> Duration) {
    let answer = control::ask(home, &Request::State, time_left());
    if answer.is_ok_and(|answer| answer.daemon_state.pid != first.pid) {
        let _ = control::ask(home, &Request::Retry, time_left());
    }
}
