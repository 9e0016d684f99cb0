//! How soon `search` prints its first line, and how long it takes in all.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::import::user_with_history;
use crate::support::Sandbox;
use crate::{median_millis, millis, percentile};

const RUNS: usize = 5;
/// A word that is nowhere has every file scanned, and one of JSON's keys has every file read.
const WORDS: [&str; 4] = ["test", "README.md", "pangolin-quokka", "parentUuid"];

fn first_line_and_all(user: &Sandbox, word: &str) -> [f64; 2] {
    let mut first = 0.0;
    let all = millis(|| {
        let mut search = user.command(&["search", word]).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(search.stdout.take().unwrap()).lines();
        first = millis(|| assert!(lines.next().is_some()));
        lines.for_each(drop);
        assert!(search.wait().unwrap().success());
    });
    [first, all]
}

pub fn first_hits() {
    let user = user_with_history();
    let megabytes = user.import()["bytes"].as_f64().unwrap() / 1e6;
    let grep = || {
        let mut grep = user.as_user("grep");
        grep.args(["-rliF", WORDS[2]]).args(["claude", "codex"].map(|agent| user.path(agent)));
        assert!(grep.output().unwrap().stdout.is_empty());
    };
    println!("  grep over {megabytes:.0} MB: {:.0} ms", median_millis(RUNS, grep));
    for word in WORDS {
        let runs = Vec::from_iter((0..RUNS).map(|_| first_line_and_all(&user, word)));
        let [first, all] =
            [0, 1].map(|it| percentile(runs.iter().map(|run| run[it]).collect(), 50));
        println!("  {word}: the first line after {first:.0} ms, all after {all:.0} ms");
    }
}
