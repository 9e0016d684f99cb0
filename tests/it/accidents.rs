//! What months of use do to an installation's files and its daemon.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::backend::Backend;
use crate::support::*;

#[test]
fn a_daemon_whose_files_are_deleted_loses_nothing_that_comes_later() {
    for deleted in ["state", "state/store.db", "state/store.db*", "state/daemon.lock"] {
        let backend = Backend::start();
        let sandbox = Sandbox::exporting(&backend.url, "signals = ['logs']");
        sandbox.hook(&bash("Note", "before", "ls"));
        sandbox.flush();
        let old = sandbox.daemon_pid().unwrap();
        // The daemon can add a file to a folder while that is being emptied.
        eventually("the files are deleted", || {
            let script = format!("rm -r ../home/{deleted}");
            sandbox.as_user("sh").args(["-c", &script]).status().unwrap().success()
        });
        if !deleted.contains("store.db") {
            // A process that has ended is a zombie until it is reaped.
            eventually("the old daemon leaves", || {
                let ps =
                    sandbox.as_user("ps").args(["-o", "stat=", "-p", &old.to_string()]).output();
                matches!(ps.unwrap().stdout.trim_ascii(), [] | [b'Z', ..])
            });
        }
        sandbox.hook(&bash("Note", "after", "ls"));
        sandbox.flush();
        assert_eq!(sandbox.events().last().unwrap()["tool_use_id"], "after", "{deleted}");
        assert_eq!(
            backend.records().iter().map(|it| text(it, "tool_use_id")).collect::<Vec<_>>(),
            ["before", "after"]
        );
    }
}

#[test]
fn a_corrupt_store_is_set_aside_and_capture_goes_on() {
    for damaged_from in [0, 16_384] {
        let backend = Backend::start();
        let sandbox = Sandbox::exporting(&backend.url, "signals = ['logs']");
        sandbox.hook(&bash("Note", "before", "ls"));
        sandbox.flush();
        sandbox.run(&["stop"]).ok();
        rusqlite::Connection::open(sandbox.path("home/state/store.db"))
            .unwrap()
            .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
            .unwrap();
        let mut bytes = std::fs::read(sandbox.path("home/state/store.db")).unwrap();
        bytes[damaged_from..].fill(0x55);
        sandbox.write("home/state/store.db", &bytes);
        sandbox.hook(&bash("Note", "after", "ls"));
        sandbox.flush();
        assert_eq!(
            backend.records().iter().map(|it| text(it, "tool_use_id")).collect::<Vec<_>>(),
            ["before", "after"]
        );
        let kept =
            std::fs::read(sandbox.status()["store"]["set_aside"][0].as_str().unwrap()).unwrap();
        assert!(kept[damaged_from..] == bytes[damaged_from..], "the damaged file is kept");
    }
}

#[test]
fn a_store_from_a_newer_version_is_refused_untouched() {
    let sandbox = Sandbox::new("");
    let path = sandbox.write("home/state/store.db", "");
    rusqlite::Connection::open(&path)
        .unwrap()
        .execute_batch("CREATE TABLE future (x); PRAGMA user_version = 99")
        .unwrap();
    let before = std::fs::read(&path).unwrap();
    sandbox.hook(&bash("Note", "c1", "ls"));
    for command in ["events", "status", "flush"] {
        let ran = sandbox.run(&[command]);
        assert!(ran.code() == 1 && ran.all().contains("newer hooktel"), "{}", ran.all());
    }
    assert_eq!(
        (std::fs::read(&path).unwrap(), sandbox.read_bytes("home/state/spool/open").is_empty()),
        (before, false)
    );
}

#[test]
fn an_emptied_store_is_set_aside_with_its_log() {
    let sandbox = Sandbox::new("");
    sandbox.write("home/state/store.db", "");
    sandbox.write("home/state/store.db-wal", "the newest events");
    sandbox.hook(&bash("Note", "after", "ls"));
    assert_eq!(sandbox.events().len(), 1);
    let log = format!("{}-wal", sandbox.status()["store"]["set_aside"][0].as_str().unwrap());
    assert_eq!(std::fs::read_to_string(log).unwrap(), "the newest events");
}

#[test]
fn a_stopped_store_is_whole_in_one_file_and_survives_a_plain_restore() {
    let (old, new) = (Sandbox::new(""), Sandbox::new(""));
    old.hook(&bash("Note", "before", "ls"));
    old.flush();
    old.run(&["stop"]).ok();
    new.write("home/state/store.db", std::fs::read(old.path("home/state/store.db")).unwrap());
    new.write("home/state/doorbell", "");
    new.hook(&bash("Note", "after", "ls"));
    eventually("the hook starts a daemon", || new.status()["records"]["kept"] == 2);
}

#[test]
fn a_config_that_is_lost_by_accident_is_broken_and_a_deleted_one_is_the_defaults() {
    let sandbox = Sandbox::new("[redact]\npatterns = ['ACME-\\w+']");
    let path = sandbox.path("home/config.toml");
    sandbox.flush();
    let holds_out = |cause: &str| {
        sandbox.hook(&bash("PreToolUse", cause, "echo ACME-123"));
        assert_eq!(sandbox.events().last().unwrap()["summary"], "echo [REDACTED]");
        assert!(text(&sandbox.status(), "config_error").contains(cause));
        assert!(!sandbox.run(&["status"]).out().contains("nothing leaves"));
    };
    sandbox.write("home/config.toml", "");
    holds_out("has become empty");
    std::os::unix::fs::symlink("unmounted/config.toml", sandbox.path("home/link")).unwrap();
    std::fs::rename(sandbox.path("home/link"), &path).unwrap();
    holds_out("links to a file");
    sandbox.run(&["stop"]).ok();
    std::fs::remove_file(path).unwrap();
    assert_eq!(sandbox.status()["config_error"], Value::Null);
}

#[test]
fn a_daemon_does_not_keep_the_limits_of_the_hook_that_started_it() {
    for limit in ["-S -f 20", "-f 20"] {
        let sandbox = Sandbox::new("");
        let mut limited = sandbox.as_user("sh");
        limited.args(["-c", &format!("ulimit {limit}; exec {BINARY} hook")]);
        feed(&mut limited, bash("Note", "first", "ls").to_string().as_bytes()).ok();
        // `status` is the probe, since it is the one command that starts no daemon.
        eventually("it is stored", || {
            // Only a limit that cannot be lifted needs another hook, which starts another daemon.
            if limit == "-f 20" {
                sandbox.hook(&bash("Note", "later", "ls"));
            }
            sandbox.status()["records"]["kept"] != 0
        });
        assert_eq!(sandbox.events()[0]["tool_use_id"], "first");
    }
}

#[test]
fn a_frozen_daemon_is_named_and_not_called_absent() {
    let sandbox = Sandbox::new("");
    sandbox.flush();
    let pid = sandbox.signal_daemon(Signal::STOP).unwrap();
    let status = sandbox.run(&["status"]);
    kill_process(Pid::from_raw(pid).unwrap(), Signal::CONT).unwrap();
    assert!(
        status.code() == 1 && status.out().contains(&format!("(process {pid}) does not")),
        "{}",
        status.all()
    );
}

#[test]
#[cfg(target_os = "linux")]
fn counting_a_refusal_takes_no_room_on_the_disk() {
    use std::os::unix::fs::MetadataExt;

    let sandbox = Sandbox::new("");
    sandbox.flush();
    sandbox.run(&["stop"]).ok();
    let refused = sandbox.path("home/state/spool.refused");
    assert!(refused.exists());
    sandbox.write("home/state/spool.tally", vec![0; 1 << 18]);
    sandbox.hook(&bash("Note", "c1", "ls"));
    assert_eq!(refused.metadata().map(|file| (file.len(), file.blocks())).unwrap(), (1, 0));
}

#[test]
fn what_a_clock_in_the_future_left_is_stored_and_is_not_the_last_session() {
    let (sandbox, tomorrow) = (Sandbox::new(""), now() + 86_400_000_000_000);
    sandbox.write(&format!("home/state/spool/{tomorrow:016x}{:016x}.part", u64::MAX), "");
    sandbox.spool("claude-code", tomorrow, &payload("Stop", json!({"session_id": "ahead"})));
    sandbox.finish();
    sandbox.hook(&bash("PreToolUse", "c1", "ls"));
    assert_eq!(of_type(&sandbox.events(), "Unparsed").len(), 1);
    assert_eq!(sandbox.run(&["report", "--session", "last", "--json"]).json()["session_id"], "s1");
}
