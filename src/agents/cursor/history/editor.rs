//! Reads the editor's database, in which a conversation lists its messages, called bubbles.
//!
//! Only the keys that are named here are read. Others hold credentials.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use super::conversation::{Conversation, End};
use super::workspace;
use crate::agents::kit::history::database::{Database, bounded};
use crate::agents::kit::history::timing::time_of_millis;
use crate::agents::kit::history::{Format, Head, Part, Reading, Trouble, places, small_json_file};
use crate::enrich::classify::Exit;
use crate::enrich::json::{self, Lenient};
use crate::model::event::{Learned, Usage};
use crate::model::record::time;

const CONVERSATION: &str = "composerData:";
const BUBBLES: &str = "fullConversationHeadersOnly";
/// Old versions have the bubbles themselves under this key.
const INLINE_BUBBLES: &str = "conversation";
const FROM_USER: i64 = 1;

pub struct Editor;

fn value_of(database: &Database, table: &str, key: &str) -> Result<Option<Value>, Trouble> {
    let sql = format!(
        "SELECT {} AS value FROM {table} WHERE key = ? AND value NOT NULL",
        bounded("value")
    );
    database.all(&sql, [key], |row| Some(row.json("value")))?.pop().transpose()
}

/// The folder of each conversation that a workspace or the editor's own list names.
fn folders_by_conversation(path: &Path, database: &Database) -> HashMap<String, String> {
    let mut folders = HashMap::new();
    let user = path.ancestors().nth(2).unwrap_or(path);
    for storage in places::matching(user, "workspaceStorage/*") {
        let described = small_json_file(&storage.join("workspace.json")).unwrap_or_default();
        let Some(folder) = described.text("folder").and_then(workspace::in_uri) else { continue };
        let own = Database::open(&storage.join("state.vscdb"));
        let list = own.and_then(|own| value_of(&own, "ItemTable", "composer.composerData"));
        let list = list.ok().flatten().unwrap_or_default();
        let listed = list.items("allComposers").iter().filter_map(|it| it.text("composerId"));
        let sql = "SELECT composerId FROM composerHeaders WHERE workspaceId = ?";
        let name = storage.file_name().unwrap_or_default().to_string_lossy();
        let headed = database.all(sql, [name], |row| row.text("composerId")).unwrap_or_default();
        folders.extend(listed.map(str::to_owned).chain(headed).map(|id| (id, folder.clone())));
    }
    folders
}

fn head_of(id: &str, conversation: &Value, folders: &HashMap<String, String>) -> Head {
    let started = time_of_millis(&conversation["createdAt"]).unwrap_or_default();
    let modified = time_of_millis(&conversation["lastUpdatedAt"]).unwrap_or(started);
    let mut head = Head::of_part(id.to_owned(), started, modified);
    if let Some(parent) =
        conversation["subagentInfo"].any_text(&["rootParentConversationId", "parentComposerId"])
    {
        head.agent_id = head.session_id.replace(parent.to_owned());
    }
    let stated = conversation["workspaceIdentifier"]["uri"].path("fsPath");
    let known = stated
        .or(folders.get(id).map(String::as_str))
        .or(conversation["trackedGitRepos"][0].path("repoPath"));
    head.folder = known.map(str::to_owned).or_else(|| workspace::of_conversation(id));
    head
}

impl Format for Editor {
    fn holds_history(&self, path: &Path) -> bool {
        path.ends_with("state.vscdb")
    }

    fn heads(&self, path: &Path) -> Result<Vec<Head>, Trouble> {
        let database = Database::open(path)?;
        let tables = database.tables()?;
        if !tables.iter().any(|table| table == "cursorDiskKV") {
            let is_unused = tables.iter().all(|table| table == "ItemTable");
            return if is_unused { Ok(Vec::new()) } else { Err(Trouble::UnknownFormat) };
        }
        let folders = folders_by_conversation(path, &database);
        let sql = format!(
            "SELECT key, {} AS value FROM cursorDiskKV
             WHERE key >= 'composerData:' AND key < 'composerData;' AND value NOT NULL",
            bounded("value")
        );
        let mut parents = HashMap::new();
        let mut heads = database.all(&sql, [], |row| {
            let id = row.text("key")?.strip_prefix(CONVERSATION)?.to_owned();
            // Reading it names the damage, and without a session it leaves its transcript in use.
            let Ok(conversation) = row.json("value") else {
                return Some(Head {
                    part: Some(Part { key: id, modified: time::now() }),
                    ..Head::default()
                });
            };
            let children =
                conversation.items("subagentComposerIds").iter().filter_map(Value::as_str);
            parents.extend(children.map(|child| (child.to_owned(), id.clone())));
            let is_draft =
                [BUBBLES, INLINE_BUBBLES].iter().all(|key| conversation.items(key).is_empty());
            (!is_draft).then(|| head_of(&id, &conversation, &folders))
        })?;
        for head in heads.iter_mut().filter(|head| head.agent_id.is_none()) {
            if let Some(parent) = head.session_id.as_ref().and_then(|id| parents.get(id)) {
                head.agent_id = head.session_id.replace(parent.clone());
            }
        }
        Ok(heads)
    }

    fn read(&self, reading: &mut Reading) -> Result<(), Trouble> {
        let database = Database::open(&reading.context.path)?;
        let id = reading.context.part.clone().unwrap_or_default();
        let stored = |key: String| value_of(&database, "cursorDiskKV", &key);
        let described = stored(format!("{CONVERSATION}{id}"))?.unwrap_or_default();
        reading
            .context
            .place
            .subagent_type
            .update(described["subagentInfo"].text("subagentTypeName"));
        let started = time_of_millis(&described["createdAt"]);
        let mut conversation = Conversation::begin(reading);
        conversation.move_to(started);
        conversation.use_model(described["modelConfig"].text("modelName"));
        described
            .items(INLINE_BUBBLES)
            .iter()
            .for_each(|bubble| read_bubble(bubble, &mut conversation));
        for bubble_id in described.items(BUBBLES).iter().filter_map(|it| it.text("bubbleId")) {
            // The editor itself drops some bubbles that it lists.
            if let Some(Some(bubble)) =
                reading.unless_lost(stored(format!("bubbleId:{id}:{bubble_id}")))
            {
                read_bubble(&bubble, &mut conversation);
            }
        }
        conversation.hand_over(started.unwrap_or_default(), reading);
        Ok(())
    }
}

/// A call's arguments and its result are JSON inside strings.
fn inner_json(call: &Value, key: &str) -> Option<Value> {
    json::row(call.text(key)?.as_bytes())
}

fn read_bubble(bubble: &Value, conversation: &mut Conversation) {
    let created = bubble.text("createdAt").and_then(time::written);
    conversation.move_to(
        created
            .or(time_of_millis(&bubble["createdAt"]))
            .or(time_of_millis(&bubble["timingInfo"]["clientEndTime"])),
    );
    conversation.use_model(bubble["modelInfo"].text("modelName"));
    if bubble.int("type") == Some(FROM_USER) {
        conversation.message(bubble.text("text").unwrap_or_default());
    } else {
        conversation.reply(bubble.text("text").unwrap_or_default());
    }
    let call = &bubble["toolFormerData"];
    if let Some(name) = call.text("name") {
        let is_stated = |input: &Value| input.as_object().is_some_and(|keys| !keys.is_empty());
        let input =
            inner_json(call, "rawArgs").filter(is_stated).or_else(|| inner_json(call, "params"));
        let (input, result) =
            (input.unwrap_or_default(), inner_json(call, "result").unwrap_or_default());
        conversation.call(name, &input, end_of(call, &input, &result));
        if let Some(agent_id) = call["additionalData"].text("subagentComposerId") {
            conversation.spawned(agent_id);
        }
    }
    let [input, output] =
        ["inputTokens", "outputTokens"].map(|key| bubble["tokenCount"].count(key));
    if let Some(id) = bubble.text("bubbleId").filter(|_| input + output > 0) {
        conversation.request(id, Usage { input, output, ..Usage::default() });
    }
}

fn end_of<'a>(call: &'a Value, input: &Value, result: &'a Value) -> End<'a> {
    let statuses = [&call["status"], &call["additionalData"]["status"]];
    let has = |status: &str| statuses.iter().any(|it| *it == status);
    let output = result.text("output").unwrap_or_default();
    match result.int("exitCodeV2").or(result.int("exitCode")) {
        _ if call["userDecision"] == "rejected" || result.is_true("rejected") => End::Denied,
        _ if has("cancelled") => End::Interrupted,
        Some(code) => End::Exited(Exit { code, output }),
        None if has("error") => End::Failed(call.text("error").unwrap_or(output)),
        // A command is completed whatever its exit code.
        None if has("success") || has("completed") && input["command"].is_null() => End::Passed,
        None => End::NotStated,
    }
}
