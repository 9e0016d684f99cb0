//! What `error` and `error_fingerprint` say of a failed command.

use crate::support::*;

fn classified(output: &str) -> Value {
    let input = json!({"command": "make test"});
    let error = format!("Exit code 1\n{output}");
    let failure = payload(
        "PostToolUseFailure",
        json!({"tool_name": "Bash", "tool_input": input, "error": error}),
    );
    Sandbox::new("").pipe(&["classify"], failure.to_string()).ok().lines().remove(0)
}

fn pytest(passed: usize, test: &str, cause: &str) -> String {
    let rule = "=".repeat(30);
    format!(
        "{rule} test session starts {rule}\nplatform linux -- Python 3.12.3, pytest-8.3.2\n\
         rootdir: /work/shop\nplugins: anyio-4.4.0\ncollected {passed} items\n\n\
         tests/test_cart.py {dots}F\n\n{rule} FAILURES {rule}\n>       assert total()\nE       {cause}\n\n\
         {rule} short test summary info {rule}\n\
         \x1b[31mFAILED\x1b[0m tests/test_cart.py::{test}\n{rule} 1 failed in 0.{passed}s {rule}",
        dots = ".".repeat(passed)
    )
}

fn cargo(compiled: &str, line: usize, cause: &str) -> String {
    format!(
        "{}warning: unused import\n --> src/a.rs:1:5\n\n{cause}\n  --> src/cart.rs:{line}:9\n   |\n\n\
         error: could not compile `shop` (lib) due to 1 previous error",
        format!("   Compiling {compiled} v1.0.0\n").repeat(12)
    )
}

#[test]
fn the_error_is_the_lines_that_say_what_failed() {
    let banner = "Starting the next of very many steps\n".repeat(10);
    for (output, expected) in [
        (
            pytest(9, "test_total", "KeyError: 'tax'"),
            "FAILED tests/test_cart.py::test_total E KeyError: 'tax'",
        ),
        (
            cargo("serde", 7, "error[E0308]: mismatched types"),
            "error[E0308]: mismatched types --> src/cart.rs:7:9",
        ),
        (
            format!(
                "{banner}thread 'total' panicked at src/a.rs:3:5:\nno tax\n\nerror: test failed"
            ),
            "thread 'total' panicked at src/a.rs:3:5: no tax",
        ),
        (
            format!("{banner}--- FAIL: TestTotal (0.00s)\n    cart_test.go:9: got 1\nFAIL"),
            "--- FAIL: TestTotal (0.00s) cart_test.go:9: got 1",
        ),
        (
            format!("Traceback (most recent call last):\n{banner}ValueError: no tax"),
            "ValueError: no tax",
        ),
        (
            format!("{banner}a.ts(3,5): error TS2304: Cannot find 'x'.\n{banner}"),
            "a.ts(3,5): error TS2304: Cannot find 'x'.",
        ),
        (format!("{banner}sh: 1: vite: not found\n{banner}"), "sh: 1: vite: not found"),
        (format!("{banner}The end\nis near\n"), "The end is near"),
        (format!("{banner}Password:\nhunter2026\n"), "Password: [REDACTED]"),
        (
            format!("{banner}-----BEGIN PRIVATE KEY-----\nfirst\nsecond\nthird"),
            "[REDACTED] [REDACTED]",
        ),
        ("short enough to keep".to_owned(), "Exit code 1 short enough to keep"),
    ] {
        assert_eq!(classified(&output)["error"], expected);
    }
}

#[test]
fn the_fingerprint_follows_the_cause_and_nothing_else() {
    let mismatch = "error[E0308]: mismatched types";
    let refused = |status| format!("curl: (22) The requested URL returned error: {status}");
    for (output, same_cause, other_cause) in [
        (
            pytest(9, "test_1", "assert 1 == 2"),
            pytest(40, "test_1", "assert 3 == 2"),
            pytest(9, "test_2", "assert 1 == 2"),
        ),
        (
            cargo("serde", 7, mismatch),
            cargo("tokio", 90, mismatch),
            cargo("serde", 7, "error[E0425]: no `x`"),
        ),
        (refused(404), format!("Fetching\n{}", refused(404)), refused(500)),
    ] {
        let fingerprint =
            |output: &str| classified(output)["error_fingerprint"].as_str().unwrap().to_owned();
        assert_eq!(fingerprint(&output), fingerprint(&same_cause), "{output}");
        assert_ne!(fingerprint(&output), fingerprint(&other_cause), "{output}");
    }
    assert_eq!(classified("")["error_fingerprint"], Value::Null);
}
