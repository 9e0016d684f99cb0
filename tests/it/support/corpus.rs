//! What the real agents emitted against a scripted model.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Sandbox, gunzip, http, text};

pub struct Scenario {
    pub agent: &'static str,
    folder: PathBuf,
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/corpus")
}

impl Scenario {
    pub fn named(name: &str) -> Scenario {
        Scenario {
            agent: if name.starts_with("codex") { "codex" } else { "claude-code" },
            folder: root().join(name),
        }
    }

    pub fn all() -> Vec<Scenario> {
        let folders = walkdir::WalkDir::new(root()).min_depth(2).max_depth(2).into_iter().flatten();
        folders
            .map(|folder| {
                Scenario::named(folder.path().strip_prefix(root()).unwrap().to_str().unwrap())
            })
            .collect()
    }

    pub fn lines(&self, file: &str) -> Vec<Value> {
        std::fs::read_to_string(self.folder.join(file))
            .unwrap_or_default()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub fn transcripts(&self) -> PathBuf {
        self.folder.join("transcripts")
    }

    /// The hook payloads, pointing at the corpus's transcripts.
    pub fn hooks(&self) -> Vec<Value> {
        let mut hooks = self.lines("hooks.jsonl");
        for (hook, key) in hooks.iter_mut().flat_map(|hook| {
            hook.as_object_mut().unwrap().iter_mut().map(|(key, value)| (value, key.clone()))
        }) {
            if let Some(path) = hook.as_str().filter(|_| key.ends_with("transcript_path")) {
                let depth = if path.contains("/subagents/") { 3 } else { 1 };
                let parts: Vec<&str> = path.rsplit('/').take(depth).collect();
                *hook = parts
                    .iter()
                    .rev()
                    .fold(self.transcripts(), |path, part| path.join(part))
                    .to_str()
                    .unwrap()
                    .into();
            }
        }
        hooks
    }

    /// Sends everything through `hook` and `notify`.
    pub fn play(&self, sandbox: &Sandbox) {
        let arrivals = self.lines("arrivals.jsonl");
        for (number, hook) in self.hooks().iter().enumerate() {
            let mut command = sandbox.command(&["hook", "--agent", self.agent]);
            command.envs(
                arrivals.get(number).map(|arrival| ("TRACEPARENT", text(arrival, "traceparent"))),
            );
            super::feed(&mut command, hook.to_string().as_bytes()).ok();
        }
        for notice in self.lines("notify.jsonl") {
            sandbox.run(&["notify", &notice.to_string()]).ok();
        }
    }

    /// Each native export: its signal, its content type and its plain body.
    pub fn exports(&self) -> Vec<(&'static str, &'static str, Vec<u8>)> {
        let files = walkdir::WalkDir::new(self.folder.join("otlp"))
            .min_depth(1)
            .sort_by_file_name()
            .into_iter()
            .flatten();
        let export = |file: walkdir::DirEntry| {
            let name = file.file_name().to_str().unwrap();
            let signal = ["logs", "traces", "metrics"]
                .into_iter()
                .find(|signal| name.contains(signal))
                .unwrap();
            (
                signal,
                if name.contains(".json") { "application/json" } else { "application/x-protobuf" },
                gunzip(&std::fs::read(file.path()).unwrap()),
            )
        };
        files.map(export).collect()
    }

    pub fn post_native(&self, sandbox: &Sandbox) {
        let (url, token) = sandbox.serve();
        for (signal, kind, body) in self.exports() {
            assert_eq!(
                http(
                    &format!("{url}/v1/{signal}?token={token}"),
                    &[("content-type", kind)],
                    Some(body)
                )
                .status,
                200
            );
        }
    }
}
