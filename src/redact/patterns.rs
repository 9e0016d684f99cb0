//! Applies the table of rules, and the vendors' prefixes.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use regex::{Captures, Regex};

use super::rules::{RULES, Rule};
use super::values::{self, Found, Hides};
use super::{compile, names_a_secret, vendors};

/// A match that is spared is searched again from its name on, since its value may hold another. This
/// bounds how often, so that no text takes quadratic time.
const MAX_SECOND_LOOKS: usize = 64;

pub struct Matcher {
    rule: &'static Rule,
    pattern: OnceLock<Regex>,
}

/// The rules that share a hint.
struct Group {
    hint: Regex,
    matchers: Vec<Matcher>,
}

static GROUPS: LazyLock<Vec<Group>> = LazyLock::new(|| {
    let mut groups: Vec<Group> = Vec::new();
    for rule in RULES {
        match groups.iter_mut().find(|group| group.hint.as_str() == rule.hint) {
            Some(group) => group.matchers.push(Matcher::new(rule)),
            None => {
                groups.push(Group { hint: compile(rule.hint), matchers: vec![Matcher::new(rule)] })
            }
        }
    }
    groups
});
static ANY_HINT: LazyLock<Regex> = LazyLock::new(|| {
    let hints: Vec<&str> = GROUPS.iter().map(|group| group.hint.as_str()).collect();
    compile(&hints.join("|"))
});
static VENDOR_HINT: LazyLock<Regex> = LazyLock::new(|| compile(vendors::HINT));
static VENDOR_TOKEN: LazyLock<Regex> = LazyLock::new(|| compile(&vendors::TOKENS.join("|")));

pub fn find_secrets(text: &str, secrets: &mut Vec<Range<usize>>) {
    if VENDOR_HINT.is_match(text) {
        secrets.extend(VENDOR_TOKEN.find_iter(text).map(|token| token.range()));
    }
    if ANY_HINT.is_match(text) {
        for group in GROUPS.iter().filter(|group| group.hint.is_match(text)) {
            group.matchers.iter().for_each(|matcher| matcher.find_secrets(text, secrets));
        }
    }
}

impl Matcher {
    pub fn new(rule: &'static Rule) -> Matcher {
        Matcher { rule, pattern: OnceLock::new() }
    }

    pub fn find_secrets(&self, text: &str, secrets: &mut Vec<Range<usize>>) {
        let pattern = self.pattern.get_or_init(|| compile(&self.rule.pattern.concat()));
        let mut start = 0;
        let mut second_looks = 0;
        while let Some(groups) = pattern.captures_at(text, start) {
            start = groups.get_match().end();
            match (self.secret_in(text, &groups), groups.name("name")) {
                (Some(secret), _) => {
                    start = if groups.name("name").is_some() { secret.end } else { start };
                    secrets.push(secret);
                }
                (None, Some(name)) if second_looks < MAX_SECOND_LOOKS => {
                    second_looks += 1;
                    start = name.end();
                }
                (None, _) => {}
            }
        }
    }

    fn secret_in(&self, text: &str, groups: &Captures) -> Option<Range<usize>> {
        let name = groups.name("name").map(|name| name.as_str());
        if name.is_some_and(|name| !names_a_secret(name)) {
            return None;
        }

        let found = groups.iter().flatten().last()?;
        // In `API_KEY= node a.js`, the variable is emptied for a program.
        let is_emptied =
            groups.name("name").is_some_and(|name| text[name.end()..].starts_with("= "));
        if is_emptied && values::starts_with_a_program(found.as_str()) {
            return None;
        }
        let is_quoted = text[..found.start()].ends_with(['"', '\'']);
        let is_whole = is_quoted || self.rule.hides == Hides::Anything;
        let value = if is_whole { found.as_str() } else { before_next_command(found.as_str()) };
        let secret = found.start()..found.start() + value.len();
        self.rule
            .hides
            .applies_to(&Found { value, name: name.unwrap_or_default(), is_quoted })
            .then_some(secret)
    }
}

/// In `TOKEN=abc;curl`, the value ends where the shell says.
fn before_next_command(value: &str) -> &str {
    let mut separators = value.match_indices([';', '&', '|']).map(|(at, _)| at);
    let end = separators.find(|at| values::starts_with_a_program(&value[at + 1..]));
    &value[..end.unwrap_or(value.len())]
}
