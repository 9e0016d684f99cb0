//! Sets `risk` on calls and prompts.

use serde_json::Value;

use super::{Wording, mentions};
use crate::enrich::json::Lenient;
use crate::enrich::{redact, shell};
use crate::model::event::Details;
use crate::model::record::{Field, Risk};

/// A tool that shows what is in a file has one of these in its name.
const READING_TOOLS: &[&str] = &["read", "view", "grep"];
/// A key that holds a path has one of these in its name.
const PATH_KEYS: &[&str] = &["path", "file"];

pub fn set_risks(details: &mut Details, risks: impl IntoIterator<Item = Risk>) {
    details.set(Field::Risk, Vec::from_iter(risks.into_iter().map(<&str>::from)).join(","));
}

pub fn describe_file_access(wording: &Wording, details: &mut Details, tool: &str, input: &Value) {
    if !mentions(tool, READING_TOOLS) {
        return;
    }
    let keys = wording.subject_keys.iter().filter(|key| mentions(key, PATH_KEYS));
    let mut paths = keys.chain(&["path"]).filter_map(|key| input.text(key));
    set_risks(details, paths.any(shell::holds_secrets).then_some(Risk::SecretFile));
}

pub fn describe_prompt(details: &mut Details, prompt: &str) {
    let read = &prompt[..prompt.floor_char_boundary(shell::MAX_COMMAND)];
    set_risks(details, redact::has_credential(read).then_some(Risk::SecretInText));
}
