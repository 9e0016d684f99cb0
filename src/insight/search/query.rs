//! Reads the words and phrases of a search, and finds them in a text.

use anyhow::{Context, Result};
use regex::{Regex, RegexBuilder};

/// How many characters of a text are shown before its first match, and from there on.
const BEFORE: usize = 40;
const FROM_MATCH: usize = 120;

pub struct Query {
    /// The words and the phrases, as they were typed.
    pub(super) terms: Vec<String>,
    patterns: Vec<Regex>,
}

/// The words of a line, and its phrases in double quotes. A quote that is not closed ends with it.
fn terms_in(line: &str) -> Vec<&str> {
    let mut terms = Vec::new();
    for (number, stretch) in line.split('"').enumerate() {
        match number.is_multiple_of(2) {
            true => terms.extend(stretch.split_whitespace()),
            false => terms.push(stretch),
        }
    }
    terms
}

impl Query {
    pub fn of_line(line: &str) -> Result<Query> {
        Query::of_terms(terms_in(line))
    }

    /// The shell has taken the quotes off a phrase, and made it one argument.
    pub fn of_arguments(arguments: &[String]) -> Result<Query> {
        let terms = arguments
            .iter()
            .flat_map(|it| if it.contains('"') { terms_in(it) } else { vec![it.as_str()] });
        Query::of_terms(terms.collect())
    }

    fn of_terms(mut terms: Vec<&str>) -> Result<Query> {
        terms.retain(|term| !term.trim().is_empty());
        let pattern = |term: &&str| {
            let words = Vec::from_iter(term.split_whitespace().map(regex::escape));
            RegexBuilder::new(&words.join(r"\s+")).case_insensitive(true).build().ok()
        };
        let patterns = terms.iter().map(pattern).collect::<Option<_>>();
        Ok(Query {
            patterns: patterns.context("that is too long to search for")?,
            terms: terms.into_iter().map(str::to_owned).collect(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// Whether a text has all its words and phrases, in any order and any case.
    pub fn matches(&self, text: &str) -> bool {
        self.patterns.iter().all(|pattern| pattern.is_match(text))
    }

    /// What stands around each term in a text, on one line.
    pub fn in_context(&self, text: &str) -> String {
        let line = Vec::from_iter(text.split_whitespace()).join(" ");
        let mut found = Vec::from_iter(self.patterns.iter().filter_map(|it| it.find(&line)));
        found.sort_by_key(|it| it.start());
        let mut places = Vec::from_iter(found.iter().map(|it| it.range()));
        if places.is_empty() {
            places.push(0..0);
        }
        let (mut shown, mut end) = (String::new(), 0);
        for place in places {
            if !shown.is_empty() && place.end <= end {
                continue;
            }
            let before = line[..place.start].char_indices().rev().nth(BEFORE - 1);
            let start = before.map_or(0, |(at, _)| at).max(end);
            shown.extend((start > end).then_some('…'));
            let after = line[place.start..].char_indices().nth(FROM_MATCH);
            end = after.map_or(line.len(), |(at, _)| place.start + at).max(place.end);
            shown += &line[start..end];
        }
        shown.extend((end < line.len()).then_some('…'));
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_match_apart_and_a_phrase_only_together() {
        let text = "Round the TAX\n  half to even, for the Café (a.b)";
        let matches = |line| Query::of_line(line).unwrap().matches(text);
        for line in ["even tax", r#""tax half" round"#, "CAFÉ", "(a.b)", r#""half to"#] {
            assert!(matches(line), "{line}");
        }
        for line in [r#""even tax""#, "tax odd", "t.x"] {
            assert!(!matches(line), "{line}");
        }
    }

    #[test]
    fn each_term_is_shown_however_far_apart_they_are() {
        let filler = "é ".repeat(200);
        let text = format!("{filler}first second {filler}third {filler}");
        let shown = Query::of_line("third second first").unwrap().in_context(&text);
        assert!(shown.contains("é first second é") && shown.contains("é third é"), "{shown}");
        assert_eq!(shown.matches('…').count(), 3, "{shown}");
        assert_eq!(Query::of_line("b").unwrap().in_context("a\nb c"), "a b c");
    }
}
