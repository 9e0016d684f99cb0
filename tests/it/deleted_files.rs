//! What `import` makes of a history after some of its files, or its folders, have come or gone.

use crate::support::transcript::Transcript;
use crate::support::*;

const START: &str = "2026-03-01T10:00:00Z";
const ORIGINAL: &str = "claude/projects/shop/original.jsonl";

/// The original has a prompt that got no reply, and the fork goes on in the middle of a turn.
fn imported_with_fork() -> Sandbox {
    let sandbox = Sandbox::new("");
    let mut session = Transcript::new("original", START);
    session.prompt("secret plan").prompt("secret task").command([1, 1], "secret-tool", "done");
    session.save(&sandbox);
    session.answer([1, 1]).prompt("own words").answer([1, 1]);
    session.rows.iter_mut().for_each(|row| row["sessionId"] = "the-fork".into());
    sandbox.write_rows("claude/projects/shop/the-fork.jsonl", &session.rows);
    sandbox.import();
    sandbox
}

#[test]
fn a_forks_copies_count_once_after_the_original_is_deleted() {
    let sandbox = imported_with_fork();
    let before = sandbox.events();
    assert_eq!(of_type(&before, "UserPromptSubmit").len(), 3);
    std::fs::remove_file(sandbox.path(ORIGINAL)).unwrap();
    sandbox.import();
    assert_eq!(sandbox.events(), before);
}

#[test]
fn a_forgotten_session_does_not_come_back_through_its_fork() {
    let sandbox = imported_with_fork();
    sandbox.run(&["forget", "--session", "original", "--yes"]).ok();
    let before = sandbox.events();
    assert_eq!(of_type(&before, "ModelRequest").len(), 2);
    std::fs::remove_file(sandbox.path(ORIGINAL)).unwrap();
    sandbox.import();
    assert_eq!(sandbox.events(), before);
    assert!(!contains(&sandbox.kept_bytes(), "secret"));
}

#[test]
fn a_subagents_records_stay_as_they_are_when_only_their_repeats_are_left() {
    let sandbox = Sandbox::new("");
    let mut subagent = Transcript::new("s1", START);
    subagent.prompt("look").command([1, 1], "ls", "done").answer([1, 1]);
    let mut parent = Transcript::new("s1", START);
    parent.prompt("delegate").pause(5);
    for row in &mut subagent.rows {
        (row["agentId"], row["isSidechain"]) = ("helper".into(), true.into());
        row["uuid"] = format!("of-helper-{}", text(row, "uuid")).into();
        parent.row(json!({"type": "progress", "data": {"agentId": "helper", "message": row}}));
    }
    parent.save(&sandbox);
    let name = "claude/projects/shop/s1/subagents/agent-helper.jsonl";
    let own_file = sandbox.write_rows(name, &subagent.rows);
    sandbox.import();
    let before = sandbox.events();
    assert_eq!(closings(&before)[0]["agent_version"], "2.1.358");
    std::fs::remove_file(own_file).unwrap();
    sandbox.import();
    assert_eq!(sandbox.events(), before);
}

#[test]
fn a_project_follows_the_disk_and_the_patterns_and_outlasts_its_folder() {
    let sandbox = Sandbox::new("");
    let repository =
        |name: &str| sandbox.write(&format!("{name}/.git/HEAD"), "ref: refs/heads/main");
    repository("acme-shop");
    let folder = sandbox.path("acme-shop/cart");
    std::fs::create_dir(&folder).unwrap();
    let mut session = Transcript::new("s1", START);
    session.prompt("words").answer([1, 1]);
    session.rows.iter_mut().for_each(|row| row["cwd"] = folder.to_str().into());
    session.save(&sandbox);
    let project_with = |patterns: &str| {
        sandbox.configure(&format!("[redact]\npatterns = [{patterns}]"));
        sandbox.run(&["import", "--reread"]).ok();
        sandbox.events()[0]["project"].take()
    };
    assert_eq!(project_with(""), "acme-shop");
    assert_eq!(project_with("'acme'"), "[REDACTED]-shop");
    assert_eq!(project_with(""), "acme-shop");
    repository("acme-shop/cart");
    assert_eq!(project_with(""), "cart");
    std::fs::remove_dir_all(folder.join(".git")).unwrap();
    assert_eq!(project_with(""), "acme-shop");
    std::fs::remove_dir_all(sandbox.path("acme-shop")).unwrap();
    assert_eq!(project_with(""), "acme-shop");
    assert_eq!(project_with("'acme'"), "[REDACTED]-shop");
}

#[test]
fn an_import_of_the_latest_files_does_not_clear_an_older_ones_trouble() {
    let sandbox = Sandbox::new("");
    let mut session = Transcript::new("s1", START);
    session.prompt("words").answer([1, 1]);
    sandbox.write_old(ORIGINAL, format!("{}\n{{\"torn\n{}\n", session.rows[0], session.rows[1]));
    let is_named = || sandbox.run(&["status"]).out().contains("import could not read");
    sandbox.import();
    assert!(is_named());
    let said = sandbox.run(&["import", "--since", "1h"]).ok().out();
    assert!(said.contains("written to since then") && is_named(), "{said}");
    sandbox.write_rows(ORIGINAL, &session.rows);
    sandbox.import();
    assert!(!is_named());
}
