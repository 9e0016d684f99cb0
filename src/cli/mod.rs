//! Defines the commands, which take arguments and give text or JSON. The rules live elsewhere.

mod access;
mod catch_up;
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
mod menu;
mod output;
mod status;
mod statusline;
mod summary;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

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
    override_usage = "hooktel            Who waits, what you spent, and what to change\n       hooktel COMMAND",
    after_help = "\
Examples:
  hooktel search 'tax rounding'               Find the session that did it
  hooktel report --since 1mo --by project     See where the money went
  hooktel init --loki http://localhost:3100   Capture live, and export to Loki

Exit codes: 0 good, 1 failed or unhealthy, 2 usage, 3 waiting.
`hook`, `notify` and `statusline` always exit 0."
)]
struct Cli {
    /// Keep the config and all state in this folder [env: HOOKTEL_HOME]
    #[arg(long, global = true, value_name = "DIR")]
    home: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Say who waits, what you spent, and what to change, as `hooktel` alone does
    Summary(summary::Summary),
    /// Capture your agents' sessions live, and choose where to export
    Init(Box<init::Init>),
    /// Remove exactly what `init` added to the agents' settings
    Uninstall(init::Uninstall),
    /// Check that an event gets all the way, and say what to fix
    Doctor(checks::Doctor),
    /// Give the verdict on one real run
    Audit(checks::Audit),
    /// Show where every payload and record is, and each exporter's last reply
    Status(status::Show),
    /// Open the live page
    Open(access::Open),
    /// Look at sample sessions, with no agent and no account
    Demo(demo::Demo),
    /// List stored records, oldest first
    Events(events::Events),
    /// List sessions, with those that wait for you first
    Sessions(insight::Sessions),
    /// Find prompts, replies, commands, errors and files
    Search(insight::Search),
    /// Print an agent's status line from the JSON on standard input
    Statusline(statusline::Statusline),
    /// Retell one session: its conversation, its cost and its changes
    Show(insight::Show),
    /// Count cost, calls, failures and time, or explain one run
    Report(insight::Report),
    /// Count permission prompts, with rules that would spare some
    Permissions(insight::Permissions),
    /// List the MCP servers, skills and subagents that are never used
    Unused(insight::Unused),
    /// Hold your spend against the budget and the plan's limits
    Budget(insight::Budget),
    /// List what is worth changing, with what it would have saved
    Findings(insight::Findings),
    /// Note that something changed, for `compare`, or take that back
    Mark(insight::Mark),
    /// Tell whether a change, a skill or a model makes a difference
    Compare(insight::Compare),
    /// Read the agents' histories now, or those in other folders
    Import(import::Import),
    /// Delete a session, a project or all before a time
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
    /// Import what is new, for the daemon
    #[command(hide = true)]
    CatchUp(daemon::CatchUp),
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

impl Cli {
    fn from_arguments() -> (Option<PathBuf>, Command) {
        let mut program = menu::with_groups(Cli::command());
        let parsed = Cli::from_arg_matches(&program.get_matches_mut());
        let Cli { home, command, json } = parsed.unwrap_or_else(|error| error.exit());
        if json && command.is_some() {
            program.error(ErrorKind::ArgumentConflict, "put --json after the command").exit();
        }
        (home, command.unwrap_or(Command::Summary(summary::Summary { json })))
    }
}

impl Command {
    /// Whether what it does depends on the stored sessions.
    fn needs_history(&self) -> bool {
        use Command::*;
        let is_about_sessions =
            matches!(self, Sessions(_) | Search(_) | Show(_) | Events(_) | Open(_) | Forget(_));
        let is_about_spend =
            matches!(self, Summary(_) | Report(_) | Budget(_) | Findings(_) | Compare(_));
        is_about_sessions || is_about_spend || matches!(self, Permissions(_) | Unused(_) | Mark(_))
    }

    /// These have no environment, from which they could tell their home.
    fn is_the_daemons(&self) -> bool {
        matches!(self, Command::Serve(_) | Command::Standby(_) | Command::CatchUp(_))
    }
}

fn agent_parser() -> impl TypedValueParser<Value = &'static Agent> {
    let names = AGENTS.iter().map(|agent| agent.flag);
    PossibleValuesParser::new(names).try_map(|name| agents::named(&name).ok_or("no such agent"))
}

/// The arguments that choose records.
#[derive(Args)]
struct Selection<C: Clone + Send + Sync + std::str::FromStr<Err = String> + 'static = Condition> {
    /// From this time: an age (1h, 7d, 1mo), a name (today, monday, this-week, last-month), a month (2026-02),
    /// a date, or an RFC 3339 time
    #[arg(long, value_parser = parse_moment, value_name = "TIME")]
    since: Option<Nanos>,
    /// Up to this time, or to the start of this day, week or month
    #[arg(long, value_parser = parse_moment, value_name = "TIME")]
    until: Option<Nanos>,
    /// Only records that meet this: FIELD=VALUE, FIELD~TEXT (contains), != or !~, or for numbers >, <, >= or <=. In a
    /// shell, quote those with > or <: 'cost_usd>1'. Repeatable
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<C>,
}

impl From<Selection> for Filter {
    fn from(Selection { since, until, conditions }: Selection) -> Filter {
        Filter { since, until, conditions, search: None }
    }
}

pub fn run() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    if let Some((command, home)) = statusline::Statusline::recognise(&arguments) {
        let _ = command.run(Home::locate(home));
        return ExitCode::SUCCESS;
    }
    let (folder, command) = Cli::from_arguments();
    let outcome = match prepare_and_dispatch(folder, command) {
        Err(error) if store::is_corrupt(&error) => repair_and_repeat(),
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

fn repair_and_repeat() -> Result<ExitCode> {
    let (folder, command) = Cli::from_arguments();
    eprintln!("hooktel: {}", control::repair(&Home::locate(folder.clone())?)?);
    ensure!(!output::has_begun(), "the answer above is cut short; run the command again");
    prepare_and_dispatch(folder, command)
}

fn prepare_and_dispatch(folder: Option<PathBuf>, command: Command) -> Result<ExitCode> {
    let home = || Home::locate(folder.clone());
    if !command.is_the_daemons()
        && let Ok(home) = home()
    {
        if let Err(error) = program::renew_copy(&home) {
            eprintln!("hooktel: the hooks still run an older version: {error:#}");
        }
        if command.needs_history() {
            catch_up::before_question(&home)?;
        }
    }
    dispatch(command, home)
}

fn dispatch(command: Command, home: impl Fn() -> std::io::Result<Home>) -> Result<ExitCode> {
    match command {
        Command::Doctor(command) => return command.run(&home()?),
        Command::Audit(command) => return command.run(&home()?),
        Command::Flush(command) => return command.run(&home()?),
        Command::Status(command) => return command.run(&home()?),
        Command::Summary(command) => command.run(&home()?),
        Command::CatchUp(command) => command.run(),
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
        Command::Mcp => crate::mcp::serve(home()?, catch_up::before_tool),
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
