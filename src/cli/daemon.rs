//! `serve`, `stop` and `flush`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use clap::Args;
use serde_json::json;

use super::output;
use crate::control::{self, POLL, Request};
use crate::daemon;
use crate::home::Home;
use crate::store::{Store, Stream};

#[derive(Args)]
#[command(after_help = "\
If the config has no exporter, OTEL_EXPORTER_OTLP_* in the environment gives one.

Examples:
  hooktel serve
  OTEL_EXPORTER_OTLP_ENDPOINT=http://collector:4318 HOOKTEL_INSTANCE_ID=ci hooktel serve")]
pub struct Serve {
    /// The config and state folders of a daemon that a hook starts.
    #[arg(long, num_args = 2, hide = true)]
    folders: Vec<PathBuf>,
}

impl Serve {
    pub fn run(self, home: impl FnOnce() -> std::io::Result<Home>) -> Result<()> {
        match <[PathBuf; 2]>::try_from(self.folders) {
            Ok([config_dir, state_dir]) => {
                daemon::serve(Home::from_folders(config_dir, state_dir), true)
            }
            Err(_) => daemon::serve(home()?, false),
        }
    }
}

pub fn stop(home: &Home) -> Result<()> {
    output::line(if control::stop(home)? {
        "Stopped the daemon."
    } else {
        "No daemon was running."
    })
}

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

impl Flush {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        let (started, left) =
            (Instant::now(), |started: Instant| self.timeout.saturating_sub(started.elapsed()));
        let daemon_state = control::ask(
            home,
            &Request::Flush { close_open_calls: self.close_open_calls, only: None },
            self.timeout,
        )?
        .daemon_state;
        if let Some(error) = daemon_state.config_error {
            return Err(anyhow!(
                "events are stored, but exports are stopped until the config is mended: {error}"
            ));
        }
        if let Some(problem) = daemon_state.spool_problem() {
            return Err(anyhow!("{problem}; `hooktel doctor` has the fix"));
        }
        let store = Store::open(&home.store_file())?;
        let target = |(name, stream): (String, Stream)| {
            Ok((
                store.account(&name, stream)?.unwrap_or_default(),
                store.end_of(stream)?,
                name,
                stream,
            ))
        };
        let targets = store.streams()?.into_iter().map(target).collect::<Result<Vec<_>>>()?;
        let mut checked = Instant::now();
        while !left(started).is_zero()
            && targets.iter().any(|(_, end, name, stream)| {
                store.position(name, *stream).is_ok_and(|at| at < Some(*end))
            })
        {
            std::thread::sleep(POLL);
            if checked.elapsed() > Duration::from_millis(500) {
                // Starts a daemon again if this one was killed. A new one would otherwise linger before it sends.
                let restarted = control::ask(home, &Request::State, left(started))
                    .is_ok_and(|now| now.daemon_state.pid != daemon_state.pid);
                let _ = restarted.then(|| control::ask(home, &Request::Retry, left(started)));
                checked = Instant::now();
            }
        }
        let (mut waiting, mut refused) = (Vec::new(), Vec::new());
        for (before, end, name, stream) in &targets {
            let account = store.account(name, *stream)?.unwrap_or_default();
            let said = account.last_reply.as_ref().filter(|reply| !reply.ok);
            let said = said.map_or("no answer yet".to_owned(), |reply| {
                [Some(&reply.message), reply.fix.as_ref()]
                    .into_iter()
                    .flatten()
                    .cloned()
                    .collect::<Vec<_>>()
                    .join("\n  ")
            });
            let lost =
                account.rejected + account.unconfirmed - before.rejected - before.unconfirmed;
            waiting.extend(
                (account.position < *end).then(|| {
                    format!("{name} {}: {} pending: {said}", stream.name(), account.pending)
                }),
            );
            refused.extend((lost > 0).then(|| {
                format!(
                    "{name} {}: {lost} rejected or unconfirmed; `hooktel status` has the backend's words",
                    stream.name()
                )
            }));
        }
        if self.json {
            output::json(
                &json!({"flushed": waiting.is_empty(), "waiting": waiting, "refused": refused}),
            )?;
        } else if waiting.is_empty() {
            output::line(if targets.is_empty() {
                "All is stored. No exporter is configured."
            } else {
                "All is stored, and answered by every exporter."
            })?;
        }
        waiting.iter().chain(&refused).for_each(|line| eprintln!("hooktel: {line}"));
        Ok(if waiting.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
