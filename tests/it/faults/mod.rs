//! Faults of the disk, the daemon and its program, one at a time. `storm` has them all at once.

mod storm;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit};

use crate::support::*;

/// With a limit of zero, every write of the daemon's that would grow a file fails, as on a full
/// disk.
fn limit_file_size(pid: i32, bytes: Option<u64>) {
    let limit = Rlimit { current: bytes, maximum: None };
    let _ = rustix::process::prlimit(Pid::from_raw(pid), Resource::Fsize, limit);
}

/// Another process writes the file: one that we had open for writing could not be run.
fn install(sandbox: &Sandbox, source: &str, name: &str) -> PathBuf {
    let script =
        format!("mkdir -p ../bin && install {source} ../bin/next && mv ../bin/next ../bin/{name}");
    assert!(sandbox.as_user("sh").args(["-c", &script]).status().unwrap().success());
    sandbox.path(&format!("bin/{name}"))
}

fn own_copy(sandbox: &Sandbox) -> PathBuf {
    install(sandbox, BINARY, "hooktel")
}

/// A copy of the program that takes itself for a later release, whose major version is `major`.
fn newer_release(sandbox: &Sandbox, major: u8) -> PathBuf {
    let mut bytes = std::fs::read(BINARY).unwrap();
    let versions: Vec<usize> =
        memchr::memmem::find_iter(&bytes, env!("CARGO_PKG_VERSION")).collect();
    for at in versions {
        bytes[at] = b'0' + major;
    }
    let draft = sandbox.write("newer", bytes);
    install(sandbox, draft.to_str().unwrap(), &format!("hooktel-{major}"))
}

#[test]
fn while_the_store_cannot_grow_events_wait_and_health_says_why() {
    let sandbox = Sandbox::new("");
    let (url, token) = sandbox.serve();
    let pid = sandbox.daemon_pid().unwrap();
    limit_file_size(pid, Some(0));
    sandbox.hook(&bash("Note", "kept", "ls"));
    eventually("health fails", || http(&format!("{url}/health"), &[], None).status == 503);
    assert_eq!(
        http(
            &format!("{url}/events?token={token}"),
            &[],
            Some(bash("Note", "refused", "ls").to_string().into())
        )
        .status,
        503
    );
    assert!(sandbox.run(&["doctor"]).out().contains("delivery_failed_hidden"));
    limit_file_size(pid, None);
    eventually("it recovers by itself", || sandbox.status()["payloads"]["stored"] == 1);
    assert_eq!(
        (http(&format!("{url}/health"), &[], None).status, sandbox.daemon_pid()),
        (200, Some(pid))
    );
}

#[test]
fn a_hook_that_cannot_write_still_exits_zero() {
    let sandbox = Sandbox::new("");
    let ran = feed(
        sandbox.as_user("sh").args(["-c", &format!("ulimit -f 1; exec {BINARY} hook")]),
        bash("Note", "big", &"x".repeat(100_000)).to_string().as_bytes(),
    );
    assert_eq!(
        (ran.ok().all(), &sandbox.status()["payloads"]["turned_away"]),
        (String::new(), &json!(1))
    );
}

#[test]
fn a_replaced_binary_takes_over() {
    let mut sandbox = Sandbox::new("");
    sandbox.program = own_copy(&sandbox);
    sandbox.flush();
    own_copy(&sandbox);
    sandbox.hook(&bash("Note", "c1", "ls"));
    let running = || std::fs::read_link(format!("/proc/{}/exe", sandbox.daemon_pid()?)).ok();
    eventually("the daemon runs the new file", || running().as_ref() == Some(&sandbox.program));
    assert_eq!(sandbox.events().len(), 1);
}

#[test]
fn a_newer_release_at_another_path_takes_over_and_an_older_one_does_not() {
    let sandbox = Sandbox::new("");
    sandbox.flush();
    let newer = newer_release(&sandbox, 9);
    let version = || text(&sandbox.status()["daemon"], "version").to_owned();
    feed(sandbox.as_user(&newer).arg("hook"), bash("Note", "newer", "ls").to_string().as_bytes())
        .ok();
    eventually("the newer one runs", || version().starts_with("9."));
    sandbox.hook(&bash("Note", "older", "ls"));
    eventually("both are stored", || sandbox.status()["records"]["kept"] == 2);
    assert!(version().starts_with("9."));
}

#[test]
fn an_event_that_comes_as_an_idle_daemon_leaves_is_stored_with_no_further_help() {
    let sandbox = Sandbox::new("idle_timeout = '60ms'");
    let mut random = fastrand::Rng::with_seed(3);
    let mut sent = 0;
    for _ in 0..20 {
        // The second event of each pair comes at about the time when the daemon gives up.
        for pause in [random.u64(40..220), 0] {
            sandbox.hook(&bash("Note", &sent.to_string(), "ls"));
            sent += 1;
            std::thread::sleep(Duration::from_millis(pause));
        }
        // `status` starts no daemon.
        eventually("both are stored", || sandbox.status()["records"]["kept"] == sent);
        eventually("the daemon leaves", || sandbox.daemon_pid().is_none());
    }
    let ids: BTreeSet<String> =
        sandbox.events().iter().map(|it| text(it, "tool_use_id").into()).collect();
    assert_eq!(ids.len(), sent);
}
