//! Runs the command `statusline`.
//!
//! An agent runs it at every redraw, and shows nothing if it fails. So it reads no config, never
//! waits for the daemon, and leaves out whatever it cannot get.

mod limits;
mod text;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::output;
use crate::agents::kit::status::Status;
use crate::agents::{self, AGENTS, Agent};
use crate::enrich::json;
use crate::insight::budget::status_line::{Line, Surroundings};
use crate::model::record::time;
use crate::spool::Stdin;
use crate::store::Store;
use crate::system::home::Home;

/// An agent's input has about 2 KB.
const MAX_INPUT: usize = 256 << 10;
const INPUT_PATIENCE: Duration = Duration::from_millis(500);
/// A store that takes longer is locked, or on a disk that does not answer.
const STORE_PATIENCE: Duration = Duration::from_millis(200);

#[derive(Args, Default)]
#[command(after_help = "Example:\n  hooktel init --statusline    Have the agents run it")]
pub struct Statusline {
    #[arg(long, help = super::help::SENDING_AGENT)]
    agent: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Statusline {
    /// Recognises its command line, and gives the `--home` too. Unlike the ordinary parser, this
    /// passes over unknown arguments. Asking for help is left to that parser.
    pub fn recognise(arguments: &[OsString]) -> Option<(Statusline, Option<PathBuf>)> {
        let (mut command, mut home, mut is_named) = (Statusline::default(), None, false);
        let mut rest = arguments.iter();
        while let Some(argument) = rest.next() {
            let text = argument.to_string_lossy();
            let (flag, joined) = text.split_once('=').unzip();
            let mut value = || joined.map(OsString::from).or_else(|| rest.next().cloned());
            match flag.unwrap_or(&text) {
                "-h" | "--help" => return None,
                "--home" => home = value().map(PathBuf::from),
                "--agent" => command.agent = value().map(|it| it.to_string_lossy().into_owned()),
                "--json" => command.json = true,
                "statusline" => is_named = true,
                other if is_named || other.starts_with('-') => {}
                _ => return None,
            }
        }
        is_named.then_some((command, home))
    }

    /// It always succeeds.
    pub fn run(self, home: std::io::Result<Home>) -> Result<()> {
        std::panic::set_hook(Box::new(|_| {}));
        let home = home.ok();
        let _ = std::panic::catch_unwind(|| self.draw(home.as_ref()));
        Ok(())
    }

    fn draw(&self, home: Option<&Home>) -> Result<()> {
        let agent = self.agent.as_deref().map_or(AGENTS.first().copied(), agents::named);
        let mut status = read_status(agent).unwrap_or_default();
        let now = time::now();
        status.windows.retain(|window| window.resets_at > now);
        let surroundings = home.and_then(look_around).unwrap_or_default();
        let line = Line::of(agent, &status, surroundings, now);
        let printed = match self.json {
            true => output::json(&line),
            false => output::stream(&text::of(&line, now)).map_err(Into::into),
        };
        if let Some((agent, home)) = agent.zip(home) {
            limits::hand_over(home, agent, &status, now)?;
        }
        printed
    }
}

fn read_status(agent: Option<&Agent>) -> Option<Status> {
    if std::io::stdin().is_terminal() {
        return None;
    }
    let stdin = Stdin::read_start_within(MAX_INPUT, INPUT_PATIENCE);
    let parsed = json::parse(&stdin.start, !stdin.is_whole);
    stdin.discard();
    let status_line = agent?.recipe.traits.status_line?;
    Some((status_line.read)(&parsed.ok()?.value))
}

/// Reads the store in a thread, which is left behind if it does not finish in time.
fn look_around(home: &Home) -> Option<Surroundings> {
    let file = home.store_file();
    let (sender, answer) = mpsc::channel();
    let read = move || {
        // Opening a store that does not exist would build an empty one in memory.
        let store = file.exists().then(|| Store::open(&file).ok())??;
        sender.send(Surroundings::of(&store).ok()?).ok()
    };
    std::thread::Builder::new().spawn(read).ok()?;
    answer.recv_timeout(STORE_PATIENCE).ok()
}
