//! `init` and `uninstall` on people's real files.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const CLAUDE: &str = "claude/settings.json";
const CODEX: &str = "codex/config.toml";
const CONFIG: &str = "home/config.toml";

fn settings(sandbox: &Sandbox, name: &str) -> Value {
    jsonc_parser::parse_to_serde_value(
        sandbox.read(name).trim_start_matches('\u{feff}'),
        &Default::default(),
    )
    .unwrap()
}

fn toml_of(sandbox: &Sandbox, name: &str) -> Value {
    toml::from_str(sandbox.read(name).trim_start_matches('\u{feff}')).unwrap()
}

fn command_of(settings: &Value, event: &str) -> String {
    text(&settings["hooks"][event].as_array().unwrap().last().unwrap()["hooks"][0], "command")
        .to_owned()
}

#[test]
fn hooks_work_from_a_path_with_a_space_and_chain_the_users_notify() {
    let mut sandbox = Sandbox::new("");
    sandbox.program = sandbox.write("my tools/it's/hooktel", "");
    sandbox.as_user("install").arg(BINARY).arg(&sandbox.program).status().unwrap();
    sandbox
        .write(CODEX, "notify = ['sh', '-c', 'echo \"$1\" > ../notified', 'sh']\n[tui]\nx = 1\n");
    assert!(sandbox.run(&["init", "--notify"]).ok().out().contains("Hooks need review"));
    let claude = settings(&sandbox, CLAUDE);
    assert!(
        ["WorktreeCreate", "MessageDisplay", "PreModelSwitch"]
            .iter()
            .all(|event| claude["hooks"][event].is_null())
    );
    for command in [
        command_of(&claude, "PreToolUse"),
        command_of(&settings(&sandbox, "codex/hooks.json"), "PreToolUse"),
    ] {
        feed(
            sandbox.as_user("sh").args(["-c", &command]).env_remove("HOOKTEL_HOME"),
            bash("PreToolUse", "c1", "ls").to_string().as_bytes(),
        )
        .ok();
    }
    let notify: Vec<String> =
        serde_json::from_value(toml_of(&sandbox, CODEX)["notify"].take()).unwrap();
    let notice =
        r#"{"type":"agent-turn-complete","thread-id":"a","turn-id":"b","client":"codex_exec"}"#;
    sandbox.as_user(&notify[0]).args(&notify[1..]).arg(notice).status().unwrap();
    eventually("the user's program is notified", || {
        std::fs::read_to_string(sandbox.path("notified")).is_ok_and(|got| got.trim() == notice)
    });
    sandbox.flush();
    let events = sandbox.events();
    assert_eq!(
        events
            .iter()
            .take(3)
            .map(|it| (text(it, "agent_tool"), text(it, "source")))
            .collect::<Vec<_>>(),
        [("claude-code", "hook"), ("codex-cli", "hook"), ("codex-cli", "notify")]
    );
}

/// The same settings as different editors and people leave them.
fn layouts(random: &mut fastrand::Rng) -> (String, String) {
    let own_hook =
        json!([{"matcher": "Bash", "hooks": [{"type": "command", "command": "my-guard"}]}]);
    let members = [
        ("zeta", json!(1)),
        ("hooks", json!({"PreToolUse": own_hook})),
        ("env", json!({"A": "é"})),
        ("alpha", json!([true, null])),
    ];
    let object: Value = members
        .into_iter()
        .filter(|_| random.u8(..4) > 0)
        .map(|(key, value)| (key.to_owned(), value))
        .collect::<serde_json::Map<_, _>>()
        .into();
    let pretty = serde_json::to_string_pretty(&object).unwrap();
    let json = [
        object.to_string(),
        pretty.replace("  ", "\t"),
        pretty.replace("  ", "    "),
        format!("// mine\n{pretty} /* end */"),
        pretty,
    ];
    let parts = [
        "# top\nmodel = \"m\" # why",
        "notify = [\n  \"say\", # loud\n  \"hi\",\n]",
        "[projects.\"/a\"]\ntrust_level = 'trusted'",
        "[otel]\nenvironment = 'x'",
        "[features]\nz = true",
    ];
    let toml = parts.into_iter().filter(|_| random.u8(..3) > 0).collect::<Vec<_>>().join("\n\n");
    let mut saved = |text: String| {
        format!("{}{text}{}", ["", "\u{feff}"][random.usize(..2)], ["", "\n"][random.usize(..2)])
            .replace('\n', ["\n", "\r\n"][random.usize(..2)])
    };
    let toml = saved(toml);
    (saved(json[toml.len() % json.len()].clone()), toml)
}

#[test]
fn init_is_idempotent_and_uninstall_undoes_exactly_it() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..40 {
        // The system could lend a port of its own choice to another test, and `init` would then move.
        let sandbox = Sandbox::new("listen = '127.0.0.1:14319'");
        let (json, toml) = layouts(&mut random);
        sandbox.write(CLAUDE, &json);
        sandbox.write(CODEX, &toml);
        let before = (settings(&sandbox, CLAUDE), toml_of(&sandbox, CODEX));
        sandbox.run(&["init", "--mcp"]).ok();
        for (name, original) in [(CLAUDE, &json), (CODEX, &toml)] {
            let now = sandbox.read(name);
            assert!(
                original
                    .split(['\r', '\n'])
                    .filter(|line| line.contains("# ") || line.contains("//"))
                    .all(|line| now.contains(line.trim_start_matches('\u{feff}').trim())),
                "{now}"
            );
            assert_eq!(now.starts_with('\u{feff}'), original.starts_with('\u{feff}'));
            assert!(
                !original.contains("\r\n")
                    || now.matches('\n').count() == now.matches("\r\n").count(),
                "{now:?}"
            );
        }
        let wired = settings(&sandbox, CLAUDE);
        assert!(
            wired
                .as_object()
                .unwrap()
                .keys()
                .zip(before.0.as_object().unwrap().keys())
                .all(|(now, then)| now == then)
        );
        assert!(
            before.0["hooks"].is_null()
                || wired["hooks"]["PreToolUse"][0] == before.0["hooks"]["PreToolUse"][0]
        );
        assert!(
            sandbox.run(&["init", "--mcp"]).ok().out().starts_with("Nothing to change"),
            "{json:?} {toml:?}"
        );
        // Once the user has edited a file, its backup cannot simply be put back.
        let edited = round % 2 == 1;
        if edited {
            [CLAUDE, CODEX]
                .iter()
                .for_each(|name| _ = sandbox.write(name, sandbox.read(name) + "\n"));
        }
        sandbox.run(&["uninstall"]).ok();
        assert_eq!(
            (settings(&sandbox, CLAUDE), toml_of(&sandbox, CODEX)),
            before,
            "{json:?} {toml:?}"
        );
        assert!(edited || (sandbox.read(CLAUDE), sandbox.read(CODEX)) == (json, toml));
        assert!(!sandbox.path("codex/hooks.json").exists());
    }
}

#[test]
fn the_users_own_commands_and_flags_are_kept() {
    let sandbox = Sandbox::new("");
    let group = |command: &str| json!({"hooks": [{"type": "command", "command": command}]});
    let theirs =
        ["hooktel hook --agent claude-code; ./me.sh", "hooktel hook>log", "hooktel events hook"]
            .map(group);
    let hooks = json!({"Stop": theirs, "Setup": [group("hooktel hook --source-app 'a;b'")]});
    sandbox.write(CLAUDE, json!({"hooks": hooks}).to_string());
    sandbox.write(CODEX, "notify = ['/bin/hooktel-toast', '--loud']");
    assert!(
        sandbox.run(&["init", "--notify"]).ok().out().contains("so Stop would be captured twice")
    );
    let (wired, notify) =
        (settings(&sandbox, CLAUDE), toml_of(&sandbox, CODEX)["notify"].to_string());
    assert_eq!(wired["hooks"]["Stop"].as_array().unwrap()[..3], theirs);
    let with_flag = command_of(&wired, "Stop").replace(" || true", " --source-app 'a;b' || true");
    assert_eq!(command_of(&wired, "Setup"), with_flag);
    let appended = command_of(&wired, "Stop") + " --source-app 'a;b'";
    sandbox.write(CLAUDE, sandbox.read(CLAUDE).replace(&with_flag, &appended));
    sandbox.run(&["init"]).ok();
    assert_eq!(command_of(&settings(&sandbox, CLAUDE), "Setup"), with_flag);
    assert!(notify.ends_with(r#""--chain","/bin/hooktel-toast","--loud"]"#), "{notify}");
    sandbox.write(
        CODEX,
        sandbox.read(CODEX).replace(r#""notify","#, r#""notify", "--source-app", "mine","#),
    );
    sandbox.run(&["init"]).ok();
    assert!(sandbox.read(CODEX).contains(r#""--source-app", "mine", "--chain""#));
    assert!(sandbox.run(&["init"]).ok().out().starts_with("Nothing to change"));
    sandbox.run(&["uninstall"]).ok();
    assert_eq!(settings(&sandbox, CLAUDE)["hooks"]["Stop"], json!(theirs));
    assert_eq!(toml_of(&sandbox, CODEX)["notify"], json!(["/bin/hooktel-toast", "--loud"]));
}

#[test]
fn uninstall_keeps_a_section_that_has_a_comment() {
    for (json, toml) in [
        ("{\n  \"env\": { // mine\n  }\n}", "# mine\n[otel]\n"),
        ("{\n  \"env\": {}, // mine\n  \"a\": 1\n}", "[otel] # mine\n"),
        (
            "{\n  \"hooks\": {\n    \"Stop\": [\n      // mine\n    ]\n  }\n}",
            "[otel]\n# mine\n[tui]\n",
        ),
        ("{\n  // mine\n  \"env\": {}\n}", "[otel]\n# mine\nexporter = 'Bearer hkti_'\n"),
    ] {
        let sandbox = Sandbox::new("");
        sandbox.write(CLAUDE, json);
        sandbox.write(CODEX, toml);
        let before = settings(&sandbox, CLAUDE);
        sandbox.run(&["init"]).ok();
        [CLAUDE, CODEX].iter().for_each(|name| _ = sandbox.write(name, sandbox.read(name) + "\n"));
        sandbox.run(&["uninstall"]).ok();
        assert_eq!(
            (settings(&sandbox, CLAUDE), &toml_of(&sandbox, CODEX)["otel"]),
            (before, &json!({})),
            "{toml}"
        );
        assert!(
            [CLAUDE, CODEX].iter().all(|name| sandbox.read(name).contains(" mine")),
            "{json} {toml}"
        );
    }
}

#[test]
fn a_symlink_and_a_files_mode_are_kept_and_a_backup_is_made() {
    let sandbox = Sandbox::new("");
    let target = sandbox.write("dotfiles/settings.json", "{\"mine\": 1}");
    std::fs::set_permissions(&target, std::fs::Permissions::from_mode(0o640)).unwrap();
    std::fs::create_dir(sandbox.path("claude")).unwrap();
    std::os::unix::fs::symlink("../dotfiles/settings.json", sandbox.path(CLAUDE)).unwrap();
    let report = sandbox.run(&["init", "--agent", "claude-code", "--json"]).ok().json();
    assert!(
        sandbox.path(CLAUDE).is_symlink()
            && sandbox.read("dotfiles/settings.json").contains("hook --agent")
    );
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    let written = report["written"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| text(it, "file").ends_with(CLAUDE))
        .unwrap();
    assert_eq!(std::fs::read_to_string(text(written, "backup")).unwrap(), "{\"mine\": 1}");
}

#[test]
fn a_file_that_does_not_parse_is_refused_and_nothing_is_written() {
    let utf16: Vec<u8> = "\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(&str, &[u8], &str); 8] = [
        (CLAUDE, b"{\n\"a\": 1\n\"b\": 2}", "settings.json, line 2: the file is not valid JSON"),
        (CLAUDE, "{“a”: 1}".as_bytes(), "curly quotes"),
        (CLAUDE, b"{\"hooks\": []}", "not an object"),
        (CLAUDE, br#"{"hooks": {}, "hooks": {}}"#, r#""hooks" is given twice"#),
        (CLAUDE, br#"{"hooks": {"Stop": [], "Stop": []}}"#, r#""hooks.Stop" is given twice"#),
        (CLAUDE, &utf16, "UTF-8"),
        (CODEX, b"a = 1\na = 2", "config.toml, line 2"),
        (CODEX, b"notify = 'say'", "not a list"),
    ];
    for (name, bytes, cause) in cases {
        let sandbox = Sandbox::new("");
        sandbox.write(name, bytes);
        let (config, ran) = (
            sandbox.read(CONFIG),
            sandbox.run(&["init", "--notify", "--endpoint", "http://127.0.0.1:9"]),
        );
        assert!(ran.code() == 1 && ran.all().contains(cause), "{}", ran.all());
        assert!(
            std::fs::read(sandbox.path(name)).unwrap() == bytes
                && sandbox.read(CONFIG) == config
                && !sandbox.path("codex/hooks.json").exists()
        );
    }
}

#[test]
fn a_dry_run_shows_a_diff_and_writes_nothing() {
    let sandbox = Sandbox::new("");
    assert!(sandbox.run(&["init", "--dry-run"]).ok().out().contains("+    \"PreToolUse\": ["));
    assert!(
        ["claude", "codex", "home/state", "home/manifest.toml"]
            .iter()
            .all(|name| !sandbox.path(name).exists())
    );
}

#[test]
fn a_projects_files_get_hooks_and_never_a_token() {
    let sandbox = Sandbox::new("");
    sandbox.run(&["init", "--scope", "project", "--preset", "team"]).ok();
    for name in ["project/.claude/settings.json", "project/.codex/hooks.json"] {
        assert_eq!(
            settings(&sandbox, name).as_object().unwrap().keys().collect::<Vec<_>>(),
            ["hooks"]
        );
    }
    assert!(
        settings(&sandbox, CLAUDE)["hooks"].is_null()
            && sandbox.read(CLAUDE).contains("Bearer hkti_")
            && sandbox.read(CODEX).contains("Bearer hkti_")
    );
    let needs = toml_of(&sandbox, "project/.hooktel/manifest.toml")["agents"].take();
    assert!(
        needs["claude-code"]["events"]["TaskCreated"].is_string()
            && needs["codex"]["events"]["SubagentStop"].is_string()
    );
}

#[test]
fn native_telemetry_is_pointed_moved_removed_or_left_alone() {
    let sandbox = Sandbox::new("");
    let endpoints = || {
        (
            settings(&sandbox, CLAUDE)["env"]["OTEL_EXPORTER_OTLP_ENDPOINT"].take(),
            toml_of(&sandbox, CODEX)["otel"]["exporter"]["otlp-http"]["endpoint"].take(),
        )
    };
    sandbox.run(&["init"]).ok();
    sandbox.run(&["init", "--native", "http://localhost:4318/"]).ok();
    sandbox.run(&["init"]).ok();
    assert_eq!(
        endpoints(),
        (json!("http://localhost:4318"), json!("http://localhost:4318/v1/logs"))
    );
    assert!(
        !(sandbox.read(CLAUDE) + &sandbox.read(CODEX)).contains("hkti_"),
        "the token is for the gateway alone"
    );
    sandbox.run(&["init", "--native", "off"]).ok();
    sandbox.run(&["init", "--mcp"]).ok();
    assert_eq!(endpoints(), (Value::Null, Value::Null));
    sandbox.write(CLAUDE, r#"{"env": {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://theirs"}}"#);
    sandbox.write(CODEX, "[otel.exporter.otlp-http]\nendpoint = 'http://theirs'\n");
    assert_eq!(
        sandbox.run(&["init", "--native", "gateway"]).ok().out().matches("left alone").count(),
        2
    );
    sandbox.run(&["uninstall"]).ok();
    assert_eq!(endpoints(), (json!("http://theirs"), json!("http://theirs")));
}

#[test]
fn the_exporter_comes_from_flags_or_from_the_shell() {
    let sandbox = Sandbox::new("");
    let shell = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "https://shell.example/otlp"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20a+b==,X-Scope-OrgID=t"),
        ("HTTPS_PROXY", "proxy.example:3128"),
    ];
    let init = |arguments: &[&str]| {
        Ran(sandbox.command(&[&["init"], arguments].concat()).envs(shell).output().unwrap()).ok();
        toml_of(&sandbox, CONFIG)["export"]["default"].take()
    };
    let headers = json!({"Authorization": "Basic a+b==", "X-Scope-OrgID": "t"});
    assert_eq!(
        init(&[]),
        json!({"endpoint": "https://shell.example/otlp", "headers": headers, "proxy": "http://proxy.example:3128", "verify": false})
    );
    assert_eq!(
        init(&["--endpoint", "http://localhost:4318/v1/logs"]),
        json!({"endpoint": "http://localhost:4318", "verify": false}),
        "credentials stay with their backend"
    );
    let token = sandbox.write("token", "\u{feff}secret\r\n");
    let cloud = init(&[
        "--endpoint",
        "https://cloud.example/otlp",
        "--grafana-user",
        "42",
        "--token-file",
        token.to_str().unwrap(),
    ]);
    assert_eq!(cloud["headers"]["Authorization"], "Basic NDI6c2VjcmV0");
    let loki = init(&["--loki", "http://localhost:3100/"]);
    assert_eq!(
        loki,
        json!({"endpoint": "http://localhost:3100/otlp", "signals": ["logs"], "verify": {"loki_url": "http://localhost:3100"}})
    );
}

#[test]
fn a_token_file_holds_the_bare_token() {
    let sandbox = Sandbox::new("");
    let init =
        ["init", "--endpoint", "https://cloud.example", "--grafana-user", "1", "--token-file", "-"];
    for saved in ["\"glc_abc\"", "TOKEN=glc_abc", "glc_\u{200b}abc", "g\0l\0c\0", ""] {
        assert!(
            sandbox.pipe(&init, saved).all().contains("the token and nothing else"),
            "{saved:?}"
        );
    }
    sandbox.pipe(&init, "glc_abc==\n").ok();
    assert!(
        sandbox
            .run(&["init", "--endpoint", "https://cloud.example/otlp"])
            .ok()
            .out()
            .contains("are not kept")
    );
}

#[test]
fn a_taken_port_is_replaced_by_a_free_one() {
    let squatter = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = Sandbox::new(&format!("listen = '{}'", squatter.local_addr().unwrap()));
    assert!(sandbox.run(&["init"]).ok().out().contains("is taken"));
    let listen = text(&toml_of(&sandbox, CONFIG), "listen").to_owned();
    assert!(
        listen != squatter.local_addr().unwrap().to_string()
            && sandbox.read(CLAUDE).contains(&listen)
    );
}

#[test]
fn the_plugin_registers_the_same_events_as_init() {
    let sandbox = Sandbox::new("");
    sandbox.run(&["init"]).ok();
    let plugin: Value =
        serde_json::from_str(include_str!("../../config/claude-plugin/hooks/hooks.json")).unwrap();
    assert!(
        plugin["hooks"]
            .as_object()
            .unwrap()
            .keys()
            .eq(settings(&sandbox, CLAUDE)["hooks"].as_object().unwrap().keys())
    );
}

#[test]
fn an_old_claude_code_is_given_no_event_that_would_make_it_ignore_its_settings() {
    let sandbox = Sandbox::new("");
    let install = |version: &str| {
        let program =
            sandbox.write("bin/claude", format!("#!/bin/sh\necho '{version} (Claude Code)'"));
        std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
    };
    let init = || {
        let said = sandbox.run(&["init", "--agent", "claude-code"]).ok().out();
        let hooks = settings(&sandbox, CLAUDE)["hooks"].take();
        (["Stop", "TaskCreated", "PostToolBatch"].map(|event| hooks[event].is_array()), said)
    };
    install("2.1.101");
    assert_eq!(init().0, [true, true, true]);
    sandbox.free_the_port();

    install("2.1.100");
    let doctor = sandbox.run(&["doctor"]);
    assert!(
        doctor.code() == 1 && doctor.out().contains("permission rules included"),
        "{}",
        doctor.all()
    );
    assert_eq!(init().0, [true, true, false]);
    sandbox.run(&["doctor"]).ok();

    std::fs::remove_file(sandbox.path("bin/claude")).unwrap();
    let row = json!({"type": "user", "uuid": "u", "timestamp": "2026-03-10T00:00:00Z", "version": "2.1.72"});
    sandbox.write_rows("claude/projects/p/s.jsonl", &[row]);
    let (registered, said) = init();
    assert_eq!(registered, [true, false, false]);
    assert!(said.contains("Claude Code 2.1.72 ignores a settings file"), "{said}");
    assert!(said.contains("its version is taken from its latest session"), "{said}");
}
