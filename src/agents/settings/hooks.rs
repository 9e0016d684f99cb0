//! The `hooks` object, which both agents read: events, each with groups, each with handlers.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject};
use serde_json::Value;

use super::{Wiring, is_hooktel};
use crate::agents::json::Lenient;

/// One of our handlers, as it is in the settings.
#[derive(Clone, Debug)]
pub struct Installed {
    pub file: PathBuf,
    pub event: String,
    pub command: String,
    /// The group's number, and the handler's within it.
    pub position: (usize, usize),
    pub handler: Value,
    pub matcher: Option<String>,
    /// It is in a repository's file, not the user's own.
    pub from_project: bool,
    /// The agent will skip it until the user has reviewed it.
    pub untrusted: bool,
}

impl Installed {
    pub fn words(&self) -> Vec<String> {
        shlex::split(&self.command).unwrap_or_default()
    }
}

/// Why a handler does not see every event of its type, if so.
pub fn narrowing(matcher: Option<&str>, handler: &Value) -> Option<String> {
    match matcher.filter(|matcher| !matches!(*matcher, "*" | ".*")) {
        Some(matcher) => Some(format!("has the matcher {matcher:?}")),
        None if handler.text("if").is_some() => Some("has an `if` condition".to_owned()),
        None if handler.is_true("once") => Some("runs only once".to_owned()),
        None => handler.is_true("async").then(|| "is async, so it is killed when the agent exits".to_owned()),
    }
}

/// A handler's whole command line, if it is a hooktel hook.
fn our_command(handler: &Value) -> Option<String> {
    let mut command = handler.text("command")?.to_owned();
    if handler["args"].is_array() {
        command = shlex::try_join(
            [command.as_str()].into_iter().chain(handler.items("args").iter().filter_map(Value::as_str)),
        )
        .ok()?;
    }
    let words = shlex::split(&command)?;
    // A user's own pipeline around hooktel is theirs to keep.
    let plain = !words.iter().any(|word| matches!(word.as_str(), "|" | "&&" | "||" | ";"));
    (is_hooktel(words.first()?) && words.iter().any(|word| word == "hook") && plain).then_some(command)
}

pub fn find(settings: &Value, file: &Path, from_project: bool) -> Vec<Installed> {
    let mut found = Vec::new();
    for event in settings["hooks"].as_object().into_iter().flat_map(|events| events.keys()) {
        for (group_number, group) in settings["hooks"].items(event).iter().enumerate() {
            for (number, handler) in group.items("hooks").iter().enumerate() {
                found.extend(our_command(handler).map(|command| Installed {
                    file: file.to_owned(),
                    event: event.clone(),
                    command,
                    position: (group_number, number),
                    handler: handler.clone(),
                    matcher: group.text("matcher").map(str::to_owned),
                    from_project,
                    untrusted: false,
                }));
            }
        }
    }
    found
}

fn our_handlers(group: &CstNode) -> Vec<CstObject> {
    let handlers = group.as_object().and_then(|group| group.array_value("hooks")).map(|handlers| handlers.elements());
    let ours = |handler: &CstObject| handler.to_serde_value().as_ref().and_then(our_command).is_some();
    handlers.unwrap_or_default().iter().filter_map(CstNode::as_object).filter(ours).collect()
}

/// Appends a group for each event. Codex ties its trust to a handler's position and text, so nothing else moves.
pub fn register(settings: &CstObject, wiring: &Wiring, command: &str) -> Result<()> {
    let events = settings.object_value_or_create("hooks").context("\"hooks\" is not an object")?;
    for event in wiring.events {
        let groups = events.array_value_or_create(event).with_context(|| format!("\"hooks.{event}\" is not a list"))?;
        let mut covered = false;
        for group in &groups.elements() {
            let matcher = group.to_serde_value().and_then(|group| group.text("matcher").map(str::to_owned));
            for handler in our_handlers(group) {
                let found = handler.to_serde_value().unwrap_or_default();
                if covered || narrowing(matcher.as_deref(), &found).is_some() {
                    remove_handler(group, handler);
                    continue;
                }
                covered = true;
                if our_command(&found).as_deref() != Some(command) {
                    handler.get("args").into_iter().for_each(|arguments| arguments.remove());
                    handler.get("command").into_iter().for_each(|old| old.set_value(command.into()));
                }
            }
        }
        if !covered {
            let handler = object([
                ("type", "command".into()),
                ("command", command.into()),
                ("timeout", wiring.hook_timeout_seconds.into()),
            ]);
            groups.append(object([("hooks", CstInputValue::Array(vec![handler]))]));
        }
    }
    Ok(())
}

pub fn object<const N: usize>(members: [(&str, CstInputValue); N]) -> CstInputValue {
    CstInputValue::Object(members.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}

fn remove_handler(group: &CstNode, handler: CstObject) {
    handler.remove();
    if group.to_serde_value().is_some_and(|group| group.items("hooks").is_empty()) {
        group.clone().remove();
    }
}

/// Removes our handlers, and whatever held nothing else.
pub fn remove(settings: &CstObject) -> Result<()> {
    let events = settings.object_value("hooks").map(|events| events.properties()).unwrap_or_default();
    for (event, groups) in events.into_iter().filter_map(|event| event.array_value().map(|groups| (event, groups))) {
        let ours: Vec<_> = groups
            .elements()
            .into_iter()
            .flat_map(|group| our_handlers(&group).into_iter().map(move |it| (group.clone(), it)))
            .collect();
        let had_ours = !ours.is_empty();
        ours.into_iter().for_each(|(group, handler)| remove_handler(&group, handler));
        if had_ours && groups.elements().is_empty() {
            remove_member(settings, "hooks", &event.decoded_name().unwrap_or_default());
        }
    }
    Ok(())
}

/// Removes `parent.key`, and `parent` too if that empties it.
pub fn remove_member(settings: &CstObject, parent: &str, key: &str) {
    let Some((object, member)) =
        settings.object_value(parent).and_then(|object| object.get(key).map(|member| (object, member)))
    else {
        return;
    };
    member.remove();
    if object.properties().is_empty() {
        settings.get(parent).into_iter().for_each(|parent| parent.remove());
    }
}
