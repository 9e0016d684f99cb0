//! Answers the page's questions with the code that the commands and MCP use.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::question::{Mistake, Question};
use crate::agents::UserFolders;
use crate::agents::kit::install::InstallRecord;
use crate::health::exporters;
use crate::health::headline::Headline;
use crate::health::problems::Surroundings;
use crate::health::status::Status;
use crate::insight::feed::{self, Order};
use crate::insight::findings::{self, Finding, Listed};
use crate::insight::listing::{Listing, offset_of};
use crate::insight::{budget, compare, marks, overview, permissions, report, sessions, unused};
use crate::model::record::time::Nanos;
use crate::model::record::{EventId, Field};
use crate::store::{Store, Stored};

const EVENT_ROWS: usize = 100;
const SESSION_ROWS: usize = 50;
const ENDING_FIELDS: [Field; 4] =
    [Field::Outcome, Field::ErrorType, Field::ExitCode, Field::EventType];

/// A record in a list. Its longest text is read only when it is opened.
fn listed(mut stored: Stored) -> Value {
    stored.record.remove(Field::Detail);
    stored.record.shown(stored.id).into()
}

pub fn budget(store: &Store, asked: &Question) -> Result<Value> {
    Ok(json!(budget::standing(store, asked.config.budget)?))
}

pub fn overview(store: &Store, asked: &Question) -> Result<Value> {
    Ok(json!(overview::overview(store, &asked.filter, &asked.parameters.zone())?))
}

pub fn permissions(store: &Store, asked: &Question) -> Result<Value> {
    Ok(json!(permissions::permissions(store, &asked.filter)?))
}

/// The daemon is in no project, so this covers the user's own settings.
pub fn unused(store: &Store, asked: &Question) -> Result<Value> {
    let folders = UserFolders::as_installed(&InstallRecord::load(&asked.home));
    Ok(json!(unused::unused(store, &asked.filter, None, &folders)?))
}

pub fn report(store: &Store, Question { filter, parameters, .. }: &Question) -> Result<Value> {
    let by = parameters.all("by").map(|name| name.parse().map_err(Mistake));
    let by = by.collect::<Result<Vec<_>, _>>()?;
    let sort = parameters.choice("sort")?;
    Ok(json!(report::report_in(&parameters.zone(), store, filter, &by, sort)?))
}

pub fn sessions(store: &Store, asked: &Question) -> Result<Value> {
    let Question { filter, states, parameters, .. } = asked;
    let sort = parameters.choice("sort")?.unwrap_or_default();
    let list_from = |offset: usize| {
        sessions::list(
            store,
            sessions::Choice { filter, states },
            sort,
            offset..offset.saturating_add(SESSION_ROWS),
            findings::waste_by_session,
        )
    };
    let number = parameters.page("page")?;
    let asked_offset = number.saturating_sub(1).saturating_mul(SESSION_ROWS);
    let mut found = list_from(asked_offset)?;
    // Only the answer says how many pages there are, and so whether that one is past the end.
    let offset = offset_of(number, SESSION_ROWS, found.total);
    if offset != asked_offset {
        found = list_from(offset)?;
    }
    let found = found.with_fates(store)?;
    Ok(json!(Listing { rows: found.sessions, offset, page_size: SESSION_ROWS, total: found.total }))
}

pub fn feed(store: &Store, Question { filter, parameters, .. }: &Question) -> Result<Value> {
    let order = parameters.choice("order")?.unwrap_or_default();
    let stretch = feed::stretch(store, filter, order, parameters.parsed("after")?, EVENT_ROWS)?;
    Ok(json!({
        "records": stretch.records.into_iter().map(listed).collect::<Value>(),
        "next": stretch.next.map(|cursor| cursor.to_string()),
    }))
}

/// One record, whole.
pub fn event(store: &Store, asked: &Question) -> Result<Value> {
    let found = store.last(&asked.filter, &[], 1)?.pop();
    Ok(json!(found.map(|stored| stored.record.shown(stored.id))))
}

pub fn marks(store: &Store, asked: &Question) -> Result<Value> {
    let mut relevant = marks::all(store)?;
    relevant.retain(|mark| mark.bears_on(asked.filter.pinned(Field::Project)));
    Ok(json!(relevant))
}

fn with_id(finding: &Finding) -> Value {
    let mut shown = json!(finding);
    shown["id"] = finding.id().to_string().into();
    shown["cited"] = finding.cited.len().into();
    shown
}

/// `label` picks the mark to compare around, by its label or its event id.
pub fn findings(store: &Store, asked: &Question) -> Result<Value> {
    let mut filter = asked.filter.clone();
    filter.conditions.retain(|condition| condition.field != Field::Label);
    let marks = marks::all(store)?;
    let chosen = marks::choose(&marks, asked.parameters.text("label"), &filter).ok();
    let listed = Listed::all_if(asked.parameters.text("all").is_some());
    let found = findings::find(store, &filter, asked.config.budget, listed)?;
    // Among the calls that ended in one way, every failure rate would be all or none.
    let mut compared = filter;
    compared.conditions.retain(|condition| !ENDING_FIELDS.contains(&condition.field));
    Ok(json!({
        "findings": found.listed.iter().map(with_id).collect::<Value>(),
        "left_out": found.left_out,
        "stake": found.stake(),
        "spent_usd": found.spent_usd,
        "comparison": chosen.map(|mark| compare::around(store, &compared, mark, &marks)).transpose()?,
    }))
}

/// All the steps that the finding with the id `cited` rests on.
pub fn cited(store: &Store, asked: &Question) -> Result<Value> {
    let wanted = asked.parameters.text("cited").and_then(EventId::parse);
    let found = findings::find(store, &asked.filter, asked.config.budget, Listed::All)?.listed;
    let Some(finding) = found.iter().find(|finding| Some(finding.id()) == wanted) else {
        return Ok(Value::Null);
    };
    let mut ids = finding.cited.clone();
    match asked.parameters.choice("order")?.unwrap_or_default() {
        Order::Oldest => {}
        Order::Newest => ids.reverse(),
        Order::Slowest => ids.sort_by_cached_key(|id| {
            let step = store.by_id(*id).ok().flatten();
            Reverse(step.and_then(|step| step.record.int(Field::DurationMs)))
        }),
    }
    let page = Listing::page(ids, asked.parameters.page("page")?, EVENT_ROWS);
    let mut steps = Vec::new();
    for id in &page.rows {
        steps.extend(store.by_id(*id)?.map(listed));
    }
    Ok(json!({"finding": with_id(finding), "steps": page.with_rows(steps)}))
}

/// What every view shows.
pub fn now(store: &Store, asked: &Question) -> Result<Value> {
    let surroundings = Surroundings {
        home: &asked.home,
        daemon: Some(&asked.daemon_state),
        daemon_error: None,
        config_error: asked.daemon_state.config_error.as_deref(),
        max_size: asked.config.store.max_size.as_u64(),
    };
    let exporters = exporters::read_all(store, &asked.config)?;
    let mut waiting = store.sessions_active_or_waiting(Nanos::MAX..Nanos::MAX)?;
    waiting.retain(|session| session.state == "waiting");
    Ok(json!({
        "sample": asked.config.sample,
        "is_empty": store.first_id()?.is_none(),
        "waiting": waiting.len(),
        "headline": Headline::read(store, &exporters, &surroundings)?,
    }))
}

pub fn pipeline(store: &Store, asked: &Question) -> Result<Value> {
    let status = Status::read(&asked.home, store, Ok(Some(asked.daemon_state.clone())))?;
    let refusals = status.exporters.iter().map(|(name, exporter)| (name, &exporter.all_refusals));
    let refusals = BTreeMap::from_iter(refusals);
    Ok(json!({"status": status, "refusals": refusals, "check": status.now.last_check}))
}
