//! A change to a project's set-up is marked and judged without anybody asking for it.

use std::cell::Cell;

use crate::support::backend::Backend;
use crate::support::*;

struct User {
    sandbox: Sandbox,
    calls: Cell<usize>,
}

impl User {
    fn new(sandbox: Sandbox) -> User {
        User { sandbox, calls: Cell::new(0) }
    }

    /// Starts a session, and gives the marks that this has added.
    fn start(&self, agent: &str, folder: &str) -> Value {
        let marks =
            || self.sandbox.run(&["events", "--json", "--where", "event_type=Mark"]).lines();
        let before = marks().len();
        let start =
            json!({"source": "startup", "cwd": self.sandbox.path(folder), "prompt_id": null});
        self.sandbox.hook_bytes(agent, payload("SessionStart", start).to_string());
        self.sandbox.flush();
        table(&Vec::from_iter(&marks()[before..]), &["project", "agent_tool", "message"])
    }

    /// Makes calls of one turn each, of which every `failing`-th fails, the last included.
    fn work(&self, project: &str, command: &str, count: usize, failing: Option<usize>) {
        for number in 1..=count {
            let id = self.calls.replace(self.calls.get() + 1).to_string();
            let fails = failing.is_some_and(|every| number % every == 0);
            let mut call =
                bash(if fails { "PostToolUseFailure" } else { "PostToolUse" }, &id, command);
            call["prompt_id"] = id.into();
            call["cwd"] = json!(self.sandbox.path(project));
            call["error"] = "Exit code 1\nModuleNotFoundError: No module named 'teapot'".into();
            self.sandbox.spool("claude-code", now(), &call);
        }
        self.sandbox.flush();
    }

    fn ask(&self, arguments: &[&str]) -> Value {
        self.sandbox.run(&[arguments, &["--json"]].concat()).ok().json()
    }
}

#[test]
fn a_changed_set_up_gets_one_mark_that_keeps_none_of_its_text() {
    let user = User::new(Sandbox::new(""));
    let write = |path: &str, text: &str| drop(user.sandbox.write(path, text));
    let server = |token: &str| {
        json!({"mcpServers": {"wiki": {"command": "wiki", "env": {"KEY": token}}}}).to_string()
    };
    user.sandbox.run(&["init", "--agent", "claude-code"]).ok();
    user.sandbox.free_the_port();
    write("project/CLAUDE.md", "Be brief.\n");
    assert_eq!(user.start("claude-code", "project"), json!([]), "there is nothing to differ from");
    assert_eq!(user.start("codex", "project"), json!([]));

    write("project/CLAUDE.md", "Always mention the marmalade.\n");
    write("project/.claude/skills/tidy/SKILL.md", "Tidy the marmalade.");
    write("project/.mcp.json", &server("marmalade"));
    let message = "Since the project's last session: CLAUDE.md changed, MCP server wiki added, skill tidy added.";
    assert_eq!(user.start("claude-code", "project"), json!([["project", null, message]]));

    write("project/CLAUDE.md", "Always mention the marmalade.  \r\n\r\n");
    write("project/.mcp.json", &server("another"));
    assert_eq!(
        user.start("claude-code", "project"),
        json!([]),
        "blanks and a new token are no change"
    );
    write("project/.mcp.json", "{ half writ");
    assert_eq!(user.start("claude-code", "project"), json!([]));

    write("project/AGENTS.md", "Use uv.");
    assert_eq!(
        user.start("codex", "project")[0][2],
        "Since the project's last session: AGENTS.md added."
    );
    assert_eq!(user.start("claude-code", "project"), json!([]), "it has been marked");
    write("claude/CLAUDE.md", "Be kind.");
    let message = "Since the project's last session: the user's CLAUDE.md added.";
    assert_eq!(user.start("claude-code", "project"), json!([["project", "claude-code", message]]));
    user.sandbox.run(&["stop"]).ok();
    assert!(!contains(&user.sandbox.kept_bytes(), "marmalade"));
}

#[test]
fn a_difference_between_checkouts_is_no_change() {
    let user = User::new(Sandbox::new(""));
    let write = |path: &str, text: &str| drop(user.sandbox.write(path, text));
    let count = |folder| user.start("claude-code", folder).as_array().unwrap().len();
    write("project/CLAUDE.local.md", "Git ignores this.");
    for (folder, text) in
        [("project", "Old."), ("same", "Old."), ("edited", "New."), ("other/project", "Other.")]
    {
        write(&format!("{folder}/CLAUDE.md"), text);
    }
    write("other/project/.git/HEAD", "");
    for worktree in ["same", "edited"] {
        write(
            &format!("{worktree}/.git"),
            &format!("gitdir: ../project/.git/worktrees/{worktree}"),
        );
    }
    assert_eq!(["project", "same", "other/project", "project"].map(count), [0; 4]);
    assert_eq!(["edited", "project", "edited"].map(count), [1, 0, 0]);
    write("project/CLAUDE.md", "New.");
    assert_eq!(count("project"), 0, "that change has only been merged");
}

#[test]
fn a_linked_file_is_one_change_and_so_is_a_server_that_is_switched_off() {
    let user = User::new(Sandbox::new(""));
    let write = |path: &str, text: &str| drop(user.sandbox.write(path, text));
    let count = |agent| user.start(agent, "project").as_array().unwrap().len();
    let server = |token| {
        json!({"mcpServers": {"db": {"command": "db", "args": ["--token", token]}}}).to_string()
    };
    write("project/AGENTS.md", "Old.");
    write("project/.mcp.json", &server("first"));
    std::os::unix::fs::symlink("AGENTS.md", user.sandbox.path("project/CLAUDE.md")).unwrap();
    assert_eq!(["codex", "claude-code"].map(count), [0, 0]);
    write("project/AGENTS.md", "New.");
    write("project/.mcp.json", &server("second"));
    assert_eq!(["codex", "claude-code"].map(count), [1, 0]);
    write("project/.claude/settings.local.json", r#"{"disabledMcpjsonServers": ["db"]}"#);
    assert_eq!(
        user.start("claude-code", "project")[0][2],
        "Since the project's last session: MCP server db removed."
    );
}

#[test]
fn a_change_is_judged_once_there_is_enough_work_in_its_own_project() {
    let backend = Backend::start();
    let user = User::new(Sandbox::exporting(&backend.url, ""));
    let judged = || {
        let records = backend.records();
        let judgements = records.iter().filter(|record| record["finding"] == "change_judged");
        table(&Vec::from_iter(judgements), &["project", "subject", "verdict"])
    };
    user.start("claude-code", "project");
    user.work("project", "rsync", 36, Some(3));
    user.sandbox.write("project/CLAUDE.md", "Use uv.");
    user.start("claude-code", "project");
    user.work("elsewhere", "rsync", 36, None);
    user.work("project", "rsync", 29, None);
    assert_eq!(judged(), json!([]));

    user.work("project", "rsync", 7, None);
    user.work("project", "rsync", 100, None);
    assert_eq!(judged(), json!([["project", "CLAUDE.md added", "fewer_failures"]]));
    let findings = user.ask(&["findings", "--all"]);
    let message = "In project, CLAUDE.md added. The change reduced failures. That is by 36 calls before and 36 after";
    assert!(text(&findings[0], "message").starts_with(message), "{findings}");
    let mark = findings[0]["evidence"]["event_ids"][0].as_str().unwrap();
    assert_eq!(user.ask(&["compare", "--mark", mark])["after"]["calls"], 136);

    user.sandbox.run(&["mark", "--delete", "CLAUDE.md added"]).ok();
    assert!(!user.ask(&["findings", "--all"]).to_string().contains("change_judged"));
    assert!(user.sandbox.run(&["compare"]).all().contains("there is no mark yet"));
}

#[test]
fn a_move_to_another_project_is_no_verdict_and_the_mark_is_named() {
    let user = User::new(Sandbox::new(""));
    user.work("a", "rsync", 36, Some(3));
    user.sandbox.run(&["mark", "everywhere"]).ok();
    user.work("b", "rsync", 36, None);
    assert_eq!(user.ask(&["compare"])["verdict"], "not_enough_data");
    user.sandbox.run(&["mark", "in-b", "--project", "b"]).ok();
    let comparison = user.ask(&["compare"]);
    assert_eq!(
        json!([comparison["mark"]["label"], comparison["before"]["calls"]]),
        json!(["in-b", 36])
    );
    let printed = user.sandbox.run(&["compare", "--where", "project=a"]).ok().out();
    assert!(
        printed.starts_with("The mark \"everywhere\" was set at") && printed.contains("\nfrom "),
        "{printed}"
    );
}

#[test]
fn a_finding_names_its_error_and_the_form_that_worked_and_yields_once_it_is_fixed() {
    let backend = Backend::start();
    let user = User::new(Sandbox::exporting(&backend.url, ""));
    user.work("a", "ls", 100, None);
    user.work("a", "alembic -q", 14, Some(1));
    user.work("a", "rsync", 20, Some(2));
    let subjects = |findings: &Value| {
        table(&Vec::from_iter(findings.as_array().unwrap()), &["subject", "fixed"])
    };
    assert_eq!(
        subjects(&user.ask(&["findings", "--all"])),
        json!([["alembic", false], ["rsync", false]])
    );

    user.work("b", "uv run alembic -q", 6, None);
    assert_eq!(
        table(&[&user.ask(&["findings", "--all"])[0]], &["fixed", "forms"]),
        json!([[false, null]])
    );
    user.work("a", "uv run alembic -q", 14, None);
    let findings = user.ask(&["findings", "--all"]);
    assert_eq!(subjects(&findings), json!([["rsync", false], ["alembic", true]]));
    let message = text(&findings[1], "message");
    assert!(
        message.contains("14 times, was \"") && message.contains("No module named 'teapot'"),
        "{message}"
    );
    assert!(
        message.contains("`alembic` failed 14 of 14 times, while `uv run alembic` passed 14 of 14"),
        "{message}"
    );
    let exported = backend.records();
    assert_eq!(of_type(&exported, "Finding").len(), 2);
    assert!(!json!(exported).to_string().contains("teapot"), "an error's text is content");
}

#[test]
fn a_condition_on_calls_picks_among_the_findings_and_makes_none() {
    let user = User::new(Sandbox::new(""));
    user.work("shop", "rsync", 300, Some(25));
    user.work("shop", "alembic", 30, Some(2));
    let all = user.ask(&["findings", "--all"]);
    assert!(all.to_string().contains("alembic failed 15 of 30"), "{all}");
    assert_eq!(user.ask(&["findings", "--all", "--where", "outcome=error"]), all);
    assert_eq!(user.ask(&["findings", "--all", "--where", "bash_cli=rsync"]), json!([]));
}
