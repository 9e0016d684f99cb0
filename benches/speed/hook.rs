//! What an agent, and the machine around it, pay.

use std::process::{Command, Stdio};
use std::time::Duration;

use crate::support::backend::{Backend, Behaviour};
use crate::support::*;
use crate::{baseline, exporter, median_millis, memory, millis, percentile, sandbox, sink};

/// Runs a command and `cat` in turn, each on its own payload of about `size` bytes, and gives both
/// series of times.
fn against_cat(sandbox: &Sandbox, mut command: Command, size: usize, runs: usize) -> [Vec<f64>; 2] {
    let (mut cat, mut times) = (sandbox.as_user("/bin/cat"), [Vec::new(), Vec::new()]);
    for _ in 0..runs {
        let mut payload = bash("PostToolUse", &now().to_string(), "git status");
        payload["tool_response"] = "x".repeat(size - 200).into();
        let file = sandbox.write("payload.json", payload.to_string());
        for (command, times) in [&mut command, &mut cat].into_iter().zip(&mut times) {
            command.stdin(std::fs::File::open(&file).unwrap()).stdout(Stdio::null());
            times.push(millis(|| assert!(command.status().unwrap().success())));
        }
    }
    times
}

pub fn report(label: &str, sandbox: &Sandbox, command: Command, size: usize, runs: usize) {
    let times = against_cat(sandbox, command, size, runs);
    let [[median, base], [tail, base_tail]] =
        [50, 99].map(|percent| times.clone().map(|series| percentile(series, percent)));
    println!(
        "  {label}: median {median:.2} ms, {:.2} x cat ({base:.2} ms); p99 {tail:.2} ms (cat {base_tail:.2} ms)",
        median / base
    );
}

pub fn cost() {
    let hanging = Backend::start();
    hanging.always(Behaviour::AcknowledgeAfter(Duration::from_secs(3600)));
    for (label, url, size, runs) in [
        ("2 KB, backend up", sink(), 2048, 2000),
        ("2 KB, backend down", "http://127.0.0.1:9".to_owned(), 2048, 2000),
        ("2 KB, backend hanging", hanging.url.clone(), 2048, 2000),
        ("4 MB, backend up", sink(), 4 << 20, 100),
    ] {
        let sandbox = sandbox(&exporter(&url));
        sandbox.serve();
        report(label, &sandbox, sandbox.command(&["hook"]), size, runs);
        assert_eq!(closings(&sandbox.events()).len(), runs);
    }
    if let Some(baseline) = baseline(&exporter(&sink())) {
        baseline.flush();
        report("2 KB, the baseline", &baseline, baseline.command(&["hook"]), 2048, 2000);
    }
    match std::env::var("HOOKTEL_PEER").ok().and_then(|command| shlex::split(&command)) {
        Some(words) => {
            let sandbox = sandbox("");
            let mut peer = sandbox.as_user(&words[0]);
            peer.args(&words[1..]);
            report("2 KB, the peer", &sandbox, peer, 2048, 50);
        }
        None => println!("  no peer was timed: HOOKTEL_PEER is not set"),
    }
}

/// A redraw whose limits have not changed, in turn with `cat` and with a hook.
pub fn status_line(sandbox: &Sandbox) {
    let window = json!({"used_percentage": 42, "resets_at": now() / 1_000_000_000 + 3600});
    let limits = json!({"rate_limits": {"five_hour": window, "seven_day": window}});
    let input = sandbox.write("status.json", payload("Notification", limits).to_string());
    let mut commands =
        [sandbox.command(&["statusline"]), sandbox.as_user("/bin/cat"), sandbox.command(&["hook"])];
    let mut times = [Vec::new(), Vec::new(), Vec::new()];
    for _ in 0..500 {
        for (command, times) in commands.iter_mut().zip(&mut times) {
            command.stdin(std::fs::File::open(&input).unwrap()).stdout(Stdio::null());
            times.push(millis(|| assert!(command.status().unwrap().success())));
        }
    }
    let [own, cat, hook] = times.map(|series| percentile(series, 50));
    println!(
        "  the status line: median {own:.2} ms, {:.2} x cat ({cat:.2} ms), {:.2} x a hook",
        own / cat,
        own / hook
    );
}

pub fn idle_and_latency() {
    let backend = Backend::start();
    let sandbox = sandbox(&exporter(&backend.url));
    sandbox.serve();
    let delays = (1..=100).map(|number| {
        let sent = now();
        sandbox.hook(&bash("PreToolUse", &number.to_string(), "git status"));
        eventually("it arrives", || backend.received().loki.entries.len() == number);
        std::thread::sleep(Duration::from_millis(50));
        (backend
            .received()
            .requests
            .iter()
            .find(|(at, _, body)| *at > sent && contains(body, "PreToolUse"))
            .unwrap()
            .0
            - sent) as f64
            / 1e6
    });
    let delays: Vec<f64> = delays.collect();
    let direct = median_millis(100, || {
        _ = http(
            &format!("{}/otlp/v1/logs", backend.url),
            &[("content-type", "application/json")],
            Some(b"{}".to_vec()),
        )
    });
    println!(
        "  hook to backend: median {:.0} ms, worst {:.0} ms; a bare POST takes {direct:.2} ms",
        percentile(delays.clone(), 50),
        percentile(delays, 100)
    );
    sandbox.finish();
    // By then the daemon has looked for findings and given back memory.
    std::thread::sleep(Duration::from_secs(80));
    let tasks = format!("/proc/{}/task", sandbox.daemon_pid().unwrap());
    let on_cpu = |task: std::io::Result<std::fs::DirEntry>| {
        std::fs::read_to_string(task.ok()?.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<i64>()
            .ok()
    };
    let cpu = || std::fs::read_dir(&tasks).unwrap().filter_map(on_cpu).sum::<i64>();
    std::thread::sleep(Duration::from_secs(1));
    let before = cpu();
    std::thread::sleep(Duration::from_secs(20));
    let [resident, own] = ["VmRSS", "RssAnon"].map(|name| memory(&sandbox, name));
    println!(
        "  idle: {} ns of CPU in 20 s; {resident:.1} MiB resident, {own:.1} of it not from files",
        cpu() - before
    );
}

pub fn doctor() {
    let (backend, sandbox) = (Backend::start(), sandbox(""));
    sandbox.run(&["init", "--agent", "claude-code", "--loki", &backend.url]).ok();
    let [doctor, status] =
        ["doctor", "status"].map(|command| median_millis(20, || _ = sandbox.run(&[command]).ok()));
    println!("  healthy, with read-back from Loki: {doctor:.0} ms; `status` takes {status:.0} ms");
}
