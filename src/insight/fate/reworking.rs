//! Finds the lines that another session changed before anyone committed them.
//!
//! People go on with one task in a new session, and that is no more a loss than it is in the same.

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::file::{File, Name, State};
use crate::enrich::classify::unseal_edits;
use crate::enrich::lines::Hasher;
use crate::model::edit::{Edit, Line};
use crate::model::record::time::{DAY, Nanos};
use crate::store::{SessionRow, Store};
use crate::system::seal::Seal;

const LONGEST_PAUSE: Nanos = 7 * DAY;

fn can_follow(next: &SessionRow, session: &SessionRow) -> bool {
    next.key != session.key
        && next.project == session.project
        && next.last_time >= session.first_time
        && next.first_time <= session.last_time.saturating_add(LONGEST_PAUSE)
}

fn removals_of(
    store: &Store,
    seal: &Seal,
    hasher: Hasher,
    session: i64,
) -> Result<Vec<(Name, Line)>> {
    let mut removals = Vec::new();
    for edit in
        store.edits_of(session)?.into_values().filter_map(|it| unseal_edits(seal, it)).flatten()
    {
        if let Edit::Changed { path, removed, .. } = edit {
            let name = Name::of(hasher, path.as_bytes());
            removals.extend(removed.into_iter().map(|line| (name, line)));
        }
    }
    Ok(removals)
}

/// `files` are by the keys of the sessions.
pub fn apply(
    store: &Store,
    seal: &Seal,
    hasher: Hasher,
    sessions: &[SessionRow],
    files: &mut HashMap<i64, Vec<File>>,
) -> Result<()> {
    let has_missing =
        |it: &&SessionRow| files.get(&it.key).is_some_and(|own| own.iter().any(File::has_missing));
    let losers = Vec::from_iter(sessions.iter().filter(has_missing));
    let Some(start) = losers.iter().map(|it| it.first_time).min() else { return Ok(()) };
    let others = store.sessions_active_or_waiting(start..Nanos::MAX)?;
    let mut removers: HashMap<(Name, Line), Vec<&SessionRow>> = HashMap::default();
    let lost_files = losers.iter().flat_map(|it| &files[&it.key]).filter(|file| file.has_missing());
    let names = HashSet::from_iter(lost_files.map(|file| file.name));
    for other in others.iter().filter(|other| losers.iter().any(|it| can_follow(other, it))) {
        let removals = removals_of(store, seal, hasher, other.key)?.into_iter();
        removals
            .filter(|it| names.contains(&it.0))
            .for_each(|it| removers.entry(it).or_default().push(other));
    }
    for session in losers {
        for File { name, lines, .. } in files.get_mut(&session.key).into_iter().flatten() {
            for written in lines.iter_mut().filter(|it| it.is_missing()) {
                let mut by = removers.get(&(*name, written.line)).into_iter().flatten();
                if by.any(|next| can_follow(next, session)) {
                    written.state = State::Reworked;
                }
            }
        }
    }
    Ok(())
}
