//! Agents that run the hooks which were installed for another.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn commands_in(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let settings: Value = serde_json::from_str(&sandbox.read(file)).unwrap();
    let events = settings["hooks"].as_object().unwrap().values();
    events.map(|groups| text(&groups[0]["hooks"][0], "command").to_owned()).collect()
}

/// Rewrites a settings file to what version 0.1.1 installed.
fn strip_guards(sandbox: &Sandbox, file: &str) -> String {
    let released = sandbox.read(file).replace(" >/dev/null 2>&1 || true", "");
    sandbox.write(file, &released);
    released
}

#[test]
fn an_installed_command_is_silent_and_exits_zero_whatever_became_of_the_program() {
    let sandbox = Sandbox::new("");
    sandbox.run(&["init", "--scope", "project"]).ok();
    let plugin = include_str!("../../config/claude-plugin/hooks/hooks.json");
    sandbox.write("plugin.json", plugin);
    let files = ["project/.claude/settings.json", "project/.codex/hooks.json", "plugin.json"];
    let stand_in = sandbox.path("bin/hooktel");
    for script in [None, Some("#!/bin/sh\necho usage; echo blocked >&2; exit 2"), Some("( torn")] {
        if let Some(script) = script {
            sandbox.write("bin/hooktel", script);
            std::fs::set_permissions(&stand_in, PermissionsExt::from_mode(0o755)).unwrap();
        }
        for command in files.iter().flat_map(|file| commands_in(&sandbox, file)) {
            let command = command.replace(BINARY, stand_in.to_str().unwrap());
            let ran = feed(sandbox.as_user("sh").args(["-c", &command]), b"{}");
            assert_eq!((ran.code(), ran.all()), (0, String::new()), "{command}");
        }
    }
}

#[test]
fn init_guards_every_copy_of_a_released_command_and_leaves_codex_alone() {
    let sandbox = Sandbox::new("");
    sandbox.run(&["init"]).ok();
    sandbox.run(&["init", "--agent", "claude-code", "--scope", "project"]).ok();
    let claude_files = ["claude/settings.json", "project/.claude/settings.json"];
    let guarded = claude_files.map(|file| sandbox.read(file));
    for file in claude_files {
        strip_guards(&sandbox, file);
    }
    let trusted = strip_guards(&sandbox, "codex/hooks.json");
    let doctor = sandbox.run(&["doctor"]).ok().out();
    assert!(doctor.contains("make Copilot CLI deny every tool call"), "{doctor}");

    let said = sandbox.run(&["init"]).ok().out();
    assert!(!said.contains("twice"), "{said}");
    assert_eq!(claude_files.map(|file| sandbox.read(file)), guarded);
    assert_eq!(sandbox.read("codex/hooks.json"), trusted);
    assert!(!sandbox.run(&["doctor"]).ok().out().contains("Copilot"));
}
