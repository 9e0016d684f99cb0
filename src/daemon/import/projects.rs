//! Gives a session's records the best project that is known for them.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::enrich::classify::privacy::Privacy;
use crate::enrich::classify::project::Projects;
use crate::enrich::redact::MASK;
use crate::model::record::{EventId, Field, Record};

/// A history may name its folder only after its first rows, or only for its main thread.
pub fn fill_in(records: &mut [Record]) {
    let first = records.iter().find_map(|record| record.text(Field::Project)).map(str::to_owned);
    records.iter_mut().for_each(|record| record.fill(Field::Project, first.as_deref()));
}

/// What is known of a family's working folders.
#[derive(Default)]
pub struct Guesses {
    /// The projects that they can be given from their paths alone.
    names: HashSet<String>,
    /// It is `None` if no folder has been named.
    are_on_disk: Option<bool>,
}

impl Guesses {
    pub fn add(&mut self, projects: &Projects, folder: &str) {
        self.names.extend(projects.names_by_path(folder));
        self.are_on_disk = Some(self.are_on_disk != Some(false) && Path::new(folder).is_dir());
    }

    /// A stored name may have been redacted.
    fn may_have_given(&self, name: &str) -> bool {
        match name.split_once(MASK).zip(name.rsplit_once(MASK)) {
            Some(((start, _), (_, end))) => {
                self.names.iter().any(|it| it.starts_with(start) && it.ends_with(end))
            }
            None => self.names.contains(name),
        }
    }

    /// Once a folder is gone, its project is a guess from its path. A stored name that no such guess
    /// can have given came from the disk, and is the better one. So is the name that a hook gave.
    fn better_name<'r>(&self, stored: &'r Record) -> Option<&'r str> {
        let is_known_anew = self.are_on_disk == Some(true) && stored.has(Field::Imported);
        stored.text(Field::Project).filter(|name| !is_known_anew && !self.may_have_given(name))
    }
}

/// Gives one session's records the stored names that are better than their own.
pub fn keep_stored(
    records: &mut [Record],
    stored: &HashMap<EventId, Record>,
    guesses: &Guesses,
    privacy: &Privacy,
) {
    let stored_name = |record: &Record| guesses.better_name(stored.get(&record.event_id()?)?);
    // A new record gets the name that the others from its folder have.
    let mut better_names = HashMap::new();
    for record in records.iter() {
        if let Some(name) = stored_name(record) {
            better_names.entry(record.str(Field::Project).to_owned()).or_insert(name);
        }
    }
    for record in records {
        let of_its_folder = better_names.get(record.str(Field::Project)).copied();
        if let Some(mut name) = stored_name(record).or(of_its_folder).map(str::to_owned) {
            // The patterns may have changed since it was stored.
            privacy.clean_name(&mut name);
            record.set(Field::Project, name);
        }
    }
}
