//! Small histories in the agents' own formats, and ways to feed them to hooktel.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::*;

const MILLI: i64 = 1_000_000;
/// The first Claude Code whose hooks the live replay gives a `prompt_id`.
const HOOKS_WITH_TURN_IDS: &str = "2.1.358";

pub fn cases_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/histories")
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

pub fn rows_of(file: &Path) -> Vec<Value> {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn nanos(time: &str) -> i64 {
    time.parse::<jiff::Timestamp>().unwrap().as_nanosecond() as i64
}

/// An import leaves the last turn of a recent file open, because its session may still run.
pub fn backdate(path: &Path) {
    let long_ago = SystemTime::now() - Duration::from_secs(9 * 86_400);
    std::fs::File::open(path).unwrap().set_modified(long_ago).unwrap();
}

impl Sandbox {
    /// A user who keeps records of any age.
    pub fn with_long_memory() -> Sandbox {
        Sandbox::new("[store]\nmax_age = '100y'")
    }

    /// Writes a file as if that had been done long ago.
    pub fn write_old(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.write(name, bytes);
        backdate(&path);
        path
    }

    pub fn write_rows(&self, name: &str, rows: &[Value]) -> PathBuf {
        self.write_old(name, rows.iter().map(|row| format!("{row}\n")).collect::<String>())
    }

    /// Puts a case's files where the agents keep theirs.
    pub fn copy_case(&self, name: &str) {
        let case = cases_folder().join(name);
        for file in files_under(&case) {
            let name =
                file.strip_prefix(&case).unwrap().to_str().unwrap().trim_start_matches("home/");
            match name.strip_suffix(".sql") {
                Some(name) => {
                    drop(self.write_database(name, &std::fs::read_to_string(&file).unwrap()))
                }
                None => drop(self.write_old(name, std::fs::read(&file).unwrap())),
            }
        }
    }

    /// Runs some SQL in a database, which is made if it is not there.
    pub fn write_database(&self, name: &str, sql: &str) -> rusqlite::Connection {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let database = rusqlite::Connection::open(self.path(name)).unwrap();
        database.execute_batch(sql).unwrap();
        database
    }

    #[track_caller]
    pub fn import(&self) -> Value {
        self.run(&["import", "--json"]).ok().json()
    }

    /// Plays a case's `steps.jsonl`: hooks, rows that are appended meanwhile, commands and pauses.
    pub fn play_steps(&self, name: &str) {
        let case = cases_folder().join(name);
        let steps = std::fs::read_to_string(case.join("steps.jsonl")).unwrap();
        let mut written: BTreeMap<String, (usize, String)> = BTreeMap::new();
        for line in steps.replace("{ROOT}", self.root.path().to_str().unwrap()).lines() {
            let step: Value = serde_json::from_str(line).unwrap();
            if let Some(file) = step["append"].as_str() {
                let (count, text) = written.entry(file.to_owned()).or_default();
                let more = step["rows"].as_u64().unwrap() as usize;
                for mut row in rows_of(&case.join(file)).into_iter().skip(*count).take(more) {
                    row["timestamp"] = jiff::Timestamp::now().to_string().into();
                    *text += &format!("{row}\n");
                }
                *count += more;
                self.write(file, text);
            } else if let Some(agent) = step["agent"].as_str() {
                self.hook_bytes(agent, step["hook"].to_string());
            } else if let Some(command) = step["run"][0].as_str() {
                self.run(&[command]).ok();
            }
            std::thread::sleep(Duration::from_secs(step["sleep"].as_u64().unwrap_or(0)));
        }
        self.finish();
    }

    /// Spools the hooks that would have fired during a history, given what importing it yields.
    /// They carry no tokens, and no outcome that the agent's real hooks would not carry.
    pub fn spool_hooks_of(&self, imported: &[Value]) {
        let mut started = Vec::new();
        for record in imported {
            let time = nanos(text(record, "time"));
            let thread = json!([record["session_id"], record["agent_id"]]);
            let is_codex = record["agent_tool"] == "codex-cli";
            let send = |millis: i64, event: &str, more: Value| {
                let hook = self.hook_of(record, event, more);
                self.spool(
                    if is_codex { "codex" } else { "claude-code" },
                    time + millis * MILLI,
                    &hook,
                );
            };
            if !started.contains(&thread) {
                started.push(thread);
                match record["agent_id"] {
                    Value::Null => send(-900, "SessionStart", json!({"source": "startup"})),
                    _ => send(-900, "SubagentStart", json!({})),
                }
            }
            let call = json!({
                "tool_name": record["tool_name"],
                "tool_use_id": record["tool_use_id"],
                "tool_input": {"command": record["summary"]},
            });
            let was_refused = text(record, "error").contains("does not exist") && !is_codex;
            match text(record, "event_type") {
                "UserPromptSubmit" => {
                    send(0, "UserPromptSubmit", json!({"prompt": record["summary"]}))
                }
                "TurnSummary" if record["outcome"] == "ok" => send(1, "Stop", json!({})),
                _ if record["tool_type"].is_null()
                    || record["tool_name"] == "web_search"
                    || was_refused => {}
                _ => {
                    send(-500, "PreToolUse", call.clone());
                    if record["outcome"] == "ok" || is_codex && record["exit_code"].is_i64() {
                        send(-1, "PostToolUse", call);
                    }
                }
            }
        }
    }

    fn hook_of(&self, record: &Value, event: &str, mut hook: Value) -> Value {
        let is_codex = record["agent_tool"] == "codex-cli";
        let thread =
            record["agent_id"].as_str().filter(|_| is_codex).unwrap_or(text(record, "session_id"));
        let is_its_file =
            |file: &PathBuf| file.to_str().unwrap().ends_with(&format!("{thread}.jsonl"));
        let folder = self.path(if is_codex { "codex" } else { "claude" });
        let transcript = files_under(&folder).into_iter().find(is_its_file).unwrap();
        let first_row = rows_of(&transcript).remove(0);
        hook["hook_event_name"] = event.into();
        hook["session_id"] = record["session_id"].clone();
        hook["agent_id"] = record["agent_id"].clone();
        hook["agent_type"] = record["in_subagent_type"].clone();
        hook["transcript_path"] = json!(transcript);
        hook["cwd"] = first_row.get("payload").unwrap_or(&first_row)["cwd"].clone();
        if event != "SessionStart" && (is_codex || record["agent_version"] == HOOKS_WITH_TURN_IDS) {
            hook["turn_id"] = record["turn_id"].clone();
        }
        hook
    }
}
