//! Runs Git on a scripted repository, at times that the test chooses.

use std::cell::Cell;
use std::path::PathBuf;

use super::*;

pub struct Repository<'a> {
    sandbox: &'a Sandbox,
    pub folder: PathBuf,
    /// In seconds. Each command comes a minute after the one before it.
    pub clock: Cell<i64>,
}

/// Ten lines of code that no other topic has.
pub fn code(topic: &str) -> String {
    let line = |number| {
        format!("    {topic}_amount_{number} = compute('{topic}', basket, rate_{number})\n")
    };
    (0..10).map(line).collect()
}

impl<'a> Repository<'a> {
    pub fn at(sandbox: &'a Sandbox, name: &str, second: i64) -> Self {
        std::fs::create_dir_all(sandbox.path(name)).unwrap();
        Repository { sandbox, folder: sandbox.path(name), clock: Cell::new(second) }
    }

    /// It has one commit, with `base.py`.
    pub fn new(sandbox: &'a Sandbox, name: &str, second: i64) -> Self {
        let repository = Repository::at(sandbox, name, second);
        repository.run("git init -q -b main");
        repository.write("base.py", &code("base"));
        repository.commit("Start");
        repository
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.clock.update(|second| second + 60);
        let mut shell = self.sandbox.as_user("sh");
        for role in ["AUTHOR", "COMMITTER"] {
            shell.env(format!("GIT_{role}_DATE"), format!("@{} +0000", self.clock.get()));
            shell.env(format!("GIT_{role}_NAME"), "Test");
            shell.env(format!("GIT_{role}_EMAIL"), "test@example.com");
        }
        shell.env("GIT_CONFIG_NOSYSTEM", "1").current_dir(&self.folder).args(["-ec", script]);
        feed(&mut shell, b"").ok().out().trim().to_owned()
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    /// Gives the commit's hash.
    pub fn commit(&self, message: &str) -> String {
        self.run(&format!("git add -A; git commit -qm '{message}'; git rev-parse HEAD"))
    }
}
