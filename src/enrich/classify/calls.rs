//! Classifies a tool call by its name, family and input.

use serde_json::Value;

use super::{Classifier, Wording, edited, edits, git_output, risks};
use crate::enrich::json::{self, Lenient};
use crate::enrich::shell::checks::Checks;
use crate::enrich::shell::{self, Language};
use crate::model::event::{CallAccount, Details, Learned};
use crate::model::record::{Field, ToolType};

/// What follows from a command's text.
#[derive(Clone, Debug, Default)]
pub(super) struct Described {
    details: Details,
    checks: Checks,
}

/// Splits `mcp__SERVER__TOOL`. With the configured name at hand, a server whose name has `__`
/// splits correctly too.
pub fn split_mcp_name<'a>(
    tool_name: &'a str,
    configured: Option<&str>,
) -> Option<(&'a str, &'a str)> {
    let rest = tool_name.strip_prefix("mcp__")?;
    let by_length = configured.and_then(|name| rest.split_at_checked(name.chars().count()));
    let exact = by_length.and_then(|(server, tool)| Some((server, tool.strip_prefix("__")?)));
    exact.or_else(|| rest.split_once("__")).or(Some((rest, "")))
}

/// A command as one line, whether it is given so or as a list of arguments.
pub fn command_line(command: &Value) -> String {
    match command {
        Value::Array(arguments) => shell::join(arguments.iter().filter_map(Value::as_str)),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

fn language_of(wording: &Wording, tool_name: &str, input: &Value) -> Language {
    match wording.language {
        _ if tool_name.eq_ignore_ascii_case("powershell") => Language::PowerShell,
        // hooktel has itself joined such a list for a POSIX shell.
        _ if input[wording.command_key].is_array() => Language::Posix,
        language => language,
    }
}

impl Classifier {
    /// A keyed hash that is equal for equal values under one name.
    pub fn fingerprint(&self, name: &str, value: &Value) -> String {
        let mut hasher = blake3::Hasher::new_keyed(&self.fingerprint_key);
        hash_input(hasher.update(name.as_bytes()), value);
        hasher.finalize().to_hex()[..16].to_owned()
    }

    /// The hash that ties a call's hooks to its history. It leaves out the tool's name, which the
    /// two may spell differently.
    pub fn input_hash(&self, input: &Value) -> String {
        self.fingerprint("", input)
    }

    /// Sets what follows from a call's name, family and input.
    pub fn describe_call(
        &self,
        wording: &Wording,
        call: &mut CallAccount,
        name: &str,
        family: ToolType,
        input: &Value,
    ) {
        call.tool.name.update(Some(name));
        call.tool.family = Some(family);
        self.quote_input(wording, call, family, input);
        let details = &mut call.note.details;
        details.set(Field::InputBytes, json::text_size(input));
        let subject = wording.subject_keys.iter().find_map(|key| input.text(key));
        self.privacy.set_line(details, Field::Summary, subject.unwrap_or_default());
        risks::describe_file_access(wording, details, name, input);
        let mut command = String::new();
        if family == ToolType::Bash {
            command = command_line(&input[wording.command_key]);
            details.overlay(
                &self.describe_command(&command, language_of(wording, name, input)).details,
            );
        }
        // Calls whose input could not be read must not look like repeats of one.
        if !input.is_null() && (family != ToolType::Bash || !command.is_empty()) {
            call.tool.fingerprint = Some(self.fingerprint(name, input).into());
        }
        if family == ToolType::Builtin {
            if wording.editing_tools.contains(&name) {
                details.set_some(Field::Edited, edited::kind_of(subject));
                self.hash_edit(wording, details, name, input);
            }
            match wording.replacement.as_ref().and_then(|keys| keys.count(input)) {
                Some(lines) => lines.write_to(details),
                None => self.describe_patch(details, &edits::changes_in_patch(input)),
            }
        }
        git_output::describe_intent(details, &command, input);
    }

    /// The checks that a call of a shell tool asks for.
    pub fn checks_in(&self, wording: &Wording, name: &str, input: &Value) -> Checks {
        let command = command_line(&input[wording.command_key]);
        self.describe_command(&command, language_of(wording, name, input)).checks
    }

    fn describe_command(&self, command: &str, language: Language) -> Described {
        self.described_commands.recall(&format!("{language:?} {command}"), || {
            let found = shell::analyse(command, language, &self.vocabulary, &self.privacy.redactor);
            let mut details = Details::default();
            details.set(Field::BashCli, found.cli);
            details.set_some(Field::BashSubcommand, found.subcommand);
            details.set_some(Field::BashRunner, found.runner);
            risks::set_risks(&mut details, found.risks);
            details.set(Field::BashClis, found.clis.join(","));
            details.set(Field::BashSubcommands, found.subcommands.join(","));
            details.set_some(Field::Cut, found.cut.then_some(true));
            self.hash_command(&mut details, command);
            details.set(Field::Check, found.checks.kinds());
            Described { details, checks: found.checks }
        })
    }
}

/// Agents reorder keys between events, and reword `description` between repeats of one call.
fn hash_input(hasher: &mut blake3::Hasher, value: &Value) {
    match value {
        Value::Object(object) => {
            let mut members: Vec<_> =
                object.iter().filter(|(key, _)| *key != "description").collect();
            members.sort_by_key(|(key, _)| *key);
            for (key, value) in members {
                hash_input(hasher.update(key.as_bytes()), value);
            }
        }
        Value::Array(items) => items.iter().for_each(|item| hash_input(hasher, item)),
        Value::String(text) => _ = hasher.update(text.as_bytes()),
        other => _ = hasher.update(other.to_string().as_bytes()),
    }
    hasher.update(&[0xff]);
}
