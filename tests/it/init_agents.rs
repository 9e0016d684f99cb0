//! `init`, `doctor` and `uninstall` for Gemini CLI, Copilot CLI, OpenCode and Cursor.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::support::*;

/// Each agent, with the file that has its hooks for the user and for a project.
const AGENTS: [(&str, &str, &str); 4] = [
    ("gemini-cli", ".gemini/settings.json", "project/.gemini/settings.json"),
    ("copilot-cli", ".copilot/hooks/hooktel.json", "project/.github/hooks/hooktel.json"),
    ("opencode", ".config/opencode/plugins/hooktel.js", "project/.opencode/plugins/hooktel.js"),
    ("cursor", ".cursor/hooks.json", "project/.cursor/hooks.json"),
];

/// A user who has all four agents, with settings of their own.
fn user() -> Sandbox {
    let sandbox = Sandbox::new("");
    sandbox.write(".gemini/settings.json", "{\n  // Mine.\n  \"ui\": {\"theme\": \"Dark\"}\n}\n");
    sandbox.write(".copilot/mcp-config.json", r#"{"mcpServers": {"mine": {"command": "a"}}}"#);
    sandbox.write(".config/opencode/opencode.jsonc", "{\n  \"share\": \"disabled\", // Mine.\n}\n");
    let cursor_hooks = json!({"version": 1, "hooks": {"stop": [{"command": "say done"}]}});
    sandbox.write(".cursor/hooks.json", cursor_hooks.to_string());
    sandbox
}

fn agents_files(sandbox: &Sandbox) -> BTreeMap<PathBuf, String> {
    let entries = walkdir::WalkDir::new(sandbox.root.path()).into_iter().map(Result::unwrap);
    let paths = entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path());
    let ours = [sandbox.path("home"), sandbox.path("project/.hooktel")];
    let theirs = paths.filter(|path| !ours.iter().any(|folder| path.starts_with(folder)));
    theirs.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn init_finds_them_and_uninstall_leaves_every_file_as_it_was() {
    for scope in ["user", "project"] {
        let sandbox = user();
        let before = agents_files(&sandbox);
        let init = ["init", "--mcp", "--native", "gateway", "--scope", scope];
        sandbox.run(&init).ok();
        for (agent, of_user, of_project) in AGENTS {
            let hooks = sandbox.read(if scope == "user" { of_user } else { of_project });
            assert!(
                hooks.contains(BINARY) == (scope == "user") && hooks.contains(agent),
                "{hooks}"
            );
        }
        let wired = agents_files(&sandbox);
        sandbox.run(&init).ok();
        assert_eq!(agents_files(&sandbox), wired);
        sandbox.run(&["uninstall"]).ok();
        assert_eq!(agents_files(&sandbox), before);
    }
}

#[test]
fn cursor_gets_only_events_that_cannot_block_beside_the_users_own_hooks() {
    let sandbox = user();
    sandbox.run(&["init", "--agent", "cursor"]).ok();
    let settings: Value = serde_json::from_str(&sandbox.read(".cursor/hooks.json")).unwrap();
    let events: Vec<&String> = settings["hooks"].as_object().unwrap().keys().collect();
    let can_block =
        |it: &&String| it.starts_with("pre") || it.starts_with("before") || *it == "subagentStart";
    assert!(events.len() == 7 && !events.iter().any(can_block), "{events:?}");
    assert_eq!(settings["hooks"]["stop"][0], json!({"command": "say done"}));
}

#[test]
fn gemini_cli_gets_native_telemetry_only_on_request_and_without_prompts() {
    let sandbox = user();
    sandbox.run(&["init"]).ok();
    assert!(!sandbox.read(".gemini/settings.json").contains("telemetry"));
    let said = sandbox.run(&["init", "--agent", "gemini-cli", "--native", "gateway"]).ok().out();
    assert!(said.contains("Gemini CLI exits"), "{said}");
    assert!(sandbox.read(".gemini/settings.json").contains(r#""logPrompts": false"#));
}

#[test]
fn doctor_names_each_agents_traps() {
    let edited_plugin = |text: &str| text.replace("session.created", "session.made");
    let switched_off = |text: &str| text.replacen('{', r#"{"hooksConfig": {"enabled": false},"#, 1);
    type Spoil = fn(&str) -> String;
    let traps: [(&str, Spoil, &str); 5] = [
        (".gemini/settings.json", switched_off, "hooksConfig.enabled"),
        (".gemini/trustedFolders.json", |_| r#"{"/": "DO_NOT_TRUST"}"#.into(), "untrusted folder"),
        (".copilot/settings.json", |_| r#"{"disableAllHooks": true}"#.into(), "disableAllHooks"),
        (".config/opencode/plugins/hooktel.js", edited_plugin, "not this version's plugin"),
        (".cursor/hooks.json", |text| format!("// Mine.\n{text}"), "ignore the whole file"),
    ];
    for (file, spoil, cause) in traps {
        let sandbox = user();
        for (agent, ..) in AGENTS {
            sandbox.run(&["init", "--agent", agent]).ok();
        }
        sandbox.free_the_port();
        sandbox.run(&["doctor"]).ok();
        let text = std::fs::read_to_string(sandbox.path(file)).unwrap_or_default();
        sandbox.write(file, spoil(&text));
        let doctor = sandbox.run(&["doctor"]);
        assert!(doctor.code() != 0 && doctor.out().contains(cause), "{}", doctor.all());
    }
}
