//! Makes the `CodeFate` records of captured turns, once their fates are unlikely to change.

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::{Code, Fates};
use crate::insight::dollars;
use crate::insight::passes::Pass;
use crate::model::record::time::{DAY, Nanos};
use crate::model::record::{EventId, Fate, Field, Record, Source, event_type};
use crate::store::{Kind, Links, SessionRow, Store};

/// After this, a session's lines are looked for only when someone asks.
const WATCHED: Nanos = 30 * DAY;
const PLACE: [Field; 10] = [
    Field::AgentTool,
    Field::AgentVersion,
    Field::ResourceAttributes,
    Field::SessionId,
    Field::TurnId,
    Field::Project,
    Field::GitBranch,
    Field::Model,
    Field::TurnSkills,
    Field::Setup,
];

/// How long its session must have been over.
fn patience(fate: Fate) -> Nanos {
    match fate {
        Fate::Landed | Fate::Reverted => 0,
        Fate::Discarded | Fate::NoCode => DAY,
        Fate::Committed | Fate::Uncommitted | Fate::Unknown => 7 * DAY,
    }
}

#[derive(Default)]
struct Turn {
    /// The id in the store of its last captured summary.
    summary: Option<i64>,
    cost_usd: Option<f64>,
    lacks_price: bool,
}

type Turns = HashMap<(i64, super::TurnKey), Turn>;

fn turns_of(store: &Store, sessions: &[SessionRow]) -> Result<Turns> {
    let keys = HashSet::from_iter(sessions.iter().map(|session| session.key));
    let mut turns = Turns::default();
    for pass in Pass::all_over(sessions) {
        store.scan_work(&pass.filter, &[Kind::Request, Kind::Turn], &[], |entry| {
            let Some(session) = pass.session_of(entry).filter(|key| keys.contains(key)) else {
                return;
            };
            let turn = turns.entry((session, entry.links.turn)).or_default();
            if entry.fields.event_type() == event_type::TURN_SUMMARY {
                turn.summary =
                    (!entry.fields.has(Field::Imported)).then_some(entry.id).or(turn.summary);
            } else if let Some(cost) = entry.measures.cost_usd {
                *turn.cost_usd.get_or_insert(0.0) += cost;
            } else {
                turn.lacks_price |= entry.measures.tokens.is_some();
            }
        })?;
    }
    Ok(turns)
}

/// `told` are the turn's earlier records, oldest first.
fn record_of(summary: &Record, turn: &Turn, code: &Code, told: &[Record], now: Nanos) -> Record {
    let mut record = Record::new(event_type::CODE_FATE, Source::Derived, now);
    record.fill_from(summary, &PLACE);
    let [agent, session, turn_id] =
        [Field::AgentTool, Field::SessionId, Field::TurnId].map(|it| summary.str(it));
    record.set(
        Field::EventId,
        EventId::derived(&[agent, session, "fate", turn_id, &told.len().to_string()]),
    );
    record.set(Field::Fate, code.fate);
    record.set_some(Field::EarlierFate, told.last().map(|earlier| earlier.str(Field::Fate)));
    record.set_some(Field::FateLines, code.landed_share.map(|_| code.lines.total()));
    record.set_some(Field::LandedLines, code.landed_share.map(|_| code.lines.landed));
    record.set_some(Field::FateCostUsd, turn.cost_usd.filter(|_| !turn.lacks_price).map(dollars));
    record
}

/// A turn gets one record, and another only if its fate has changed to one that is known.
pub fn due(store: &Store, now: Nanos) -> Result<Vec<Record>> {
    let mut sessions = store.captured_sessions_since(now - WATCHED)?;
    sessions.retain(|session| matches!(session.state.as_str(), "stopped" | "verified"));
    if sessions.is_empty() {
        return Ok(Vec::new());
    }
    let start = sessions.iter().map(|session| session.first_time).min().unwrap_or(now);
    let mut told: HashMap<_, Vec<Record>> = HashMap::default();
    for stored in store.rare_since(Kind::CodeFate, start)? {
        let session = stored.record.str(Field::SessionId).to_owned();
        told.entry((session, Links::of(&stored.record).turn)).or_default().push(stored.record);
    }
    let (fates, no_code) = (Fates::of(store, &sessions)?, Code::none());
    let by_key = HashMap::from_iter(sessions.iter().map(|session| (session.key, session)));
    let mut records = Vec::new();
    for ((key, turn_key), turn) in turns_of(store, &sessions)? {
        let (session, code) =
            (by_key[&key], fates.code_of_turn(Some(key), turn_key).unwrap_or(&no_code));
        let told = told.get(&(session.session_id.clone(), turn_key)).map_or(&[][..], Vec::as_slice);
        let is_news = told.last().is_none_or(|last| {
            code.fate != Fate::Unknown && last.str(Field::Fate) != <&str>::from(code.fate)
        });
        let is_due = is_news && now - session.last_time >= patience(code.fate);
        let Some(summary) = turn.summary.filter(|_| is_due) else { continue };
        records
            .extend(store.by_id(summary)?.map(|it| record_of(&it.record, &turn, code, told, now)));
    }
    Ok(records)
}
