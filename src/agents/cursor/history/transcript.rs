//! Reads Cursor's transcripts. They hold prompts and calls, with no ids, results or tokens.

use std::path::Path;
use std::time::UNIX_EPOCH;

use serde_json::{Map, Value};

use super::conversation::{Conversation, End, time_in};
use super::workspace::{self, TRANSCRIPTS};
use crate::agents::cursor::tools::WORDING;
use crate::agents::kit::history::{Format, Head, Lines, MAX_ROW, Rank, Reading, Trouble, places};
use crate::enrich::json::{self, Lenient};
use crate::model::event::Learned;
use crate::model::record::time;

const SUBAGENTS: &str = "subagents";
const MAX_ARGUMENTS: usize = 16;

pub enum Transcripts {
    /// A line of JSON for each message.
    Rows,
    /// Old versions write prose, in which a call is a heading with its arguments indented below.
    Prose,
}

fn name_of(path: &Path) -> Option<String> {
    Some(path.file_stem()?.to_str()?.to_owned())
}

/// A transcript's session, and its subagent if it is in that session's `subagents`.
fn thread_of(path: &Path) -> (Option<String>, Option<String>) {
    let mut within = path.ancestors().take_while(|folder| !folder.ends_with(TRANSCRIPTS));
    match within.find(|folder| folder.ends_with(SUBAGENTS)).and_then(Path::parent) {
        Some(session) => (name_of(session), name_of(path)),
        None => (name_of(path), None),
    }
}

impl Format for Transcripts {
    fn holds_history(&self, path: &Path) -> bool {
        let ending = match self {
            Transcripts::Rows => "jsonl",
            Transcripts::Prose => "txt",
        };
        path.extension().is_some_and(|it| it == ending)
            && path.ancestors().any(|it| it.ends_with(TRANSCRIPTS))
    }

    fn rank(&self) -> Rank {
        match self {
            Transcripts::Rows => Rank::Copy,
            Transcripts::Prose => Rank::PoorCopy,
        }
    }

    fn has_text_in_lines(&self) -> bool {
        matches!(self, Transcripts::Rows)
    }

    fn heads(&self, path: &Path) -> Result<Vec<Head>, Trouble> {
        let (session_id, agent_id) = thread_of(path);
        Ok(vec![Head {
            session_id,
            agent_id,
            folder: workspace::of_transcript(path),
            ..Head::default()
        }])
    }

    fn read(&self, reading: &mut Reading) -> Result<(), Trouble> {
        let path = reading.context.path.clone();
        let changed = path.metadata()?.modified()?.duration_since(UNIX_EPOCH).map_or(0, time::span);
        reading.context.place.session.update(thread_of(&path).0.as_deref());
        let mut conversation = Conversation::begin(reading);
        let outcome = match self {
            Transcripts::Rows => read_rows(&path, &mut conversation, reading),
            Transcripts::Prose => read_prose(&path, &mut conversation, reading),
        };
        conversation.hand_over(changed, reading);
        outcome
    }
}

/// A message can have its context in blocks before the one with the query.
pub fn text_of(content: &Value) -> String {
    let blocks = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
    Vec::from_iter(blocks.iter().map(json::first_text)).join("\n")
}

/// Nothing ties a subagent to its call but that its first message is the call's prompt.
fn tasks_beside(transcript: &Path) -> Vec<(String, String)> {
    let task_in = |path: &Path| {
        let row: Value = json::row(Lines::open(path).ok()?.next_line().ok()??.bytes.ok()?)?;
        Some((name_of(path)?, (WORDING.typed)(&text_of(&row["message"]["content"])).to_owned()))
    };
    let files = places::matching(&transcript.with_file_name(SUBAGENTS), "*");
    files.iter().filter_map(|path| task_in(path)).collect()
}

fn read_rows(
    path: &Path,
    conversation: &mut Conversation,
    reading: &mut Reading,
) -> Result<(), Trouble> {
    let mut tasks = tasks_beside(path);
    let mut lines = Lines::open(path)?;
    while let Some(line) = lines.next_line()? {
        let (rows, trouble) = line.rows(false, json::row::<Value>);
        trouble.into_iter().for_each(|trouble| reading.note(trouble));
        for row in rows {
            if row["role"] == "user" {
                conversation.message(&text_of(&row["message"]["content"]));
            } else if row["type"] == "turn_ended" && row["status"] == "aborted" {
                conversation.interrupt();
            }
            for block in row["message"].items("content") {
                if block["type"] == "text" && row["role"] == "assistant" {
                    conversation.reply(block.text("text").unwrap_or_default());
                }
                if block["type"] != "tool_use" {
                    continue;
                }
                conversation.call(
                    block.text("name").unwrap_or_default(),
                    &block["input"],
                    End::NotStated,
                );
                let prompt = block["input"].text("prompt").map(str::trim);
                if let Some(place) =
                    tasks.iter().position(|(_, task)| Some(task.as_str()) == prompt)
                {
                    conversation.spawned(&tasks.remove(place).0);
                }
            }
        }
    }
    Ok(())
}

/// The part of a prose transcript that is being read.
enum Part {
    Other,
    Query(String),
    Reply(String),
    Call { name: String, input: Map<String, Value> },
}

impl Part {
    fn end(self, conversation: &mut Conversation) {
        match self {
            Part::Other => {}
            Part::Query(text) => conversation.message(&text),
            Part::Reply(text) => conversation.reply(&text),
            // Only an argument's first line is known, so calls that differ can look alike.
            Part::Call { name, input } => {
                let mut call = conversation.next_call(&name, &input.into(), End::NotStated);
                call.tool.fingerprint = None;
                conversation.add_call(call);
            }
        }
    }
}

fn is_heading(line: &str) -> bool {
    ["user:", "assistant:", "<user_query>"].contains(&line)
        || ["[Tool call]", "[Tool result]", "[Thinking]", "<timestamp>"]
            .iter()
            .any(|start| line.starts_with(start))
}

fn read_prose(
    path: &Path,
    conversation: &mut Conversation,
    reading: &mut Reading,
) -> Result<(), Trouble> {
    let (mut lines, mut part) = (Lines::open(path)?, Part::Other);
    while let Some(line) = lines.next_line()? {
        let Some(bytes) = reading.unless_lost(line.bytes) else { continue };
        let text = String::from_utf8_lossy(bytes);
        let text = text.trim_end();
        match &mut part {
            Part::Query(query) if text != "</user_query>" && query.len() < MAX_ROW => {
                query.extend([text, "\n"])
            }
            Part::Reply(reply) if !is_heading(text) && reply.len() < MAX_ROW => {
                reply.extend([text, "\n"])
            }
            Part::Call { input, .. } if text.starts_with("  ") => {
                if let Some((key, value)) =
                    text.trim_start().split_once(": ").filter(|_| input.len() < MAX_ARGUMENTS)
                {
                    input.entry(key).or_insert(value.into());
                }
            }
            _ => {
                // A patch follows its tool's name on the same line.
                let next = match text
                    .strip_prefix("[Tool call] ")
                    .and_then(|it| it.split([' ', '*']).next())
                {
                    Some(name) => Part::Call { name: name.to_owned(), input: Map::new() },
                    None if text == "<user_query>" => Part::Query(text.to_owned()),
                    None if text == "assistant:" => Part::Reply(String::new()),
                    None if text.starts_with("<timestamp>") => {
                        conversation.move_to(time_in(text));
                        Part::Other
                    }
                    None => Part::Other,
                };
                std::mem::replace(&mut part, next).end(conversation);
            }
        }
    }
    part.end(conversation);
    Ok(())
}
