//! Keeps secrets out of the names that are taken from a command.
//!
//! A shell runs the end of `PASSWORD=ab&cd` as a program. Names are exported at every content level
//! and become metric labels, so a word that redaction hides, or that looks random, must not be one.

use std::collections::BTreeSet;

use crate::enrich::redact::{self, Redactor};

pub struct SafeNames {
    /// The words that redaction leaves, if it hid anything.
    visible_words: Option<BTreeSet<String>>,
}

impl SafeNames {
    pub fn in_command(command: &str, redactor: &Redactor) -> SafeNames {
        let redacted = redactor.redact_long(command);
        if redacted == command {
            return SafeNames { visible_words: None };
        }
        // The shell removes quotes from within a word.
        let unquoted = redacted.replace(['"', '\'', '\\'], "");
        let is_separator = |letter: char| !letter.is_alphanumeric() && !"._+-:[".contains(letter);
        let words = [&redacted, &unquoted].into_iter().flat_map(|text| text.split(is_separator));
        SafeNames { visible_words: Some(words.map(str::to_owned).collect()) }
    }

    /// Whether redaction found anything to hide in the command.
    pub fn hides_any(&self) -> bool {
        self.visible_words.is_some()
    }

    pub fn allows(&self, name: &str) -> bool {
        !redact::looks_random(name) && self.is_visible(name)
    }

    /// A name is its word less a version or `.exe`, as `python` is of `python3.12`.
    fn is_visible(&self, name: &str) -> bool {
        let Some(words) = &self.visible_words else { return true };
        let is_dropped = |end: &str| {
            let end =
                end.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
            end.is_empty() || end.eq_ignore_ascii_case("exe")
        };
        let mut ends = words.range(name.to_owned()..).map_while(|word| word.strip_prefix(name));
        ends.any(is_dropped)
    }
}
