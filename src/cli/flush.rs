//! Runs the command `flush`, which waits until all that has been captured is stored and exported.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::Args;
use serde_json::json;

use super::output;
use crate::model::record::time::{self, HOUR, Nanos};
use crate::otlp::export::sampling;
use crate::store::control::{self, DaemonState, PATIENCE, POLL, Request};
use crate::store::{Account, Store, Stream};
use crate::system::home::Home;

const DAEMON_CHECK_EVERY: Duration = Duration::from_millis(500);

#[derive(Args)]
#[command(
    after_help = "Examples:\n  hooktel flush\n  hooktel flush --final --timeout 2m    As the last step of a CI job"
)]
pub struct Flush {
    /// Give up after this long
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Also close open calls and turns, as abandoned, and leave all records in store.db itself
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

    /// Whether the backend's last word on the backlog is out of date. With newer records, there is
    /// a backlog again and a later word will follow.
    fn lacks_final_figures(&self, store: &Store, home: &Home) -> bool {
        self.stream == Stream::TOTALS
            && store.last_id().is_ok_and(|last_id| last_id == self.last_id)
            && sampling::has_own_figures(store, home, &self.exporter).is_ok_and(|has| !has)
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

/// What each exporter has lost to the store's size since a time.
fn expiries_since(store: &Store, goals: &[Goal], since: Nanos) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for Goal { exporter, stream, .. } in goals {
        let mut refusals = store.refusals(exporter)?.into_iter();
        if refusals.any(|it| it.is_expiry() && it.stream == stream.name() && it.time >= since) {
            let count = store.account(exporter, *stream)?.unwrap_or_default().expired;
            lines.push(format!(
                "{exporter} {}: the store was full, and has deleted {count} unsent so far; raise store.max_size",
                stream.name()
            ));
        }
    }
    Ok(lines)
}

impl Flush {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        let (started, started_at) = (Instant::now(), time::now());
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
        let wait_while = |is_waiting: &dyn Fn(&Goal) -> bool| {
            let mut checked = Instant::now();
            while !time_left().is_zero() && goals.iter().any(is_waiting) {
                std::thread::sleep(POLL);
                if checked.elapsed() > DAEMON_CHECK_EVERY {
                    replace_if_killed(home, &daemon, time_left);
                    checked = Instant::now();
                }
            }
        };
        wait_while(&|goal| goal.is_ahead(&store));
        let lacks_figures = |goal: &Goal| goal.lacks_final_figures(&store, home);
        if !time_left().is_zero() && goals.iter().any(lacks_figures) {
            control::ask(home, &Request::Retry, PATIENCE)?;
            wait_while(&lacks_figures);
        }
        if self.close_open_calls {
            control::ask(home, &Request::Checkpoint, PATIENCE)?;
        }
        self.report(&store, &goals, started_at, lacks_figures)
    }

    fn report(
        &self,
        store: &Store,
        goals: &[Goal],
        started_at: Nanos,
        lacks_figures: impl Fn(&Goal) -> bool,
    ) -> Result<ExitCode> {
        let mut waiting = Vec::new();
        let mut refused = Vec::new();
        for goal in goals {
            let account = store.account(&goal.exporter, goal.stream)?.unwrap_or_default();
            waiting.extend(goal.describe_waiting(&account));
            refused.extend(goal.describe_refused(&account));
        }
        if waiting.is_empty() {
            let late = goals.iter().filter(|goal| lacks_figures(goal)).map(|goal| &goal.exporter);
            waiting.extend(
                late.map(|name| format!("{name} metrics: the last figures are not answered yet")),
            );
        }
        let expired = expiries_since(store, goals, started_at - HOUR)?;
        let is_flushed = waiting.is_empty() && expiries_since(store, goals, started_at)?.is_empty();
        if self.json {
            output::json(&json!({
                "flushed": is_flushed, "waiting": waiting, "refused": refused, "expired": expired
            }))?;
        } else if goals.is_empty() {
            output::line("All is stored. No exporter is configured.")?;
        } else if is_flushed && expired.is_empty() {
            output::line("All is stored, and answered by every exporter.")?;
        }
        for line in waiting.iter().chain(&refused).chain(&expired) {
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
