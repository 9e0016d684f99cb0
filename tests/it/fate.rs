//! What became of the code, in scripted repositories.

use crate::support::backend::Backend;
use crate::support::repository::{Repository, code};
use crate::support::transcript::{PRICED, Transcript};
use crate::support::*;

const START: i64 = 1_772_445_600;
const DAY: i64 = 24 * 60 * 60;
/// A request with these costs a dollar.
const DOLLAR: [i64; 2] = [1_000_000, 0];

/// An agent at work in a repository, on that repository's clock.
struct Agent<'a> {
    repository: &'a Repository<'a>,
    transcript: Transcript,
}

impl<'a> Agent<'a> {
    fn start(repository: &'a Repository<'a>, session: &str) -> Self {
        let start = jiff::Timestamp::from_second(repository.clock.get()).unwrap();
        let mut transcript = Transcript::new(session, &start.to_string());
        transcript.folder = repository.folder.display().to_string();
        transcript.prompt(&format!("Work on {session}."));
        Agent { repository, transcript }
    }

    fn call(mut self, tool: &str, name: &str, mut input: Value) -> Self {
        input["file_path"] = json!(self.repository.folder.join(name));
        self.transcript.call(DOLLAR, tool, input, "Done.");
        self
    }

    fn write(self, name: &str, text: &str) -> Self {
        self.repository.write(name, text);
        self.call("Write", name, json!({"content": text}))
    }

    fn edit(self, name: &str, old: &str, new: &str) -> Self {
        let text = std::fs::read_to_string(self.repository.folder.join(name)).unwrap();
        self.repository.write(name, &text.replace(old, new));
        self.call("Edit", name, json!({"old_string": old, "new_string": new}))
    }

    fn run(mut self, command: &str) -> Self {
        self.repository.clock.set(self.transcript.second() + 2 - 60);
        let output = self.repository.run(command);
        self.transcript.command(DOLLAR, command, &output);
        self
    }

    fn next_turn(mut self) -> Self {
        self.transcript.answer(DOLLAR).prompt("Go on.");
        self
    }

    fn end(mut self, sandbox: &Sandbox) {
        self.transcript.answer(DOLLAR).save(sandbox);
        self.repository.clock.set(self.transcript.second());
    }
}

/// A session that writes a file of its own name.
fn work(sandbox: &Sandbox, repository: &Repository, name: &str) {
    Agent::start(repository, name).write(&format!("{name}.py"), &code(name)).end(sandbox);
}

fn sessions(sandbox: &Sandbox, conditions: &[&str]) -> Vec<Value> {
    let arguments = [&["sessions", "--json"], conditions].concat();
    sandbox.run(&arguments).ok().json().as_array().unwrap().clone()
}

fn code_of(sandbox: &Sandbox, session: &str) -> Value {
    sandbox.run(&["show", session, "--json"]).ok().json()["code"].take()
}

/// Each session's fate, with its share if it landed and its doubt if it is unknown.
fn fates(sandbox: &Sandbox) -> Value {
    sandbox.import();
    let describe = |session: &Value| {
        let id = text(session, "session_id");
        let fate = match text(session, "fate") {
            "landed" => format!("landed {}", session["landed_share"]),
            "unknown" => text(&code_of(sandbox, id), "doubt").to_owned(),
            other => other.to_owned(),
        };
        (id.to_owned(), json!(fate))
    };
    Value::Object(sessions(sandbox, &[]).iter().map(describe).collect())
}

#[test]
fn each_fate_is_told_and_follows_the_repository() {
    let sandbox = Sandbox::new(PRICED);
    let shop = Repository::new(&sandbox, "shop", START);
    work(&sandbox, &shop, "kept");
    let landing = shop.commit("Keep it");
    work(&sandbox, &shop, "undone");
    shop.commit("Try it");
    shop.run("git revert --no-edit HEAD; git checkout -qb side");
    work(&sandbox, &shop, "aside");
    shop.commit("Put it aside");
    shop.run("git checkout -q main");
    work(&sandbox, &shop, "dropped");
    shop.run("git clean -fq");
    work(&sandbox, &shop, "stashed");
    shop.run("git stash -qu");
    work(&sandbox, &shop, "open");
    Agent::start(&shop, "research").run("grep amount base.py").end(&sandbox);
    let mut expected = json!({
        "kept": "landed 1.0", "undone": "reverted", "aside": "committed", "dropped": "discarded",
        "stashed": "uncommitted", "open": "uncommitted", "research": "no_code",
    });
    assert_eq!(fates(&sandbox), expected);

    let report = sandbox.run(&["report", "--by", "fate,model", "--json", "--sort", "cost"]).json();
    let rows = report["rows"].as_array().unwrap().iter().filter(|row| row["model"] == "test-model");
    let costs =
        Value::Object(rows.map(|it| (text(it, "fate").into(), it["cost_usd"].clone())).collect());
    let cost_of_each = json!({
        "uncommitted": 4.0, "landed": 2.0, "reverted": 2.0, "committed": 2.0, "discarded": 2.0, "no_code": 2.0,
    });
    assert_eq!(costs, cost_of_each);
    for condition in ["fate=landed", &format!("commit={landing}")] {
        let report = sandbox.run(&["report", "--where", condition, "--json"]).json();
        assert_eq!(report["total"]["cost_usd"], 2.0);
    }
    for (condition, found) in
        [("fate=discarded", "dropped"), (&format!("commit={}", &landing[..7]), "kept")]
    {
        let listed = sessions(&sandbox, &["--where", condition]);
        assert_eq!(Vec::from_iter(listed.iter().map(|it| text(it, "session_id"))), [found]);
    }
    let shown = sandbox.run(&["show", "kept"]).ok().out();
    assert!(shown.contains(&format!("Landed in:\n  {}", &landing[..10])), "{shown}");
    assert!(sandbox.run(&["sessions"]).ok().out().contains("landed 100%"));
    let findings = sandbox.run(&["findings", "--since", "10y", "--json"]).json();
    let finding =
        findings.as_array().unwrap().iter().find(|it| it["finding"] == "discarded_work").unwrap();
    assert_eq!((&finding["stake_usd"], &finding["evidence"]["count"]), (&json!(4.0), &json!(2)));

    shop.run("git merge -q --no-edit side; git revert --no-edit $(git log --format=%H --grep=Revert); rm open.py");
    expected["aside"] = json!("landed 1.0");
    expected["undone"] = json!("landed 1.0");
    expected["open"] = json!("discarded");
    assert_eq!(fates(&sandbox), expected);
}

#[test]
fn lines_are_followed_through_rewritten_history_renames_and_a_formatter() {
    let sandbox = Sandbox::new(PRICED);
    let shop = Repository::new(&sandbox, "shop", START);
    for (name, landing) in [
        ("squashed", "git checkout -q main; git merge -q --squash topic; git commit -qm Squash"),
        ("amended", "git commit -q --amend -m Amend; git checkout -q main; git merge -q topic"),
        (
            "rebased",
            "git checkout -q main; git commit -q --allow-empty -m Other; git rebase -q main topic; \
             git checkout -q main; git merge -q topic",
        ),
    ] {
        shop.run("git checkout -qb topic");
        work(&sandbox, &shop, name);
        shop.commit("Draft");
        shop.run(&format!("{landing}; git branch -qD topic; git reflog expire --expire=now --all; git gc -q --prune=now"));
    }
    work(&sandbox, &shop, "renamed");
    shop.run("mkdir lib; mv renamed.py lib/other");
    shop.commit("Rename");
    work(&sandbox, &shop, "formatted");
    let formatted = code("formatted")
        .replace('\'', "\"")
        .replace(", ", ",\r\n\t\t")
        .replace(")\n", ",\r\n\t)\r\n");
    shop.write("formatted.py", &formatted);
    shop.commit("Format");

    shop.run("git worktree add -q -b far ../elsewhere/1/shop");
    let worktree = Repository::at(&sandbox, "elsewhere/1/shop", shop.clock.get());
    work(&sandbox, &worktree, "far");
    worktree.commit("Far");
    shop.clock.set(worktree.clock.get());
    shop.run("git merge -q --squash far; git commit -qm Far; git worktree remove ../elsewhere/1/shop; git branch -qD far");
    shop.run("git worktree add -q -b near ../anything");
    let worktree = Repository::at(&sandbox, "anything", shop.clock.get());
    work(&sandbox, &worktree, "near");
    worktree.commit("Near");
    shop.clock.set(worktree.clock.get());
    shop.run("git merge -q near; git worktree remove ../anything; git checkout -qb abandoned");
    work(&sandbox, &shop, "abandoned");
    shop.commit("Abandon");
    shop.run("git checkout -q main; git branch -qD abandoned");
    work(&sandbox, &shop, "moved");
    shop.run("mv moved.py lib/new.py");

    let mut expected = json!({"abandoned": "discarded", "moved": "uncommitted"});
    for name in ["squashed", "amended", "rebased", "renamed", "formatted", "far", "near"] {
        expected[name] = json!("landed 1.0");
    }
    assert_eq!(fates(&sandbox), expected);
}

#[test]
fn only_a_sessions_own_lasting_lines_count() {
    let sandbox = Sandbox::new(PRICED);
    let shop = Repository::new(&sandbox, "shop", START);
    shop.write(".gitignore", "local.py\n");
    Agent::start(&shop, "second-try")
        .write("tax.py", &code("first"))
        .write("probe.py", &code("probe"))
        .write("local.py", &code("local"))
        .run("rm probe.py")
        .next_turn()
        .edit("tax.py", &code("first"), &code("second"))
        .end(&sandbox);
    shop.commit("Tax");
    let longer = code("base") + &code("more");
    Agent::start(&shop, "overwrites").write("base.py", &longer).end(&sandbox);
    shop.run("git checkout -q base.py");
    Agent::start(&shop, "halved")
        .write("two.py", &code("stays"))
        .next_turn()
        .write("three.py", &code("goes"))
        .end(&sandbox);
    shop.run("rm three.py");
    shop.commit("Half");
    Agent::start(&shop, "shell")
        .run(&format!("cat > made.py <<'EOF'\n{}EOF", code("made")))
        .run("git add -A; git commit -m Made")
        .end(&sandbox);
    Agent::start(&shop, "quiet")
        .run("sed -i.old s/made/remade/g made.py; rm made.py.old")
        .run("git commit -qam Remade")
        .end(&sandbox);
    shop.write("persons.py", &code("persons"));
    Agent::start(&shop, "only-commits").run("git add -A; git commit -m Theirs").end(&sandbox);
    Agent::start(&shop, "review")
        .write("review.md", &code("remark"))
        .write("../plan.md", &code("plan"))
        .end(&sandbox);
    shop.run("rm review.md");
    let expected = json!({
        "second-try": "landed 1.0", "overwrites": "discarded", "halved": "landed 0.5", "shell": "landed 1.0",
        "quiet": "landed 1.0", "only-commits": "no_code", "review": "no_code",
    });
    assert_eq!(fates(&sandbox), expected);
    assert_eq!(code_of(&sandbox, "overwrites")["lines"]["gone"], 10);
    for (session, of_turns) in
        [("halved", ["landed", "discarded"]), ("second-try", ["landed", "landed"])]
    {
        let shown = sandbox.run(&["show", session, "--json"]).json();
        let steps = shown["steps"].as_array().unwrap();
        assert_eq!(Vec::from_iter(steps.iter().filter_map(|step| step["fate"].as_str())), of_turns);
    }
}

#[test]
fn nobody_is_accused_in_doubt() {
    let sandbox = Sandbox::new(PRICED);
    let origin = Repository::new(&sandbox, "origin", START);
    origin.run("git commit -q --allow-empty -m Second; git clone -q . ../clone; git clone -q --depth 1 file://$PWD ../shallow");
    let [clone, shallow, gone] =
        ["clone", "shallow", "gone"].map(|it| Repository::at(&sandbox, it, origin.clock.get()));
    gone.run("git init -q");
    for (repository, name) in [(&clone, "unfetched"), (&shallow, "shallow"), (&gone, "gone")] {
        work(&sandbox, repository, name);
        repository.run("git clean -fq");
    }
    Agent::start(&gone, "gone-shell")
        .run("touch made.py")
        .run("git add -A; git commit -m Made")
        .end(&sandbox);
    std::fs::remove_dir_all(&gone.folder).unwrap();
    shallow.run("git fetch -q");
    clone.run("git checkout -qb topic");
    work(&sandbox, &clone, "pushed");
    clone.commit("Push");
    clone.run("git push -q origin topic");
    work(&sandbox, &clone, "local");
    clone.commit("Stay");
    Agent::start(&origin, "small").write("small.py", "answer = compute_answer()\n").end(&sandbox);
    Agent::start(&origin, "unseen").run("sed -i.old s/base/other/ base.py").end(&sandbox);
    origin.run("git checkout -q .; git clean -fq");
    let mut expected = json!({
        "unfetched": "not_fetched", "pushed": "not_fetched", "local": "committed", "shallow": "shallow_clone",
        "gone": "no_repository", "gone-shell": "no_repository", "small": "few_lines", "unseen": "shell_edits",
    });
    assert_eq!(fates(&sandbox), expected);
    assert_eq!(code_of(&sandbox, "unfetched")["landed_share"], Value::Null);

    clone.run("git fetch -q");
    expected["unfetched"] = json!("discarded");
    expected["pushed"] = json!("committed");
    assert_eq!(fates(&sandbox), expected);
}

#[test]
fn what_only_looks_lost_is_neither_discarded_nor_reverted() {
    let sandbox = Sandbox::new(PRICED);
    let shop = Repository::new(&sandbox, "shop", START);
    Agent::start(&shop, "sed")
        .write("sed.py", &code("sed"))
        .run("sed -i.old s/basket/cart/ sed.py; rm sed.py.old")
        .run("git add -A; git commit -m Sed")
        .end(&sandbox);
    Agent::start(&shop, "cleans")
        .write("cleans.py", &(code("feature") + &code("debug") + &code("trace")))
        .run("git add -A; git commit -m Feature")
        .edit("cleans.py", &(code("debug") + &code("trace")), "")
        .run("git commit -am Clean")
        .end(&sandbox);
    work(&sandbox, &shop, "copied");
    shop.commit("Add");
    shop.run("cp copied.py copy.py; git add -A; git commit -qm Copy; git rm -q copied.py; git commit -qm Move");
    let pieces = ["one", "two", "three", "four"];
    Agent::start(&shop, "split").write("split.py", &pieces.map(code).concat()).end(&sandbox);
    shop.run("rm split.py");
    pieces.iter().for_each(|it| shop.write(&format!("{it}.py"), &code(it)));
    shop.commit("Split");
    shop.write(".gitattributes", "secret.py filter=hide\n");
    shop.run("git config filter.hide.clean base64");
    work(&sandbox, &shop, "secret");
    shop.commit("Hide");
    Agent::start(&shop, "heredoc")
        .run(&format!("cat > made.py <<'EOF'\n{}EOF", code("made")))
        .write("probe.py", &code("probe"))
        .end(&sandbox);
    shop.run("rm probe.py");
    shop.commit("Made");
    shop.write("persons.py", &code("persons"));
    Agent::start(&shop, "tests")
        .run("make test || true")
        .run("git add -A; git commit -m Theirs")
        .end(&sandbox);
    work(&sandbox, &shop, "begun");
    Agent::start(&shop, "goes-on")
        .edit("begun.py", &code("begun"), &code("finished"))
        .end(&sandbox);
    shop.commit("Finish");
    let script = json!({"file_path": r"C:\Users\pat\AppData\Local\Temp\try.ps1", "content": code("windows")});
    let mut agent = Agent::start(&shop, "windows");
    agent.transcript.call(DOLLAR, "Write", script, "Done.");
    agent.end(&sandbox);
    Agent::start(&shop, "probes").write("try.py", &code("try")).run("rm try.py").end(&sandbox);
    let expected = json!({
        "begun": "reworked", "goes-on": "landed 1.0", "probes": "no_code", "windows": "no_code",
        "sed": "landed 1.0", "cleans": "landed 1.0", "copied": "landed 1.0", "split": "landed 1.0",
        "secret": "hidden_lines", "heredoc": "shell_edits", "tests": "no_code",
    });
    assert_eq!(fates(&sandbox), expected);
}

#[test]
fn the_repository_is_only_read_and_nothing_readable_is_kept() {
    let sandbox = Sandbox::new(&PRICED.replace("[store]\n", "[store]\ncontent = 'metadata'\n"));
    let shop = Repository::new(&sandbox, "hidden-folder/shop", START);
    work(&sandbox, &shop, "kept");
    shop.commit("Keep");
    Agent::start(&shop, "open").write("private_name.py", &code("confidential")).end(&sandbox);
    sandbox.write_program("bin/tell", &format!("touch {}", sandbox.path("ran").display()));
    shop.write(".gitattributes", "* filter=tell diff=tell\n");
    shop.run("for key in core.fsmonitor filter.tell.clean diff.tell.textconv core.pager; do git config $key tell; done");
    let listing = || {
        let files = history::files_under(&shop.folder).into_iter();
        Vec::from_iter(files.map(|it| (it.metadata().unwrap().modified().unwrap(), it)))
    };
    let before = listing();
    assert_eq!(fates(&sandbox), json!({"kept": "landed 1.0", "open": "uncommitted"}));
    assert_eq!(listing(), before);
    assert!(!sandbox.path("ran").exists());

    let remembered = || history::files_under(&sandbox.path("home/state/store.db.commits"));
    let kept = [sandbox.kept_bytes(), std::fs::read(&remembered()[0]).unwrap()].concat();
    for secret in ["confidential", "private_name", "hidden-folder", "edit_hashes"] {
        assert!(!contains(&kept, secret), "{secret}");
    }
    std::fs::write(&remembered()[0], "damaged").unwrap();
    assert_eq!(fates(&sandbox)["kept"], "landed 1.0");

    sandbox.run(&["forget", "--session", "open", "--yes"]).ok();
    assert!(!sandbox.path("home/state/store.db.commits").exists());
    let sql = "SELECT (SELECT count(*) FROM edits), (SELECT count(*) FROM folders)";
    let counts: (i64, i64) = sandbox.store().query_row(sql, [], |row| row.try_into()).unwrap();
    assert_eq!(counts, (1, 1));
}

#[test]
fn compare_weighs_the_share_that_landed() {
    let sandbox = Sandbox::new(PRICED);
    let shop = Repository::new(&sandbox, "shop", START);
    for (model, ending) in
        [("test-model", "git clean -fq"), ("other-model", "git add -A; git commit -qm Keep")]
    {
        for number in 0..12 {
            let name = format!("{}{number}", &model[..4]);
            let mut agent = Agent::start(&shop, &name);
            agent.transcript.model = model;
            agent.write(&format!("{name}.py"), &code(&name)).end(&sandbox);
            shop.run(ending);
        }
    }
    sandbox.import();
    let question =
        ["compare", "--by", "model", "test-model", "other-model", "--since", "10y", "--json"];
    let comparison = sandbox.run(&question).ok().json();
    assert_eq!(comparison["verdict"], "more_landed");
    assert_eq!(
        ["before", "after"].map(|it| comparison[it]["landed_share"]["value"].clone()),
        [0.0, 1.0]
    );
}

/// Spools the hooks of a session that writes one file, and has no transcript.
fn capture(sandbox: &Sandbox, repository: &Repository, name: &str) {
    let file = format!("{name}.py");
    repository.write(&file, &code(name));
    let input = json!({"file_path": repository.folder.join(file), "content": code(name)});
    let call = json!({"tool_name": "Write", "tool_use_id": format!("call-{name}-1"), "tool_input": input, "duration_ms": 5});
    let events = [
        ("UserPromptSubmit", json!({"prompt": "Write it."})),
        ("PreToolUse", call.clone()),
        ("PostToolUse", call),
        ("Stop", json!({})),
        ("SessionEnd", json!({})),
    ];
    for (event, mut more) in events {
        (more["session_id"], more["cwd"]) = (json!(name), json!(repository.folder));
        repository.clock.update(|second| second + 1);
        sandbox.spool("claude-code", repository.clock.get() * 1_000_000_000, &payload(event, more));
    }
}

#[test]
fn a_settled_fate_is_exported_once_and_again_if_it_changes() {
    let backend = Backend::start();
    let sandbox = Sandbox::exporting(&backend.url, "content = 'summary'");
    let shop = Repository::new(&sandbox, "shop", now() / 1_000_000_000 - 3 * DAY);
    capture(&sandbox, &shop, "kept");
    shop.commit("Keep");
    capture(&sandbox, &shop, "dropped");
    shop.run("git clean -fq");
    capture(&sandbox, &shop, "open");
    let exported = || {
        sandbox.finish();
        let records = backend.records();
        let mut fates = of_type(&records, "CodeFate");
        fates.sort_by_key(|it| (text(it, "session_id"), text(it, "fate")));
        table(
            &fates,
            &["session_id", "project", "fate", "earlier_fate", "fate_lines", "landed_lines"],
        )
    };
    let mut expected = json!([
        ["dropped", "shop", "discarded", null, 10, 0],
        ["kept", "shop", "landed", null, 10, 10]
    ]);
    assert_eq!([exported(), exported()], [expected.clone(), expected.clone()]);

    shop.run("git revert --no-edit HEAD");
    expected.as_array_mut().unwrap().push(json!(["kept", "shop", "reverted", "landed", 10, 0]));
    assert_eq!(exported(), expected);
    assert!(!contains(&backend.all_bytes(), "edit_hashes"));
    assert_eq!(sessions(&sandbox, &["--since", "1d"]), [] as [Value; 0]);
    assert_eq!(sandbox.logs_account()["pending"], 0);
}

#[test]
fn an_import_gives_its_lines_to_a_session_that_was_captured_without_them() {
    let sandbox = Sandbox::new(PRICED);
    let shop = Repository::new(&sandbox, "shop", START);
    capture(&sandbox, &shop, "old");
    sandbox.finish();
    sandbox.store().execute_batch("DELETE FROM edits; DELETE FROM folders").unwrap();
    assert_eq!(code_of(&sandbox, "old")["doubt"], "edits_not_known");

    shop.clock.update(|second| second - 5);
    work(&sandbox, &shop, "old");
    shop.commit("Keep");
    assert_eq!(fates(&sandbox), json!({"old": "landed 1.0"}));
    assert_eq!(closings(&sandbox.events()).len(), 1);
}
