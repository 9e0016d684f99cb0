//! Defines the commands, which take arguments and give text or JSON. The rules live elsewhere.

mod access;
mod checks;
mod classify;
mod daemon;
mod demo;
mod events;
mod flush;
mod forget;
mod grafana;
mod help;
mod import;
mod init;
mod insight;
mod output;
mod status;
mod statusline;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::agents::kit::install::program;
use crate::agents::{self, AGENTS, Agent};
use crate::model::record::moment::parse_moment;
use crate::model::record::time::Nanos;
use crate::model::record::{Condition, Filter};
use crate::store;
use crate::store::control;
use crate::system::home::Home;

const WAITING: u8 = 3;

#[derive(Parser)]
#[command(
    name = "hooktel",
    about = help::ABOUT,
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  hooktel demo                                See it work, with no agent and no account
  hooktel init --loki http://localhost:3100   Wire the agents and export to Loki
  hooktel doctor                              Prove that an event gets all the way
  hooktel sessions --since today              See what is running, waiting and done
  hooktel report --since 1h --by bash_cli     See what failed and where time went

Exit codes: 0 good, 1 failed or unhealthy, 2 usage, 3 waiting. `hook` and `notify` always exit 0."
)]
struct Cli {
    /// Keep the config and all state in this folder [env: HOOKTEL_HOME]
    #[arg(long, global = true, value_name = "DIR")]
    home: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Wire the agents and write the config
    Init(Box<init::Init>),
    /// Remove exactly what `init` added to the agents' settings
    Uninstall(init::Uninstall),
    /// Send a canary through the pipeline and show a receipt at each boundary
    Doctor(checks::Doctor),
    /// Give the verdict on one real run
    Audit(checks::Audit),
    /// Show where every payload and record is, and each exporter's last reply
    Status(status::Show),
    /// Open the live page
    Open(access::Open),
    /// Play sample sessions into a throw-away home and open the page
    Demo(demo::Demo),
    /// List stored records, oldest first
    Events(events::Events),
    /// List sessions with their state, cost and title; those that wait for you come first
    Sessions(insight::Sessions),
    /// Find prompts, replies, commands, errors and files in your sessions
    Search(insight::Search),
    /// Print an agent's status line from the JSON on standard input
    Statusline(statusline::Statusline),
    /// Retell one session: what happened, why it cost what it did, and what it changed
    Show(insight::Show),
    /// Count calls, failures, time, tokens and cost, or explain one run
    Report(insight::Report),
    /// Count permission prompts and the time that they took, with rules that would spare some
    Permissions(insight::Permissions),
    /// List the MCP servers, skills and subagents that are set up and never used
    Unused(insight::Unused),
    /// Show today's spend against the budget, and how much of a plan's limits is used
    Budget(insight::Budget),
    /// List the problems worth fixing, the costliest first
    Findings(insight::Findings),
    /// Note that something changed now, for `compare`
    Mark(insight::Mark),
    /// Tell whether a change, a skill or a model makes a difference
    Compare(insight::Compare),
    /// Fill the store from the agents' existing transcripts
    Import(import::Import),
    /// Delete a session, a project or all before a time from this machine
    Forget(forget::Forget),
    /// Answer an agent's questions over MCP, on standard input and output
    #[command(after_help = "Example:\n  hooktel init --mcp    Register it with the agents")]
    Mcp,
    /// Work with Grafana
    #[command(subcommand)]
    Grafana(grafana::Grafana),
    /// Wait until all captured so far is stored and answered by every exporter
    Flush(flush::Flush),
    /// Run the daemon in the foreground; otherwise the first hook starts it
    Serve(daemon::Serve),
    /// Start the next daemon when the last has gone
    #[command(hide = true)]
    Standby(daemon::Standby),
    /// Stop the daemon; the next hook starts it again
    Stop,
    /// Print or replace the token for the HTTP routes
    Token(access::Token),
    /// Classify payloads from standard input, and store nothing
    Classify(classify::Classify),
    /// Take one hook payload on standard input (the agents run this)
    #[command(after_help = help::HOOK_EXAMPLE)]
    Hook {
        #[arg(long, help = help::SENDING_AGENT, value_parser = agent_parser())]
        agent: Option<&'static Agent>,
        /// The project's name, instead of its repository's
        #[arg(long, value_name = "NAME")]
        source_app: Option<String>,
        /// Which settings hold this hook. An event that comes through several scopes counts once
        #[arg(long, value_name = "NAME")]
        scope: Option<String>,
    },
    #[command(about = help::NOTIFY, after_help = help::NOTIFY_EXAMPLE)]
    Notify {
        /// Then start this program, with its arguments and the payload
        #[arg(long, num_args = 1.., allow_hyphen_values = true, value_name = "PROGRAM")]
        chain: Vec<String>,
        /// The payload; without it, standard input
        json: Option<String>,
    },
    /// Print a completion script for a shell
    #[command(after_help = "Example, in ~/.bashrc:\n  source <(hooktel completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, or write one for each command into a folder
    #[command(after_help = "Example:\n  hooktel man | man -l -")]
    Man { folder: Option<PathBuf> },
}

fn agent_parser() -> impl TypedValueParser<Value = &'static Agent> {
    let names = AGENTS.iter().map(|agent| agent.flag);
    PossibleValuesParser::new(names).try_map(|name| agents::named(&name).ok_or("no such agent"))
}

/// The arguments that choose records.
#[derive(Args)]
struct Selection {
    /// From this time: an age (1h, 7d), a day (today, yesterday, monday), a date, or an RFC 3339 time
    #[arg(long, value_parser = parse_moment, value_name = "TIME")]
    since: Option<Nanos>,
    /// Up to this time
    #[arg(long, value_parser = parse_moment, value_name = "TIME")]
    until: Option<Nanos>,
    /// Only records that meet this: FIELD=VALUE, FIELD~TEXT (contains), != or !~, or for numbers >, <, >= or <=. In a
    /// shell, quote those with > or <: 'cost_usd>1'. Repeatable
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<Condition>,
}

impl From<Selection> for Filter {
    fn from(Selection { since, until, conditions }: Selection) -> Filter {
        Filter { since, until, conditions, search: None }
    }
}

pub fn run() -> ExitCode {
    let outcome = match dispatch(Cli::parse()) {
        Err(error) if store::is_corrupt(&error) => repair_and_repeat(Cli::parse()),
        outcome => outcome,
    };
    outcome.unwrap_or_else(|error| {
        // A reader that has seen enough, such as `head`, is no failure.
        if error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        eprintln!("hooktel: {}", crate::enrich::redact::printable(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

fn repair_and_repeat(cli: Cli) -> Result<ExitCode> {
    eprintln!("hooktel: {}", control::repair(&Home::locate(cli.home.clone())?)?);
    ensure!(!output::has_begun(), "the answer above is cut short; run the command again");
    dispatch(cli)
}

fn dispatch(cli: Cli) -> Result<ExitCode> {
    let home = || Home::locate(cli.home.clone());
    // A daemon that a hook starts has no environment, from which it could tell its home.
    if !matches!(cli.command, Command::Serve(_) | Command::Standby(_))
        && let Ok(home) = home()
        && let Err(error) = program::renew_copy(&home)
    {
        eprintln!("hooktel: the hooks still run an older version: {error:#}");
    }
    match cli.command {
        Command::Doctor(command) => return command.run(&home()?),
        Command::Audit(command) => return command.run(&home()?),
        Command::Flush(command) => return command.run(&home()?),
        Command::Status(command) => return command.run(&home()?),
        Command::Init(command) => command.run(&home()?),
        Command::Uninstall(command) => command.run(&home()?),
        Command::Open(command) => command.run(&home()?),
        Command::Demo(command) => command.run(),
        Command::Events(command) => command.run(&home()?),
        Command::Sessions(command) => command.run(&home()?),
        Command::Search(command) => command.run(&home()?),
        Command::Statusline(command) => command.run(home()),
        Command::Show(command) => command.run(&home()?),
        Command::Report(command) => command.run(&home()?),
        Command::Budget(command) => command.run(&home()?),
        Command::Unused(command) => command.run(&home()?),
        Command::Permissions(command) => command.run(&home()?),
        Command::Findings(command) => command.run(&home()?),
        Command::Mark(command) => command.run(&home()?),
        Command::Compare(command) => command.run(&home()?),
        Command::Import(command) => command.run(&home()?),
        Command::Forget(command) => command.run(&home()?),
        Command::Mcp => crate::mcp::serve(home()?),
        Command::Grafana(command) => command.run(),
        Command::Serve(command) => command.run(home),
        Command::Standby(command) => command.run(),
        Command::Stop => daemon::stop(&home()?),
        Command::Token(command) => command.run(&home()?),
        Command::Classify(command) => command.run(home().ok()),
        // These reach this parser only to show their help.
        Command::Hook { .. } | Command::Notify { .. } => Ok(()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "hooktel", &mut script);
            output::line(String::from_utf8_lossy(&script).trim_end())
        }
        Command::Man { folder: Some(folder) } => Ok(std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))?),
        Command::Man { folder: None } => {
            Ok(clap_mangen::Man::new(Cli::command()).render(&mut std::io::stdout())?)
        }
    }?;
    Ok(ExitCode::SUCCESS)
}
