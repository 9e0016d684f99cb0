//! Fills the store from the transcripts that the agents already have.
//!
//! Each file is replayed through the same settling as live events, so it gives the same records with the same ids.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};

use anyhow::{Result, anyhow};
use serde::Serialize;

use crate::agents::observation::{Fact, closing_id};
use crate::agents::transcript::Cursor;
use crate::agents::{Agent, Decoder};
use crate::config::{Config, Installation, Prices};
use crate::control::{self, PATIENCE, Request};
use crate::home::Home;
use crate::record::time::{self, DAY, Nanos};
use crate::record::{Content, EventId, Field, Record, event};
use crate::session::{Output, Session, summary};
use crate::store::{SessionName, Store};

const RECORDS_PER_REQUEST: usize = 2000;

pub struct Transcript {
    agent: &'static Agent,
    path: PathBuf,
    pub bytes: u64,
    modified: Nanos,
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub files: usize,
    pub bytes: u64,
    pub records_added: usize,
    /// Files whose session was captured live, and which were left alone.
    pub files_already_captured: usize,
    /// Files with rows that could not be read. Their other rows were imported.
    pub files_with_trouble: Vec<PathBuf>,
}

/// The transcripts under a folder that were written to since a time, with each session's subagents before it.
pub fn discover(agent: &'static Agent, folder: &Path, since: Option<Nanos>) -> Vec<Transcript> {
    let transcript = |entry: walkdir::DirEntry| {
        let metadata = entry.metadata().ok().filter(|it| {
            it.is_file() && entry.path().extension().is_some_and(|it| it == "jsonl")
        })?;
        let modified =
            time::span(metadata.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?);
        (Some(modified) >= since).then(|| Transcript {
            agent,
            path: entry.into_path(),
            bytes: metadata.len(),
            modified,
        })
    };
    let mut found: Vec<Transcript> =
        walkdir::WalkDir::new(folder).into_iter().flatten().filter_map(transcript).collect();
    // A subagent's file is named after its session's, or by a later time.
    found.sort_by_cached_key(|it| std::cmp::Reverse(it.path.with_extension("")));
    found
}

/// Reads on this thread while the daemon stores. `progress` gets the bytes read so far.
pub fn import(home: &Home, transcripts: &[Transcript], progress: &dyn Fn(u64)) -> Result<Summary> {
    let config = Config::load(home)?;
    let decoder = Decoder::new(&config, &Installation::load_or_create(home)?.fingerprint_key);
    control::ask(home, &Request::Sync, PATIENCE)?;
    let store = Store::open(&home.store_file())?;
    let (outbox, batches) = sync_channel(2);
    std::thread::scope(|scope| {
        let storing = scope.spawn(|| {
            let send = |records| {
                control::ask(home, &Request::Append { records, note: None }, PATIENCE)
                    .map(|response| response.added)
            };
            batches.into_iter().map(send).sum::<Result<usize>>()
        });
        let mut importer = Importer {
            decoder: &decoder,
            prices: Prices::with_overrides(&config.prices),
            store: &store,
            outbox,
            batch: Vec::new(),
            turns: HashMap::new(),
            closed_calls: HashSet::new(),
            refused: false,
            summary: Summary::default(),
        };
        for transcript in transcripts {
            importer.read(transcript, progress);
            if importer.refused {
                break;
            }
        }
        importer.send();
        let summary = std::mem::take(&mut importer.summary);
        drop(importer);
        Ok(Summary {
            records_added: storing.join().map_err(|_| anyhow!("storing failed"))??,
            ..summary
        })
    })
}

struct Importer<'a> {
    decoder: &'a Decoder,
    prices: Prices,
    store: &'a Store,
    outbox: SyncSender<Vec<Record>>,
    batch: Vec<Record>,
    /// The calls and requests of each turn that has no summary yet, by session and turn.
    turns: HashMap<String, HashMap<String, Vec<Record>>>,
    /// The closing records that the present file has given.
    closed_calls: HashSet<EventId>,
    refused: bool,
    summary: Summary,
}

impl Importer<'_> {
    fn read(&mut self, transcript: &Transcript, progress: &dyn Fn(u64)) {
        let (mut cursor, mut session) =
            (Cursor::for_import(transcript.path.clone(), transcript.agent), Session::imported());
        let (mut captured, decoder) = (None, self.decoder);
        let troubles =
            cursor.follow(transcript.agent, decoder, Nanos::MAX, true, &mut |mut fact, cursor| {
                progress(self.summary.bytes + cursor.offset);
                if cursor.place.has(Field::SessionId)
                    && *captured.get_or_insert_with(|| {
                        self.store.was_captured(&SessionName::of(&cursor.place)).unwrap_or(true)
                    })
                {
                    return;
                }
                if let Fact::CallEnded(ending) = &mut fact {
                    ending.post_follows = false;
                }
                if let Fact::Replayed(start) = &mut fact
                    && self.closed_calls.contains(&closing_id(&start.record))
                {
                    start.facts.push(Fact::IdIsUsed);
                }
                let now = cursor.place.time;
                if session.due().is_some_and(|due| due <= now) {
                    session.tick(now);
                }
                session.learn_from_transcript(fact, now);
                self.keep(session.take_output());
            });
        // A recent session may still be running, and what is open in it must not be frozen as abandoned.
        if time::now() - transcript.modified > DAY {
            session.finish(cursor.place.time)
        } else {
            session.hurry(cursor.place.time)
        }
        self.keep(session.take_output());
        if !cursor.place.has(Field::AgentId) {
            self.turns.remove(cursor.place.str(Field::SessionId));
        }
        self.closed_calls.clear();
        self.summary.files += 1;
        self.summary.bytes += transcript.bytes;
        self.summary.files_already_captured += usize::from(captured == Some(true));
        self.summary
            .files_with_trouble
            .extend((!troubles.is_empty()).then(|| transcript.path.clone()));
    }

    fn keep(&mut self, outputs: Vec<Output>) {
        for output in outputs {
            let mut record = match output {
                // A call's start adds nothing to its closing record, and a file's end is not its subagent's failure.
                Output::Record(record)
                    if !matches!(record.event_type(), event::PRE_TOOL | event::SUBAGENT_STOP) =>
                {
                    record
                }
                Output::TurnEnded { summary: mut turn, .. } => {
                    let records = self
                        .turns
                        .get_mut(turn.str(Field::SessionId))
                        .and_then(|turns| turns.remove(turn.str(Field::TurnId)));
                    summary::complete(&mut turn, records.iter().flatten());
                    turn
                }
                _ => continue,
            };
            self.prices.apply(&mut record);
            if let Some(turn) = record
                .root_turn()
                .filter(|_| record.closes_call() || record.event_type() == event::MODEL_REQUEST)
            {
                let mut bare = record.clone();
                bare.retain(|field| field.level() == Content::Metadata);
                self.turns
                    .entry(record.str(Field::SessionId).to_owned())
                    .or_default()
                    .entry(turn.to_owned())
                    .or_default()
                    .push(bare);
            }
            if record.closes_call() {
                self.closed_calls.extend(record.event_id());
            }
            record.set(Field::Imported, true);
            self.batch.push(record);
        }
        if self.batch.len() >= RECORDS_PER_REQUEST {
            self.send();
        }
    }

    fn send(&mut self) {
        self.refused |= self.outbox.send(std::mem::take(&mut self.batch)).is_err();
    }
}
