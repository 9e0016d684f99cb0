//! How long it takes to tell the fates of 300 sessions, in a repository of 100,000 commits of which
//! 1,000 are from their time.

use std::fmt::Write;

use serde_json::json;

use crate::support::feed;
use crate::support::repository::{Repository, code};
use crate::support::transcript::{PRICED, Transcript};
use crate::{median_millis, millis, sandbox};

const START: usize = 1_772_445_600;
const OLD_COMMITS: usize = 99_000;
const COMMITS: usize = 1_000;
const SESSIONS: usize = 300;
const FILES: usize = 200;
const BLOCKS_PER_SESSION: usize = 20;
const RUNS: usize = 9;

fn file_of(number: usize) -> String {
    format!("part{}/file{}.py", number % 10, number % FILES)
}

fn lines_of(number: usize) -> String {
    (0..BLOCKS_PER_SESSION).map(|block| code(&format!("topic{number}x{block}"))).collect()
}

/// The input of `git fast-import`. Each recent commit adds 200 lines to a file.
fn history() -> String {
    let mut script = String::new();
    let mut commit = |second: usize, path: &str, text: &str| {
        let head =
            format!("commit refs/heads/main\ncommitter T <t@example.com> {second} +0000\ndata 0");
        writeln!(script, "{head}\nM 644 inline {path}\ndata {}\n{text}", text.len()).unwrap();
    };
    for number in 0..OLD_COMMITS {
        commit(START - (OLD_COMMITS - number) * 600, "old.py", &format!("version = {number}\n"));
    }
    let mut files = vec![String::new(); FILES];
    for number in 0..COMMITS {
        files[number % FILES] += &lines_of(number);
        commit(START + number * 600 + 300, &file_of(number), &files[number % FILES]);
    }
    script
}

pub fn first_and_again() {
    let user = sandbox(PRICED);
    let shop = Repository::at(&user, "shop", 0);
    shop.run("git init -q -b main");
    let git = |arguments: &[&str], input: &str| {
        let mut git = user.as_user("git");
        feed(git.current_dir(&shop.folder).args(arguments), input.as_bytes()).ok();
    };
    git(&["fast-import", "--quiet"], &history());
    git(&["reset", "--hard"], "");
    for number in (0..COMMITS).step_by(COMMITS / SESSIONS).take(SESSIONS) {
        let start = jiff::Timestamp::from_second((START + number * 600) as i64).unwrap();
        let mut session = Transcript::new(&format!("session-{number}"), &start.to_string());
        session.folder = shop.folder.display().to_string();
        // Every tenth session's lines are nowhere.
        let lines = lines_of(if number % 10 == 0 { number + COMMITS } else { number });
        let path = shop.folder.join(file_of(number));
        let edit = json!({"file_path": path, "old_string": "", "new_string": lines});
        session
            .prompt("Add it.")
            .call([1000, 0], "Edit", edit, "Done.")
            .answer([1000, 0])
            .save(&user);
    }
    user.import();

    let since = format!("--since={START}");
    let log = median_millis(3, || git(&["log", "-p", &since], ""));
    let report = |by: &str| user.run(&["report", "--by", by, "--json"]).ok().json();
    let first = millis(|| assert_eq!(report("fate")["rows"][0]["calls"], SESSIONS * 9 / 10));
    let [again, plain] = ["fate", "model"].map(|by| median_millis(RUNS, || drop(report(by))));
    let after_commit = median_millis(RUNS, || {
        shop.clock.set((START + COMMITS * 600) as i64);
        shop.run("date +%N >> old.py; git commit -qam More");
        report("fate");
    });
    println!("  git log -p over the period: {log:.0} ms; a report by model: {plain:.0} ms");
    println!(
        "  a report by fate: {first:.0} ms at first ({:.2} times git), {again:.0} ms again",
        first / log
    );
    println!("  a commit and that report: {after_commit:.0} ms");
}
