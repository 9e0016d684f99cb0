//! Hooks that a team shares, the program that they run, and taking either away again.

use std::path::Path;

use crate::support::backend::Backend;
use crate::support::*;

const PROJECT_FILES: [&str; 6] = [
    "project/.claude/settings.json",
    "project/.codex/hooks.json",
    "project/.gemini/settings.json",
    "project/.github/hooks/hooktel.json",
    "project/.opencode/plugins/hooktel.js",
    "project/.cursor/hooks.json",
];
const OWN_FILE: &str = "claude/settings.json";

fn init_all(sandbox: &Sandbox, scope: &str) -> Ran {
    let agents = ["claude-code", "codex", "gemini-cli", "copilot-cli", "opencode", "cursor"];
    let mut arguments = vec!["init", "--scope", scope];
    arguments.extend(agents.iter().flat_map(|agent| ["--agent", agent]));
    let ran = sandbox.run(&arguments).ok();
    sandbox.free_the_port();
    ran
}

fn hook_line(sandbox: &Sandbox, file: &str) -> String {
    let settings: Value = serde_json::from_str(&sandbox.read(file)).unwrap();
    text(&settings["hooks"]["Stop"][0]["hooks"][0], "command").to_owned()
}

fn run_line(sandbox: &Sandbox, line: &str) {
    let stop = payload("Stop", json!({})).to_string();
    assert_eq!(feed(sandbox.as_user("sh").args(["-c", line]), stop.as_bytes()).ok().all(), "");
}

fn copy_program(sandbox: &Sandbox, name: &str) -> std::path::PathBuf {
    let path = sandbox.write(name, "");
    assert!(sandbox.as_user("install").arg(BINARY).arg(&path).status().unwrap().success());
    path
}

fn has_hooks(sandbox: &Sandbox, file: &str) -> bool {
    sandbox.path(file).exists() && sandbox.read(file).contains("hook")
}

#[test]
fn a_projects_hooks_hold_nobodys_path_and_work_for_a_teammate() {
    let author = Sandbox::new("");
    init_all(&author, "project");
    for file in PROJECT_FILES {
        let settings = author.read(file);
        let folders = [author.root.path(), Path::new(BINARY).parent().unwrap()];
        assert!(folders.iter().all(|it| !settings.contains(it.to_str().unwrap())), "{settings}");
    }
    let line = hook_line(&author, PROJECT_FILES[0]);
    let written = PROJECT_FILES.map(|file| author.read(file));
    init_all(&author, "project");
    assert_eq!(PROJECT_FILES.map(|file| author.read(file)), written);
    run_line(&author, &line);
    assert_eq!(of_type(&author.events(), "Stop").len(), 1);

    let teammate = Sandbox::new("");
    run_line(&teammate, &line);
    assert!(!teammate.path("home/state").exists());
    copy_program(&teammate, "bin/hooktel");
    teammate.write(PROJECT_FILES[0], author.read(PROJECT_FILES[0]));
    teammate.run(&["doctor"]).ok();
    let said = teammate.run(&["init", "--agent", "claude-code"]).ok().out();
    assert!(!said.contains("twice"), "{said}");
    run_line(&teammate, &line);
    run_line(&teammate, &hook_line(&teammate, OWN_FILE));
    assert_eq!(of_type(&teammate.events(), "Stop").len(), 1);
}

#[test]
fn doctor_does_not_fail_a_teammate_for_an_agent_that_they_lack() {
    let author = Sandbox::new("");
    author
        .run(&["init", "--scope", "project", "--agent", "claude-code", "--agent", "copilot-cli"])
        .ok();
    let teammate = Sandbox::new("");
    copy_program(&teammate, "bin/hooktel");
    for file in [PROJECT_FILES[0], PROJECT_FILES[3], "project/.hooktel/manifest.toml"] {
        teammate.write(file, author.read(file));
    }
    assert!(!teammate.run(&["doctor"]).ok().out().contains("copilot-cli"));

    teammate.write(".copilot/config.json", "{}");
    let with_copilot = teammate.run(&["doctor"]);
    assert_eq!(with_copilot.code(), 1);
    assert!(with_copilot.out().contains("reviewed them, so trust this folder"));
}

#[test]
fn a_projects_hook_of_the_released_version_loses_its_path_and_keeps_its_flags() {
    let sandbox = Sandbox::new("");
    let old = "/home/pat/.cargo/bin/hooktel hook --agent claude-code --source-app tea";
    let settings = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": old}]}]}});
    sandbox.write(PROJECT_FILES[0], settings.to_string());
    init_all(&sandbox, "project");
    let line = hook_line(&sandbox, PROJECT_FILES[0]);
    assert!(!line.contains("pat") && line.contains("--source-app tea"), "{line}");
}

#[test]
fn hooks_outlast_the_package_that_installed_them_and_follow_an_upgrade() {
    for name in ["cache/node_modules/hooktel-linux-x64/bin/hooktel", "cache/venv/bin/hooktel"] {
        let mut sandbox = Sandbox::new("");
        sandbox.write("cache/venv/pyvenv.cfg", "");
        sandbox.program = copy_program(&sandbox, name);
        sandbox.run(&["init", "--mcp", "--dry-run"]).ok();
        assert!(!sandbox.path("home/bin").exists());
        sandbox.run(&["init", "--mcp"]).ok();
        sandbox.free_the_port();
        for file in [OWN_FILE, "claude/.claude.json", "codex/config.toml", "codex/hooks.json"] {
            assert!(!sandbox.read(file).contains("cache/"), "{file}");
        }
        std::fs::remove_dir_all(sandbox.path("cache")).unwrap();
        run_line(&sandbox, &hook_line(&sandbox, OWN_FILE));
        sandbox.program = BINARY.into();
        assert_eq!(of_type(&sandbox.events(), "Stop").len(), 1);

        sandbox.run(&["stop"]).ok();
        std::fs::remove_file(sandbox.path("home/bin/hooktel")).unwrap();
        sandbox.write("home/bin/hooktel", "an older release");
        sandbox.write("home/bin/hooktel.version", "0.1.1");
        sandbox.status();
        assert!(sandbox.read_bytes("home/bin/hooktel") == std::fs::read(BINARY).unwrap());
        sandbox.run(&["uninstall"]).ok();
        assert!(!sandbox.path("home/bin").exists());
    }
}

#[test]
fn uninstall_leaves_a_repositorys_hooks_unless_it_is_asked_for_them() {
    let sandbox = Sandbox::new("");
    for scope in ["user", "project", "local"] {
        init_all(&sandbox, scope);
    }
    let before = PROJECT_FILES.map(|file| sandbox.read(file));
    let from_home = |arguments: &[&str]| {
        Ran(sandbox.command(arguments).current_dir(sandbox.root.path()).output().unwrap()).ok()
    };
    from_home(&["uninstall", "--scope", "project"]);
    assert!(has_hooks(&sandbox, ".cursor/hooks.json"));

    assert!(from_home(&["uninstall"]).out().contains("uninstall --scope project"));
    assert_eq!(PROJECT_FILES.map(|file| sandbox.read(file)), before);
    assert!(!has_hooks(&sandbox, OWN_FILE));
    assert!(!has_hooks(&sandbox, "project/.claude/settings.local.json"));

    let git = |arguments: &[&str]| sandbox.as_user("git").args(arguments).output().unwrap().status;
    assert!(git(&["init"]).success() && git(&["add", "."]).success());
    sandbox.run(&["uninstall"]).ok();
    sandbox.run(&["uninstall", "--scope", "local"]).ok();
    Ran(sandbox.command(&["uninstall"]).env("PATH", "/nowhere").output().unwrap()).ok();
    assert_eq!(PROJECT_FILES.map(|file| sandbox.read(file)), before);

    init_all(&sandbox, "user");
    sandbox.run(&["uninstall", "--scope", "project"]).ok();
    assert!(PROJECT_FILES.iter().all(|file| !sandbox.path(file).exists()));
    assert!(has_hooks(&sandbox, OWN_FILE));
}

#[test]
fn uninstall_finds_local_hooks_after_the_users_own_are_gone_and_spares_those_in_git() {
    const LOCAL_FILE: &str = "project/.claude/settings.local.json";
    let sandbox = Sandbox::new("");
    let init_local = || sandbox.run(&["init", "--scope", "local", "--agent", "claude-code"]).ok();
    let from_home = |arguments: &[&str]| {
        Ran(sandbox.command(arguments).current_dir(sandbox.root.path()).output().unwrap()).ok()
    };
    init_local();
    from_home(&["uninstall", "--scope", "user"]);
    assert!(has_hooks(&sandbox, LOCAL_FILE));
    from_home(&["uninstall"]);
    assert!(!has_hooks(&sandbox, LOCAL_FILE));

    init_local();
    let git = |arguments: &[&str]| sandbox.as_user("git").args(arguments).output().unwrap().status;
    assert!(git(&["init"]).success() && git(&["add", "."]).success());
    assert!(from_home(&["uninstall"]).out().contains("uninstall --scope local"));
    assert!(has_hooks(&sandbox, LOCAL_FILE));
    sandbox.run(&["uninstall", "--scope", "local"]).ok();
    assert!(!has_hooks(&sandbox, LOCAL_FILE));
}

#[test]
fn the_project_scope_in_the_home_folder_is_said_to_reach_all_sessions() {
    let sandbox = Sandbox::new("");
    let arguments = ["init", "--scope", "project", "--agent", "cursor"];
    let in_home =
        Ran(sandbox.command(&arguments).current_dir(sandbox.root.path()).output().unwrap());
    assert!(in_home.ok().out().contains("apply to all your sessions"));
    assert!(!sandbox.run(&arguments).ok().out().contains("apply to all your sessions"));
}

#[test]
fn purge_deletes_hooktels_own_files_and_nothing_beside_them() {
    let sandbox = Sandbox::new("");
    init_all(&sandbox, "user");
    sandbox.hook(&payload("Stop", json!({})));
    sandbox.flush();
    let planned = sandbox.run(&["uninstall", "--purge", "--dry-run"]).ok().out();
    assert!(planned.contains("would delete"), "{planned}");
    assert_eq!(sandbox.run(&["uninstall", "--purge", "--scope", "project"]).code(), 1);
    assert!(sandbox.path("home/state/store.db").exists());
    sandbox.run(&["uninstall", "--purge"]).ok();
    assert!(!sandbox.path("home").exists() && !has_hooks(&sandbox, OWN_FILE));

    let others = ["home/notes.txt", "home/state/backups/photos.tar", "home/state/store.json"];
    others.iter().for_each(|name| _ = sandbox.write(name, "mine"));
    sandbox.configure("");
    sandbox.flush();
    sandbox.run(&["uninstall", "--purge"]).ok();
    let left =
        walkdir::WalkDir::new(sandbox.path("home")).sort_by_file_name().into_iter().flatten();
    let left = left.map(|entry| entry.into_path()).filter(|path| !path.is_dir());
    assert_eq!(Vec::from_iter(left), others.map(|name| sandbox.path(name)));

    let foreign = sandbox.write("other/config.toml", "model = 'mine'");
    sandbox.run(&["--home", sandbox.path("other").to_str().unwrap(), "uninstall", "--purge"]).ok();
    assert!(foreign.exists());
}

#[test]
fn doctor_points_out_two_exporters_for_one_address() {
    let backend = Backend::start();
    let second = format!("[export.second]\nendpoint = '{}/otlp'\nverify = false", backend.url);
    let sandbox = Sandbox::exporting(&backend.url, &format!("verify = false\n{second}"));
    sandbox.run(&["init", "--agent", "claude-code"]).ok();
    sandbox.free_the_port();
    let said = sandbox.run(&["doctor"]).ok().out();
    assert!(said.contains("the exporter second has the same address"), "{said}");
}

#[test]
fn doctor_says_that_a_leftover_script_can_go() {
    let sandbox = Sandbox::new("");
    let script = json!({"type": "command", "command": "uv run .claude/hooks/send_event.py"});
    sandbox.write(PROJECT_FILES[0], json!({"hooks": {"Stop": [{"hooks": [script]}]}}).to_string());
    sandbox.run(&["init", "--agent", "claude-code"]).ok();
    sandbox.free_the_port();
    assert!(sandbox.run(&["doctor"]).ok().out().contains("still runs send_event.py"));
}
