//! Collects the variables that a command sets. Their values must not be stored.

use std::collections::BTreeMap;

use super::programs::listed;
use super::words;

/// These take assignments as their arguments.
const SETTERS: &str = "export local declare readonly env cross-env sudo";

#[derive(Default)]
pub struct Variables {
    /// Each name with all the values that it is given, as they are written.
    values: BTreeMap<String, Vec<String>>,
}

impl Variables {
    /// Takes the words of one of a POSIX shell's simple commands.
    pub fn note_command(&mut self, command: &[String]) {
        let is_setting = |word: &&String| words::is_assignment(word) || listed(SETTERS, word);
        for word in command.iter().take_while(is_setting) {
            self.note_assignment(&words::unquote(word));
        }
    }

    /// Takes `NAME=value`, or PowerShell's `$env:NAME = 'value'`.
    pub fn note_assignment(&mut self, text: &str) {
        let Some((name, value)) = text.split_once('=') else { return };
        let name = name.trim().trim_start_matches('$').trim_start_matches("env:");
        let value = value.trim().trim_matches(['"', '\'']);
        self.values.entry(name.to_owned()).or_default().push(value.to_owned());
    }

    /// Takes the words that follow a `for`.
    pub fn note_loop<'a>(&mut self, mut head: impl Iterator<Item = &'a str>) {
        let (Some(name), Some("in")) = (head.next(), head.next()) else { return };
        self.values.entry(name.to_owned()).or_default().extend(head.map(words::unquote));
    }

    pub fn values_of(&self, name: &str) -> impl Iterator<Item = &str> {
        self.values.get(name).into_iter().flatten().map(String::as_str)
    }
}
