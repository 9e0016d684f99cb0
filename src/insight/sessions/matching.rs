//! Chooses the sessions that meet a filter's conditions.

use anyhow::Result;
use foldhash::HashSet;

use super::states::State;
use crate::insight::fate::{CommitConditions, FateConditions, Fates};
use crate::model::record::{Field, Filter};
use crate::store::{SessionRow, Store};

/// A fate is the session's. The other conditions must all hold for one of its records, except that a
/// commit which has the session's lines counts as one that it made.
pub fn keep_matching(store: &Store, filter: &Filter, rows: &mut Vec<SessionRow>) -> Result<()> {
    let mut filter = filter.clone();
    let wanted_fates = FateConditions::take_from(&mut filter);
    let mut others = filter.clone();
    let commits = CommitConditions::take_from(&mut others);
    keep_with_record(store, &others, rows)?;
    if wanted_fates.is_empty() && commits.is_empty() {
        return Ok(());
    }
    let fates = Fates::of(store, rows)?;
    rows.retain(|row| wanted_fates.admit(fates.of_session(row.key).fate));
    if !commits.is_empty() {
        let committers = with_record(store, &filter, rows)?;
        let has_lines_in_them =
            |row: &SessionRow| commits.have_lines_of(&fates.of_session(row.key));
        rows.retain(|row| committers.contains(&row.key) || has_lines_in_them(row));
    }
    Ok(())
}

fn keep_with_record(store: &Store, filter: &Filter, rows: &mut Vec<SessionRow>) -> Result<()> {
    if !filter.conditions.is_empty() {
        let matching = with_record(store, filter, rows)?;
        rows.retain(|row| matching.contains(&row.key));
    }
    Ok(())
}

/// The record must be in the filter's period, unless its session waits.
fn with_record(store: &Store, filter: &Filter, rows: &[SessionRow]) -> Result<HashSet<i64>> {
    let conditions = Filter { conditions: filter.conditions.clone(), ..Filter::default() };
    let mut scans = vec![Filter { since: filter.since, until: filter.until, ..conditions.clone() }];
    for waiting in rows.iter().filter(|row| State::Waiting.is(&row.state)) {
        scans.push(conditions.clone().with(Field::SessionId, &waiting.session_id));
    }
    let mut matching = HashSet::default();
    for scan in &scans {
        store.scan(scan, &[], &[], |entry| matching.extend(entry.session))?;
    }
    Ok(matching)
}
