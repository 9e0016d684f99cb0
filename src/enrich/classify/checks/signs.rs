//! Knows the lines with which checks say how they went.

use std::sync::LazyLock;

use regex::bytes::{RegexSet, RegexSetBuilder};

use crate::model::record::Check::{self, Build, Lint, Test, Typecheck};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sign {
    /// A check's own word that it has failed.
    Failed,
    /// The word of a task runner that something under it has.
    TaskFailed,
    /// One finding of a check of these kinds. It decides only where the summary is missing.
    Finding(&'static [Check]),
    /// An error, which a test that passes can also print.
    Trouble,
    /// There was no such check to run.
    NotRun,
    /// The closing summary of a clean run of one of these kinds.
    Passed(&'static [Check]),
    /// Some of the tests have passed, such as those of one package.
    PartPassed,
    /// A file's name, and nothing else.
    File,
    /// A number above zero, and nothing else.
    Count,
    /// A word or a place such as an unknown tool would complain with.
    Doubt,
    /// It speaks of a failure, in words of any tool.
    FailureWord,
    /// A count of no failures.
    NoFailure,
    /// A line that is printed however the check goes.
    Banner,
}

/// What a task runner puts before each line of a task: `[lint] `, `web:test: ` or `apps/web test: `.
const TASK_PREFIX: &str = r"(?:\[[\w:./@-]+\] |[\w./@-]+[: ][a-z][\w:-]*: )?";

const FAILED: &[&str] = &[
    // Go.
    r"--- FAIL: |FAIL$|FAIL\s+\S|DONE \d+ tests.* \d+ (?:failure|error)|[1-9]\d* issues:$",
    r#"\{"Time":.*"Action":"fail""#,
    r".*import cycle not allowed|go: updates to go.mod needed|\S+\.go:\d+:\d+: .* \([a-z]\w+\)$",
    // Rust.
    r"test result: FAILED|test \S+ .*\.\.\. FAILED|error\[E\d+\]|Diff in \S+",
    r"error: (?:could not compile|test failed|doctest failed|test run failed|aborting due|\d+ targets? failed)",
    r"warning: build failed|Summary \[.* [1-9]\d* failed|For more information about (?:this|an) error",
    // pytest, unittest, Ruff, Flake8, Pylint, mypy, Pyright and Black.
    r"(?:=+ )?(?:\d+ \w+, )*[1-9]\d* (?:failed|errors?)(?:, \d+ \w+)* in [\d.]+s",
    r"(?:FAILED|ERROR) \S+(?:::|\.py)|\S+::\S+ (?:FAILED|ERROR)\b|=+ (?:FAILURES|ERRORS) =|FAILED \(",
    r"Found [1-9]\d* (?:errors?(?:\.| in |$| \(\d+ fixed, [1-9])|diagnostics?)|\[\*\] \d+ fixable",
    r"\S+\.pyi?:\d+:\d+: [A-Z]+\d+:? |\S+\.pyi?:\d+(?::\d+)?(?::| -) error: |[1-9]\d* errors?, \d+ warnings?",
    r"[Ww]ould reformat|\d+ files? would be reformatted|(?:=+ )?no tests ran in ",
    r"[A-Z]{1,5}\d{3,4} (?:\[\*\] |`)|unformatted: |E {3,}\S",
    // tox, Nox, and the counts of Jasmine, AVA, Cucumber, Deno and their like.
    r"evaluation failed :\(|\S+: FAIL code |nox > (?:Session|\*) .* failed|FAILED \| ",
    r"\d+ (?:test|spec|scenario)s?(?:, | \()[1-9]\d* fail|[1-9]\d* tests? failed",
    // Jest, Vitest, Mocha, Playwright, Bun and Node.js.
    r"(?:Tests?|Test Suites|Test Files):? +(?:.* )?[1-9]\d* failed|Errors +[1-9]\d* errors?$",
    r"[1-9]\d* (?:failing|fail|failed)$|(?:ℹ|#) fail [1-9]|✖ failing tests|not ok \d|\(fail\) ",
    r"No tests? (?:files )?found,? exiting with code 1|(?:⎯)+ (?:Failed|Unhandled|Startup)|● .* › ",
    r"● Test suite failed|Jest: .*coverage threshold|ERROR: Coverage for |✘ +\d+ ",
    r"\d+\) \[[\w ]+\] › |[1-9]\d* errors?$|# Unhandled error between tests|The following filters did not match",
    // TypeScript, ESLint, Stylelint, Biome, Oxlint, Prettier and bundlers.
    r"(?:\S.*[:-] )?error TS\d+: |(?:✖|⚠) \d+ problems? \([1-9]|\d+:\d+ +(?:error|✖) +\S",
    r"ESLint found too many warnings|Found \d+ warnings? and [1-9]\d* errors?|× Some (?:errors|warnings) were",
    r"\[warn\] Code style issues found|svelte-check found [1-9]|error during build|Failed to compile",
    r"(?:✗|x) Build failed|> Build (?:error occurred|failed)|.* compiled with \d+ errors?|✘ \[ERROR\]",
    r"(?:×|x) [a-z-]+\([a-z/-]+\): |\S+\.md:\d+\S* (?:error )?MD\d{3}/|\^-* SC\d{4}|\^-+\^ SC\d{4}",
    // Maven, Gradle and .NET.
    r"(?:\[\w+\] )?BUILD FAIL(?:URE|ED)|FAILURE: Build|\d+ tests? completed, \d+ failed|.* > .* FAILED$",
    r"\[ERROR\] (?:Tests run:|Failed to execute goal|COMPILATION ERROR)|> Task \S+ FAILED|e: \S+\.kts?:",
    r"Failed! +- Failed:|Build FAILED|Build failed with|Test Run Failed|Test summary: .*failed: [1-9]",
    r".*: error [A-Z]+\d*: |[1-9]\d* Error\(s\)",
    // .NET speaks the system's language. Its tests' summary counts the failures first in each.
    r"[1-9]\d* (?:Erro\(s\)|Errores|Erreur\(s\)|Fehler|个错误|個錯誤|エラー)$|(?:Errori|Ошибок): [1-9]",
    r"[^:!]+! +(?:-|–) [^:]+: +[1-9]\d*,(?: [^:]+: +\d+,){3} ",
    // Minitest, RSpec, RuboCop, PHPUnit, Pest, PHPStan and PHP_CodeSniffer.
    r"\d+ (?:runs|tests), \d+ assertions, (?:[1-9]\d* failures|0 failures, [1-9])",
    r"\d+ examples?, (?:[1-9]\d* failures?|.* occurred outside)|rspec \./\S+ # |\d+\) (?:Failure|Error):$",
    r"\d+ files? inspected, [1-9]\d* offenses? detected(?:$|, \d+ offenses? autocorrectable)",
    r"(?:FAILURES|ERRORS)!$|Tests: \d+, Assertions: \d+.* (?:Errors|Failures): |\[ERROR\] Found \d+ error",
    r"FOUND [1-9]\d* ERRORS?|Errors parsing ",
    // C, Java, CTest, pre-commit and Pester.
    r"\S+\.(?:c|cc|cpp|h|hpp|java|swift):\d+(?::\d+)?: (?:fatal )?error: |\d+ errors? generated|collect2: error",
    r"\d+% tests passed, [1-9]|The following tests FAILED|\[  FAILED  \]|.*\.{5,}Failed$",
    r"Tests Passed: \d+, Failed: [1-9]",
];

const TASK_FAILED: &[&str] = &[
    r"g?make(?:\[\d+\])?: \*\*\* |ninja: build stopped|(?:mise )?ERROR task failed|error: [Rr]ecipe .* failed",
    r"task: Failed to run task|npm (?:ERR!|error) |ELIFECYCLE|\[?ERR_PNPM_|\[ELIFECYCLE\]|error Command failed",
    r#"error: script ".*" exited with code|error: ".*" exited with code|(?:\S+ \S+ )?Exited with code [1-9]"#,
    r"ERROR +run failed|Failed: +\S+#|NX .* failed|rake aborted!|Script .* returned with error code",
    r"\[ERROR\] (?:-> )?\[Help \d+\]",
];

const TEST_FINDINGS: &[&str] = &[
    r"(?:[Ee]rror: )?expect\(.*\)\.\w|[\w.:]*Assert\w*(?:Error|Exception)\b|assertion .*failed",
    r"thread '.*panicked at|called `\w+::unwrap\(\)` on |Error Trace:|Assert\.\w+\(\) Failure",
    r"Failed \S.* \[[\d<][^\]]*s\]$|.* \[FAIL\]$|Failure/Error: |failures:$",
    r"Expected: |Received: |WARNING: DATA RACE|panic: test timed out",
    r"(?i:error): Cannot find (?:module|package) |(?:ModuleNotFound|Import|Syntax)Error: ",
    // pytest.
    r"ERROR: (?:file or directory )?not found: |ImportError while |!+ Interrupted: \d+ error",
    r"_+ (?:ERROR |\w+\.test_|test_)\S.* _+$|(?:\S+\.py )?[.sx]*[FE][.sxFE]* +\[ *\d+%\]$",
];

const CODE_FINDINGS: &[&str] = &[
    r"(?:vet(?:\.exe)?: )?\S+\.go:\d+:\d+: |\S+\.\w+[:(]\d[\d:,]*\)?:? +(?:- )?(?i:error)\b",
    r"\[warn\] \S+\.\w+$|Type error: |Module not found: |Summary: [1-9]\d* error",
    r"\S+ (?:format|parse) (?:━)+$|[A-Z]{1,5}\d{3,4} [A-Z]|invalid-syntax: |error: cannot format ",
];

/// A check of any kind can print these.
const ANY_FINDINGS: &[&str] = &[
    r"(?:✗|×|✕|✘|✖|❌) +\S|FAIL(?:ED)?: |\[FAIL(?:ED)?\] ",
    r"(?:\S+ )?(?i:error): (?:unknown (?:flag|option)|unexpected argument|unrecognized arguments)",
    // A count of failures, in any tool's summary.
    r"(?:.*(?:[,;:|/-] |— |\())?[1-9]\d* (?:\w+ )?(?:fail|failed|failures?|failing)(?:$|[,;.)]| [|/(]| in )",
    r"(?:.*[ ,])?(?i:failed|failures): +[1-9]\d*(?:$|[,;])",
];

const TROUBLE: &[&str] = &[
    r"(?:vet(?:\.exe)?: )?\S+\.go:\d+:\d+: |panic: |thread '.*panicked at|Traceback \(most recent call last\)",
    r"(?i:error|fatal)(?:\[\w+\])?: |[\w.:]*(?:Error|Exception)(?: \[\w+\])?: |level=error |[A-Z]{1,5}\d{3,4} [A-Z]",
    r".*: syntax errors?\b|.*\((?:Load|Name|NoMethod|Syntax)Error\)$|(?:PHP )?(?:Parse|Fatal) error: ",
    r"Oops! Something went wrong|ERROR\b|\[(?i:error)\] |\S+:\d+:\d+: [CWEF]: |pattern \S+: ",
    r"at .*:\d+:\d+\)?(?: \{)?$|× \S|go: (?:cannot|go.mod|no )|no (?:required module|Go files)|stat \S+: ",
];

const NOT_RUN: &[&str] = &[
    r".*command not found|\S*sh: (?:\d+: )?\S+: not found$|.*\bcd:.*(?i:no such file|can't cd)",
    r".* is not recognized as |\S*python[\d.]*: No module named|error: Failed to spawn|.*Missing script",
    r".*ERR_PNPM_\w*NO_(?:SCRIPT|IMPORTER|PKG)|.*Command .\S+ not found|error: Script not found",
    r"g?make: \*\*\* No (?:rule to make target .[\w:-]+.\. |targets specified)|mise ERROR no task",
    r"error: (?:could not find `Cargo.toml`|no such command|[Jj]ustfile does not contain)",
    r#"task: Task ".*" does not exist|No projects matched the filters|x No package found|error: No packages matched"#,
    r".*This is not the tsc command|npm error could not determine executable",
    r"npm error enoent Could not read package.json|Error: Failed to run \S+ Is it installed",
    r"error: unrecognized subcommand|Volta error: Could not locate executable|\S+ no matches found: ",
];

const TESTS_PASSED: &[&str] = &[
    r"(?:=+ )?\d+ passed(?:, \d+ \w+)* in [\d.]+s|OK(?: \(.*\))?$|OK, but ",
    r"(?:Tests|Test Suites|Test Files):? +(?:\d+ (?:skipped|todo), )*\d+ passed|\d+ passed \(",
    r"0 fail$|(?:ℹ|#) fail 0|Summary \[.* \d+ passed|DONE \d+ tests|Passed! +- Failed: +0|Test Run Successful",
    r"\d+ (?:runs|tests), \d+ assertions, 0 failures, 0 errors|\d+ examples?, 0 failures|100% tests passed",
    r"[^:!]+! +(?:-|–) [^:]+: +0,(?: [^:]+: +\d+,){3} ",
    r"Test summary: .*failed: 0|Tests Passed: \d+, Failed: 0|ok \| \d+ passed",
    r"\d+ (?:test|spec)s?, 0 failures|\d+ tests? passed|\d+ scenarios? \(\d+ passed\)",
];

const LINT_PASSED: &[&str] = &[
    r"0 issues\.|All checks passed!|Found \d+ errors? \(\d+ fixed, 0 remaining|\d+ files? already formatted",
    r"(?:✖|⚠) \d+ problems? \(0 errors|Found \d+ warnings? and 0 errors|All matched files use Prettier",
    r"\d+ files? would be left unchanged|\d+ files? inspected, no offenses|Syntax OK|No syntax errors detected",
    r"✔ No ESLint warnings|Your code has been rated at 10\.00/10|Checked \d+ files? in ",
    r"\[warn\] Code style issues fixed|Summary: 0 error|✖ 0 errors",
];

const TYPES_PASSED: &[&str] = &[
    r"Success: no issues found|0 errors, \d+ warnings?|\[OK\] No errors|svelte-check found 0 errors",
    r"All checks passed!",
];

const BUILD_PASSED: &[&str] = &[
    r"✓ built in |Build succeeded|.* compiled successfully|\[100%\] Built target|Build complete!",
    r"○ +\(Static\) |ƒ +\(Dynamic\) |[\d:]+ \[build\] Complete!",
    r"0 (?:Error\(s\)|Erro\(s\)|Errores|Erreur\(s\)|Fehler|个错误|個錯誤|エラー)$|(?:Errori|Ошибок): 0$",
];

const DOUBT: &[&str] = &[
    r".*(?i:error|fail|fatal|cannot|can't|could not|unable|not found|no such|denied|invalid|unknown)",
    r".*(?i:unexpected|missing|warn|issue|problem|would|usage|killed|abort|terminated|timed out)",
    r".*\w\.\w+[:(]\d|.*\bline \d|at \S|[-+^|~]|.*(?:✖|×|✗)",
];

const BANNER: &[&str] = &[
    r"$|[>$] |npm (?:warn|WARN|notice) |yarn run v|Done in |Scope: |go: downloading |task: \[",
    r"Shell cwd was reset|\((?:\w+ completed with )?no output\)$|```$",
];

const SIGNS: &[(Sign, &[&str])] = &[
    (Sign::Failed, FAILED),
    (Sign::TaskFailed, TASK_FAILED),
    (Sign::Finding(&[Test]), TEST_FINDINGS),
    (Sign::Finding(&[Lint, Typecheck, Build]), CODE_FINDINGS),
    (Sign::Finding(&[Test, Lint, Typecheck, Build]), ANY_FINDINGS),
    (Sign::Trouble, TROUBLE),
    (Sign::NotRun, NOT_RUN),
    (Sign::Passed(&[Test]), TESTS_PASSED),
    (Sign::Passed(&[Lint]), LINT_PASSED),
    (Sign::Passed(&[Typecheck]), TYPES_PASSED),
    (Sign::Passed(&[Build]), BUILD_PASSED),
    // Cargo says this before it runs any test.
    (Sign::Passed(&[Lint, Typecheck, Build]), &[r"Finished \S+ (?:profile )?\[.*target\(s\)"]),
    (
        Sign::Passed(&[Test, Lint, Typecheck, Build]),
        &[
            r"(?:\[INFO\] )?BUILD SUCCESS|NX +Successfully ran|Tasks: +\d+ successful",
            r"congratulations :\)",
        ],
    ),
    (
        Sign::PartPassed,
        &[
            r"ok\s+\S+\s+(?:[\d.]+s|\(cached\))|PASS$|test result: ok|\?\s.*no test files",
            r"\d+ passing \(|nox > Session .* was successful|[.sx]+ +\[100%\]$",
        ],
    ),
    (Sign::File, &[r"(?:diff )?[\w./\\-]+\.\w+(?:\.orig \S+)?$"]),
    (Sign::Count, &[r"[1-9]\d*$"]),
    (Sign::Doubt, DOUBT),
    (Sign::FailureWord, &[r".*\b(?i:fail|failed|failures?|failing)\b"]),
    (Sign::NoFailure, &[r".*\b(?i:(?:0|no) (?:\w+ )?fail|fail\w*[:= ]+0\b)"]),
    (Sign::Banner, BANNER),
];

/// The signs that a line gives. It must have no colours, and no blanks around it.
pub fn signs_in(line: &str) -> impl Iterator<Item = Sign> {
    static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
        let whole = |(sign, forms): &(Sign, &[&str])| {
            // A message can look like a prefix with nothing after it.
            let prefix = if *sign == Sign::Banner { r"(?:\[[\w:./@-]+\] )?" } else { TASK_PREFIX };
            format!(r"^{prefix}\s*(?:{})", forms.join("|"))
        };
        let patterns = RegexSetBuilder::new(SIGNS.iter().map(whole)).unicode(false).build();
        patterns.expect("fixed patterns")
    });
    PATTERNS.matches(line.as_bytes()).into_iter().map(|at| SIGNS[at].0)
}
