//! Runs the command `events`.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::{Selection, output};
use crate::enrich::classify::privacy::MAX_LINE;
use crate::insight;
use crate::model::record::{Condition, Field, Filter, Record, Test, time};
use crate::store::control;
use crate::store::{Measures, Order, Store, Stored};
use crate::system::home::Home;

const SHOWN_BY_DEFAULT: usize = 50;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Args)]
#[command(after_help = "\
Examples:
  hooktel events --follow
  hooktel events --since 1h --where outcome=error
  hooktel events --where summary~migrate --where 'duration_ms>5000'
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
        note_short_lines(&filter);
        let mut printer = Printer { json: self.json, short_ids: HashMap::new(), printed: 0 };
        let limit = self.limit.or((!self.json).then_some(SHOWN_BY_DEFAULT));
        let mut cursor = store.snapshot(|| {
            match limit {
                Some(limit) => printer.print_latest(&store, &filter, limit)?,
                None => printer.print_all(&store, &filter)?,
            }
            store.last_id()
        })?;
        drop(store);
        if !self.follow {
            match (printer.printed, self.json, cursor) {
                (0, false, 0) => eprintln!("No events yet. Run `hooktel init`, then use an agent."),
                (0, false, _) if limit != Some(0) => eprintln!("No event matches."),
                _ => {}
            }
            return Ok(());
        }
        loop {
            // Opened anew each time, because the store may not have existed when this began.
            let store = Store::open(&home.store_file())?;
            let page = store.after(cursor, &[], 5000, 8 << 20)?;
            page.rows
                .iter()
                .filter(|row| filter.matches(&row.record))
                .try_for_each(|row| printer.print(&store, row))?;
            control::report_skipped(home, &store);
            if page.reached == cursor {
                std::thread::sleep(FOLLOW_INTERVAL);
            }
            cursor = page.reached;
        }
    }
}

/// Without this, a search of cut lines that finds nothing would read as an all-clear.
fn note_short_lines(filter: &Filter) {
    let searches_line = |it: &&Condition| {
        matches!(it.field, Field::Summary | Field::Error)
            && matches!(it.test, Test::Contains(_) | Test::Lacks(_))
    };
    if let Some(condition) = filter.conditions.iter().find(searches_line) {
        let name = condition.field.name();
        eprintln!("`{name}` holds at most {MAX_LINE} bytes, so what comes later is not searched.");
    }
}

struct Printer {
    json: bool,
    short_ids: HashMap<String, String>,
    printed: usize,
}

impl Printer {
    fn print(&mut self, store: &Store, row: &Stored) -> Result<()> {
        self.printed += 1;
        if self.json {
            let line = serde_json::to_string(&row.record.shown(row.id))?;
            return Ok(output::stream(&line)?);
        }
        let session_id = row.record.str(Field::SessionId);
        if !self.short_ids.contains_key(session_id) {
            self.short_ids.insert(session_id.to_owned(), store.short_id(session_id)?);
        }
        let description = describe(&row.record, &self.short_ids[session_id]);
        Ok(output::stream(&output::wrapped(&description, "", "    "))?)
    }

    fn print_all(&mut self, store: &Store, filter: &Filter) -> Result<()> {
        let mut outcome = Ok(());
        store.select(filter, &[], Order::OldestFirst, |row| {
            outcome = self.print(store, &row);
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        outcome
    }

    fn print_latest(&mut self, store: &Store, filter: &Filter, limit: usize) -> Result<()> {
        let rows = store.last(filter, &[], limit.saturating_add(1))?;
        let is_cut = rows.len() > limit;
        rows.iter().skip(usize::from(is_cut)).try_for_each(|row| self.print(store, row))?;
        if is_cut && limit > 0 {
            eprintln!(
                "These are the latest {limit}, and earlier ones match too. Raise --limit to see them."
            );
        }
        Ok(())
    }
}

/// A request's tokens and cost, or how much of a plan's window is used.
fn amounts(record: &Record) -> Option<String> {
    if let Some(percent) = record.int(Field::LimitUsedPercent) {
        return Some(format!(
            "{percent}% of {} used",
            time::spoken(record.int(Field::LimitWindowMs)?)
        ));
    }
    let billed = Measures::of(record).tokens?;
    let [input, replied, read, written] =
        [billed.input, billed.output, billed.cache_read, billed.cache_write].map(output::count);
    let cost = record.float(Field::CostUsd).map(|cost| format!(", {}", output::money(cost)));
    Some(format!(
        "{input} in, {replied} out, {read} cache read, {written} cache write{}",
        cost.unwrap_or_default()
    ))
}

fn describe(record: &Record, session: &str) -> String {
    let first =
        |fields: &[Field]| fields.iter().find_map(|field| record.text(*field)).unwrap_or_default();
    let subject = first(&[
        Field::BashCli,
        Field::McpServer,
        Field::Skill,
        Field::SubagentType,
        Field::ToolName,
        Field::Finding,
        Field::Verdict,
        Field::Label,
        Field::MarkId,
    ]);
    let subject = if record.has_tokens() { record.str(Field::Model) } else { subject };
    let duration = record
        .int(Field::DurationMs)
        .or(record.int(Field::TurnWallMs))
        .map(time::spoken)
        .unwrap_or_default();
    let texts = match record.has(Field::Finding) {
        true => [Field::Message, Field::Summary],
        false => [Field::Summary, Field::Message],
    };
    let amounts = amounts(record).unwrap_or_default();
    let words = [&amounts, first(&texts), record.str(Field::Error)]
        .into_iter()
        .filter(|text| !text.is_empty())
        .collect::<Vec<_>>()
        .join("  → ");
    let (when, agent) = (time::to_local(record.time), record.str(Field::AgentTool));
    let line = format!(
        "{when}  {agent:11}  {session:13}  {:18}  {subject:14}  {:7}  {duration:>6}  {words}",
        record.event_type(),
        record.str(Field::Outcome)
    );
    let marks = [
        Field::Risk,
        Field::CheckOutcome,
        Field::TurnCheck,
        Field::CacheMissCause,
        Field::Correction,
    ];
    let mark = |field: &Field| Some(format!("  [{}={}]", field.name(), record.text(*field)?));
    line.trim_end().to_owned() + &String::from_iter(marks.iter().filter_map(mark))
}
