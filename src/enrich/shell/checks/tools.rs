//! Knows the programs that check code, and those that run a project's tasks.

use serde::{Deserialize, Serialize};

use super::tasks;
use crate::enrich::shell::Vocabulary;
use crate::enrich::shell::programs::{self, Resolved, listed};
use crate::model::record::Check::{self, Build, Lint, Test, Typecheck};

/// How a tool lets on that it has failed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Voice {
    /// In whatever words it likes.
    Free,
    /// By saying anything, since it prints nothing when all is well.
    Silent,
    /// In known words at the end of its output, whatever went wrong.
    Announces,
    /// Only by listing files. Its exit code is 0 even so.
    Lists,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checker {
    pub kinds: Vec<Check>,
    pub voice: Voice,
}

/// Commands that are checks. Each is a program with its first operands, and the first to fit counts.
/// A word that starts with a dash is an option that must be there, and `|` sets choices apart.
const COMMANDS: &[(Check, Voice, &[&str])] = &[
    (Build, Voice::Free, &["cargo test --no-run"]),
    (Lint, Voice::Lists, &["gofmt|gofumpt|goimports -l|-d"]),
    (Build, Voice::Silent, &["go build", "go test -c", "tsc -b|--build"]),
    (Lint, Voice::Silent, &["go vet", "eslint|flake8|pyflakes|staticcheck|shellcheck|py_compile"]),
    (Typecheck, Voice::Silent, &["tsc|tsgo|vue-tsc"]),
    (Test, Voice::Free, TEST_RUNNERS),
    (Lint, Voice::Free, LINTERS),
    (Typecheck, Voice::Free, TYPE_CHECKERS),
    (Build, Voice::Free, BUILDS),
];

const TEST_RUNNERS: &[&str] = &[
    "jest|vitest|mocha|ava|tap|jasmine|pytest|py.test|unittest|nose2|gotestsum|ginkgo",
    "rspec|cucumber|cucumber-js|phpunit|pest|paratest|behat|ctest|bats|Invoke-Pester",
    "go|bun|deno|dotnet|swift|zig|flutter|dart|mix|rails|hatch|meson|bazel|sbt test",
    "playwright|ng|react-scripts|manage.py|django-admin|artisan test",
    "forge|anchor|hardhat|vp|rstest|gleam|lein|stack|cabal|dune|xcodebuild|wasm-pack test",
    "shellspec|behave|busted|vscode-test",
    "cypress|codecept|coverage run",
    "cargo test|t|llvm-cov|tarpaulin|kani",
    "cargo nextest run|r",
    "node|tsx --test",
    "ruby -Itest",
];
const LINTERS: &[&str] = &[
    "oxlint|stylelint|standard|xo|markdownlint|markdownlint-cli2|pylint|pycodestyle",
    "revive|golint|rubocop|standardrb|phpcs|ktlint|detekt|checkstyle",
    "clang-tidy|cppcheck|actionlint|yamllint|hadolint|swiftlint|luacheck",
    "Invoke-ScriptAnalyzer|knip|bandit|vulture|brakeman|vale|codespell",
    "ultracite|vp check|lint",
    "helm|buf|sqlfluff lint",
    "terraform|tofu validate",
    "nix flake check",
    "biome check|lint|ci|format",
    "ruff check",
    "cargo clippy",
    "golangci-lint|pre-commit|prek run",
    "deno|next|ng|expo lint",
    "mix credo",
    "dart|flutter analyze",
    // Formatters that only look.
    "prettier --check|-c|--list-different|-l",
    "black|isort|rustfmt|oxfmt --check|--check-only",
    "cargo|deno|ruff fmt|format --check",
    "dotnet format --verify-no-changes",
    "clang-format|php-cs-fixer --dry-run",
    "pint --test",
    // Checks of the syntax alone.
    "ruby -c|-wc|-cw",
    "php -l",
    "node --check",
    "bash|sh|zsh -n",
];
const TYPE_CHECKERS: &[&str] = &[
    "svelte-check|mypy|pyright|basedpyright|psalm",
    "ty|pyrefly|deno|astro|flow|steep check",
    "phpstan analyse|analyze",
    "cargo check|c",
    "srb tc",
];
const BUILDS: &[&str] = &[
    "dotnet|swift|zig|bazel|vite|next|nuxt|astro|ng|nest|bun|react-scripts|tauri build",
    "forge|anchor|vp|nix|hatch|uv|stack|cabal|dune|xcodebuild|wasm-pack|mkdocs|docusaurus build",
    "webpack|rollup|tsup|esbuild|rustc|javac|kotlinc|msbuild|MSBuild|gcc|g++|cc|c++|clang|clang++",
    "meson|mix|sbt compile",
    "cargo build|b",
    "cmake --build",
];

/// Options with which a tool only tells of itself or of its work, or never ends.
const INQUIRIES: &str = "--help -h -help --version -version -V --list -list --list-tests --listTests \
    --list-tasks --collect-only --co --fixtures --markers --showConfig --show-config --print-config \
    --show-settings --show-files --show-cops --init \
    --generate-toml-config --generate-rcfile --list-sessions --listenvs --explain --clearCache --watch --watchAll";
/// The same as a first operand.
const INQUIRING_OPERANDS: &str = "help version list init watch";
/// Options of the tools above that take a value and can come before an operand.
const VALUED: &str = "-C -Z --manifest-path --config --color --cwd --import --require";
const INTERPRETERS: &str = "bash sh zsh pwsh python php ruby node tsx";
const INTERPRETER_VALUED: &str = "-I -r -c -e -d";

/// A program that runs the tasks which its operands name.
struct TaskRunner {
    programs: &'static str,
    /// The subcommands that can come before a task.
    verbs: &'static str,
    /// Options that take the next word as their value.
    valued: &'static str,
    operands: Operands,
    voice: Voice,
}

#[derive(PartialEq)]
enum Operands {
    /// The first is a task or a tool, and the others are for that.
    Script,
    Tasks,
    /// Each is a task. It builds if there is none, and its `check` runs tests.
    Targets,
}

const PACKAGE_VALUED: &str = "-w --workspace --prefix -C --dir --filter -F --cwd -d --working-dir";

const TASK_RUNNERS: &[TaskRunner] = &[
    TaskRunner {
        programs: "npm yarn bun deno composer poe pdm",
        verbs: "run run-script task",
        valued: PACKAGE_VALUED,
        operands: Operands::Script,
        voice: Voice::Free,
    },
    TaskRunner {
        programs: "pnpm",
        verbs: "run",
        valued: "-C --dir --filter -F",
        operands: Operands::Script,
        voice: Voice::Announces,
    },
    TaskRunner {
        programs: "mise just",
        verbs: "run r",
        valued: "-C --cd -f --justfile -d --working-directory -j --jobs",
        operands: Operands::Script,
        voice: Voice::Announces,
    },
    TaskRunner {
        programs: "turbo task",
        verbs: "run",
        valued: "--filter -F --concurrency --cwd -d --dir -t --taskfile",
        operands: Operands::Tasks,
        voice: Voice::Announces,
    },
    TaskRunner {
        programs: "nx lerna rake rails",
        verbs: "run run-many affected",
        valued: "-p --projects --scope --exclude -f",
        operands: Operands::Tasks,
        voice: Voice::Free,
    },
    TaskRunner {
        programs: "make gmake ninja",
        verbs: "",
        valued: "-C -f --file --directory -I",
        operands: Operands::Targets,
        voice: Voice::Announces,
    },
    TaskRunner {
        programs: "gradle gradlew gradlew.bat mvn mvnw",
        verbs: "",
        valued: "-p --project-dir -x --exclude-task --tests --console -pl --projects -f -P -s -T",
        operands: Operands::Targets,
        voice: Voice::Announces,
    },
];

fn operands<'a>(arguments: &'a [String], valued: &str) -> Vec<(usize, &'a str)> {
    let is_value = |at: usize| at > 0 && listed(valued, &arguments[at - 1]);
    let is_operand = |(at, word): &(usize, &str)| {
        let is_count = word.bytes().all(|byte| byte.is_ascii_digit());
        !word.starts_with(['-', '+']) && !word.contains('=') && !is_count && !is_value(*at)
    };
    let own = arguments.iter().map(String::as_str).take_while(|word| *word != "--");
    own.enumerate().filter(is_operand).collect()
}

fn has_option(arguments: &[String], options: &str) -> bool {
    arguments.iter().any(|word| listed(options, word))
}

fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

fn fits(command: &str, family: &str, arguments: &[String]) -> bool {
    let is_among = |choices: &str, word: &str| choices.split('|').any(|choice| choice == word);
    let mut words = command.split(' ');
    if !words.next().is_some_and(|programs| is_among(programs, family)) {
        return false;
    }
    let mut operands = operands(arguments, VALUED).into_iter();
    // What follows a script's name is for that script.
    let script_at = operands.clone().next().filter(|_| listed(INTERPRETERS, family));
    let arguments = script_at.map_or(arguments, |(at, _)| &arguments[..at]);
    words.all(|choices| match choices.starts_with('-') {
        true => arguments.iter().any(|word| is_among(choices, word)),
        false => operands.next().is_some_and(|(_, word)| is_among(choices, word)),
    })
}

fn only_asks(family: &str, arguments: &[String]) -> bool {
    let is_build_tool = listed("make gmake ninja just gradle gradlew turbo task", family);
    has_option(arguments, INQUIRIES)
        || arguments.first().is_some_and(|first| listed(INQUIRING_OPERANDS, first))
        || matches!(arguments, [only] if only == "-v") && !listed("pytest unittest tox", family)
        || is_build_tool && has_option(arguments, "-n --dry-run --dry --just-print --show")
}

/// Uses of the tools above that change or run something, and check nothing.
fn does_other_work(family: &str, arguments: &[String]) -> bool {
    match family {
        "biome" => {
            arguments.first().is_some_and(|it| it == "format")
                && has_option(arguments, "--write --fix")
        }
        "coverage" => !has_option(arguments, "pytest unittest test"),
        "gofmt" | "gofumpt" | "goimports" => has_option(arguments, "-w"),
        "ruby" => has_option(arguments, "-e"),
        "gcc" | "g++" | "cc" | "c++" | "clang" | "clang++" => has_option(arguments, "-E"),
        "rustc" => has_option(arguments, "--print -vV"),
        _ => false,
    }
}

fn configured(family: &str, arguments: &[String], vocabulary: &Vocabulary) -> Option<Checker> {
    let is_meant = |command: &String| {
        let mut words = command.split_whitespace();
        let mut arguments = arguments.iter();
        words.next().map(file_name) == Some(family)
            && words.all(|word| arguments.next().is_some_and(|argument| argument == word))
    };
    let kinds = vocabulary.checks.iter().filter(|(_, commands)| commands.iter().any(is_meant));
    let kinds: Vec<Check> = kinds.map(|(kind, _)| *kind).collect();
    (!kinds.is_empty()).then_some(Checker { kinds, voice: Voice::Free })
}

fn built_in(family: &str, arguments: &[String]) -> Option<Checker> {
    let is_run = |command: &&str| fits(command, family, arguments);
    let known = COMMANDS.iter().find(|(_, _, commands)| commands.iter().any(is_run));
    let Some((kind, voice, _)) = known else {
        return kind_by_name(family, arguments)
            .map(|it| Checker { kinds: vec![it], voice: Voice::Free });
    };
    (!does_other_work(family, arguments)).then(|| Checker { kinds: vec![*kind], voice: *voice })
}

/// Linters and Cargo's plugins are too many to list, but their names say what they do.
fn kind_by_name(family: &str, arguments: &[String]) -> Option<Check> {
    if family != "cargo" {
        let start = family.strip_suffix("lint")?;
        return (!start.is_empty() && start.bytes().all(|it| it.is_ascii_lowercase()))
            .then_some(Lint);
    }
    match operands(arguments, VALUED)[..] {
        [(_, plugin), (_, task), ..] if listed("xtask make miri insta hack", plugin) => {
            tasks::kind_of(task, Typecheck)
        }
        [(_, plugin), ..] => tasks::kind_of(plugin, Typecheck),
        [] => None,
    }
}

/// Finds a check in a script that is run by itself, or is handed to its interpreter.
fn scripted(family: &str, arguments: &[String]) -> Option<Checker> {
    let free = |kind| Checker { kinds: vec![kind], voice: Voice::Free };
    if !listed(INTERPRETERS, family) {
        return tasks::kind_of_script(family).map(free);
    }
    let (at, path) = *operands(arguments, INTERPRETER_VALUED).first()?;
    let script = file_name(path);
    let is_test_file = script.ends_with("_test.rb") || script.contains(".test.");
    let by_name = tasks::kind_of_script(script).or(is_test_file.then_some(Test));
    by_name.map(free).or_else(|| built_in(script, &arguments[at + 1..]))
}

impl TaskRunner {
    fn checker(&self, family: &str, arguments: &[String]) -> Option<Checker> {
        let mut operands = operands(arguments, self.valued);
        if family == "yarn" && operands.len() > 2 && operands[0].1 == "workspace" {
            operands.drain(..2);
        }
        let has_verb = operands.first().is_some_and(|(_, first)| listed(self.verbs, first));
        let operands = &operands[usize::from(has_verb)..];
        let mut names: Vec<&str> = operands.iter().map(|(_, name)| *name).collect();
        if family == "nx" {
            names.extend(arguments.iter().filter_map(|it| it.strip_prefix("--target=")));
        }
        let kinds = match self.operands {
            Operands::Script => {
                let (at, name) = *operands.first()?;
                if let Some(tool) = built_in(name, &arguments[at + 1..]) {
                    // The runner may add lines of its own.
                    let voice = if tool.voice == Voice::Silent { Voice::Free } else { tool.voice };
                    return Some(Checker { voice, ..tool });
                }
                // A task such as `with-env` runs the rest of its line.
                if let (true, Some((at, tool))) = (name.ends_with("env"), operands.get(1)) {
                    return built_in(tool, &arguments[at + 1..])
                        .map(|it| Checker { voice: Voice::Free, ..it });
                }
                // These commands are the package manager's own.
                let is_own = !has_verb && listed("ci validate", name) && family != "just";
                let is_file = name.contains(['/', '.']);
                Vec::from_iter(tasks::kind_of(name, Lint).filter(|_| !is_own && !is_file))
            }
            // Rails has commands of its own, whose operands name no tasks.
            Operands::Tasks if family == "rails" => {
                Vec::from_iter(tasks::kind_of(names.first()?, Lint))
            }
            Operands::Tasks => names.iter().filter_map(|name| tasks::kind_of(name, Lint)).collect(),
            Operands::Targets => kinds_of_targets(family, &names, arguments),
        };
        let is_hushed = family == "pnpm" && has_option(arguments, "-s --silent");
        let voice = if is_hushed { Voice::Free } else { self.voice };
        (!kinds.is_empty()).then_some(Checker { kinds, voice })
    }
}

fn kinds_of_targets(family: &str, targets: &[&str], arguments: &[String]) -> Vec<Check> {
    let is_maven = family.starts_with("mvn");
    let is_make = !is_maven && !family.starts_with("gradle");
    if is_make && targets.is_empty() {
        return vec![Build];
    }
    let skips_tests = arguments.iter().any(|word| word.starts_with("-DskipTests"));
    let kind_of = |target: &&str| match *target {
        "all" if is_make => Some(Build),
        "package" | "install" | "verify" if is_maven => {
            Some(if skips_tests { Build } else { Test })
        }
        "test-compile" | "testClasses" | "classes" => Some(Build),
        name => tasks::kind_of(name, Test),
    };
    targets.iter().filter_map(kind_of).collect()
}

/// tox and Nox run tests, unless the names of their environments say otherwise.
fn by_environments(family: &str, arguments: &[String]) -> Option<Checker> {
    if !listed("tox nox", family) || has_option(arguments, "-l") {
        return None;
    }
    let chosen = arguments.windows(2).filter(|pair| listed("-e -s --session", &pair[0]));
    let kind_of = |name| match name {
        "type" | "types" | "typing" => Typecheck,
        name => tasks::kind_of(name, Lint).unwrap_or(Test),
    };
    let kinds = Vec::from_iter(chosen.flat_map(|pair| pair[1].split(',')).map(kind_of));
    Some(Checker { kinds: if kinds.is_empty() { vec![Test] } else { kinds }, voice: Voice::Free })
}

/// The command that `docker exec` or `docker compose run` hands to a container.
fn in_container<'a>(family: &str, arguments: &'a [String]) -> Option<&'a [String]> {
    const VALUED: &str = "-f --file -p --project-name --profile --env-file -e --env -w --workdir \
        -u --user -v --volume --name --network --platform --entrypoint";
    if !listed("docker podman docker-compose", family) {
        return None;
    }
    let mut operands = operands(arguments, VALUED).into_iter().skip_while(|it| it.1 == "compose");
    operands.next().filter(|(_, verb)| listed("exec run", verb))?;
    let (container_at, _) = operands.next()?;
    Some(&arguments[container_at + 1..])
}

/// What a program checks, if anything.
pub fn checker(family: &str, arguments: &[String], vocabulary: &Vocabulary) -> Option<Checker> {
    let inner =
        in_container(family, arguments).map(|it| programs::resolve(it, vocabulary, &mut None));
    let (family, arguments) = match &inner {
        Some(Resolved::Program { family, arguments, .. }) => (family.as_str(), &arguments[..]),
        _ => (family, arguments),
    };
    let by_task = || {
        let runner = TASK_RUNNERS.iter().find(|runner| listed(runner.programs, family))?;
        runner.checker(family, arguments)
    };
    let found = configured(family, arguments, vocabulary)
        .or_else(|| built_in(family, arguments))
        .or_else(by_task)
        .or_else(|| by_environments(family, arguments))
        .or_else(|| scripted(family, arguments));
    found.filter(|_| !only_asks(family, arguments))
}

/// A script or a task whose name only hints at a check, such as `test-login.sh` or `test:install`.
pub fn possible_checker(family: &str, arguments: &[String]) -> Option<Checker> {
    let name = match TASK_RUNNERS.iter().find(|runner| listed(runner.programs, family)) {
        Some(runner) => {
            let mut names = operands(arguments, runner.valued).into_iter().map(|(_, name)| name);
            // `npm ci` installs packages.
            names.find(|name| !listed(runner.verbs, name)).filter(|name| *name != "ci")?
        }
        None if listed(INTERPRETERS, family) => operands(arguments, INTERPRETER_VALUED).first()?.1,
        None if family.contains('.') => family,
        None => return None,
    };
    let kind = tasks::hinted_kind(file_name(name)).filter(|_| !only_asks(family, arguments))?;
    Some(Checker { kinds: vec![kind], voice: Voice::Free })
}
