//! Runs the command `sessions`.

use anyhow::Result;
use clap::Args;

use super::figures::cost;
use crate::cli::Selection;
use crate::cli::output::{self, Left, Right, or_dash, say, shortened};
use crate::insight;
use crate::insight::sessions::{self, Session, Sort, Wait, WaitKind};
use crate::model::record::Filter;
use crate::model::record::time::{self, spoken};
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
        let listing = store.snapshot(|| sessions::list(&store, &filter, self.sort, 0..limit))?;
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

fn print_table(sessions: &[Session]) -> Result<()> {
    let headings = [
        "session",
        "state",
        "last event",
        "agent",
        "project",
        "branch",
        "time",
        "calls",
        "failed",
        "cost",
        "title",
    ];
    let mut lines = vec![headings.map(str::to_owned).to_vec()];
    for session in sessions {
        let figures = &session.figures;
        let cell =
            |text: &Option<String>, width| or_dash(text.as_ref().map(|it| shortened(it, width)));
        lines.push(vec![
            session.short_id.clone(),
            session.state.clone(),
            format!("{} ago", age_of(&session.last_time)),
            session.agent_tool.clone(),
            cell(&session.project, NAME_WIDTH),
            cell(&session.git_branch, NAME_WIDTH),
            or_dash((figures.work_ms() > 0).then(|| spoken(figures.work_ms()))),
            figures.calls.to_string(),
            figures.failures.to_string(),
            cost(figures),
            cell(&session.title, TITLE_WIDTH),
        ]);
    }
    let columns = [Left, Left, Right, Left, Left, Left, Right, Right, Right, Right, Left];
    output::table("", &columns, &lines)
}
