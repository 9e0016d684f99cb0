//! Finds, adds and removes our handlers in a `hooks` object, and leaves all else as it was written.

use std::path::Path;

use anyhow::{Context, Result};
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject};
use serde_json::{Value, json};

use crate::agents::kit::install::command::{extra_arguments, is_hooktel};
use crate::agents::kit::install::guard::{Guard, Guarded};
use crate::agents::kit::install::inspection::Installed;
use crate::agents::kit::install::places::Scope;
use crate::enrich::json::Lenient;
use crate::system::platform;

/// How an agent wants its handlers written.
#[derive(Clone, Copy)]
pub struct Style {
    pub layout: Layout,
    /// In the agent's own unit.
    pub timeout: u32,
    pub guard: Guard,
    /// A changed command must be trusted again, and one that fails blocks nothing. So a command
    /// that works is left with whatever guard it has.
    pub keeps_old_guard: bool,
}

/// What an event's list holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// Groups, each with its handlers in `hooks`.
    Groups,
    /// The handlers themselves, so that each is its own group. The file also needs a `version`.
    Flat,
}

impl Layout {
    fn handlers_in(self, group: &Value) -> &[Value] {
        match self {
            Layout::Groups => group.items("hooks"),
            Layout::Flat => std::slice::from_ref(group),
        }
    }

    fn our_handlers(self, group: &CstNode) -> Vec<CstObject> {
        let handlers = match self {
            Layout::Groups => {
                group.as_object().and_then(|it| Some(it.array_value("hooks")?.elements()))
            }
            Layout::Flat => Some(vec![group.clone()]),
        };
        let is_ours =
            |handler: &CstObject| handler.to_serde_value().as_ref().and_then(our_command).is_some();
        handlers.unwrap_or_default().iter().filter_map(CstNode::as_object).filter(is_ours).collect()
    }

    fn remove_handler(self, group: &CstNode, handler: CstObject) {
        handler.remove();
        let is_emptied = || group.to_serde_value().is_some_and(|it| it.items("hooks").is_empty());
        if self == Layout::Groups && is_emptied() && !holds_comment(group) {
            group.clone().remove();
        }
    }
}

/// One of our handlers, as it is in the settings.
pub struct Found {
    pub hook: Installed,
    /// The whole command line, as the agent runs it.
    pub line: String,
    /// The group's number, and the handler's within it.
    pub position: (usize, usize),
    pub handler: Value,
    pub has_matcher: bool,
}

/// Why a handler does not see every event of its type, if so.
fn narrowing(matcher: Option<&str>, handler: &Value) -> Option<String> {
    match matcher.filter(|matcher| !matches!(*matcher, "*" | ".*")) {
        Some(matcher) => Some(format!("has the matcher {matcher:?}")),
        None if handler.text("if").is_some() => Some("has an `if` condition".to_owned()),
        None if handler.is_true("once") => Some("runs only once".to_owned()),
        None => handler
            .is_true("async")
            .then(|| "is async, so it is killed when the agent exits".to_owned()),
    }
}

/// A handler's whole command line, if it is a hooktel hook.
fn our_command(handler: &Value) -> Option<String> {
    let mut command = handler.text("command")?.to_owned();
    if handler["args"].is_array() {
        let mut words = vec![command.as_str()];
        words.extend(handler.items("args").iter().filter_map(Value::as_str));
        command = platform::quote(&words).ok()?;
    }
    let unguarded = Guarded::read(&command).command;
    extra_arguments(&platform::unquote(&unguarded)?, "hook")?;
    // A user's own pipeline around hooktel is theirs to keep.
    (!platform::has_shell_syntax(unguarded.trim())).then_some(command)
}

/// The line that a handler should have instead of its own: `command`, with the arguments that the
/// user gave it and the guard. Gives `None` if it should stay as it is.
fn renewed(handler: &Value, command: &str, style: Style) -> Option<String> {
    let old_line = our_command(handler)?;
    let old_command = Guarded::read(&old_line).command;
    let extra = extra_arguments(&platform::unquote(&old_command)?, "hook")?;
    // Quoting these again would keep the shell from expanding them.
    let needs_expansion = extra.iter().any(|word| platform::is_expanded(word));
    let new_command = if needs_expansion {
        old_command.clone()
    } else if extra.is_empty() {
        command.to_owned()
    } else {
        format!("{command} {}", platform::quote(&extra).ok()?)
    };
    let new_line = style.guard.around(&new_command);
    let is_good_enough =
        new_line == old_line || style.keeps_old_guard && new_command == old_command;
    (!is_good_enough).then_some(new_line)
}

fn set_command(handler: &CstObject, line: &str) {
    if let Some(arguments) = handler.get("args") {
        arguments.remove();
    }
    if let Some(old) = handler.get("command") {
        old.set_value(line.into());
    }
}

/// Gives the style's guard to each of our handlers that runs `command`.
pub fn renew_guards(settings: &CstObject, Style { layout, guard, .. }: Style, command: &str) {
    let Some(events) = settings.object_value("hooks") else { return };
    let lists = events.properties().into_iter().filter_map(|event| event.array_value());
    for group in lists.flat_map(|groups| groups.elements()) {
        for handler in layout.our_handlers(&group) {
            let line = handler.to_serde_value().as_ref().and_then(our_command);
            if line.is_some_and(|line| Guarded::read(&line).command == command) {
                set_command(&handler, &guard.around(command));
            }
        }
    }
}

pub fn find(settings: &Value, layout: Layout, file: &Path, scope: Scope) -> Vec<Found> {
    let mut found = Vec::new();
    for event in settings["hooks"].as_object().into_iter().flat_map(|events| events.keys()) {
        for (group_number, group) in settings["hooks"].items(event).iter().enumerate() {
            for (number, handler) in layout.handlers_in(group).iter().enumerate() {
                let Some(line) = our_command(handler) else { continue };
                let matcher = group.text("matcher");
                let Guarded { guard, command, searches_own_folder } = Guarded::read(&line);
                let hook = Installed {
                    file: file.to_owned(),
                    event: event.clone(),
                    command,
                    guard,
                    narrowing: narrowing(matcher, handler),
                    scope,
                    searches_own_folder,
                    how_to_trust: None,
                };
                let position = (group_number, number);
                let has_matcher = matcher.is_some();
                found.push(Found { hook, line, position, handler: handler.clone(), has_matcher });
            }
        }
    }
    found
}

/// The events on which a longer command of the user's runs a hooktel hook too.
pub fn wrapped(settings: &CstObject, layout: Layout) -> Vec<String> {
    let runs_hook = |handler: &Value| {
        let words = handler
            .text("command")
            .unwrap_or_default()
            .split(|c: char| c.is_whitespace() || "'\";&|<>()".contains(c));
        our_command(handler).is_none()
            && words.skip_while(|word| !is_hooktel(word)).skip(1).find(|word| !word.is_empty())
                == Some("hook")
    };
    let events = settings
        .object_value("hooks")
        .and_then(|events| events.to_serde_value())
        .unwrap_or_default();
    let names = events.as_object().into_iter().flat_map(|events| events.keys());
    names
        .filter(|name| {
            events.items(name).iter().flat_map(|group| layout.handlers_in(group)).any(runs_hook)
        })
        .cloned()
        .collect()
}

/// Appends a group for each event. An agent may tie its trust to a handler's position and text, so
/// nothing else moves.
pub fn register(settings: &CstObject, style: Style, wanted: &[&str], command: &str) -> Result<()> {
    if style.layout == Layout::Flat && settings.get("version").is_none() {
        settings.append("version", 1.into());
    }
    let events = settings.object_value_or_create("hooks").context("\"hooks\" is not an object")?;
    for event in wanted {
        let groups = events
            .array_value_or_create(event)
            .with_context(|| format!("\"hooks.{event}\" is not a list"))?;
        let mut covered = false;
        for group in &groups.elements() {
            let matcher =
                group.to_serde_value().and_then(|group| group.text("matcher").map(str::to_owned));
            for handler in style.layout.our_handlers(group) {
                let found = handler.to_serde_value().unwrap_or_default();
                if covered || narrowing(matcher.as_deref(), &found).is_some() {
                    style.layout.remove_handler(group, handler);
                    continue;
                }
                covered = true;
                if let Some(line) = renewed(&found, command, style) {
                    set_command(&handler, &line);
                }
            }
        }
        if !covered {
            let handler = json!({"type": "command", "command": style.guard.around(command), "timeout": style.timeout});
            groups.append(input_value(&match style.layout {
                Layout::Groups => json!({"hooks": [handler]}),
                Layout::Flat => handler,
            }));
        }
    }
    Ok(())
}

/// A value in the form in which it can be put into a file.
pub fn input_value(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input_value).collect()),
        Value::Object(members) => {
            let member = |(key, value): (&String, &Value)| (key.clone(), input_value(value));
            CstInputValue::Object(members.iter().map(member).collect())
        }
    }
}

/// Removes our handlers of the chosen events, and whatever held nothing else.
pub fn remove_from(settings: &CstObject, layout: Layout, is_chosen: impl Fn(&str) -> bool) {
    let mut events =
        settings.object_value("hooks").map(|events| events.properties()).unwrap_or_default();
    events.retain(|event| is_chosen(&event.decoded_name().unwrap_or_default()));
    for (event, groups) in
        events.into_iter().filter_map(|event| event.array_value().map(|groups| (event, groups)))
    {
        let ours: Vec<_> = groups
            .elements()
            .into_iter()
            .flat_map(|group| {
                layout.our_handlers(&group).into_iter().map(move |it| (group.clone(), it))
            })
            .collect();
        let had_ours = !ours.is_empty();
        for (group, handler) in ours {
            layout.remove_handler(&group, handler);
        }
        if had_ours && groups.elements().is_empty() && !is_commented(&event.clone().into()) {
            remove_member(settings, "hooks", &event.decoded_name().unwrap_or_default());
        }
    }
}

fn holds_comment(node: &CstNode) -> bool {
    node.is_comment() || node.children().iter().any(holds_comment)
}

/// Whether a member has a comment in it, beside it or on the line above. `init` writes none, so it
/// is the user's.
fn is_commented(member: &CstNode) -> bool {
    let mut before = member.previous_siblings().filter(|node| !node.is_whitespace());
    let above = [CstNode::is_newline, CstNode::is_comment, CstNode::is_newline]
        .iter()
        .all(|is| before.next().is_some_and(|node| is(&node)));
    let after = member.next_siblings().find(|node| !node.is_whitespace() && !node.is_comma());
    let beside = member.leading_comments_same_line().next().is_some()
        || after.is_some_and(|node| node.is_comment());
    above || beside || holds_comment(member)
}

/// Removes `parent.key`, and `parent` too if that leaves it with no member and no comment.
pub fn remove_member(settings: &CstObject, parent: &str, key: &str) {
    let Some((object, member)) = settings
        .object_value(parent)
        .and_then(|object| object.get(key).map(|member| (object, member)))
    else {
        return;
    };
    member.remove();
    if object.properties().is_empty()
        && let Some(emptied) = settings.get(parent)
        && !is_commented(&emptied.clone().into())
    {
        emptied.remove();
    }
}
