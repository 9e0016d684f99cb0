//! Runs the command `sessions`.

use anyhow::Result;
use clap::Args;

use super::figures::cost;
use crate::cli::Selection;
use crate::cli::output::{self, Left, Right, cents, or_dash, say, shortened};
use crate::insight::sessions::{self, Session, Sort, Stake, Wait, WaitKind};
use crate::insight::{self, findings};
use crate::model::record::time::{self, spoken};
use crate::model::record::{Filter, TurnCheck};
use crate::store::control;
use crate::system::home::Home;

const SHOWN_BY_DEFAULT: usize = 20;
const TITLE_WIDTH: usize = 60;
const NAME_WIDTH: usize = 24;

#[derive(Args)]
#[command(after_help = "\
Sessions that wait for you come first, whatever the period. Figures cover each session as a whole.

Examples:
  hooktel sessions
  hooktel sessions --since monday --sort cost
  hooktel sessions --sort waste
  hooktel sessions --search 'tax rounding' --where project=shop")]
pub struct Sessions {
    #[command(flatten)]
    selection: Selection,
    /// Only sessions with all these words in their title, prompts, project or branch
    #[arg(long, value_name = "WORDS", num_args = 1..)]
    search: Vec<String>,
    /// Put the sessions with the most of this first
    #[arg(long, default_value = "last")]
    sort: Sort,
    /// Only the first N [default: 20, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Sessions {
    pub fn run(self, home: &Home) -> Result<()> {
        let store = control::open_store(home)?;
        let search = (!self.search.is_empty()).then(|| self.search.join(" "));
        let filter = insight::resolve(&store, Filter { search, ..self.selection.into() })?;
        let limit = self.limit.unwrap_or(if self.json { usize::MAX } else { SHOWN_BY_DEFAULT });
        let listing = store.snapshot(|| {
            sessions::list(&store, &filter, self.sort, 0..limit, findings::waste_by_session)
        })?;
        let (shown, total) = (listing.sessions.len(), listing.total);
        let cut =
            format!("These are {shown} of {total} sessions. `--limit {total}` shows them all.");
        if self.json {
            if shown < total {
                eprintln!("{cut}");
            }
            return output::json(&listing.sessions);
        }
        if total == 0 {
            let is_empty = store.first_id()?.is_none();
            return say!("{}", if is_empty { insight::EMPTY_STORE } else { "No session matches." });
        }
        print_table(&listing.sessions)?;
        for session in &listing.sessions {
            if let Some(wait) = &session.waits_for {
                say!("\n{} {}", session.short_id, describe_wait(wait))?;
            }
        }
        if shown < total {
            say!("\n{cut}")?;
        }
        Ok(())
    }
}

fn age_of(moment: &str) -> String {
    or_dash(
        time::from_rfc3339(moment).map(|then| spoken((time::now() - then).max(0) / time::MILLI)),
    )
}

pub fn describe_wait(wait: &Wait) -> String {
    let named = [&wait.mcp_server, &wait.bash_cli, &wait.tool_name];
    let subject = named.into_iter().find_map(Option::as_deref).unwrap_or("a tool");
    let need = match wait.kind {
        WaitKind::Permission => format!("permission to use {subject}"),
        WaitKind::Question => format!("an answer to {subject}"),
    };
    let detail = wait.summary.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
    format!("has waited {} for {need}{detail}", age_of(&wait.since))
}

/// How many of the turns that edited code ended checked, and whether the last was failing.
fn checked(session: &Session) -> String {
    let checks = session.turn_checks;
    let is_failing = session.turn_check == Some(TurnCheck::Failed.into());
    let remark = if is_failing { " failing" } else { "" };
    or_dash((checks.turns() > 0).then(|| format!("{}/{}{remark}", checks.passed, checks.turns())))
}

fn waste(stake: Stake) -> String {
    let time = (stake.ms > 0).then(|| spoken(stake.ms));
    let parts = Vec::from_iter((stake.usd > 0.0).then(|| cents(stake.usd)).into_iter().chain(time));
    or_dash((!parts.is_empty()).then(|| parts.join(", ")))
}

fn print_table(sessions: &[Session]) -> Result<()> {
    let mut headings = vec!["session", "state", "last event", "agent", "project", "branch"];
    let mut columns = vec![Left, Left, Right, Left, Left, Left];
    headings.extend(["time", "calls", "failed", "checked", "cost"]);
    headings.extend(sessions.iter().find_map(|session| session.waste).map(|_| "waste"));
    columns.resize(headings.len(), Right);
    headings.push("title");
    columns.push(Left);

    let mut lines = vec![headings.into_iter().map(str::to_owned).collect()];
    for session in sessions {
        let figures = &session.figures;
        let cell =
            |text: &Option<String>, width| or_dash(text.as_ref().map(|it| shortened(it, width)));
        let mut line = vec![
            session.short_id.clone(),
            session.state.clone(),
            format!("{} ago", age_of(&session.last_time)),
            session.agent_tool.clone(),
            cell(&session.project, NAME_WIDTH),
            cell(&session.git_branch, NAME_WIDTH),
            or_dash((figures.work_ms() > 0).then(|| spoken(figures.work_ms()))),
            figures.calls.to_string(),
            figures.failures.to_string(),
            checked(session),
            cost(figures),
        ];
        line.extend(session.waste.map(waste));
        line.push(cell(&session.title, TITLE_WIDTH));
        lines.push(line);
    }
    output::table("", &columns, &lines)
}
