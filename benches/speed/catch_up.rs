//! How long questions take that first look for new history, and find none.

use crate::import::{time_peer, user_with_history};
use crate::support::transcript::Transcript;
use crate::support::*;
use crate::{millis, percentile, sandbox};

const RUNS: usize = 11;
const MANY_FILES: usize = 50_000;
const QUESTIONS: [&[&str]; 7] = [
    &[],
    &["report", "--by", "day"],
    &["sessions"],
    &["show", "last"],
    &["search", "timeout"],
    &["report"],
    &["findings", "--since", "10y"],
];

fn user_with_many_files() -> Sandbox {
    let user = sandbox("");
    let mut start = Transcript::new("", "2026-01-01T00:00:00Z");
    for number in 0..MANY_FILES {
        let id = format!("{number:036}");
        let time = start.pause(600).prompt("").rows.pop().unwrap()["timestamp"].take();
        let mut session = Transcript::new(&id, time.as_str().unwrap());
        session.prompt("Tidy the menu.").answer([number as i64, 0]);
        user.write_rows(&format!("claude/projects/p{}/{id}.jsonl", number % 200), &session.rows);
    }
    user
}

fn time_questions(user: &Sandbox) {
    user.configure("[import]");
    user.run(&[]).ok();
    // The daemon indexes the new records and takes a first look itself, which is no part of a question.
    std::thread::sleep(std::time::Duration::from_secs(5));
    let peers = Vec::from_iter((0..RUNS).filter_map(|_| time_peer(user)));
    let peers = (!peers.is_empty()).then(|| percentile(peers, 50));
    peers.iter().for_each(|peers| println!("    the peer: {peers:.0} ms"));
    for question in QUESTIONS {
        let runs = (0..RUNS).map(|_| millis(|| drop(user.run(question).ok())));
        let median = percentile(runs.collect(), 50);
        let ratio = peers.map(|peers| format!(", {:.2} x the peer's", median / peers));
        println!("    hooktel {}: {median:.0} ms{}", question.join(" "), ratio.unwrap_or_default());
    }
}

pub fn nothing_new() {
    println!("  a history");
    time_questions(&user_with_history());
    println!("  {MANY_FILES} files");
    time_questions(&user_with_many_files());
}
