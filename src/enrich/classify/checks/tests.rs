use serde::Deserialize;

use super::*;
use crate::enrich::redact::Redactor;
use crate::enrich::shell::{self, Language};
use crate::system::config::Vocabulary;
use CheckOutcome::{Failed, Passed, Unknown};

/// What a real tool printed for a tiny project, once with a fault and once without.
#[derive(Deserialize)]
struct Sample {
    command: String,
    has_fault: bool,
    output: String,
}

fn samples() -> impl Iterator<Item = Sample> {
    let lines = include_str!("../../../../tests/data/checks.jsonl").lines();
    lines.map(|line| serde_json::from_str(line).unwrap())
}

fn output_of(command: &str, has_fault: bool) -> String {
    samples().find(|it| it.command == command && it.has_fault == has_fault).unwrap().output
}

fn judged(command: &str, end: End, printed: Printed) -> Option<CheckOutcome> {
    let found =
        shell::analyse(command, Language::Unknown, &Vocabulary::default(), &Redactor::default());
    assert!(!found.checks.is_empty(), "{command}");
    verdict::judge(&found.checks, end, printed)
}

#[track_caller]
fn assert_cases(end: End, cases: &[(&str, &str, CheckOutcome)]) {
    for (command, output, expected) in cases {
        assert_eq!(judged(command, end, Printed::All(output)), Some(*expected), "{command}");
    }
}

#[test]
fn the_output_of_each_real_tool_tells_how_it_went() {
    let is_misjudged = |sample: &Sample| {
        let expected = if sample.has_fault { Failed } else { Passed };
        let command = format!("{} || true", sample.command);
        judged(&command, End::Succeeded, Printed::All(&sample.output)) != Some(expected)
    };
    let wrong = Vec::from_iter(samples().filter(is_misjudged).map(|it| (it.command, it.output)));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_part_of_an_output_never_gives_the_opposite_result() {
    let mut wrong = Vec::new();
    for sample in samples() {
        let lines = Vec::from_iter(sample.output.lines());
        let opposite = if sample.has_fault { Passed } else { Failed };
        for count in [3, 5, 10, 20] {
            let start = &lines[..count.min(lines.len())];
            let end = &lines[lines.len().saturating_sub(count)..];
            for (reader, kept) in [("head", start), ("tail", end)] {
                let command = format!("{} 2>&1 | {reader} -{count}", sample.command);
                let output = kept.join("\n");
                if judged(&command, End::Succeeded, Printed::All(output.trim())) == Some(opposite) {
                    wrong.push((command, output));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn exit_code_0_proves_a_pass_only_where_it_is_the_checks_own() {
    assert_cases(
        End::Succeeded,
        &[
            ("cd api && pytest > log", "", Passed),
            ("pytest && git diff | tail", "", Passed),
            ("set -o pipefail; pytest | wc", "", Passed),
            ("set -e\npytest\ngit status", "", Passed),
            ("pytest | wc", "", Unknown),
            ("pytest; git status", "", Unknown),
            ("pytest || true", "", Unknown),
            ("rtk test pytest", "", Unknown),
            ("make test | tail", "", Unknown),
            ("test -f done || pytest", "", Unknown),
            ("pytest > log &", "", Unknown),
            ("for it in a b; do pytest $it; done", "", Unknown),
            ("set -o pipefail; set +o pipefail; pytest | wc", "", Unknown),
        ],
    );
}

#[test]
fn another_exit_code_blames_a_check_only_if_nothing_else_can_have_failed() {
    let (green, red) = (output_of("pytest -q", false), output_of("pytest -q", true));
    assert_cases(
        End::Failed,
        &[
            ("cd api && pytest", "", Failed),
            ("go vet ./... && go test ./...", "", Failed),
            ("pip install . && pytest", "ERROR: No matching distribution", Unknown),
            ("pytest && git push", &green, Passed),
            ("pytest && git push", &red, Failed),
            ("pytest | grep FAILED", "", Unknown),
            ("git pull && tsc | head", "", Unknown),
        ],
    );
}

#[test]
fn what_a_command_echoes_counts() {
    assert_cases(
        End::Succeeded,
        &[
            ("pytest > log; echo \"exit: $?\"", "exit: 1", Failed),
            ("pytest > log; echo $?", "0", Passed),
            ("pytest | wc -l; echo \"exit: $?\"", "9\nexit: 0", Unknown),
            ("pytest | wc -l; echo \"exit: ${PIPESTATUS[0]}\"", "9\nexit: 2", Failed),
            ("pytest | wc -l; echo ${PIPESTATUS[0]}", "9\n0", Passed),
            ("pytest > log && echo Good || echo Bad", "Good", Passed),
            ("pytest > log && echo Good || echo Bad", "Bad", Failed),
            ("which pytest && pytest || echo None", "None", Unknown),
            ("tsc | head; echo 'No error above?'", "No error above?", Passed),
            ("dotnet test | Out-Null; Write-Host \"code $LASTEXITCODE\"", "code 1", Failed),
        ],
    );
}

#[test]
fn silence_is_a_pass_only_where_a_complaint_would_show() {
    let errors = output_of("tsc --noEmit", true);
    assert_cases(
        End::Succeeded,
        &[
            ("tsc 2>&1 | head -20", "", Passed),
            ("go vet ./... 2>&1 | tail", "", Passed),
            ("tsc > log; cat log", "", Passed),
            ("tsc > log; cat log", &errors, Failed),
            ("npx tsc 2>&1 | Select-Object -Last 5", "", Passed),
            ("tsc | grep cart", "", Unknown),
            ("go vet 2>/dev/null | head", "", Unknown),
            ("timeout 5 tsc | head", "", Unknown),
            ("tsc | tail", "Some new words", Unknown),
        ],
    );
}

#[test]
fn some_passing_tests_say_nothing_of_those_that_were_cut_off() {
    let green = output_of("go test ./cart", false);
    assert_cases(
        End::Succeeded,
        &[
            ("go test -timeout 60s ./... | tail -1", &green, Passed),
            ("go test ./... | grep -E '^(ok|FAIL)'", &green, Passed),
            ("go test ./... | grep ok", &green, Unknown),
            ("go test ./... | head -1", &green, Unknown),
            ("go test ./... || true", &format!("{green}\n... [90 lines truncated] ..."), Unknown),
        ],
    );
    assert_eq!(judged("go test | tee log", End::Succeeded, Printed::Part(&green)), Some(Unknown));
    assert_eq!(judged("go test", End::Unfinished, Printed::All(&green)), Some(Unknown));
}

#[test]
fn a_clean_summary_is_no_pass_if_more_may_follow() {
    let green = output_of("pytest -q", false);
    let command = format!("just test | head -{}", green.lines().count());
    assert_cases(
        End::Succeeded,
        &[(&command, &green, Unknown), ("just test | head", &green, Passed)],
    );
}

#[test]
fn an_unknown_runner_has_failed_if_its_last_words_say_so() {
    assert_cases(
        End::Succeeded,
        &[
            ("npm test | tail", "Ran the cart\nThe suite has failed", Failed),
            ("npm test | tail", "Ran the cart\nGood: 3, failed: 0", Unknown),
            ("npm test | tail", "Retrying a failed login\nCart\nTax\nDone", Unknown),
        ],
    );
}

#[test]
fn a_finding_decides_where_the_summary_is_missing() {
    assert_cases(
        End::Succeeded,
        &[
            ("npm test | grep Error", "AssertionError: 2 is not 3", Failed),
            ("npm test | grep cart", "✗ cart adds tax", Failed),
            ("npm test | grep cart", "cart: 4 good, 2 failed", Failed),
            ("npm test | grep cart", "cart: 4 good, 0 failed", Unknown),
            ("npm test | grep cart", "✓ cart locks after 3 failed logins", Unknown),
            ("npm test | grep Error", "Error: no rate", Unknown),
            ("npm test | grep Error", "Error: payment 2 failed", Unknown),
            ("npm test | tail", "✗ no rate\n4 tests passed", Passed),
            ("tsc | grep cart; npm test | tail", "✗ no rate\n4 tests passed", Unknown),
            ("./edit; pytest | head -1", "..F.. [ 40%]", Failed),
            ("./edit; pytest a.py | tail", "ERROR: file or directory not found: a.py", Failed),
            ("./edit; ruff check | head -1", "E501 Line too long (99 > 88)", Failed),
            ("biome check | grep cart", "cart.js format ━━━━━━", Failed),
            ("biome check | grep cart", "cart.js:1:1 lint/style/useConst ━━━━━━", Unknown),
            ("node a.js; tsc | grep cart", "Error: Cannot find module 'tax'", Unknown),
            ("go vet | head", "vet.exe: cart.go:3:9: undefined: tax", Failed),
            (
                "git pull; eslint .; npm test | grep cart",
                "✖ 2 problems (0 errors, 2 warnings)",
                Unknown,
            ),
            ("vale a.md | tail", "✖ 0 errors, 2 warnings", Passed),
            ("git pull; go build | head", "./cart.go:3:9: undefined: tax", Failed),
            ("git pull; ruff check --all | head", "error: unexpected argument '--all'", Failed),
        ],
    );
}

#[test]
fn a_count_of_failing_lines_is_a_failure() {
    assert_cases(
        End::Succeeded,
        &[
            ("tsc | grep -c 'error TS'", "12", Failed),
            ("go test ./... | grep ^FAIL | wc -l", "2", Failed),
            ("go test ./... | grep ^FAIL | wc -l", "0", Unknown),
            ("go test ./... | grep -v FAIL | wc -l", "2", Unknown),
            ("go test -v ./... | grep -c PASS", "12", Unknown),
            ("rm *.db; pytest | grep -c FAILED", "zsh: no matches found: *.db\n3", Failed),
        ],
    );
}

#[test]
fn filters_and_quiet_programs_take_no_blame_for_an_error() {
    let error = "Error: no settings";
    assert_cases(
        End::Succeeded,
        &[
            ("cp a b && sed -i s/x/y/ b && eslint b | sort", error, Failed),
            ("./fetch && eslint b | sort", error, Unknown),
        ],
    );
}

#[test]
fn a_doubtful_check_counts_only_if_its_output_shows_a_result() {
    let (green, red) = (output_of("pytest -q", false), output_of("pytest -q", true));
    for (command, output, expected) in [
        ("./test-login.sh", "Logged in", None),
        ("./test-login.sh", green.as_str(), Some(Passed)),
        ("./test-login.sh | tail", "FAIL: wrong page", Some(Failed)),
        ("npm run test:setup | tail", "npm error code 1", None),
        ("out=$(pytest -q); echo \"$out\" | tail", red.as_str(), Some(Failed)),
        ("out=$(pytest -q); echo done", "done", None),
    ] {
        assert_eq!(judged(command, End::Succeeded, Printed::All(output)), expected, "{command}");
    }
}

#[test]
fn dotnet_is_understood_in_other_languages() {
    let summary =
        |failed| format!("Ende! - Fehler: {failed}, gut: 4, ausgelassen: 0, gesamt: 6, Dauer: 1 s");
    assert_cases(
        End::Succeeded,
        &[
            ("dotnet build | tail -3", "0 Warnung(en)\n2 Fehler", Failed),
            ("dotnet build | grep Fehler", "0 Fehler", Passed),
            ("dotnet test | tail -1", &summary(2), Failed),
            ("dotnet test | tail -1", &summary(0), Passed),
        ],
    );
}

#[test]
fn a_check_that_could_not_start_is_none() {
    for (command, end, output) in [
        ("pytest", End::Failed, "bash: line 1: pytest: command not found"),
        ("npm run lint | tail", End::Succeeded, "npm error Missing script: \"lint\""),
        ("cd api && cargo test", End::Failed, "bash: line 1: cd: api: No such file or directory"),
    ] {
        assert_eq!(judged(command, end, Printed::All(output)), None, "{command}");
    }
}

#[test]
fn a_linters_rules_are_named_with_the_most_frequent_first() {
    for (command, expected) in [
        ("eslint cart.js", "no-unused-vars,prefer-const,no-debugger"),
        ("oxlint -D correctness cart.js", "no-unused-vars,no-debugger"),
        (
            "biome lint cart.js",
            "lint/style/useConst,lint/correctness/noUnusedVariables,lint/suspicious/noDebugger",
        ),
        ("stylelint a.css", "color-no-invalid-hex"),
        ("ruff check cart.py", "F401"),
        ("flake8 cart.py", "F401,E225"),
        ("pylint cart.py", "W0611"),
        ("golangci-lint run ./cart", "errcheck"),
        ("cargo clippy -- -D warnings", "unused_variables,clippy::needless_return"),
        ("rubocop cart.rb", "Style/StringLiterals"),
        ("shellcheck s.sh", "SC2086"),
        ("prettier --check cart.js", ""),
        ("pytest", ""),
    ] {
        let rules = rules::named_in(&output_of(command, true), |_| true);
        assert_eq!(rules.join(","), expected, "{command}");
    }
}

#[test]
fn rules_are_few_and_pass_redaction() {
    let output = String::from_iter((1..9).map(|it| format!("a.py:1:1: E50{it} Too long\n")));
    assert_eq!(rules::named_in(&output, |it| it != "E502").join(","), "E501,E503,E504,E505,E506");
}
