//! Answers all that the page shows of one session, from one reading of its records.

use anyhow::Result;
use serde_json::{Value, json};

use super::question::{Mistake, Parameters, Question};
use crate::insight::listing::Listing;
use crate::insight::replay::explanation::TimeSplit;
use crate::insight::replay::turns::{self, Turn};
use crate::insight::replay::work::{self, Order, Work};
use crate::insight::replay::{self, Replay};
use crate::model::record::time;
use crate::store::Store;

/// They are all in the daemon's memory at once.
const MAX_RECORDS: usize = 100_000;
const TOP_ROWS: usize = 5;
const TURN_ROWS: usize = 10;
const STEP_ROWS: usize = 100;

/// `session_id` is a session's id, the start of one, or `last`. The page shows one list of steps at
/// a time: the open turn's, the whole session's, or the replay. So `order` and `page` serve all three.
pub fn answer(store: &Store, Question { parameters, .. }: &Question) -> Result<Value> {
    let found = store.session(parameters.text("session_id").unwrap_or("last"));
    let Some(row) = found.map_err(|cause| Mistake(cause.to_string()))? else {
        return Ok(Value::Null);
    };
    if store.size_of_session(row.key)? > MAX_RECORDS {
        let cause = format!(
            "This session has over {MAX_RECORDS} records, which is more than the page shows. \
             `hooktel show` retells it."
        );
        return Err(Mistake(cause).into());
    }
    store.ask_from(row.first_time);
    let records = replay::records_of(store, &row)?;
    let work = work::of(&row, &records, time::now());
    let turns = turns::of(&records, &work, parameters.choice("sort")?.unwrap_or_default());
    let Replay { session, steps, subagents, anatomy, context, changes, code } =
        replay::of_records(store, row, &records)?;
    let top = |order| Listing::page(work::ordered(&work, order), 1, TOP_ROWS);
    Ok(json!({
        "session": session,
        "time": TimeSplit::of(&records),
        "subagents": subagents,
        "anatomy": anatomy,
        "context": context,
        "changes": changes,
        "code": code,
        "open": work.iter().filter(|it| it.is_open()).collect::<Vec<_>>(),
        "slowest": top(Order::Slowest),
        "failed": top(Order::Failed),
        "dearest": top(Order::Dearest),
        "work": page_of_work(&work, parameters)?,
        "replay": Listing::page(steps, parameters.page("page")?, STEP_ROWS),
        "turns": page_of_turns(turns, parameters)?,
    }))
}

fn page_of_work<'a>(
    work: impl IntoIterator<Item = &'a Work>,
    parameters: &Parameters,
) -> Result<Listing<&'a Work>> {
    let ordered = work::ordered(work, parameters.choice("order")?.unwrap_or_default());
    Ok(Listing::page(ordered, parameters.page("page")?, STEP_ROWS))
}

/// The turn that `turn` numbers is open, or else the first of the page. Only it has its work.
fn page_of_turns(turns: Vec<Turn>, parameters: &Parameters) -> Result<Listing<Value>> {
    let wanted: Option<usize> = parameters.parsed("turn")?;
    let place = turns.iter().position(|turn| Some(turn.number) == wanted);
    let number = place.map_or(parameters.page("turns")?, |place| place / TURN_ROWS + 1);
    let page = Listing::page(turns, number, TURN_ROWS);
    let open = wanted.or(page.rows.first().map(|turn| turn.number));
    let mut shown_turns = Vec::new();
    for turn in &page.rows {
        let mut shown = json!(turn);
        shown["lanes"] = json!(turn.sketch());
        if Some(turn.number) == open {
            shown["work"] = json!(page_of_work(turn.work.iter().copied(), parameters)?);
        }
        shown_turns.push(shown);
    }
    Ok(page.with_rows(shown_turns))
}
