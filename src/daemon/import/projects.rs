//! Gives a session's records the best project that is known for them.

use std::collections::{HashMap, HashSet};

use crate::model::record::{EventId, Field, Record};

/// A history may name its folder only after its first rows, or only for its main thread.
pub fn fill_in(records: &mut [Record]) {
    let first = records.iter().find_map(|record| record.text(Field::Project)).map(str::to_owned);
    records.iter_mut().for_each(|record| record.fill(Field::Project, first.as_deref()));
}

/// Once a folder is gone, its project is a guess from its path. A stored name that no such guess
/// can have given came from the disk, and is the better one.
///
/// `records` are one session's, and `guesses` are the names that its folders' paths give.
pub fn keep_stored(
    records: &mut [Record],
    stored: &HashMap<EventId, Record>,
    guesses: &HashSet<String>,
) {
    let stored_name = |record: &Record| {
        let name = stored.get(&record.event_id()?)?.text(Field::Project)?;
        (!guesses.contains(name)).then_some(name)
    };
    // A new record gets the name that the others from its folder have.
    let mut better_names = HashMap::new();
    for record in records.iter() {
        if let Some(name) = stored_name(record) {
            better_names.entry(record.str(Field::Project).to_owned()).or_insert(name);
        }
    }
    for record in records {
        let of_its_folder = better_names.get(record.str(Field::Project)).copied();
        record.set_some(Field::Project, stored_name(record).or(of_its_folder));
    }
}
