//! Decides whether a call is safe to allow for good.
//!
//! It knows only what is safe. Anything else gets no rule, because a list of what is dangerous is
//! never complete.

use crate::agents::Allowance;
use crate::model::record::{Field, Record, ToolType};

/// Commands that only report, whatever their arguments.
const WITH_ANY_ARGUMENTS: &str =
    "ls, pwd, which, df, stat, git status, git rev-parse, git ls-files, git merge-base";
/// Commands that read, build or test. Each has options that write anywhere, run any program, reach
/// any host, or print any file or variable, as `wc --files0-from` and `gh --jq` do. So only an exact
/// command is allowed, with the plain options below and paths inside the project.
const WITH_PLAIN_ARGUMENTS: &str = "wc, du, gh pr checks, gh pr diff, gh pr list, gh pr status, \
    gh pr view, gh issue list, gh issue view, gh run list, gh run view, docker ps, docker images, \
    git diff, git log, git show, \
    git blame, cargo build, cargo check, cargo clippy, cargo test, go build, go test, go vet, \
    pytest, mypy, pyright, ruff check, tsc, eslint, jest, vitest run, rspec, rubocop, \
    npm test, pnpm test, yarn test, bun test, dotnet build, dotnet test, swift build, swift test, \
    mix test, golangci-lint run";
/// Any further word could be another target, or turn a list into a change.
const WITH_NO_ARGUMENTS: &str = "git branch, git branch --show-current, git fetch, git remote -v, \
    git stash list, git worktree list, cargo fmt --check, mvn test, mvn compile";
const PLAIN_OPTIONS: &str = "--, -q, -v, -vv, -x, -s, -n, -i, -k, -r, -rn, -l, -a, -sh, -race, \
    -short, --quiet, --verbose, --all, --all-targets, --all-features, --workspace, --lib, --tests, --release, \
    --locked, --noEmit, --strict, --oneline, --stat, --staged, --cached, --name-only, --no-pager";
/// Programs that run a script of the project's by its name, and the names that only check or build.
const SCRIPT_RUNNERS: &str =
    "make, just, npm run, pnpm run, pnpm, yarn run, yarn, bun run, ./gradlew";
const SCRIPTS: &str = "test, lint, check, typecheck, type-check, build";
/// They only choose the environment in which the rest of the line runs.
const ENVIRONMENTS: &str =
    "uv run, poetry run, pipenv run, bundle exec, pnpm exec, python -m, python3 -m";
/// `npx` downloads and runs whatever package has a name, so it counts only before these.
const THROUGH_NPX: &str = "tsc, eslint, jest, vitest";
const READING_VERBS: &[&str] = &["get", "list", "search", "describe", "view", "find", "read"];
/// A tool with one of these words in its name may do more than read.
const ALARMING_WORDS: &str = "and, or, then, replace, delete, remove, drop, write, update, create, \
    set, run, exec, execute, eval, query, sql, command, shell, script, url";
/// A tool or a server with one of these anywhere in its name may read what should stay unseen.
const SENSITIVE_PARTS: &str =
    "secret, token, cred, pass, key, env, config, cookie, cert, auth, vault, file, mail";

/// Why a call can have no rule, as a sentence says it.
pub type Refusal = &'static str;

const JOINED: Refusal = "it joins or redirects commands";
const NOT_KNOWN_SAFE: Refusal = "it is not known to be safe";

/// What could be allowed for a call, the narrowest first.
pub fn allowances(call: &Record) -> Result<Vec<Allowance>, Refusal> {
    let no_text = "the metadata level keeps no commands";
    match call.tool_type() {
        // A summary has a blank where the command had a new line.
        Some(ToolType::Bash) if call.str(Field::BashClis).contains(',') => Err(JOINED),
        Some(ToolType::Bash) => of_command(call.text(Field::Summary).ok_or(no_text)?),
        Some(ToolType::Mcp) => of_mcp_tool(call).map(|it| vec![it]).ok_or(NOT_KNOWN_SAFE),
        _ => host_of(call).map(|host| vec![Allowance::Host(host)]).ok_or(NOT_KNOWN_SAFE),
    }
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim)
}

/// The entry of a list that a command starts with, and the rest of the command.
fn split_known<'a>(command: &'a str, list: &'a str) -> Option<(&'a str, &'a str)> {
    entries(list).find_map(|entry| match command.strip_prefix(entry)? {
        "" => Some((entry, "")),
        rest => Some((entry, rest.strip_prefix(' ')?)),
    })
}

fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-./: ".contains(&byte))
}

fn is_plain_argument(word: &str) -> bool {
    if let Some(rest) = word.strip_prefix('-') {
        let is_count = !rest.is_empty() && rest.bytes().all(|byte| byte.is_ascii_digit());
        return is_count || entries(PLAIN_OPTIONS).any(|option| option == word);
    }
    // A hidden file may hold secrets, and `..` leads out of the project. Go's `...` does neither.
    let is_hidden = |part: &str| part.starts_with('.') && !matches!(part, "." | "...");
    !word.starts_with('/') && !word.split(['/', ':']).any(is_hidden)
}

fn leaves_the_project(word: &str) -> bool {
    let path = word.trim_matches(['"', '\'']);
    path.starts_with(['/', '~']) || path.split('/').any(|part| part == "..")
}

fn of_command(line: &str) -> Result<Vec<Allowance>, Refusal> {
    // Agents judge each part of a line by itself, and ask nothing about a `cd` inside the project.
    let after_cd = line.strip_prefix("cd ").and_then(|rest| rest.split_once(" && "));
    let command = after_cd.filter(|(folder, _)| is_plain(folder)).map_or(line, |(_, rest)| rest);
    let words: Vec<&str> = command.split(' ').collect();
    // A program that is named again has most likely begun a second line.
    let runs_twice = words[1..].contains(&words[0]);
    if runs_twice || command.contains([';', '&', '|', '<', '>', '`', '$', '(']) {
        return Err(JOINED);
    }
    let exact = is_plain(command).then(|| Allowance::ExactCommand(command.to_owned()));
    if let Some((start, _)) = split_known(command, WITH_ANY_ARGUMENTS) {
        if words.iter().any(|word| leaves_the_project(word)) {
            return Err("it names a path outside the project, which no command's rule allows");
        }
        return Ok(exact.into_iter().chain([Allowance::CommandStart(start.to_owned())]).collect());
    }
    let of_npx = command.strip_prefix("npx ").filter(|it| split_known(it, THROUGH_NPX).is_some());
    let in_environment = split_known(command, ENVIRONMENTS).map(|(_, inner)| inner);
    let inner = of_npx.or(in_environment).unwrap_or(command);
    let has_plain_arguments = split_known(inner, WITH_PLAIN_ARGUMENTS)
        .is_some_and(|(_, arguments)| arguments.split_whitespace().all(is_plain_argument));
    let is_known_script = split_known(command, SCRIPT_RUNNERS)
        .is_some_and(|(_, script)| entries(SCRIPTS).any(|known| known == script));
    let is_known_whole = entries(WITH_NO_ARGUMENTS).any(|known| known == command);
    let is_safe = has_plain_arguments || is_known_script || is_known_whole;
    exact.filter(|_| is_safe).map(|exact| vec![exact]).ok_or(NOT_KNOWN_SAFE)
}

fn of_mcp_tool(call: &Record) -> Option<Allowance> {
    let [tool_name, server, tool] = [Field::ToolName, Field::McpServer, Field::McpTool]
        .map(|field| call.text(field).filter(|name| is_plain(name)).map(str::to_owned));
    let (tool_name, server, tool) = (tool_name?, server?, tool?);
    let words = words_in(&tool);
    let only_reads = READING_VERBS.contains(&words.first()?.as_str())
        && !entries(ALARMING_WORDS).any(|alarming| words.iter().any(|word| word == alarming));
    let names = format!("{server} {tool}").to_lowercase();
    let is_sensitive = entries(SENSITIVE_PARTS).any(|part| names.contains(part));
    (only_reads && !is_sensitive).then_some(Allowance::McpTool { tool_name, server, tool })
}

/// The words of a name such as `list_issues` or `getJiraIssue`, in lower case.
fn words_in(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in name.chars() {
        if letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(letter.to_ascii_lowercase());
    }
    spaced.split([' ', '_', '-', '.']).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn host_of(call: &Record) -> Option<String> {
    let fetches = call.str(Field::ToolName).to_lowercase().contains("fetch");
    let url = url::Url::parse(call.text(Field::Summary)?).ok()?;
    let host = url.domain().filter(|host| is_plain(host) && host.contains('.'))?;
    (fetches && url.scheme() == "https").then(|| host.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_safe_command_is_allowed_exactly_and_by_its_start_only_if_any_argument_is_safe() {
        let exact = |command: &str| Allowance::ExactCommand(command.to_owned());
        let start = |words: &str| Allowance::CommandStart(words.to_owned());
        for (line, expected) in [
            ("npm test", vec![exact("npm test")]),
            (
                "cd api && uv run pytest -q tests/test_cart.py",
                vec![exact("uv run pytest -q tests/test_cart.py")],
            ),
            ("go test ./...", vec![exact("go test ./...")]),
            ("npx tsc --noEmit", vec![exact("npx tsc --noEmit")]),
            ("make lint", vec![exact("make lint")]),
            ("git status -s", vec![exact("git status -s"), start("git status")]),
            ("ls 'my notes'", vec![start("ls")]),
            ("wc -l src/main.rs", vec![exact("wc -l src/main.rs")]),
            ("gh pr view 7", vec![exact("gh pr view 7")]),
            ("docker ps -a", vec![exact("docker ps -a")]),
        ] {
            assert_eq!(of_command(line), Ok(expected), "{line}");
        }
    }

    #[test]
    fn nothing_arbitrary_or_destructive_is_allowed() {
        for line in [
            "rm -rf build",
            "sudo ls",
            "ls /etc",
            "ls '../my notes'",
            "wc --files0-from notes",
            "du --files0-from notes",
            "gh pr list --jq env",
            "docker ps -H tcp://elsewhere",
            "lsof -i",
            "bash test.sh",
            "python -c pass",
            "python -m http.server",
            "uv run deploy.py",
            "npx some-package",
            "git push",
            "git branch -D old",
            "git reset --hard",
            "git diff --output=notes.md",
            "git -c core.pager=sh log",
            "git status && rm -rf .",
            "git status $(reboot)",
            "ls > list.txt",
            "cd $(mktemp -d) && npm test",
            "cargo test --config runner.toml",
            "go test -exec ./tool",
            "pytest --basetemp /home",
            "rg --pre ./tool x",
            "find . -delete",
            "make clean",
            "make test deploy",
            "npm run deploy",
            "yarn publish",
            "cat secrets.yaml",
            "git show HEAD:.env",
            "pytest ../other",
            "pytest /etc",
            "npx go test",
            "cargo test cargo publish",
            "git status git push --force",
            "CI=1 npm test",
            "npm test …",
            "npm test [REDACTED]",
        ] {
            assert!(of_command(line).is_err(), "{line}");
        }
    }

    #[test]
    fn only_an_mcp_tool_that_reads_is_allowed() {
        for (tool, is_allowed) in [
            ("list_issues", true),
            ("getJiraIssue", true),
            ("delete_issue", false),
            ("find_and_replace", false),
            ("read_query", false),
            ("get_secret_value", false),
            ("get_passwords", false),
            ("get_kubeconfig", false),
        ] {
            let mut call = Record::default();
            for field in [Field::ToolName, Field::McpServer, Field::McpTool] {
                call.set(field, tool);
            }
            assert_eq!(of_mcp_tool(&call).is_some(), is_allowed, "{tool}");
        }
    }
}
