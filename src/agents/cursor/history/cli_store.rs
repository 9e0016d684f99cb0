//! Reads the database that the CLI keeps for each conversation.
//!
//! It holds blobs by their hashes. The latest root lists the messages, which are JSON.

use std::collections::VecDeque;
use std::path::Path;

use prost::Message;
use serde_json::Value;

use super::conversation::{Conversation, End};
use super::{transcript, workspace};
use crate::agents::kit::history::database::{Database, bounded};
use crate::agents::kit::history::timing::time_of_millis;
use crate::agents::kit::history::{Format, Head, Reading, Trouble, small_json_file};
use crate::enrich::classify::{Exit, number_after};
use crate::enrich::json::{self, Lenient};
use crate::model::event::Learned;
use crate::model::record::time::Nanos;
use crate::system::queue::take_first;

/// Words in the names of the results that are failures.
const FAILURES: &[&str] = &["fail", "error", "timeout", "notf", "invalid", "busy", "denied"];

/// How the texts of results start that say how a call ended.
const EXIT_CODES: [&str; 2] = ["Exit code: ", "Finished with exit code "];
const SUCCESSES: &[&str] =
    &["The file ", "Wrote contents to ", "<workspace_result", "Result of search"];

#[derive(Message)]
struct Root {
    #[prost(bytes = "vec", repeated, tag = "1")]
    messages: Vec<Vec<u8>>,
    /// Each lists the messages that a compaction has taken out, in the same way.
    #[prost(bytes = "vec", repeated, tag = "13")]
    archives: Vec<Vec<u8>>,
}

pub struct CliStore;

/// It is written as hexadecimal digits.
fn description_in(database: &Database) -> Result<Value, Trouble> {
    let sql = format!("SELECT {} AS value FROM meta WHERE key = '0'", bounded("value"));
    let mut found = database.all(&sql, [], |row| Some(hex::decode(row.bytes("value")?).ok()))?;
    match found.pop() {
        Some(bytes) => bytes.and_then(|it| json::row(&it)).ok_or(Trouble::UnknownFormat),
        None => Ok(Value::Null),
    }
}

fn created_at(description: &Value) -> Nanos {
    time_of_millis(&description["createdAt"]).unwrap_or_default()
}

fn blob(database: &Database, id: &str) -> Result<Vec<u8>, Trouble> {
    let sql = format!("SELECT {} AS data FROM blobs WHERE id = ?", bounded("data"));
    let mut found =
        database.all(&sql, [id], |row| Some(row.content("data").map(<[u8]>::to_vec)))?;
    found.pop().unwrap_or(Err(Trouble::UnreadableRow))
}

fn root(database: &Database, id: &str) -> Result<Root, Trouble> {
    Root::decode(&*blob(database, id)?).map_err(|_| Trouble::UnknownFormat)
}

impl Format for CliStore {
    fn holds_history(&self, path: &Path) -> bool {
        path.ends_with("store.db")
    }

    fn resume_arguments(&self, _path: &Path, session_id: &str) -> Option<Vec<String>> {
        Some(vec!["--resume".to_owned(), session_id.to_owned()])
    }

    fn heads(&self, path: &Path) -> Result<Vec<Head>, Trouble> {
        let database = Database::open(path)?;
        let description = description_in(&database)?;
        let Some((id, root_id)) =
            description.text("agentId").zip(description.text("latestRootBlobId"))
        else {
            return Ok(Vec::new());
        };
        // A database that cannot be read must not take the place of its transcript.
        root(&database, root_id)?;
        let beside = small_json_file(&path.with_file_name("meta.json")).unwrap_or_default();
        let parent = description["subagentInfo"].any_text(&["rootParentAgentId", "parentAgentId"]);
        Ok(vec![Head {
            session_id: Some(parent.unwrap_or(id).to_owned()),
            agent_id: parent.map(|_| id.to_owned()),
            started: created_at(&description),
            folder: beside
                .path("cwd")
                .map(str::to_owned)
                .or_else(|| workspace::of_conversation(parent.unwrap_or(id))),
            ..Head::default()
        }])
    }

    fn read(&self, reading: &mut Reading) -> Result<(), Trouble> {
        let database = Database::open(&reading.context.path)?;
        let description = description_in(&database)?;
        let subagent = &description["subagentInfo"];
        let parent = subagent.any_text(&["rootParentAgentId", "parentAgentId"]);
        reading.context.place.session.update(parent.or(description.text("agentId")));
        reading.context.place.subagent_type.update(subagent.text("typeName"));
        let latest = root(&database, description.text("latestRootBlobId").unwrap_or_default())?;
        let archives =
            latest.archives.iter().filter_map(|id| root(&database, &hex::encode(id)).ok());
        let ids = Vec::from_iter(
            archives.flat_map(|archive| archive.messages).chain(latest.messages.clone()),
        );

        let mut conversation = Conversation::begin(reading);
        let mut open_calls = VecDeque::new();
        for id in ids {
            let message = blob(&database, &hex::encode(id))
                .and_then(|it| json::row(&it).ok_or(Trouble::UnreadableRow));
            if let Some(message) = reading.unless_lost(message) {
                read_message(&message, &mut open_calls, &mut conversation);
            }
        }
        give_up(&mut open_calls, &mut conversation);
        conversation.hand_over(created_at(&description), reading);
        Ok(())
    }
}

fn give_up(open_calls: &mut VecDeque<Value>, conversation: &mut Conversation) {
    for call in open_calls.drain(..) {
        conversation.call(call.text("toolName").unwrap_or_default(), &call["args"], End::NotStated);
    }
}

fn read_message(
    message: &Value,
    open_calls: &mut VecDeque<Value>,
    conversation: &mut Conversation,
) {
    let own = &message["providerOptions"]["cursor"];
    // Context and summaries are sent in the user's name too, but not as a list of blocks.
    if message["role"] == "user" && message["content"].is_array() && !own.is_true("isSummary") {
        give_up(open_calls, conversation);
        conversation.message(&transcript::text_of(&message["content"]));
    }
    for block in message.items("content") {
        conversation.use_model(block["providerOptions"]["cursor"].text("modelName"));
        if block["type"] == "text" && message["role"] == "assistant" {
            conversation.reply(block.text("text").unwrap_or_default());
        } else if block["type"] == "tool-call" {
            open_calls.push_back(block.clone());
        } else if block["type"] == "tool-result"
            && let Some(call) = take_first(open_calls, |it| it["toolCallId"] == block["toolCallId"])
        {
            let (typed, text) =
                (&own["highLevelToolCallResult"], json::first_text(&block["result"]));
            let success = &typed["output"]["success"];
            let mut ended = conversation.next_call(
                call.text("toolName").unwrap_or_default(),
                &call["args"],
                end_of(typed, text),
            );
            ended.duration_ms = success.int("executionTime").filter(|millis| *millis >= 0);
            conversation.quote_output(&mut ended, text);
            conversation.add_call(ended);
            if let Some(agent_id) = success.text("agentId") {
                conversation.spawned(agent_id);
            }
        }
    }
}

/// The one key of a result's `output` says how the call ended. Old versions have only the text.
fn end_of<'a>(typed: &Value, text: &'a str) -> End<'a> {
    let (kind, details) = typed["output"].as_object().and_then(|it| it.iter().next()).unzip();
    let details = details.unwrap_or(&Value::Null);
    let start = EXIT_CODES.iter().find(|start| text.starts_with(**start));
    let in_words = start.and_then(|start| number_after(text, start));
    match (kind.map(String::as_str), details.int("exitCode").or(in_words)) {
        (Some("rejected" | "permissionDenied"), _) => End::Denied,
        _ if details.is_true("aborted") => End::Interrupted,
        (_, Some(code)) => {
            End::Exited(Exit { code, output: text.split_once('\n').map_or("", |it| it.1) })
        }
        _ if typed.is_true("isError") || details.is_true("isError") => End::Failed(text),
        (Some("success"), _) => End::Passed,
        (Some(kind), _) if FAILURES.iter().any(|word| kind.to_lowercase().contains(word)) => {
            End::Failed(text)
        }
        (None, _) if text.starts_with("Error") => End::Failed(text),
        (None, _) if SUCCESSES.iter().any(|start| text.starts_with(start)) => End::Passed,
        _ => End::NotStated,
    }
}
