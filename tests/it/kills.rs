//! Kills the daemon before each single change that it makes to its files, one run for each.
#![cfg(target_os = "linux")]

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::*;

fn build_killer(folder: &Path) -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/support/kill_at_step.c");
    let library = folder.join("kill_at_step.so");
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source).arg("-ldl");
    assert!(compile.status().unwrap().success());
    library
}

/// Runs a daemon until it is killed or has stored the spool. Says whether it was killed.
fn is_killed_at(sandbox: &Sandbox, killer: &Path, step: usize) -> bool {
    let mut serve = sandbox.command(&["serve"]);
    serve.env("LD_PRELOAD", killer).env("KILL_AT_STEP", step.to_string());
    let mut daemon = serve.stderr(Stdio::null()).spawn().unwrap();
    let is_drained = || {
        let mut files = std::fs::read_dir(sandbox.path("home/state/spool")).unwrap();
        files.all(|file| file.unwrap().metadata().is_ok_and(|file| file.len() == 0))
    };
    eventually("it dies or stores", || daemon.try_wait().unwrap().is_some() || is_drained());
    let killed = daemon.try_wait().unwrap().is_some();
    daemon.kill().unwrap();
    daemon.wait().unwrap();
    killed
}

/// `prepare` lays out a home, and `check` judges it once the next daemon has run.
fn kill_at_every_step(prepare: impl Fn(&Sandbox), check: impl Fn(&Sandbox)) {
    let folder = tempfile::tempdir().unwrap();
    let killer = build_killer(folder.path());
    for step in 1.. {
        let sandbox = Sandbox::new("");
        prepare(&sandbox);
        sandbox.spool("claude-code", now(), &bash("Note", "waiting", "ls"));
        if !is_killed_at(&sandbox, &killer, step) {
            assert!(step > 20, "only {step} steps were counted");
            return;
        }
        println!("killed at step {step}");
        sandbox.flush();
        let records = sandbox.events();
        assert_eq!(
            records.iter().map(|it| text(it, "tool_use_id")).collect::<Vec<_>>(),
            ["waiting"]
        );
        check(&sandbox);
    }
}

#[test]
fn a_daemon_killed_while_it_creates_and_migrates_the_store_is_followed_by_one_that_works() {
    kill_at_every_step(
        |_| {},
        |sandbox| assert_eq!(sandbox.status()["store"]["set_aside"], json!([])),
    );
}

#[test]
fn a_daemon_killed_while_it_sets_a_store_aside_leaves_it_beside_its_log() {
    let prepare = |sandbox: &Sandbox| {
        sandbox.write("home/state/store.db", "");
        sandbox.write("home/state/store.db-wal", "the newest events");
    };
    kill_at_every_step(prepare, |sandbox| {
        let set_aside = sandbox.status()["store"]["set_aside"].take();
        assert_eq!(set_aside.as_array().unwrap().len(), 1);
        let log = format!("{}-wal", set_aside[0].as_str().unwrap());
        assert_eq!(std::fs::read_to_string(log).unwrap(), "the newest events");
    });
}

#[test]
fn a_daemon_killed_while_it_migrates_format_1_loses_no_record() {
    let folder = tempfile::tempdir().unwrap();
    let killer = build_killer(folder.path());
    let stored = include_str!("../data/format-1/records.jsonl");
    // Most steps write one more page, so a sample of them meets every stage.
    for step in (1..).step_by(11) {
        let sandbox = Sandbox::new("[store]\nmax_age = '100years'");
        sandbox.write("home/state/store.db", include_bytes!("../data/format-1/store.db"));
        sandbox.spool("claude-code", now(), &bash("Note", "waiting", "ls"));
        let was_killed = is_killed_at(&sandbox, &killer, step);
        sandbox.finish();
        let records = sandbox.events();
        for line in stored.lines() {
            assert!(records.contains(&serde_json::from_str(line).unwrap()), "step {step}: {line}");
        }
        assert_eq!(
            (closings(&records).len(), of_type(&records, "Note").len()),
            (3, 1),
            "step {step}"
        );
        if !was_killed {
            assert!(step > 50, "only {step} steps were counted");
            return;
        }
    }
}
