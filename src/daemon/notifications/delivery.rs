//! Hands a notice to the desktop and to the user's command, with no shell in between.

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStderr;

use super::notice::Notice;
use crate::enrich::classify::privacy::Privacy;
use crate::enrich::redact::printable;
use crate::model::event::Details;
use crate::model::record::Field;
use crate::system::config::Config;
use crate::system::home::Home;
use crate::system::platform::{self, ProcessGroup};

const PATIENCE: Duration = Duration::from_secs(10);
const KEPT_COMPLAINT: usize = 4096;

/// Finds out whether the notifiers can be run, without running them.
pub fn check(home: &Home, config: &Config) -> Result<()> {
    let [desktop, own] = command_lines(config, "", "").map(|words| prepare(home, &words).map(drop));
    both(desktop, own)
}

pub async fn send(home: &Home, config: &Config, notice: &Notice) -> Result<()> {
    let [desktop, own] = command_lines(config, &notice.title, &notice.message);
    let json = serde_json::to_string(notice)? + "\n";
    let (desktop, own) =
        tokio::join!(run(home, config, &desktop, ""), run(home, config, &own, &json));
    both(desktop, own)
}

/// The desktop's and the user's own. One that is not wanted has no words.
fn command_lines(config: &Config, title: &str, message: &str) -> [Vec<String>; 2] {
    let desktop = || platform::desktop_notice(&printable(title), &printable(message));
    let wanted = &config.notifications;
    [wanted.desktop.then(desktop).unwrap_or_default(), wanted.command.clone()]
}

fn both(first: Result<()>, second: Result<()>) -> Result<()> {
    match (first, second) {
        (Err(first), Err(second)) => bail!("{first:#}; {second:#}"),
        (first, second) => first.and(second),
    }
}

/// Errors name only the program, since its arguments may hold a secret.
fn prepare(home: &Home, words: &[String]) -> Result<Option<Command>> {
    let [name, arguments @ ..] = words else { return Ok(None) };
    let folders = [Some(&home.config_dir), Some(&home.state_dir), home.user_home.as_ref()];
    ensure!(
        !folders.into_iter().flatten().any(|folder| platform::is_root_in_anothers_folder(folder)),
        "root does not run {name} for another user"
    );
    let command = platform::users_program(name, home.user_home.as_deref());
    let mut command = command.with_context(|| format!("{name} is not found, or cannot be run"))?;
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    Ok(Some(command))
}

async fn run(home: &Home, config: &Config, words: &[String], input: &str) -> Result<()> {
    let Some(command) = prepare(home, words)? else { return Ok(()) };
    let name = &words[0];
    let mut group = ProcessGroup::start(command).with_context(|| format!("cannot start {name}"))?;
    let (stdin, stderr) = (group.0.stdin.take(), group.0.stderr.take());
    let mut complaint = Vec::new();
    let talk = async {
        if let Some(mut stdin) = stdin {
            // A notifier need not read its input.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        if let Some(stderr) = stderr {
            keep_start(stderr, &mut complaint).await;
        }
        // Only the program's own end counts: what it leaves running may hold its streams open.
        std::future::pending().await
    };
    let status = tokio::select! {
        biased;
        () = tokio::time::sleep(PATIENCE) => None,
        never = talk => never,
        status = group.0.wait() => Some(status?),
    };
    let Some(status) = status else {
        group.end().await?;
        bail!("{name} was ended, since it still ran after {} seconds", PATIENCE.as_secs());
    };
    ensure!(status.success(), "{name} failed ({status}){}", redacted(config, &complaint));
    Ok(())
}

/// Reads all, so that the writer never blocks.
async fn keep_start(mut stream: ChildStderr, kept: &mut Vec<u8>) {
    let mut buffer = vec![0; KEPT_COMPLAINT];
    while let Ok(length @ 1..) = stream.read(&mut buffer).await {
        kept.extend(&buffer[..length.min(KEPT_COMPLAINT - kept.len())]);
    }
}

/// It may repeat the notice or its own arguments, so it is kept like an agent's error.
fn redacted(config: &Config, complaint: &[u8]) -> String {
    let mut details = Details::default();
    Privacy::new(config).set_line(&mut details, Field::Error, &String::from_utf8_lossy(complaint));
    details.text(Field::Error).map(|line| format!(": {line}")).unwrap_or_default()
}
