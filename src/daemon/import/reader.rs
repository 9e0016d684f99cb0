//! Reads one family from its files to its records. Any number of workers can do so at once.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use super::families::{Family, Transcript};
use super::ledger::{Disk, Fact};
use super::replay::{Claims, ReadFamily, Replay, StoredRequests};
use super::repositories::Repositories;
use crate::agents::kit::history::Trouble;
use crate::enrich::classify::Classifier;
use crate::model::record::time::Nanos;
use crate::store::Store;
use crate::system::home::Home;
use crate::system::platform;

pub struct Reader<'a> {
    pub classifier: &'a Classifier,
    pub disk: &'a Disk<'a>,
    pub repositories: &'a Repositories<'a>,
    /// The time of the import, which decides whether a session may be running.
    pub now: Nanos,
    pub claims: Claims,
    store_file: PathBuf,
    idle_stores: Mutex<Vec<Store>>,
}

pub struct Read<'a> {
    pub transcripts: Vec<Transcript<'a>>,
    pub family: ReadFamily,
    /// Each comes with the place of its member in the family.
    pub troubles: Vec<(usize, Trouble)>,
    /// The files beside its own that the result rests on.
    pub consulted: Vec<Fact>,
    pub folders: Vec<Fact>,
}

impl<'a> Reader<'a> {
    pub fn new(
        home: &Home,
        classifier: &'a Classifier,
        disk: &'a Disk,
        repositories: &'a Repositories,
        now: Nanos,
    ) -> Reader<'a> {
        let (claims, idle_stores) = Default::default();
        let store_file = home.store_file();
        Reader { classifier, disk, repositories, now, claims, store_file, idle_stores }
    }

    pub fn read<'f>(&self, family: &Family<'f>) -> Result<Read<'f>> {
        let idle_stores = || self.idle_stores.lock().unwrap_or_else(PoisonError::into_inner);
        let idle = idle_stores().pop();
        let store = idle.map_or_else(|| self.open_store(), Ok)?;
        let read = self.read_with(&store, family);
        idle_stores().push(store);
        read
    }

    /// The requests that this import stores are known from the claims.
    fn open_store(&self) -> Result<Store> {
        let store = Store::open(&self.store_file)?;
        store.load_recent_ids()?;
        Ok(store)
    }

    fn read_with<'f>(&self, store: &Store, family: &Family<'f>) -> Result<Read<'f>> {
        let (mut transcripts, mut places, mut troubles) = (Vec::new(), Vec::new(), Vec::new());
        for (place, member) in family.members.iter().enumerate() {
            match member.transcript(self.disk.key, self.now) {
                Ok(transcript) => {
                    transcripts.push(transcript);
                    places.push(place);
                }
                Err(trouble) => troubles.push((place, trouble)),
            }
        }
        let forgotten = store.forgotten()?;
        let stored = StoredRequests::new(store, &forgotten, &transcripts);
        let mut replay = Replay::new(self.classifier, stored, &self.claims, &transcripts);
        let mut consulted = Vec::new();
        for (place, transcript) in places.into_iter().zip(&transcripts) {
            let (own_troubles, opened) = platform::noting_opened(|| replay.read(transcript));
            troubles.extend(own_troubles?.into_iter().map(|trouble| (place, trouble)));
            consulted.extend(self.disk.consulted_for_rows(transcript.file, opened));
        }
        let family = replay.finish()?;
        let of_heads = transcripts.iter().filter_map(|it| it.head.folder.as_ref());
        let folders =
            self.repositories.facts_for(family.folders.values().flatten().chain(of_heads));
        Ok(Read { transcripts, family, troubles, consulted, folders })
    }
}
