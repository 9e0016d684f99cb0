//! Tells a project's own task by its name, such as `test:unit` or `check-types`.

use crate::enrich::shell::programs::listed;
use crate::model::record::Check;

const TEST: &str = "test tests spec specs e2e unittest pytest jest vitest rspec coverage cov";
const LINT: &str = "lint linter eslint stylelint clippy vet rubocop flake8 pylint ruff credo \
    checkstyle detekt ktlint spotbugs pmd";
const TYPECHECK: &str = "typecheck typechecks tsc mypy pyright phpstan psalm";
const BUILD: &str = "build compile assemble";
const FORMAT: &str = "fmt format formatting prettier spotless style";
/// Tasks that run all of a project's checks.
const EVERYTHING: &str = "ci verify validate quality";
/// Words of tasks that check one thing, such as `check:links`.
const INSPECT: &str = "check verify validate";
/// Words of tasks that only serve a check, or that never end.
const CHORES: &str = "watch serve server start stop up down setup prepare init install clean \
    reset seed migrate generate gen list report open deploy publish help deps";

/// Splits `test:unit`, `test-unit` and `testUnit` alike.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, letter) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
        if letter.is_uppercase() && before.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphanumeric() { letter.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// `plain_check` is what a task means that is only called `check`.
pub fn kind_of(name: &str, plain_check: Check) -> Option<Check> {
    let words = words_of(name);
    let has = |list: &str| words.iter().any(|word| listed(list, word));
    let kinds = [
        (TEST, Check::Test),
        (LINT, Check::Lint),
        (TYPECHECK, Check::Typecheck),
        (BUILD, Check::Build),
    ];
    let kind_of_word = |word: &String| kinds.iter().find(|(list, _)| listed(list, word));
    match words.iter().find_map(kind_of_word) {
        _ if has(CHORES) => None,
        _ if has("type types ts") && has("check") => Some(Check::Typecheck),
        _ if has("types") && has("test lint") => Some(Check::Typecheck),
        Some((_, kind)) => Some(*kind),
        None if has(FORMAT) => has("check verify").then_some(Check::Lint),
        None if words.iter().any(|it| !listed("check all fix", it) && !listed(EVERYTHING, it)) => {
            listed(INSPECT, &words[0]).then_some(Check::Lint)
        }
        None if has(EVERYTHING) => Some(Check::Test),
        None => has("check").then_some(plain_check),
    }
}

/// A script is a check only if its name says nothing else: `run_tests.sh`, but not `test-login.sh`.
pub fn kind_of_script(file: &str) -> Option<Check> {
    let (stem, ending) = file.rsplit(['/', '\\']).next()?.rsplit_once('.')?;
    let mut words = words_of(stem);
    words.retain(|word| !listed("run all", word));
    match &words[..] {
        [word] if listed("sh bash ps1 bat", ending) => kind_of(word, Check::Lint),
        _ => None,
    }
}

/// What a script or a task may check, if any word of its name speaks of a check.
pub fn hinted_kind(name: &str) -> Option<Check> {
    let words = words_of(name);
    let kinds = [
        (TEST, Check::Test),
        (EVERYTHING, Check::Test),
        (TYPECHECK, Check::Typecheck),
        (LINT, Check::Lint),
        ("check checks", Check::Lint),
    ];
    let found = kinds.iter().find(|(list, _)| words.iter().any(|word| listed(list, word)));
    found.map(|(_, kind)| *kind)
}
