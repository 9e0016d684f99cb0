//! Reads the JSON files in which OpenCode kept its sessions before version 1.2.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::folder_of;
use super::messages::{Message, Reader};
use crate::agents::kit::history::timing::time_of_millis;
use crate::agents::kit::history::{Format, Head, Rank, Reading, Trouble, places, small_json_file};
use crate::enrich::json::Lenient;
use crate::model::event::Learned;

pub enum Files {
    /// `storage/session/PROJECT/SESSION.json`, with `storage/message` and `storage/part`.
    Together,
    /// Until version 0.6 each project had a `storage/session`, with `info`, `message` and `part`.
    ByProject,
}

impl Files {
    /// The folder that has `message` and `part`.
    fn root<'a>(&self, session_file: &'a Path) -> Option<&'a Path> {
        session_file.ancestors().nth(match self {
            Files::Together => 3,
            Files::ByProject => 2,
        })
    }
}

fn id_of(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn json_files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = places::matching(folder, "*");
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files
}

impl Format for Files {
    fn holds_history(&self, path: &Path) -> bool {
        let is_json = path.extension().is_some_and(|extension| extension == "json");
        let Some(folder) = path
            .parent()
            .filter(|it| is_json && it.with_file_name("").ends_with("storage/session"))
        else {
            return false;
        };
        match self {
            Files::Together => !["info", "share"].iter().any(|name| folder.ends_with(name)),
            Files::ByProject => folder.ends_with("info"),
        }
    }

    fn resume_arguments(&self, _path: &Path, session_id: &str) -> Option<Vec<String>> {
        Some(super::resume_arguments(session_id))
    }

    fn rank(&self) -> Rank {
        match self {
            Files::Together => Rank::Copy,
            Files::ByProject => Rank::PoorCopy,
        }
    }

    /// A session whose own file is damaged still has its messages.
    fn heads(&self, path: &Path) -> Result<Vec<Head>, Trouble> {
        let session = small_json_file(path).unwrap_or_default();
        let project_file = path
            .parent()
            .zip(self.root(path))
            .map(|(project, root)| root.join(format!("project/{}.json", id_of(project))));
        let project = project_file.and_then(|file| small_json_file(&file).ok()).unwrap_or_default();
        let owned = |text: Option<&str>| text.map(str::to_owned);
        Ok(vec![Head {
            session_id: Some(id_of(path)),
            parent_thread: owned(session.text("parentID")),
            agent_version: owned(session.text("version")),
            started: time_of_millis(&session["time"]["created"]).unwrap_or_default(),
            folder: folder_of(owned(session.path("directory")), owned(project.path("worktree"))),
            ..Head::default()
        }])
    }

    fn read(&self, reading: &mut Reading) -> Result<(), Trouble> {
        let path = reading.context.path.clone();
        let (id, root) = (id_of(&path), self.root(&path).ok_or(Trouble::UnknownFormat)?);
        let session = reading.unless_lost(small_json_file(&path)).unwrap_or_default();
        let created = time_of_millis(&session["time"]["created"]);
        let place = &mut reading.context.place;
        place.time = created.unwrap_or_default();
        match place.session {
            Some(_) => place.subagent.update(Some(&id)),
            None => place.session.update(Some(&id)),
        }
        let mut reader = Reader::begin(session.text("version"), reading);

        let files = json_files_in(&root.join("message").join(&id));
        let mut infos = Vec::from_iter(
            files.iter().map(|file| (id_of(file), reading.unless_lost(small_json_file(file)))),
        );
        // Ids are in order of time, except across the day on which their counter ran over.
        if infos.iter().all(|(_, info)| info.is_some()) {
            infos.sort_by_key(|(_, info)| {
                info.as_ref().and_then(|it| it["time"]["created"].as_i64())
            });
        }
        for (message_id, info) in infos {
            let folder = match self {
                Files::Together => root.join("part").join(&message_id),
                Files::ByProject => root.join("part").join(&id).join(&message_id),
            };
            let files = json_files_in(&folder);
            let parts = files
                .iter()
                .filter_map(|file| reading.unless_lost(small_json_file(file)))
                .collect();
            let mut message = match info {
                Some(info) => flattened(message_id, info, parts),
                None => Message::of_parts(message_id, parts, Value::Null),
            };
            message.mend_tokens(session.text("version"));
            // A fork starts with copies that are older than itself.
            if time_of_millis(&message.info["time"]["created"]).is_none_or(|it| Some(it) >= created)
            {
                reader.read(&message, reading);
            }
        }
        Ok(())
    }
}

/// The first versions have a message's parts inside it, and all else under `metadata`.
fn flattened(id: String, mut info: Value, mut parts: Vec<Value>) -> Message {
    let metadata = info["metadata"].clone();
    if parts.is_empty() {
        parts = info
            .items("parts")
            .iter()
            .map(|part| tool_part(part, &metadata).unwrap_or(part.clone()))
            .collect();
    }
    if let Some(members) = info.as_object_mut().filter(|_| metadata["time"].is_object()) {
        members.extend(metadata["assistant"].as_object().cloned().unwrap_or_default());
        members.extend(["time", "error"].map(|key| (key.to_owned(), metadata[key].clone())));
    }
    Message { id, info, parts }
}

fn tool_part(part: &Value, metadata: &Value) -> Option<Value> {
    let call = part.get("toolInvocation")?;
    let own = &metadata["tool"][call.text("toolCallId")?];
    let status = match call.text("state") {
        Some("result") if own.is_true("error") => "error",
        Some("result") => "completed",
        _ => "running",
    };
    let state = json!({
        "status": status, "input": call["args"], "output": call["result"], "error": own["message"],
        "metadata": own, "time": own["time"],
    });
    Some(
        json!({"type": "tool", "callID": call["toolCallId"], "tool": call["toolName"], "state": state}),
    )
}
