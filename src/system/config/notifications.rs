//! Says how the user wants to be told that an agent waits, or that a limit is near.

use std::path::Path;
use std::time::Duration;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::model::record::time::{self, DAY};

const COMMAND_FORM: &str =
    r#"a list of a program and its arguments, such as ["my-notifier", "--loud"]"#;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Notifications {
    pub desktop: bool,
    /// A program and its arguments, or nothing.
    #[serde(deserialize_with = "command")]
    pub command: Vec<String>,
    /// How long an agent has waited when its user is told.
    #[serde(serialize_with = "humantime_serde::serialize", deserialize_with = "delay")]
    pub after: Duration,
}

impl Default for Notifications {
    fn default() -> Self {
        Notifications { desktop: false, command: Vec::new(), after: Duration::from_secs(20) }
    }
}

impl Notifications {
    pub fn are_on(&self) -> bool {
        self.desktop || !self.command.is_empty()
    }
}

fn delay<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let delay = humantime_serde::deserialize(deserializer)?;
    if time::span(delay) >= DAY {
        return Err(D::Error::custom("`after` must be less than a day, since no wait is longer"));
    }
    Ok(delay)
}

fn command<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let words = deserializer.deserialize_any(Words)?;
    let Some(program) = words.first().map(Path::new) else { return Ok(words) };
    let is_name = program.file_name() == Some(program.as_os_str());
    if !(is_name || program.is_absolute() || program.starts_with("~")) {
        return Err(D::Error::custom("name the program alone, by its whole path, or from ~/"));
    }
    Ok(words)
}

struct Words;

impl<'de> Visitor<'de> for Words {
    type Value = Vec<String>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(COMMAND_FORM)
    }

    /// The usual message would quote the line, which may hold a secret.
    fn visit_str<E: Error>(self, _: &str) -> Result<Vec<String>, E> {
        Err(E::custom(format!("no shell reads `command`, so it is {COMMAND_FORM}")))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut words: A) -> Result<Vec<String>, A::Error> {
        std::iter::from_fn(|| words.next_element().transpose()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_that_could_never_work_is_refused_with_advice() {
        for (setting, advice) in [
            ("command = 'post hunter2'", "a list of a program"),
            ("command = ['']", "whole path"),
            ("command = ['./post', 'hunter2']", "whole path"),
            ("after = '1d'", "less than a day"),
        ] {
            let error = toml::from_str::<Notifications>(setting).unwrap_err();
            assert!(error.message().contains(advice), "{error}");
            assert!(!error.message().contains("hunter2"), "{error}");
        }
        for setting in ["command = []", "command = ['post']", "command = ['~/bin/post', './a']"] {
            toml::from_str::<Notifications>(setting).unwrap();
        }
    }
}
