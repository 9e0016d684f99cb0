//! What the real Gemini CLI, Copilot CLI and OpenCode did against a scripted model, step by step.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::history::backdate;
use super::{Sandbox, feed, gunzip};

const OPENCODE_DATABASE: &str = ".local/share/opencode/opencode.db";
const OPENCODE_TABLES: &str = "
    CREATE TABLE IF NOT EXISTS session (id, parent_id, directory, version, time_created, time_updated);
    CREATE TABLE IF NOT EXISTS message (id, session_id, time_created, data);
    CREATE TABLE IF NOT EXISTS part (id, message_id, data);";

#[derive(Deserialize)]
#[serde(untagged)]
enum Step {
    Hook(Hook),
    Append { append: String, row: Value },
    Insert { table: String, row: Value },
}

#[derive(Deserialize)]
struct Hook {
    at_ms: i64,
    agent: String,
    #[serde(default)]
    environment: BTreeMap<String, String>,
    hook: Value,
}

/// What the scripted model served, and how its calls really ended.
#[derive(Deserialize)]
pub struct Truth {
    pub calls: Vec<TrueCall>,
    pub requests: Vec<TrueRequest>,
}

#[derive(Deserialize)]
pub struct TrueCall {
    /// The agent makes one up for a call to which the model gave none.
    pub id: Option<String>,
    pub in_subagent: bool,
    pub fields: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
pub struct TrueRequest {
    /// Its input, its output and what it read from the cache.
    pub tokens: [i64; 3],
    pub is_in_no_history: bool,
}

#[derive(Clone, Copy)]
pub enum Capture {
    /// Each hook runs when the history is as long as it was then.
    Live,
    /// The hooks wait in the spool until the session is over.
    Backlog,
    /// No hook runs.
    Nothing,
}

pub struct Recording {
    pub name: String,
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/recordings")
}

impl Recording {
    pub fn named(name: &str) -> Recording {
        Recording { name: name.to_owned() }
    }

    pub fn all_of(agent: &str) -> Vec<Recording> {
        let folders = std::fs::read_dir(root().join(agent)).unwrap().map(Result::unwrap);
        let names = folders.map(|folder| format!("{agent}/{}", folder.file_name().display()));
        names.map(|name| Recording { name }).collect()
    }

    pub fn truth(&self) -> Truth {
        let file = root().join(&self.name).join("truth.json");
        serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
    }

    pub fn play(&self, sandbox: &Sandbox, capture: Capture) {
        self.play_changed(sandbox, capture, &[]);
    }

    /// Each change replaces one text by another, wherever it stands in the steps.
    pub fn play_changed(&self, sandbox: &Sandbox, capture: Capture, changes: &[(&str, &str)]) {
        let packed = std::fs::read(root().join(&self.name).join("steps.jsonl.gz")).unwrap();
        let steps = String::from_utf8(gunzip(&packed)).unwrap();
        let steps = steps.replace("{home}", sandbox.root.path().to_str().unwrap());
        let steps = changes.iter().fold(steps, |steps, (old, new)| steps.replace(old, new));
        for line in steps.lines() {
            match (serde_json::from_str(line).unwrap(), capture) {
                (Step::Hook(hook), Capture::Live) => hook.run(sandbox),
                (Step::Hook(hook), Capture::Backlog) => hook.spool(sandbox),
                (Step::Hook(_), Capture::Nothing) => {}
                (Step::Append { append, row }, Capture::Nothing) => {
                    append_row(&sandbox.path(&append), &row);
                    backdate(&sandbox.path(&append));
                }
                (Step::Append { append, row }, _) => append_row(&sandbox.path(&append), &row),
                (Step::Insert { table, row }, _) => insert_opencode_row(sandbox, &table, &row),
            }
        }
    }
}

impl Hook {
    fn run(self, sandbox: &Sandbox) {
        let mut command = sandbox.command(&["hook", "--agent", &self.agent]);
        feed(command.envs(self.environment), self.hook.to_string().as_bytes()).ok();
    }

    fn spool(mut self, sandbox: &Sandbox) {
        self.environment.insert("HOME".into(), sandbox.root.path().to_str().unwrap().into());
        let header = json!({"format": 1, "agent": self.agent, "environment": self.environment});
        sandbox.spool_with_header(&header, self.at_ms * 1_000_000, &self.hook);
    }
}

fn append_row(path: &Path, row: &Value) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut file = std::fs::File::options().create(true).append(true).open(path).unwrap();
    file.write_all(format!("{row}\n").as_bytes()).unwrap();
}

pub fn opencode_database(sandbox: &Sandbox) -> rusqlite::Connection {
    let path = sandbox.path(OPENCODE_DATABASE);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let database = rusqlite::Connection::open(path).unwrap();
    database.pragma_update(None, "synchronous", "off").unwrap();
    database.execute_batch(OPENCODE_TABLES).unwrap();
    database
}

pub fn insert_opencode_row(sandbox: &Sandbox, table: &str, row: &Value) {
    let columns: Vec<&str> = row.as_object().unwrap().keys().map(String::as_str).collect();
    let values: Vec<String> = columns.iter().map(|column| format!("?1 ->> '{column}'")).collect();
    let insert = format!("INSERT INTO {table} ({}) SELECT {}", columns.join(","), values.join(","));
    opencode_database(sandbox).execute(&insert, [row.to_string()]).unwrap();
}
