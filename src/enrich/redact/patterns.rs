//! Applies the table of rules, and the vendors' prefixes.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use regex::{Captures, Regex};

use super::rules::{RULES, Rule};
use super::values::{self, Found, Hides};
use super::{compile, names_a_secret, vendors};

/// What a rule spares of a named value is searched again, since it may hold another. That is
/// allowed for twice the text's length and this many bytes more, so that no text takes quadratic
/// time.
const SPARE_SECOND_LOOK: usize = 4096;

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
        let mut allowance = 2 * text.len() + SPARE_SECOND_LOOK;
        while let Some(groups) = pattern.captures_at(text, start) {
            let end = groups.get_match().end();
            let secret = self.secret_in(text, &groups);
            start = match (groups.name("name"), &secret) {
                (None, _) => end,
                (Some(_), Some(secret)) => secret.end,
                (Some(name), None) => name.end(),
            };
            match allowance.checked_sub(end - start) {
                Some(left) => allowance = left,
                // What cannot be searched again is hidden unseen.
                None => {
                    secrets.push(start..end);
                    start = end;
                }
            }
            secrets.extend(secret);
        }
    }

    fn secret_in(&self, text: &str, groups: &Captures) -> Option<Range<usize>> {
        let found = groups.iter().flatten().last()?;
        let quote = text[..found.start()].chars().next_back().filter(|it| matches!(it, '"' | '\''));
        let name = groups.name("name");
        if let Some(name) = name {
            // In `API_KEY= node a.js`, the variable is emptied for a program.
            let is_emptied = text[name.end()..].starts_with("= ")
                && values::starts_with_a_program(found.as_str());
            // In `grep "password:" src`, the quote ends a string instead of starting one.
            let is_in_string =
                quote.is_some_and(|quote| text[..name.start()].matches(quote).count() % 2 == 1);
            let is_after_a_string = is_in_string
                && found.as_str().starts_with(' ')
                && !text[name.end()..].starts_with(['"', '\'', '\\']);
            if !names_a_secret(name.as_str()) || is_emptied || is_after_a_string {
                return None;
            }
        }
        let is_whole = quote.is_some() || self.rule.hides == Hides::Anything;
        let value = if is_whole { found.as_str() } else { before_next_command(found.as_str()) };
        let name = name.map_or("", |name| name.as_str());
        let is_secret = self.rule.hides.applies_to(&Found { value, name, quote });
        is_secret.then(|| found.start()..found.start() + value.len())
    }
}

/// In `TOKEN=abc;curl`, the value ends where the shell says.
fn before_next_command(value: &str) -> &str {
    let mut separators = value.match_indices([';', '&', '|']).map(|(at, _)| at);
    let end = separators.find(|at| values::starts_with_a_program(&value[at + 1..]));
    &value[..end.unwrap_or(value.len())]
}
