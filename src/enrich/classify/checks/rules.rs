//! Finds the rules that a linter's output names.
//!
//! They are metadata, so each is taken only from the very place at which a linter prints one.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::Regex;

use super::reading::plain_lines;

const MAX_RULES: usize = 5;
const MAX_COUNTED: usize = 100;
const MAX_NAME: usize = 50;

/// Each form captures a rule, and the first that fits a line counts.
const FORMS: &[&str] = &[
    // Staticcheck, then golangci-lint.
    r"\.go:\d+:\d+: .* \(([A-Z]{1,2}\d{4})\)$",
    r"\.go:\d+(?::\d+)?: .* \(([a-z][a-z0-9_]+)\)$",
    // Flake8, Pylint and Ruff.
    r"\.pyi?:\d+:\d+: ([A-Z]{1,5}\d{3,4}):? ",
    r"^([A-Z]{1,5}\d{3,4}) (?:\[\*\] )?[A-Z`]",
    // ESLint and Stylelint.
    r"^\s*\d+:\d+ +(?:error|✖) +\S.*  ((?:@[a-z-]+/)?(?:[a-z][a-z0-9-]*/)?[a-z][a-z0-9-]+)$",
    // Biome and Oxlint.
    r"^(?: *at )?\S+ (lint/[a-z0-9]+/[a-z][A-Za-z0-9]+) .*━",
    r"^\s*(?:×|x) [a-z-]+\(([a-z][a-z0-9/-]+)\): ",
    // Clippy, and the compiler's own lints.
    r"= help: for further information visit https://rust-lang\.github\.io/rust-clippy/\S+#([a-z0-9_]+)$",
    r"= note: `-D ([a-z-]+)` implied by ",
    // RuboCop, ShellCheck, markdownlint and .NET.
    r":\d+:\d+: [CWEF]: (?:\[Correctable\] )?([A-Z][A-Za-z]+(?:/[A-Z][A-Za-z]+)+): ",
    r"\^-* (SC\d{4})[ :]",
    r"\.md:\d+\S* (?:error )?(MD\d{3})/",
    r"\): error ((?:CA|IDE|SA)\d{4}): ",
];

fn rule_in(line: &str) -> Option<String> {
    static ANY_FORM: LazyLock<Regex> = LazyLock::new(|| {
        let ascii =
            FORMS.join("|").replace(r"\d", "[0-9]").replace(r"\s", " ").replace(r"\S", "[^ ]");
        Regex::new(&ascii).expect("fixed patterns")
    });
    let found = ANY_FORM.captures(line)?;
    let name = found.iter().skip(1).flatten().next()?.as_str();
    let rule = match &found[0] {
        whole if whole.starts_with("= help") => format!("clippy::{name}"),
        whole if whole.starts_with("= note") => name.replace('-', "_"),
        _ => name.to_owned(),
    };
    // golangci-lint reports code that does not compile under this name.
    (rule.len() <= MAX_NAME && rule != "typecheck").then_some(rule)
}

/// The most frequent first. `is_clean` must allow each.
pub fn named_in(output: &str, is_clean: impl Fn(&str) -> bool) -> Vec<String> {
    let mut counts: Vec<(String, usize)> = Vec::new();
    for rule in plain_lines(output).filter_map(|line| rule_in(line.trim_end())) {
        match counts.iter().position(|(known, _)| *known == rule) {
            Some(at) => counts[at].1 += 1,
            None if counts.len() < MAX_COUNTED => counts.push((rule, 1)),
            None => {}
        }
    }
    counts.sort_by_key(|(_, count)| Reverse(*count));
    let rules = counts.into_iter().map(|(rule, _)| rule);
    rules.filter(|rule| is_clean(rule)).take(MAX_RULES).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn biome_names_its_rule_with_or_without_a_word_before_the_place() {
        let output =
            "cart.ts:1:1 lint/style/useConst ━━━\n at cart.ts:2:9 lint/suspicious/noDebugger ━━━";
        assert_eq!(
            super::named_in(output, |_| true),
            ["lint/style/useConst", "lint/suspicious/noDebugger"]
        );
    }
}
