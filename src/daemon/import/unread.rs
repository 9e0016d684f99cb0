//! Has `status` and `doctor` tell what could not be read in an agent's own places.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Wanted;
use super::listing::{ChosenBy, Source};
use super::outbox::Change;
use super::summary::Unread;
use crate::store::{Store, UnreadPlace};

pub fn changes(store: &Store, wanted: &Wanted, troubles: &[Unread]) -> Result<Vec<Change>> {
    let saved = store.unread_places()?;
    let mut changes = Vec::new();
    for source in wanted.sources.iter().filter(|source| source.chosen_by == ChosenBy::Agent) {
        let agent_tool = source.agent.tool;
        let saved = saved.iter().filter(|it| it.agent_tool == agent_tool);
        let mut places = places_with_trouble(source, troubles);
        // An import of only the latest files cannot tell that an older one has been mended.
        for earlier in saved.clone().filter(|_| wanted.since.is_some()) {
            match places
                .iter_mut()
                .find(|it| (&it.place, it.trouble) == (&earlier.place, earlier.trouble))
            {
                Some(place) => place.files = place.files.max(earlier.files),
                None => places.push(earlier.clone()),
            }
        }
        if !saved.eq(&places) {
            changes.push(Change::Unread(agent_tool, places));
        }
    }
    Ok(changes)
}

/// A transcript's path names a project and a session, so only its place is kept.
fn places_with_trouble(source: &Source, troubles: &[Unread]) -> Vec<UnreadPlace> {
    let mut counts = BTreeMap::new();
    for unread in troubles.iter().filter(|it| it.agent_tool == source.agent.tool) {
        let place = source.places.iter().find(|place| unread.path.starts_with(place));
        *counts.entry((place.unwrap_or(&unread.path), unread.trouble)).or_default() += 1;
    }
    let places = counts.into_iter().map(|((place, trouble), files)| UnreadPlace {
        agent_tool: source.agent.tool.to_owned(),
        place: place.display().to_string(),
        trouble,
        files,
    });
    places.collect()
}
