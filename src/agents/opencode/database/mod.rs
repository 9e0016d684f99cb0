//! Opens OpenCode's database for `import`, one session at a time.
//!
//! It is only ever read, and only its tables `session`, `message` and `part`. Others hold
//! credentials.

mod messages;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};
use serde_json::Value;

use super::{AGENT, servers};
use crate::config::environment::variable;
use crate::event::Evidence;
use crate::history::{Format, Head, Part, Position, Reading, Trouble};
use crate::record::Field;
use crate::record::time::MILLI;
use crate::{json, platform};
use messages::{Message, Reader};

const SESSIONS: &str = "SELECT id, parent_id, version, time_created, max(time_updated, coalesce(
    (SELECT max(time_created) FROM message WHERE session_id = session.id), 0)) FROM session";
const SESSION: &str = "SELECT directory, version, time_created FROM session WHERE id = ?1";
/// A fork starts with copies that are older than itself.
const MESSAGES: &str = "SELECT id, data FROM message WHERE session_id = ?1
    AND coalesce(iif(json_valid(data), data ->> '$.time.created', NULL), time_created) >= ?2
    ORDER BY time_created, id";
const PARTS: &str = "SELECT data FROM part WHERE message_id = ?1 ORDER BY id";

/// Each release channel has a file of its own. Their folder also holds whole checkouts.
pub fn locations() -> Vec<PathBuf> {
    let data = variable("XDG_DATA_HOME").map(PathBuf::from);
    let data = data.or_else(|| Some(platform::user_home()?.join(".local/share")));
    let folder = data.unwrap_or_default().join("opencode");
    if let Some(chosen) = variable("OPENCODE_DB") {
        return vec![folder.join(chosen)];
    }
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| Database.holds_history(path)).collect()
}

pub struct Database;

impl Format for Database {
    fn holds_history(&self, path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension == "db")
    }

    fn head(&self, path: &Path) -> Head {
        self.heads(path).into_iter().max_by_key(|head| head.started).unwrap_or_default()
    }

    fn heads(&self, path: &Path) -> Vec<Head> {
        read_heads(path).unwrap_or_else(|_| vec![Head::default()])
    }

    fn start(&self) -> Box<dyn Position> {
        Box::new(WholeSession)
    }

    fn resume(&self, _saved: &Value) -> serde_json::Result<Box<dyn Position>> {
        Ok(self.start())
    }
}

fn open(path: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

fn read_heads(path: &Path) -> rusqlite::Result<Vec<Head>> {
    let database = open(path)?;
    let mut statement = database.prepare(SESSIONS)?;
    let mut rows = statement.query([])?;
    let (mut heads, mut parents) = (Vec::new(), HashMap::new());
    while let Some(row) = rows.next()? {
        let id: String = row.get(0)?;
        let parent: Option<String> = row.get(1)?;
        parents.extend(parent.map(|parent| (id.clone(), parent)));
        let modified = row.get::<_, i64>(4)?.saturating_mul(MILLI);
        heads.push(Head {
            agent_version: row.get(2)?,
            started: row.get::<_, i64>(3)?.saturating_mul(MILLI),
            part: Some(Part { key: id.clone(), modified }),
            session_id: Some(id),
            ..Head::default()
        });
    }
    for head in &mut heads {
        let own_id = head.session_id.as_ref();
        let ancestors = std::iter::successors(own_id, |id| parents.get(*id)).skip(1);
        if let Some(root) = ancestors.take(parents.len()).last().cloned() {
            head.agent_id = head.session_id.replace(root);
        }
    }
    Ok(heads)
}

/// Rows are changed in place, so a session is read whole each time.
struct WholeSession;

impl Position for WholeSession {
    fn read_on(&mut self, reading: &mut Reading) -> io::Result<()> {
        read_session(reading).map_err(io::Error::other)
    }

    fn save(&self) -> serde_json::Result<Value> {
        Ok(Value::Null)
    }

    fn has_moved(&self) -> bool {
        false
    }
}

fn read_session(reading: &mut Reading) -> rusqlite::Result<()> {
    let database = open(&reading.context.path)?;
    let snapshot = database.unchecked_transaction()?;
    let own_id = reading.context.part.clone().unwrap_or_default();
    let (folder, version, created): (String, String, i64) =
        snapshot.query_row(SESSION, [&own_id], |row| row.try_into())?;
    let user_folder = AGENT.recipe.places().ok().map(|places| places.user);
    let mut reader = Reader::new(servers::configured(user_folder.as_deref(), folder.as_ref()));
    let context = &mut *reading.context;
    context.place.time = created.saturating_mul(MILLI);
    context.place.set(Field::Project, reading.classifier.projects.of(&folder, None));
    context.note_folder(&folder);
    reading.hand_over(vec![Evidence::Version(version)]);

    let (mut messages, mut parts) = (snapshot.prepare(MESSAGES)?, snapshot.prepare(PARTS)?);
    let mut rows = messages.query((&own_id, created))?;
    while let Some(row) = rows.next()? {
        let id: String = row.get(0)?;
        let texts = parts.query_map([&id], |part| part.get(0))?;
        let texts: Vec<String> = texts.collect::<Result<_, _>>()?;
        let mut parse = |text: &str| {
            let parsed = json::parse::<Value>(text.as_bytes(), false).ok();
            reading.troubles.extend(parsed.is_none().then_some(Trouble::UnreadableRow));
            parsed.map(|parsed| parsed.value)
        };
        let parts = texts.iter().filter_map(|text| parse(text)).collect();
        if let Some(info) = parse(&row.get::<_, String>(1)?) {
            reader.read(&Message { id, info, parts }, reading);
        }
    }
    Ok(())
}
