use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_hooktel");
/// A test that counts what an import adds must be the only one to import.
pub const NO_IMPORT: &str = "[import]\nauto = false\n";

/// A throw-away user: a home, the agents' folders, a project, and no daemon once it is dropped.
pub struct Sandbox {
    pub root: tempfile::TempDir,
    pub program: PathBuf,
}

pub struct Ran(pub Output);

impl Ran {
    pub fn code(&self) -> i32 {
        self.0.status.code().unwrap_or(-1)
    }

    pub fn out(&self) -> String {
        String::from_utf8(self.0.stdout.clone()).unwrap()
    }

    pub fn all(&self) -> String {
        self.out() + &String::from_utf8_lossy(&self.0.stderr)
    }

    #[track_caller]
    pub fn ok(self) -> Ran {
        assert_eq!(self.code(), 0, "{}", self.all());
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out()).unwrap_or_else(|_| panic!("not JSON: {}", self.all()))
    }

    pub fn lines(&self) -> Vec<Value> {
        self.out().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

pub fn feed(command: &mut Command, input: &[u8]) -> Ran {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        Ran(child.wait_with_output().unwrap())
    })
}

impl Sandbox {
    pub fn new(config: &str) -> Sandbox {
        let sandbox = Sandbox { root: tempfile::tempdir().unwrap(), program: BINARY.into() };
        std::fs::create_dir_all(sandbox.path("project/.git/objects")).unwrap();
        sandbox.configure(config);
        sandbox
    }

    /// The config of an exporter called `main`, with `more` lines in its table.
    pub fn exporting(url: &str, more: &str) -> Sandbox {
        Sandbox::new(&format!("[export.main]\nendpoint = '{url}/otlp'\n{more}"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        path
    }

    pub fn write_program(&self, name: &str, script: &str) {
        let path = self.write(name, format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub fn store(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("home/state/store.db")).unwrap()
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn read_bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn configure(&self, config: &str) {
        let listen = if config.contains("listen =") { "" } else { "listen = '127.0.0.1:0'\n" };
        let import = if config.contains("[import]") { "" } else { NO_IMPORT };
        std::fs::rename(
            self.write("home/draft", format!("{listen}{config}\n{import}")),
            self.path("home/config.toml"),
        )
        .unwrap();
    }

    /// `init` picks a port that is free at that moment, which another test may take.
    pub fn free_the_port(&self) {
        self.configure(self.read("home/config.toml").split_once('\n').unwrap().1);
    }

    /// Any program, in this user's environment.
    pub fn as_user(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().current_dir(self.path("project"));
        command
            .env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display()))
            .env("HOME", self.root.path());
        command
            .env("HOOKTEL_HOME", self.path("home"))
            .env("CLAUDE_CONFIG_DIR", self.path("claude"))
            .env("CODEX_HOME", self.path("codex"));
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.as_user(&self.program);
        command.args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran(self.command(arguments).output().unwrap())
    }

    pub fn pipe(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Ran {
        feed(&mut self.command(arguments), input.as_ref())
    }

    #[track_caller]
    pub fn hook_bytes(&self, agent: &str, payload: impl AsRef<[u8]>) {
        assert_eq!(self.pipe(&["hook", "--agent", agent], payload).ok().all(), "");
    }

    #[track_caller]
    pub fn hook(&self, payload: &Value) {
        self.hook_bytes("claude-code", payload.to_string());
    }

    /// Leaves a payload in a file of its own, as a hook would have at `time`, without waking the
    /// daemon.
    pub fn spool(&self, agent: &str, time: i64, payload: &Value) {
        self.spool_with_header(&json!({"format": 1, "agent": agent}), time, payload);
    }

    pub fn spool_with_header(&self, header: &Value, time: i64, payload: &Value) {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let name =
            format!("home/state/spool/{time:016x}{:016x}", SERIAL.fetch_add(1, Ordering::Relaxed));
        let draft = self.write(&format!("{name}.draft"), format!("{header}\n{payload}"));
        std::fs::rename(draft, self.path(&name)).unwrap();
    }

    #[track_caller]
    pub fn flush(&self) {
        self.run(&["flush", "--timeout", "120s"]).ok();
    }

    #[track_caller]
    pub fn finish(&self) {
        self.run(&["flush", "--final", "--timeout", "120s"]).ok();
    }

    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        self.run(&["events", "--json"]).ok().lines()
    }

    /// The status, which must always add up.
    #[track_caller]
    pub fn status(&self) -> Value {
        let status = self.run(&["status", "--json"]).json();
        let sum = |of: &Value, names: &[&str]| {
            names.iter().map(|name| of[*name].as_i64().unwrap()).sum::<i64>()
        };
        let (payloads, records) = (&status["payloads"], &status["records"]);
        let dropped: i64 = payloads["dropped"]
            .as_object()
            .unwrap()
            .values()
            .map(|count| count.as_i64().unwrap())
            .sum();
        assert_eq!(
            payloads["received"],
            sum(payloads, &["stored", "settling"]) + dropped,
            "{payloads}"
        );
        assert_eq!(records["total"], sum(records, &["kept", "expired"]), "{records}");
        for exporter in status["exporters"].as_object().unwrap().values() {
            for (_, account) in exporter["streams"]
                .as_object()
                .unwrap()
                .iter()
                .filter(|(name, _)| !name.starts_with("native"))
            {
                assert_eq!(
                    records["total"],
                    sum(
                        account,
                        &["pending", "delivered", "rejected", "unconfirmed", "filtered", "expired"]
                    ),
                    "{account}"
                );
            }
        }
        status
    }

    pub fn logs_account(&self) -> Value {
        self.status()["exporters"]["main"]["streams"]["logs"].take()
    }

    pub fn daemon_pid(&self) -> Option<i32> {
        Some(self.run(&["status", "--json"]).json()["daemon"]["pid"].as_i64()? as i32)
    }

    pub fn signal_daemon(&self, signal: rustix::process::Signal) -> Option<i32> {
        self.daemon_pid().inspect(|pid| {
            _ = rustix::process::kill_process(rustix::process::Pid::from_raw(*pid).unwrap(), signal)
        })
    }

    /// Starts the daemon, and gives its address and the token that reads.
    pub fn serve(&self) -> (String, String) {
        let opened = self.run(&["open", "--no-open"]).ok().out();
        let (url, _) = opened.split_once("/?code=").unwrap();
        (url.to_owned(), self.run(&["token"]).ok().out().trim().to_owned())
    }

    /// Every file that hooktel keeps, end to end.
    pub fn kept_bytes(&self) -> Vec<u8> {
        let files = walkdir::WalkDir::new(self.path("home/state"))
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file());
        files.flat_map(|entry| std::fs::read(entry.path()).unwrap_or_default()).collect()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = self.as_user(BINARY).arg("stop").output();
    }
}
