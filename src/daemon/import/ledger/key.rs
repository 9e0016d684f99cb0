//! Hashes what the ledger keeps, with a key that changes whenever all files must be read again.

use std::fs::File;
use std::hash::{Hash, Hasher};
use std::io::{self, Read};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::VERSION;
use crate::daemon::import::listing::{ChosenBy, Source};
use crate::store::Store;
use crate::system::config::{Config, Installation};
use crate::system::home::Home;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(pub(super) i64);

/// Some subject, such as a file, and the state that it was in.
#[derive(Clone, Copy, PartialEq, Hash, Serialize, Deserialize)]
pub struct Fact(pub Digest, pub Digest);

pub struct Key([u8; 32]);

impl Key {
    pub fn new(
        installation: &Installation,
        home: &Home,
        config: &Config,
        store: &Store,
        sources: &[Source],
    ) -> Result<Key> {
        let secret = installation.fingerprint_key.as_bytes();
        let own = Key(blake3::derive_key("hooktel ledger of imports", secret));
        // With other places, a file that is there can seem to be missing.
        let named = sources.iter().filter(|source| source.chosen_by == ChosenBy::User);
        let named = Vec::from_iter(named.map(|source| &source.places));
        let Config { identity, capture, store: storage, redact, shell, prices, sample, .. } =
            config;
        let that_matter = (identity, capture, storage, redact, shell, prices, sample);
        let settings = (serde_json::to_string(&that_matter)?, &home.user_home, named);
        let last_repair = store.last_salvage()?.map(|salvage| salvage.time);
        Ok(Key(own.hash((VERSION, build().ok(), settings, store.forgotten()?, last_repair))))
    }

    pub fn digest(&self, value: impl Hash) -> Digest {
        let [a, b, c, d, e, f, g, h, ..] = self.hash(value);
        Digest(i64::from_le_bytes([a, b, c, d, e, f, g, h]))
    }

    /// Only this very program needs to get the same bytes from [`Hash`] again.
    fn hash(&self, value: impl Hash) -> [u8; 32] {
        let mut bytes = Bytes(Vec::with_capacity(256));
        value.hash(&mut bytes);
        blake3::keyed_hash(&self.0, &bytes.0).into()
    }
}

/// Two builds of one version can differ in their readers and their prices. A program's headers and
/// length tell them apart, and are the same in the copy that the daemon may run.
fn build() -> io::Result<(u64, [u8; 4096])> {
    let mut program = File::open(std::env::current_exe()?)?;
    let mut headers = [0; 4096];
    program.read_exact(&mut headers)?;
    Ok((program.metadata()?.len(), headers))
}

struct Bytes(Vec<u8>);

impl Hasher for Bytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.0)
    }
}
