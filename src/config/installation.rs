//! What one installation makes up once: its instance id, its tokens and its fingerprint key.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::home::Home;
use crate::platform;

#[derive(Clone, Serialize, Deserialize)]
pub struct Installation {
    pub instance_id: String,
    /// Reads and writes.
    pub token: String,
    /// Only writes.
    pub ingest_token: String,
    /// Keys the fingerprints, so that a backend cannot confirm a guess at a command.
    pub fingerprint_key: String,
}

impl Installation {
    pub fn generate() -> Result<Self> {
        let random = |length: usize| {
            let mut bytes = vec![0; length];
            getrandom::fill(&mut bytes).map(|()| hex::encode(bytes))
        };
        Ok(Installation {
            instance_id: random(8)?,
            token: format!("hktu_{}", random(24)?),
            ingest_token: format!("hkti_{}", random(24)?),
            fingerprint_key: random(32)?,
        })
    }

    pub fn load(home: &Home) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(home.state("installation.json")).ok()?).ok()
    }

    pub fn load_or_create(home: &Home) -> Result<Self> {
        let create = || {
            platform::create_private_dir(&home.state_dir)?;
            // Of two processes that find no file, the second must take the first one's tokens.
            let folder = std::fs::File::open(&home.state_dir)?;
            folder.lock()?;
            if let Some(existing) = Self::load(home) {
                return Ok(existing);
            }
            // New tokens would lock out whoever has the ones in a file that is only closed to us.
            if let Err(error) = std::fs::File::open(home.state("installation.json"))
                && error.kind() != std::io::ErrorKind::NotFound
            {
                return Err(error).context("cannot read installation.json");
            }
            let fresh = Self::generate()?;
            platform::replace_file(
                &home.state("installation.json"),
                &serde_json::to_vec_pretty(&fresh)?,
            )?;
            anyhow::Ok(fresh)
        };
        Self::load(home)
            .map_or_else(create, Ok)
            .with_context(|| format!("cannot write to {}", home.state_dir.display()))
    }
}
