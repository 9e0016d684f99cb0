//! Reads OpenCode's database. Only the tables of projects, sessions and messages are read, since
//! others hold credentials.
//!
//! Version 2 has tables of its own. It copies older sessions into them under the same ids, loses
//! some of each on the way, and leaves the old tables as they are.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde_json::Value;

use super::messages::{Message, Reader};
use super::{folder_of, predecessor, version_2};
use crate::agents::kit::history::database::{Database, bounded};
use crate::agents::kit::history::timing::time_of_millis;
use crate::agents::kit::history::{Format, Head, Reading, Trouble};
use crate::enrich::json::Lenient;
use crate::model::record::time::MILLI;

pub struct Databases;

struct Tables(Vec<String>);

impl Tables {
    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|table| table == name)
    }

    fn among<const N: usize>(
        &self,
        names: [&'static str; N],
    ) -> impl Iterator<Item = &'static str> {
        names.into_iter().filter(|name| self.has(name))
    }

    /// The later one is the more recent.
    fn of_sessions(&self) -> impl Iterator<Item = &'static str> {
        self.among(["session", "session_v2"])
    }
}

fn heads_in(database: &Database, tables: &Tables) -> Result<Vec<Head>, Trouble> {
    let sql = "SELECT id, worktree FROM project";
    let repositories = database.all(sql, [], |row| row.text("id").zip(row.text("worktree")));
    let repositories: HashMap<_, _> = repositories.into_iter().flatten().collect();
    let (mut heads, mut parents) = (BTreeMap::new(), HashMap::new());
    for table in tables.of_sessions() {
        heads.extend(database.all(&format!("SELECT * FROM {table}"), [], |row| {
            let id = row.text("id")?;
            parents.extend(row.text("parent_id").map(|parent| (id.clone(), parent)));
            let [created, updated] =
                ["time_created", "time_updated"].map(|it| row.time(it, MILLI).unwrap_or_default());
            let repository = row.text("project_id").and_then(|id| repositories.get(&id).cloned());
            let folder = folder_of(row.text("directory"), repository);
            Some((
                id.clone(),
                Head {
                    agent_version: row.text("version"),
                    folder,
                    ..Head::of_part(id, created, updated)
                },
            ))
        })?);
    }
    // A session's own row is not written for each message, and may be lost.
    for table in tables.among(["message", "session_message"]) {
        let sql = format!("SELECT session_id, max(time_created) AS last FROM {table} GROUP BY 1");
        for (id, last) in
            database.all(&sql, [], |row| row.text("session_id").zip(row.time("last", MILLI)))?
        {
            let head = heads.entry(id.clone()).or_insert_with(|| Head::of_part(id, last, last));
            head.part.iter_mut().for_each(|part| part.modified = part.modified.max(last));
        }
    }
    for (id, head) in &mut heads {
        let ancestors = std::iter::successors(Some(id), |id| parents.get(*id)).skip(1);
        if let Some(root) = ancestors.take(parents.len()).last().cloned() {
            head.agent_id = head.session_id.replace(root);
        }
    }
    Ok(heads.into_values().collect())
}

impl Format for Databases {
    fn holds_history(&self, path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension == "db")
    }

    /// A database in a project is its predecessor's.
    fn resume_arguments(&self, path: &Path, session_id: &str) -> Option<Vec<String>> {
        let is_own = !path.parent()?.ends_with(".opencode");
        is_own.then(|| super::resume_arguments(session_id))
    }

    fn heads(&self, path: &Path) -> Result<Vec<Head>, Trouble> {
        let database = Database::open(path)?;
        let tables = Tables(database.tables()?);
        let is_its_own =
            path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"opencode"));
        match tables.of_sessions().next() {
            Some(_) => heads_in(&database, &tables),
            None if tables.has(predecessor::TABLE) && is_its_own => {
                predecessor::heads(&database, path)
            }
            // Plugins keep databases of their own beside it.
            None if tables.0.is_empty() || !is_its_own => Ok(Vec::new()),
            None => Err(Trouble::UnknownFormat),
        }
    }

    fn read(&self, reading: &mut Reading) -> Result<(), Trouble> {
        let database = Database::open(&reading.context.path)?;
        let tables = Tables(database.tables()?);
        let id = reading.context.part.clone().unwrap_or_default();
        let mut session = Value::Null;
        for table in tables.of_sessions() {
            let sql = format!("SELECT * FROM {table} WHERE id = ?");
            session =
                database.all(&sql, [&id], |row| Some(row.to_object()))?.pop().unwrap_or(session);
        }
        if tables.of_sessions().next().is_none() {
            return predecessor::read(&database, &id, reading);
        }
        let created = time_of_millis(&session["time_created"]);
        reading.context.place.time = created.unwrap_or_default();
        let mut reader = Reader::begin(session.text("version"), reading);
        // A fork starts with copies that are older than itself.
        let is_own = |info: &Value| {
            time_of_millis(&info["time"]["created"]).is_none_or(|it| Some(it) >= created)
        };

        let mut old_ids = Vec::new();
        if tables.has("message") {
            let sql = format!(
                "SELECT id, time_created, {} AS data FROM message WHERE session_id = ? ORDER BY time_created, id",
                bounded("data")
            );
            let parts = format!(
                "SELECT {} AS data FROM part WHERE message_id = ? ORDER BY id",
                bounded("data")
            );
            database.each(&sql, [&id], |row| {
                let id = row.text("id").unwrap_or_default();
                let parts =
                    database.all(&parts, [&id], |part| reading.unless_lost(part.json("data")))?;
                let mut message = match reading.unless_lost(row.json("data")) {
                    Some(info) => Message { id, info, parts },
                    None => Message::of_parts(id, parts, row.int("time_created").into()),
                };
                message.mend_tokens(session.text("version"));
                if is_own(&message.info) {
                    reader.read(&message, reading);
                }
                old_ids.push(message.id);
                Ok(())
            })?;
        }
        // Version 1 can repeat its messages in the new table, under other ids.
        if tables.has("session_message") && (old_ids.is_empty() || tables.has("session_v2")) {
            let thread = version_2::Thread {
                id: &id,
                session: &session,
                copied: old_ids.into_iter().collect(),
            };
            thread.read(&database, &mut reader, reading)?;
        }
        Ok(())
    }
}
