//! Reads Cursor's transcripts, which only `import` has a use for.
//!
//! They hold prompts and calls, with no ids, times, results or tokens. So every record has the time
//! of its file's last change, no call has a known outcome, and no turn has a summary.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::tools::{WORDING, describe_tool};
use crate::event::{Evidence, closing_id, rebuilt};
use crate::history::{Format, Head, Position, Reading, Trouble};
use crate::json::{self, Lenient};
use crate::platform;
use crate::record::time::{self, Nanos};
use crate::record::{Field, Outcome, event_type};

const FOLDER: &str = "agent-transcripts";
const MAX_FILE: u64 = 256 << 20;

pub struct Transcripts;

impl Format for Transcripts {
    fn holds_history(&self, path: &Path) -> bool {
        let is_text = path.extension().is_some_and(|ending| ending == "jsonl" || ending == "txt");
        is_text && path.ancestors().any(|folder| folder.ends_with(FOLDER))
    }

    fn head(&self, path: &Path) -> Head {
        Head { session_id: conversation_of(path).map(str::to_owned), ..Head::default() }
    }

    fn start(&self) -> Box<dyn Position> {
        Box::new(WholeFile)
    }

    fn resume(&self, _saved: &Value) -> serde_json::Result<Box<dyn Position>> {
        Ok(self.start())
    }
}

fn conversation_of(path: &Path) -> Option<&str> {
    path.file_stem()?.to_str()
}

enum Step {
    Prompt(String),
    Call { name: String, input: Value },
}

struct WholeFile;

impl Position for WholeFile {
    fn read_on(&mut self, reading: &mut Reading) -> io::Result<()> {
        let path = reading.context.path.clone();
        let file = platform::open_regular(&path)?;
        let metadata = file.metadata()?;
        if metadata.len() > MAX_FILE {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let changed = metadata.modified()?.duration_since(std::time::UNIX_EPOCH);
        let lines = BufReader::new(file.take(MAX_FILE));
        let steps = match path.extension().is_some_and(|ending| ending == "txt") {
            true => steps_in_text(&io::read_to_string(lines)?),
            false => steps_in_rows(lines, &mut reading.troubles)?,
        };
        let place = &mut reading.context.place;
        place.set_some(Field::SessionId, conversation_of(&path));
        if let Some(folder) = working_folder_of(&path) {
            place.set_some(Field::Project, folder.file_name().and_then(|name| name.to_str()));
            reading.context.note_folder(&folder.to_string_lossy());
        }
        hand_over(steps, changed.map_or(0, time::span), reading);
        Ok(())
    }

    fn save(&self) -> serde_json::Result<Value> {
        Ok(Value::Null)
    }

    fn has_moved(&self) -> bool {
        false
    }
}

/// A project's folder is named after its path, with a dash for each slash. Only the disk can say
/// which dashes those are.
fn working_folder_of(transcript: &Path) -> Option<PathBuf> {
    let folder = transcript.ancestors().find(|folder| folder.ends_with(FOLDER))?.parent()?;
    let mut path = PathBuf::from("/");
    let mut words: Vec<&str> = Vec::new();
    for word in folder.file_name()?.to_str()?.split('-') {
        words.push(word);
        let deeper = path.join(words.join("-"));
        if deeper.is_dir() {
            (path, words) = (deeper, Vec::new());
        }
    }
    words.is_empty().then_some(path)
}

fn hand_over(steps: Vec<Step>, at: Nanos, reading: &mut Reading) {
    let classifier = reading.classifier;
    reading.context.place.time = at;
    for (number, step) in steps.into_iter().enumerate() {
        let place = &mut reading.context.place;
        let key = format!("step-{number}");
        let record = match step {
            Step::Prompt(text) => {
                place.set(Field::TurnId, key.as_str());
                let mut prompt = rebuilt(place, event_type::PROMPT, &key);
                classifier.describe_prompt(&WORDING, &mut prompt, &text);
                prompt
            }
            Step::Call { name, input } => {
                let mut call = rebuilt(place, event_type::POST_TOOL, &key);
                call.set(Field::ToolUseId, key);
                call.set(Field::EventId, closing_id(&call));
                describe_tool(classifier, &name, &input, &mut call);
                call.close_with(Outcome::Unknown);
                call
            }
        };
        reading.hand_over(vec![Evidence::Derived(record)]);
    }
}

/// What the user typed, without the context that Cursor puts around it.
fn query_in(message: &str) -> Option<&str> {
    let (_, rest) = message.split_once("<user_query>")?;
    Some(rest.split("</user_query>").next()?.trim())
}

fn steps_in_rows(lines: impl BufRead, troubles: &mut Vec<Trouble>) -> io::Result<Vec<Step>> {
    let mut steps = Vec::new();
    for line in lines.split(b'\n') {
        let line = line?;
        let Ok(json::Parsed { value: row, .. }) = json::parse::<Value>(&line, false) else {
            troubles.extend((!line.trim_ascii().is_empty()).then_some(Trouble::UnreadableRow));
            continue;
        };
        let text = json::first_text(&row["message"]);
        if row["role"] == "user" && !text.is_empty() {
            steps.push(Step::Prompt(query_in(text).unwrap_or(text).to_owned()));
        }
        for block in row["message"].items("content").iter().filter(|it| it["type"] == "tool_use") {
            let name = block.text("name").unwrap_or_default().to_owned();
            steps.push(Step::Call { name, input: block["input"].clone() });
        }
    }
    Ok(steps)
}

/// Old versions write prose, in which a call is a heading with its arguments indented below.
fn steps_in_text(text: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut lines = text.lines().peekable();
    while let Some(line) = lines.next() {
        if line == "<user_query>" {
            let query: Vec<&str> = lines.by_ref().take_while(|it| *it != "</user_query>").collect();
            steps.push(Step::Prompt(query.join("\n")));
        } else if let Some(heading) = line.strip_prefix("[Tool call] ") {
            let mut input = Map::new();
            while let Some(argument) = lines.next_if(|line| line.starts_with("  ")) {
                if let Some((key, value)) = argument.trim_start().split_once(": ") {
                    input.entry(key).or_insert(value.into());
                }
            }
            // A patch follows its tool's name on the same line.
            let name = heading.split([' ', '*']).next().unwrap_or_default().to_owned();
            steps.push(Step::Call { name, input: input.into() });
        }
    }
    steps
}
