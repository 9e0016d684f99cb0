//! Offers the parsers that hooktel has written itself to the targets in `fuzz/`. Only `cargo fuzz`
//! builds this.

use std::path::Path;

use crate::agents::kit::history::{self, Context};
use crate::agents::{self, AGENTS, Arrival};
use crate::enrich::classify::Classifier;
use crate::enrich::json;
use crate::enrich::redact::Redactor;
use crate::enrich::session::Session;
use crate::enrich::shell::{self, Language};
use crate::model::event::Lacks;
use crate::model::record::{Content, EventId};
use crate::otlp::gateway::{Gateway, receive};
use crate::spool::Header;
use crate::system::config::{Config, Signal};

thread_local! {
    static CLASSIFIER: Classifier = {
        let mut config = Config::default();
        config.store.content = Content::Full;
        agents::classifier(&config, "")
    };
}

pub fn shell(bytes: &[u8]) {
    let command = String::from_utf8_lossy(bytes);
    for language in [Language::Unknown, Language::PowerShell, Language::Cmd] {
        let found = shell::analyse(&command, language, &Default::default(), &Default::default());
        assert!(!found.cli.is_empty() && !found.cli.contains(char::is_whitespace));
    }
}

pub fn redaction(bytes: &[u8]) {
    assert!(Redactor::default().line(&String::from_utf8_lossy(bytes), 64).len() <= 64);
}

/// Each line is a payload of one session, read both whole and as if cut short.
pub fn payloads(bytes: &[u8]) {
    let hooks = AGENTS.iter().map(|agent| (agent.flag, agent.lacks, false));
    for (agent, lacks, notify) in hooks.chain([("", Lacks::NOTHING, true)]) {
        let (header, mut session) =
            (Header { agent: agent.to_owned(), notify, ..Header::default() }, Session::default());
        session.lacks = lacks;
        for (time, line) in (1..).zip(bytes.split(|byte| *byte == b'\n')) {
            let _ = json::parse::<serde_json::Value>(line, true);
            let arrival = Arrival { id: EventId::fresh(time), header: &header, remote: true };
            session.observe(
                CLASSIFIER.with(|classifier| agents::decode(classifier, line, None, &arrival).sent),
            );
        }
        session.finish(i64::MAX / 2);
        assert_eq!((session.held(), session.due()), (0, None));
    }
}

/// Reads the input as a file under each name that some agent's history has.
pub fn transcripts(bytes: &[u8]) {
    const NAMES: [&str; 7] = [
        "session-state/session-1.jsonl",
        "session-1.json",
        "session_1.json",
        "rollout-1.json",
        "agent-transcripts/1.jsonl",
        "agent-transcripts/1.txt",
        "storage/session/1/2.json",
    ];
    let folder = tempfile::tempdir().expect("a scratch folder");
    let write = |name: &str, bytes: &[u8]| {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.with_file_name("")).expect("a scratch folder");
        std::fs::write(&path, bytes).expect("a scratch file");
        path
    };
    // One format has a file for each message and each part.
    for (number, line) in bytes.split(|byte| *byte == b'\n').take(4).enumerate() {
        write(&format!("storage/message/2/{number}.json"), line);
        write(&format!("storage/part/0/{number}.json"), line);
    }
    NAMES.into_iter().for_each(|name| read_history(&write(name, bytes)));
}

/// The input is a file's name on a line of its own, and then the SQL that fills that database.
pub fn databases(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let Some((name, sql)) = text.split_once('\n') else { return };
    // These would write other files, or never end.
    let is_harmful =
        ["attach", "vacuum", "recursive"].iter().any(|it| sql.to_lowercase().contains(it));
    if is_harmful || !name.bytes().all(|it| it.is_ascii_lowercase() || b"._-".contains(&it)) {
        return;
    }
    let folder = tempfile::tempdir().expect("a scratch folder");
    let path = folder.path().join(name);
    let Ok(database) = rusqlite::Connection::open(&path) else { return };
    for statement in ["PRAGMA synchronous = OFF"].into_iter().chain(sql.lines()) {
        let _ = database.execute_batch(statement);
    }
    read_history(&path);
}

fn read_history(path: &Path) {
    for agent in AGENTS {
        let Some(format) = agent.format_of(path) else { continue };
        for head in format.heads(path).unwrap_or_default() {
            let mut context = Context::for_import(path, agent.tool, &head);
            let mut session = Session::imported();
            CLASSIFIER.with(|classifier| {
                history::read_whole(format, classifier, &mut context, &mut |facts, at| {
                    facts.into_iter().for_each(|fact| session.replay(fact, at.place.time))
                })
            });
            session.finish(context.place.time);
        }
    }
}

pub fn otlp(bytes: &[u8]) {
    for batch in Signal::ALL
        .into_iter()
        .filter_map(|signal| receive::decode(signal, bytes, bytes.starts_with(b"{")).ok())
    {
        let delivery = Gateway::default().apply(batch, [0; 32], &Default::default(), "id");
        assert!(delivery.batch.items() <= delivery.received);
    }
}
