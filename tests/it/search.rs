//! Finding sessions by their words, files and commits, and reading their conversations.

use crate::insight::ask_mcp;
use crate::support::transcript::{PRICED, Transcript};
use crate::support::*;

const TOKENS: [i64; 2] = [10, 10];
const ID: &str = "00000000-0000-7000-8000-000000000001";
const SECRET: &str = "hunter2hunter2";

/// A text whose last words lie beyond all that the store keeps of it by default.
fn long(end: &str) -> String {
    format!("{}\n{end}", "and so on ".repeat(40).trim_end())
}

trait Says {
    fn says(&mut self, reply: &str) -> &mut Self;
}

impl Says for Transcript {
    fn says(&mut self, reply: &str) -> &mut Self {
        self.answer(TOKENS);
        self.rows.last_mut().unwrap()["message"]["content"][0]["text"] = reply.into();
        self
    }
}

fn tax_session() -> Transcript {
    let edit =
        json!({"file_path": "/nowhere/shop/src/tax.py", "old_string": "a", "new_string": "quokka"});
    let mut session = Transcript::new("tax", "2026-09-01T10:00:00Z");
    session
        .prompt(&long("Round it half\nto even, at the Café"))
        .command(TOKENS, &long("pytest -k walrus"), &format!("Exit code 1\n{}", long("badger")))
        .call(TOKENS, "Edit", edit, "Updated.")
        .call(TOKENS, "Read", json!({"file_path": "/nowhere/shop/menu.py"}), &long("ocelot"))
        .command(TOKENS, "git commit -am Tax", "[main 1a2b3c4] Tax")
        .says(&long("The \"pangolin\" is rounded."));
    session
}

fn imported(config: &str, sessions: &[&Transcript]) -> Sandbox {
    let sandbox = Sandbox::new(config);
    sessions.iter().for_each(|session| session.save(&sandbox));
    sandbox.import();
    sandbox
}

/// Each hit's session and kind.
fn found(sandbox: &Sandbox, arguments: &[&str]) -> Vec<String> {
    let hits = sandbox.run(&[&["search", "--json"], arguments].concat()).ok().json();
    let name = |hit: &Value| format!("{} {}", text(hit, "session_id"), text(hit, "kind"));
    hits.as_array().unwrap().iter().map(name).collect()
}

fn shown(sandbox: &Sandbox, session: &str) -> Value {
    sandbox.run(&["show", session, "--json"]).ok().json()
}

/// The texts of the prompts and replies, in their order.
fn said(shown: &Value) -> Vec<&str> {
    shown["steps"].as_array().unwrap().iter().filter_map(|step| step["text"].as_str()).collect()
}

#[test]
fn whole_texts_are_found_and_none_is_stored() {
    let sandbox = imported(PRICED, &[&tax_session()]);
    for (words, kind) in [
        (&["CAFÉ", "round"][..], "prompt"),
        (&["half to even"], "prompt"),
        (&["\"half to\" café"], "prompt"),
        (&["pangolin"], "reply"),
        (&["walrus"], "command"),
        (&["badger"], "error"),
        (&["src/tax.py"], "path"),
        (&["quokka"], "input"),
        (&["ocelot"], "output"),
    ] {
        assert_eq!(found(&sandbox, words), [format!("tax {kind}")], "{words:?}");
    }
    for missed in
        [&["even to half"][..], &["walrus", "café"], &["walrus", "--in", "reply"], &["uuid"]]
    {
        assert_eq!(found(&sandbox, missed), [""; 0], "{missed:?}");
    }
    let printed = sandbox.run(&["search", "pangolin"]).ok().out();
    assert!(printed.contains("on and so on The \"pangolin\" is rounded.\n"), "{printed}");
    assert!(!contains(&sandbox.kept_bytes(), "pangolin"));
}

#[test]
fn hits_come_newest_first_and_what_is_left_out_is_said() {
    let mut longer = Transcript::new("longer", "2026-09-01T10:00:00Z");
    for _ in 0..4 {
        longer.prompt("Feed the walrus").says("Done.").pause(3600);
    }
    let mut between = Transcript::new("between", "2026-09-01T12:30:00Z");
    between.prompt("Wash the walrus").says("Done.");
    let sandbox = imported(PRICED, &[&longer, &between]);
    let [longer, between] = ["longer prompt", "between prompt"];
    assert_eq!(found(&sandbox, &["walrus"]), [longer, between, longer, longer, longer]);
    let period = ["--since", "2026-09-01T11:30:00Z", "--until", "2026-09-01T12:45:00Z"];
    assert_eq!(found(&sandbox, &[&["walrus"][..], &period].concat()), [between, longer]);

    let printed = sandbox.run(&["search", "walrus"]).ok().out();
    assert_eq!(printed.matches("prompt   Feed").count(), 3, "{printed}");
    assert!(printed.contains("and more, which --where session_id=longer lists"), "{printed}");
    let printed = sandbox.run(&["search", "walrus", "--where", "session_id=longer"]).ok().out();
    assert_eq!(printed.matches("prompt   Feed").count(), 4, "{printed}");
    let is_cut = |limit| {
        sandbox.run(&["search", "walrus", "--json", "--limit", limit]).ok().all().contains("newest")
    };
    assert!(is_cut("4") && !is_cut("5"));

    let asked = |cursor| ("search", json!({"query": "walrus", "limit": 3, "cursor": cursor}));
    let pages = ask_mcp(&sandbox, &[asked(None), asked(Some("3"))]);
    let [first, second] = [0, 1].map(|page| &pages[page]["structuredContent"]);
    assert_eq!(
        (&first["next_cursor"], &first["data"][1]["session_id"]),
        (&json!("3"), &json!("between"))
    );
    assert_eq!(second["data"][0]["session_has_more"], true);
    assert!(second["next_cursor"].is_null());
}

#[test]
fn a_session_is_found_by_a_file_that_it_edited_or_any_length_of_its_commit() {
    let mut other = Transcript::new("other", "2026-09-02T10:00:00Z");
    other
        .prompt("Look at the walrus")
        .call(TOKENS, "Read", json!({"file_path": "/nowhere/shop/src/tax.py"}), "a")
        .call(TOKENS, "Edit", json!({"file_path": "/nowhere/shop/src/tax.py"}), "Exit code 1")
        .call(TOKENS, "Write", json!({"file_path": "/nowhere/shop/syntax.py"}), "Written.")
        .says("Done.");
    let sandbox = imported(PRICED, &[&tax_session(), &other]);
    let sessions = |condition| {
        let listed = sandbox.run(&["sessions", "--json", "--where", condition]).ok().json();
        Vec::from_iter(
            listed.as_array().unwrap().iter().map(|it| text(it, "session_id").to_owned()),
        )
    };
    let whole_hash = "commit=1A2B3C4d5e6f1a2b3c4d5e6f1a2b3c4d5e6f1a2b";
    for condition in
        ["files=tax.py", "files=./src/tax.py", "files~SRC/tax", "commit=1a2b", whole_hash]
    {
        assert_eq!(sessions(condition), ["tax"], "{condition}");
    }
    for condition in ["files=menu.py", "files=lib/tax.py", "commit=1a2b3c5", "commit=a2b3"] {
        assert_eq!(sessions(condition), [""; 0], "{condition}");
    }
    assert_eq!(found(&sandbox, &["walrus", "--where", "files=tax.py"]), ["tax command"]);
    assert_eq!(found(&sandbox, &["--where", whole_hash]), ["tax command"]);
}

#[test]
fn a_session_is_found_inside_anothers_file_and_an_output_beyond_its_preview() {
    let mut guest = Transcript::new("guest", "2026-09-01T10:00:01Z");
    guest.prompt(&long("Feed the otter")).command(TOKENS, "ls", "<persisted-output>\nfish");
    guest.rows[2]["toolUseResult"] = json!({"stdout": "fish\nmussels"});
    let mut host = Transcript::new("host", "2026-09-01T10:00:00Z");
    host.prompt("Feed the walrus").rows.extend(guest.rows);
    host.pause(60).says("Done.");
    let sandbox = imported(PRICED, &[&host]);
    assert_eq!(found(&sandbox, &["otter"]), ["guest prompt"]);
    assert_eq!(found(&sandbox, &["mussels"]), ["guest output"]);
    assert_eq!(said(&shown(&sandbox, "guest")), [&long("Feed the otter")]);
}

#[test]
fn a_search_cannot_confirm_a_secret() {
    let mut session = Transcript::new("keys", "2026-09-01T10:00:00Z");
    let settings = json!({"env": [{"name": "DB_PASSWORD", "value": SECRET}]});
    session
        .prompt(&long(&format!("Use DB_PASSWORD={SECRET} for ACME-123456")))
        .command(TOKENS, &format!("mysql --password {SECRET}"), &format!("token: {SECRET}"))
        .call(TOKENS, "mcp__cloud__deploy", settings, "Deployed.")
        .says(&format!("\u{1b}[31mI set API_KEY={SECRET}."));
    session.rows.insert(1, "a damaged row".into());
    let config = format!("{PRICED}[redact]\npatterns = ['ACME-[0-9]{{6}}']");
    let sandbox = imported(&config, &[&session]);
    let printed = |word| sandbox.run(&["search", word]).ok().all();
    for guess in [SECRET, "DB_PASSWORD=h", "ACME-1"] {
        assert_eq!(printed(guess), printed("absent"), "{guess}");
    }
    assert!(printed("use").contains("Use DB_PASSWORD=[REDACTED] for [REDACTED]"));
    let told = shown(&sandbox, "keys");
    assert!(said(&told)[1].starts_with("I set API_KEY=[REDACTED]"), "{told}");
    assert!(!told.to_string().contains("hunter2"));
}

#[test]
fn show_tells_the_conversation_and_how_to_resume_it() {
    let mut session = tax_session();
    session.prompt("Thanks").says("Welcome.");
    for row in &mut session.rows {
        row["cwd"] = "/nowhere/pat's $(shop)".into();
    }
    let sandbox = imported(PRICED, &[&session]);
    let told = shown(&sandbox, "tax");
    let steps = Vec::from_iter(told["steps"].as_array().unwrap().iter().map(|it| text(it, "kind")));
    let calls = "call call call call";
    assert_eq!(steps.join(" "), format!("prompt {calls} reply turn_ended prompt reply turn_ended"));
    assert_eq!(said(&told)[1..], [&long("The \"pangolin\" is rounded."), "Thanks", "Welcome."]);
    assert_eq!(told["folder"], "/nowhere/pat's $(shop)");
    assert_eq!(
        shlex::split(text(&told, "resume")).unwrap(),
        ["cd", "/nowhere/pat's $(shop)", "&&", "claude", "--resume", "tax"]
    );
    let printed = sandbox.run(&["show", "tax"]).ok().out();
    assert!(printed.contains("│ Round it half\n          │ to even, at the Café\n"), "{printed}");
    assert!(printed.ends_with(&format!("Resume: {}\n", text(&told, "resume"))), "{printed}");
}

#[test]
fn a_hooked_session_is_told_from_its_history_with_each_reply_once() {
    let sandbox = Sandbox::new("");
    let (prompt, reply) = (long("Feed the walrus"), long("The walrus is fed."));
    let mut session = Transcript::new("s1", &jiff::Timestamp::now().to_string());
    session.pause(-60).prompt(&prompt).says("Looking.").command(TOKENS, "ls", "fish").says(&reply);
    let call = text(&session.rows[2]["message"]["content"][0], "id");
    sandbox.hook(&payload("UserPromptSubmit", json!({"prompt": prompt})));
    sandbox.hook(&bash("PostToolUse", call, "ls"));
    sandbox.hook(&payload("Stop", json!({"last_assistant_message": reply})));
    sandbox.finish();
    let without = shown(&sandbox, "s1");
    assert!(text(&without, "text_note").contains("gone") && without["resume"].is_null());
    assert!(said(&without).iter().all(|line| line.ends_with('…')) && said(&without).len() == 2);
    assert!(
        sandbox.run(&["search", "so on"]).ok().out().contains("1 session whose history is gone")
    );
    assert_eq!(found(&sandbox, &["so on"]), ["s1 reply", "s1 prompt"]);

    session.save(&sandbox);
    assert_eq!(said(&shown(&sandbox, "s1")), [&prompt, "Looking.", &reply]);
    assert_eq!(found(&sandbox, &["so on"]), ["s1 reply", "s1 prompt"]);
}

/// Adds the history of a session in which each of the other agents has replied.
fn write_other_agents(sandbox: &Sandbox, reply: &str) {
    let at = |second| format!("2026-09-01T10:00:0{second}Z");
    let codex =
        |second, kind, payload| json!({"timestamp": at(second), "type": kind, "payload": payload});
    let answer = json!({"type": "message", "role": "assistant", "content": [{"text": reply}]});
    sandbox.write_rows(
        "codex/sessions/rollout-x.jsonl",
        &[
            codex(0, "session_meta", json!({"id": "of-codex", "cwd": "/a/shop"})),
            codex(1, "event_msg", json!({"type": "user_message", "message": "Tidy."})),
            codex(2, "response_item", answer),
        ],
    );
    let gemini = |second, kind, content| json!({"id": kind, "timestamp": at(second), "type": kind, "content": content});
    sandbox.write(".gemini/tmp/shop/.project_root", "/a/shop");
    sandbox.write_rows(
        ".gemini/tmp/shop/chats/session-x.jsonl",
        &[
            json!({"sessionId": "of-gemini", "startTime": at(0)}),
            gemini(1, "user", "Tidy."),
            gemini(2, "gemini", reply),
            gemini(2, "gemini", reply),
        ],
    );
    let copilot = |second, kind, data| json!({"id": kind, "timestamp": at(second), "type": kind, "data": data});
    sandbox.write_rows(
        ".copilot/session-state/of-copilot/events.jsonl",
        &[
            copilot(
                0,
                "session.start",
                json!({"sessionId": "of-copilot", "context": {"cwd": "/a/shop"}}),
            ),
            copilot(1, "user.message", json!({"content": "Tidy."})),
            copilot(2, "assistant.message", json!({"content": reply})),
        ],
    );
    let cursor = |role, text| json!({"role": role, "message": {"content": [{"type": "text", "text": text}]}});
    let rows = [cursor("user", "<user_query>Tidy.</user_query>"), cursor("assistant", reply)];
    sandbox
        .write_rows(".cursor/projects/a-shop/agent-transcripts/of-cursor/of-cursor.jsonl", &rows);
    sandbox.write_old(
        ".cursor/projects/a-shop/agent-transcripts/of-old-cursor.txt",
        format!(
            "user:\n<user_query>\nTidy.\n</user_query>\n\nassistant:\n{reply}\n[Tool call] Read\n"
        ),
    );
    sandbox.copy_case("tokens-opencode-steps");
    let part = json!({"type": "text", "text": reply});
    sandbox.write_database(
        ".local/share/opencode/opencode.db",
        &format!("INSERT INTO part VALUES ('prt_1v2', 'msg_1v', 'ses_a', '{part}')"),
    );
}

#[test]
fn each_agent_has_its_replies_and_its_own_way_to_resume() {
    let sandbox = Sandbox::with_long_memory();
    let reply = long("The walrus is tidy.");
    write_other_agents(&sandbox, &reply);
    sandbox.import();
    for (session, resume) in [
        ("of-codex", "cd /a/shop && codex resume of-codex"),
        ("of-gemini", "cd /a/shop && gemini --resume of-gemini"),
        ("of-copilot", "cd /a/shop && copilot '--resume=of-copilot'"),
        ("ses_a", "cd /home/pat/teashop && opencode --session ses_a"),
        // Only the chats in the database of Cursor's CLI can be resumed.
        ("of-cursor", ""),
        ("of-old-cursor", ""),
    ] {
        let told = shown(&sandbox, session);
        assert_eq!(said(&told)[1..], [&reply], "{session}");
        assert_eq!(text(&told, "resume"), resume);
    }
    assert_eq!(found(&sandbox, &["walrus"]).len(), 6);
}

#[test]
fn the_content_level_decides_what_is_kept_and_shown() {
    let at_level = |level| {
        imported(&format!("[store]\nmax_age = '100y'\ncontent = '{level}'"), &[&tax_session()])
    };
    let metadata = at_level("metadata");
    assert_eq!(found(&metadata, &["pangolin"]), [""; 0]);
    let told = shown(&metadata, "tax");
    assert!(said(&told).is_empty() && !told.to_string().contains("/nowhere"), "{told}");
    assert!(text(&told, "text_note").contains("metadata"));

    let full = at_level("full");
    let with_history = shown(&full, "tax");
    assert_eq!(said(&with_history).len(), 2);
    assert_eq!(found(&full, &["pangolin"]), ["tax reply"]);
    std::fs::remove_dir_all(full.path("claude")).unwrap();
    assert_eq!(said(&shown(&full, "tax")), said(&with_history));
    assert_eq!(found(&full, &["pangolin"]), ["tax reply"]);
    assert_eq!(found(&full, &["walrus"]), ["tax input"]);
}

#[test]
fn no_history_is_read_for_a_sample_or_under_a_broken_config() {
    let sandbox = imported(PRICED, &[&tax_session()]);
    for (config, note) in [("[redact]\npatterns = ['(']", "mended"), ("sample = true", "sample")] {
        sandbox.configure(&format!("{config}\n{PRICED}"));
        let printed = sandbox.run(&["search", "pangolin"]).ok().out();
        assert!(printed.contains("Nothing matches") && printed.contains(note), "{printed}");
        assert!(!sandbox.run(&["show", "tax"]).ok().all().contains("pangolin"));
        assert_eq!(found(&sandbox, &["commit"]), ["tax command"]);
    }
}

#[test]
fn what_is_forgotten_is_not_shown_even_from_a_forks_copy() {
    let mut original = Transcript::new("original", "2026-09-01T10:00:00Z");
    original.prompt("Feed the walrus").says("The walrus is fed.");
    let mut fork = Transcript::new("fork", "2026-09-01T10:00:02Z");
    for mut row in original.rows.clone() {
        row["sessionId"] = "fork".into();
        fork.rows.push(row);
    }
    fork.prompt("Feed the otter").says("The otter is fed.").pause(7200);
    fork.prompt("Feed the seal").says("The seal is fed.");
    let sandbox = imported(PRICED, &[&original, &fork]);
    assert_eq!(found(&sandbox, &["walrus"]), ["original reply", "original prompt"]);

    sandbox.run(&["forget", "--yes", "--session", "original"]).ok();
    assert_eq!(found(&sandbox, &["walrus"]), [""; 0]);
    assert_eq!(said(&shown(&sandbox, "fork")).len(), 4);
    sandbox.run(&["forget", "--yes", "--before", "2026-09-01T11:00:00Z"]).ok();
    assert_eq!(found(&sandbox, &["fed"]), ["fork reply"]);
    assert_eq!(said(&shown(&sandbox, "fork")), ["Feed the seal", "The seal is fed."]);
}

#[test]
fn a_forgotten_project_is_not_shown_in_a_session_that_visited_it() {
    let mut session = Transcript::new(ID, "2026-09-01T10:00:00Z");
    for animal in ["otter", "walrus", "seal"] {
        session.prompt(&format!("Feed the {animal}")).says(&format!("The {animal} is fed."));
    }
    for (number, row) in session.rows.iter_mut().enumerate() {
        row["cwd"] = if number / 2 == 1 { "/elsewhere/acme" } else { "/nowhere/shop" }.into();
    }
    let sandbox = imported(PRICED, &[&session]);
    assert_eq!(found(&sandbox, &["walrus"]).len(), 2);
    sandbox.run(&["forget", "--yes", "--project", "acme"]).ok();
    assert_eq!(found(&sandbox, &["walrus"]), [""; 0]);
    let kept = ["Feed the otter", "The otter is fed.", "Feed the seal", "The seal is fed."];
    assert_eq!(said(&shown(&sandbox, ID)), kept);
}

#[test]
fn the_history_of_a_session_that_is_kept_out_is_not_shown() {
    let mut session = tax_session();
    let sandbox = imported(&format!("{PRICED}[capture]\nexclude = ['/clients']"), &[&session]);
    assert_eq!(found(&sandbox, &["pangolin"]), ["tax reply"]);

    session.prompt("Feed the otter").says("The otter is fed.");
    session.rows.last_mut().unwrap()["cwd"] = "/clients/acme".into();
    session.save(&sandbox);
    let printed = |word| sandbox.run(&["search", word]).ok().all();
    assert_eq!(printed("otter"), printed("absent"));
    assert_eq!(printed("pangolin"), printed("absent"));
    let told = sandbox.run(&["show", "tax"]).ok().out();
    assert!(told.contains("keeps this session out") && !told.contains("otter"), "{told}");
}

#[test]
fn mcp_tells_a_session_in_brief_unless_asked_for_all() {
    let mut session = tax_session();
    for number in 0..50 {
        session.command(TOKENS, &format!("make part{number}"), "Made.");
    }
    let sandbox = imported(PRICED, &[&session]);
    let answers = ask_mcp(&sandbox, &[("show", json!({})), ("show", json!({"full": true}))]);
    let [brief, full] = [0, 1].map(|place| &answers[place]["structuredContent"]);
    assert_eq!(brief["data"]["steps"][2], "10:00 Edit: /nowhere/shop/src/tax.py");
    assert!(brief["data"]["steps"][1].as_str().unwrap().contains(" error"), "{brief}");
    assert_eq!(brief["data"]["commits"], json!(["1a2b3c4"]));
    assert_eq!(brief["data"]["resume"], "cd /nowhere/shop && claude --resume tax");
    assert_eq!((&brief["next_cursor"], &full["next_cursor"]), (&json!("50"), &json!("50")));
    assert_eq!(said(&full["data"]), said(&shown(&sandbox, "tax")));
    assert!(2 * brief.to_string().len() < full.to_string().len());
}
