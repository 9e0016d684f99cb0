//! How fast `import` reads a history: the first time, with nothing new, and after one file grew.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::history::files_under;
use crate::support::*;
use crate::workload::{PACE, Workload};
use crate::{baseline, memory, millis, percentile, sandbox};

const EVENTS: i64 = 100_000;
const RUNS: usize = 5;
const CASES: [&str; 3] = ["the first time", "nothing new", "one file grown"];

/// A user who has a history, which is a copy of a real one if such was named.
pub fn user_with_history() -> Sandbox {
    let user = sandbox("");
    if let Some(home) = std::env::var_os("HOOKTEL_IMPORT_HOME") {
        let mut copy = Command::new("cp");
        copy.arg("-a").arg(Path::new(&home).join(".")).arg(user.root.path());
        assert!(copy.status().unwrap().success());
        for agent in ["claude", "codex"] {
            let _ = std::fs::rename(user.path(&format!(".{agent}")), user.path(agent));
            std::fs::create_dir_all(user.path(agent)).unwrap();
        }
    } else {
        println!("  the history is made up: HOOKTEL_IMPORT_HOME is not set");
        let mut workload = Workload::new(4, user.root.path());
        let start = now() - EVENTS * PACE;
        for number in 0..EVENTS {
            workload.next(start + number * PACE);
        }
    }
    rustix::fs::sync();
    user
}

fn largest_transcript(user: &Sandbox) -> PathBuf {
    let mut files = files_under(user.root.path());
    files.retain(|file| file.extension().is_some_and(|extension| extension == "jsonl"));
    files.into_iter().max_by_key(|file| file.metadata().unwrap().len()).unwrap()
}

fn repeat_last_row(transcript: &Path) {
    let text = std::fs::read_to_string(transcript).unwrap();
    let mut file = std::fs::File::options().append(true).open(transcript).unwrap();
    writeln!(file, "{}", text.lines().last().unwrap()).unwrap();
}

/// One run of a program, with what it said that it did.
struct Timed {
    millis: f64,
    summary: Value,
    daemons_peak: f64,
}

/// Times each of the cases, beginning with an empty store.
fn time_cases(user: &Sandbox, store: &Sandbox) -> [Timed; 3] {
    let time = || {
        let mut import = user.as_user(&store.program);
        import.args(["import", "--json"]).env("HOOKTEL_HOME", store.path("home"));
        let mut summary = Value::Null;
        let millis = millis(|| summary = Ran(import.output().unwrap()).ok().json());
        Timed { millis, summary, daemons_peak: memory(store, "VmHWM") }
    };
    let first = time();
    // The daemon indexes the new records when it is quiet, which is no part of the next import.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let unchanged = time();
    repeat_last_row(&largest_transcript(user));
    [first, unchanged, time()]
}

pub fn time_peer(user: &Sandbox) -> Option<f64> {
    let words = shlex::split(&std::env::var("HOOKTEL_IMPORT_PEER").ok()?)?;
    let mut peer = user.as_user(&words[0]);
    peer.args(&words[1..]).stdout(Stdio::null()).stderr(Stdio::null());
    Some(millis(|| assert!(peer.status().unwrap().success())))
}

fn report(name: &str, runs: &[[Timed; 3]], peers: Option<f64>) {
    let Some(last) = runs.last() else { return };
    println!("  {name}, with its daemon's peak at {:.0} MiB", last[0].daemons_peak);
    for (place, case) in CASES.iter().enumerate() {
        let median = percentile(runs.iter().map(|run| run[place].millis).collect(), 50);
        let ratio = peers.map(|peers| format!(", {:.2} x the peer's", median / peers));
        let summary = &last[place].summary;
        println!(
            "    {case}: {median:.0} ms{}; {} files of {:.0} MB into {} records",
            ratio.unwrap_or_default(),
            summary["files"],
            summary["bytes"].as_f64().unwrap() / 1e6,
            summary["records_added"],
        );
    }
}

pub fn history() {
    let user = user_with_history();
    let (mut own, mut earlier, mut peers) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..RUNS {
        own.push(time_cases(&user, &sandbox("")));
        earlier.extend(baseline("").map(|store| time_cases(&user, &store)));
        peers.extend(time_peer(&user));
    }
    let peers = (!peers.is_empty()).then(|| percentile(peers, 50));
    match peers {
        Some(peers) => println!("  the peer: {peers:.0} ms"),
        None => println!("  no peer was timed: HOOKTEL_IMPORT_PEER is not set"),
    }
    report("hooktel", &own, peers);
    report("the baseline", &earlier, peers);
}
