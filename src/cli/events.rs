//! Runs the command `events`.

use std::io::Write;
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::{Selection, output};
use crate::control;
use crate::home::Home;
use crate::insight;
use crate::record::{Field, Filter, Record, time};
use crate::store::{Order, Store, Stored};

const SHOWN_BY_DEFAULT: usize = 50;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Args)]
#[command(after_help = "\
Examples:
  hooktel events --follow
  hooktel events --since 1h --where outcome=error
  hooktel events --where session_id=last --json")]
pub struct Events {
    #[command(flatten)]
    selection: Selection,
    /// Only the latest N [default: 50, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Go on printing records as they are stored
    #[arg(long, short)]
    follow: bool,
    /// Print one JSON record a line
    #[arg(long)]
    json: bool,
}

impl Events {
    pub fn run(self, home: &Home) -> Result<()> {
        let store = control::open_store(home)?;
        let filter: Filter = insight::resolve(&store, self.selection.into())?;
        let shown = std::cell::Cell::new(false);
        let mut show = |row: &Stored| {
            shown.set(true);
            match self.json {
                true => Ok(writeln!(
                    std::io::stdout(),
                    "{}",
                    serde_json::to_string(&row.record.shown(row.id))?
                )?),
                false => output::line(&describe(&row.record)),
            }
        };
        let mut cursor = store.snapshot(|| {
            match self.limit.or((!self.json).then_some(SHOWN_BY_DEFAULT)) {
                Some(limit) => store.last(&filter, &[], limit)?.iter().try_for_each(&mut show)?,
                None => {
                    let mut outcome = Ok(());
                    store.select(&filter, &[], Order::OldestFirst, |row| {
                        outcome = show(&row);
                        if outcome.is_ok() {
                            ControlFlow::Continue(())
                        } else {
                            ControlFlow::Break(())
                        }
                    })?;
                    outcome?;
                }
            }
            store.last_id()
        })?;
        drop(store);
        if !self.follow {
            if !shown.get() && !self.json {
                eprintln!(
                    "{}",
                    if cursor == 0 {
                        "No events yet. Run `hooktel init`, then use an agent."
                    } else {
                        "No event matches."
                    }
                );
            }
            return Ok(());
        }
        loop {
            // Opened anew each time, because the store may not have existed when this began.
            let store = Store::open(&home.store_file())?;
            let page = store.after(cursor, &[], 5000, 8 << 20)?;
            page.rows.iter().filter(|row| filter.matches(&row.record)).try_for_each(&mut show)?;
            control::report_skipped(home, &store);
            if page.reached == cursor {
                std::thread::sleep(FOLLOW_INTERVAL);
            }
            cursor = page.reached;
        }
    }
}

fn describe(record: &Record) -> String {
    let first =
        |fields: &[Field]| fields.iter().find_map(|field| record.text(*field)).unwrap_or_default();
    let subject = first(&[
        Field::BashCli,
        Field::McpServer,
        Field::Skill,
        Field::SubagentType,
        Field::ToolName,
        Field::Verdict,
        Field::Finding,
        Field::Label,
    ]);
    let subject = if record.has(Field::InputTokens) { record.str(Field::Model) } else { subject };
    let duration = record
        .int(Field::DurationMs)
        .or(record.int(Field::TurnWallMs))
        .map(time::spoken)
        .unwrap_or_default();
    let words = [first(&[Field::Summary, Field::Message]), record.str(Field::Error)]
        .into_iter()
        .filter(|text| !text.is_empty())
        .collect::<Vec<_>>()
        .join("  → ");
    let (when, agent, session) =
        (time::to_local(record.time), record.str(Field::AgentTool), record.str(Field::SessionId));
    let line = format!(
        "{when}  {agent:11}  {session:8.8}  {:18}  {subject:14}  {:7}  {duration:>6}  {words}",
        record.event_type(),
        record.str(Field::Outcome)
    );
    line.trim_end().to_owned()
}
