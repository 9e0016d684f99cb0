//! Tells what became of the code that sessions wrote, by looking for their lines in Git.
//!
//! `writing` gathers each session's lines, `places` finds their repositories, `tracing` looks for
//! them there, and `verdict` adds them up.

mod conditions;
mod crediting;
mod doubting;
mod file;
mod git;
mod places;
mod reworking;
pub mod settled;
mod sightings;
mod tracing;
mod uncommitted;
mod verdict;
mod writing;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::thread::Scope;

use anyhow::{Result, anyhow};
use foldhash::HashMap;

pub use conditions::{CommitConditions, FateConditions};
pub use verdict::{Code, Commit, Doubt, Judged, Lines};

use crate::enrich::lines::Hasher;
use crate::model::record::{Fate, Field, Filter};
use crate::store::{SessionRow, Store};
use crate::system::config::Installation;
use crate::system::seal::Seal;
use file::{File, State, TurnKey};
use git::Memory;
use places::{Finder, Place};
use tracing::Job;
use writing::Writing;

/// The fates of some sessions, by their keys.
#[derive(Default)]
pub struct Fates(HashMap<i64, Judged>);

impl Fates {
    pub fn of(store: &Store, sessions: &[SessionRow]) -> Result<Fates> {
        let installation = store.file().and_then(|file| Installation::load_from(file.parent()?));
        let key = installation.map(|it| it.fingerprint_key).unwrap_or_default();
        let (seal, hasher) = (Seal::new(&key), Hasher::new(&key));
        let mut writings = Writing::of_all(store, &seal, sessions)?;
        let mut finder = Finder::new(store, &seal);
        let mut jobs: BTreeMap<PathBuf, Job> = BTreeMap::new();
        let mut files: HashMap<i64, Vec<File>> = HashMap::default();
        for session in sessions {
            let Some(writing) = writings.get_mut(&session.key) else { continue };
            let folders = finder.folders_of(session)?;
            for mut file in writing.take_files(session.key, hasher) {
                match finder.place_of(&folders, &file.path)? {
                    Place::In(site) => {
                        jobs.entry(site.repository.clone()).or_default().files.push((site, file));
                        continue;
                    }
                    Place::Scratch => file.set_all(State::NoCode),
                    Place::Unknown => file.set_all(State::Unseen(Doubt::NoRepository)),
                }
                files.entry(session.key).or_default().push(file);
            }
            if !writing.commits.is_empty() {
                let sites = finder.sites_of(&folders)?;
                if sites.is_empty() {
                    writing.doubt_commits(Doubt::NoRepository);
                }
                for site in sites {
                    let job = jobs.entry(site.repository.clone()).or_default();
                    job.commits.extend(writing.commits.iter().map(|it| (site.clone(), it.clone())));
                }
            }
        }
        let mut landing_turns: HashMap<i64, Vec<TurnKey>> = HashMap::default();
        for (repository, mut job) in jobs {
            job.carry_out(&repository, Memory::load(store, hasher, &repository)?, hasher);
            job.files.into_iter().for_each(|(_, it)| files.entry(it.session).or_default().push(it));
            for (session, turn) in job.landing_turns {
                landing_turns.entry(session).or_default().push(turn);
            }
        }
        reworking::apply(store, &seal, hasher, sessions, &mut files)?;
        let judge = |(key, writing): (i64, Writing)| {
            let (files, landing) = (files.remove(&key), landing_turns.remove(&key));
            (
                key,
                Judged::of(
                    &writing.turns,
                    &files.unwrap_or_default(),
                    &landing.unwrap_or_default(),
                ),
            )
        };
        Ok(Fates(writings.into_iter().map(judge).collect()))
    }

    /// The fates of the sessions that have work in a filter's period, of its agent and its id.
    pub fn during(store: &Store, filter: &Filter) -> Result<Fates> {
        let mut sessions = store.sessions_active_or_waiting(filter.range())?;
        let admits = |field, value: &str| filter.pinned(field).is_none_or(|it| it == value);
        sessions.retain(|it| {
            admits(Field::SessionId, &it.session_id) && admits(Field::AgentTool, &it.agent_tool)
        });
        Fates::of(store, &sessions)
    }

    /// As [`Fates::during`], on a thread of its own while the caller does other work.
    pub fn meanwhile<'scope>(
        scope: &'scope Scope<'scope, '_>,
        store: &Store,
        filter: &'scope Filter,
    ) -> impl FnOnce() -> Result<Fates> + use<'scope> {
        let file = store.file();
        let work = scope.spawn(move || match file {
            Some(file) => Fates::during(&Store::open(&file)?, filter),
            None => Ok(Fates::default()),
        });
        || work.join().map_err(|_| anyhow!("looking for the code in Git failed"))?
    }

    /// A session that edited nothing has none.
    pub fn judged(&self, session: i64) -> Option<&Judged> {
        self.0.get(&session)
    }

    pub fn of_session(&self, session: i64) -> Code {
        self.judged(session).map_or_else(Code::none, |judged| judged.whole.clone())
    }

    pub fn code_of_turn(&self, session: Option<i64>, turn: TurnKey) -> Option<&Code> {
        self.judged(session?)?.of_turn(turn)
    }

    pub fn of_turn(&self, session: Option<i64>, turn: TurnKey) -> Fate {
        match session {
            Some(_) => self.code_of_turn(session, turn).map_or(Fate::NoCode, |code| code.fate),
            None => Fate::Unknown,
        }
    }
}
