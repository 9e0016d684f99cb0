//! Keeps what one installation makes up once: its instance id, its tokens and its fingerprint key.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::system::home::Home;
use crate::system::platform;

const FILE: &str = "installation.json";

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

#[derive(Clone, Copy, PartialEq)]
pub enum TokenKind {
    ReadWrite,
    Ingest,
}

impl TokenKind {
    fn generate(self) -> Result<String> {
        let prefix = if self == TokenKind::Ingest { "hkti" } else { "hktu" };
        Ok(format!("{prefix}_{}", random_hex(24)?))
    }
}

pub fn random_hex(bytes: usize) -> Result<String> {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random)?;
    Ok(hex::encode(random))
}

/// Keeps other processes from making or changing the file until it is dropped.
fn lock(home: &Home) -> Result<File> {
    platform::create_private_dir(&home.state_dir)?;
    let folder = File::open(&home.state_dir)?;
    folder.lock()?;
    Ok(folder)
}

impl Installation {
    pub fn generate() -> Result<Self> {
        Ok(Installation {
            instance_id: random_hex(8)?,
            token: TokenKind::ReadWrite.generate()?,
            ingest_token: TokenKind::Ingest.generate()?,
            fingerprint_key: random_hex(32)?,
        })
    }

    pub fn load(home: &Home) -> Option<Self> {
        Self::load_from(&home.state_dir)
    }

    pub fn load_from(state_folder: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(state_folder.join(FILE)).ok()?).ok()
    }

    pub fn load_or_create(home: &Home) -> Result<Self> {
        let create = || {
            // Of two processes that find no file, the second must take the first one's tokens.
            let _lock = lock(home)?;
            if let Some(existing) = Self::load(home) {
                return Ok(existing);
            }
            // New tokens would lock out whoever has the ones in a file that is only closed to us.
            if let Err(error) = File::open(home.state(FILE))
                && error.kind() != ErrorKind::NotFound
            {
                return Err(error).context(format!("cannot read {FILE}"));
            }
            let fresh = Self::generate()?;
            fresh.save(home)?;
            Ok(fresh)
        };
        Self::load(home)
            .map_or_else(create, Ok)
            .with_context(|| format!("cannot write to {}", home.state_dir.display()))
    }

    /// Replaces one token, and keeps all else.
    pub fn rotate(home: &Home, kind: TokenKind) -> Result<Self> {
        let before = Self::load_or_create(home)?;
        let _lock = lock(home)?;
        let mut installation = Self::load(home).unwrap_or(before);
        match kind {
            TokenKind::ReadWrite => installation.token = kind.generate()?,
            TokenKind::Ingest => installation.ingest_token = kind.generate()?,
        }
        installation.save(home)?;
        Ok(installation)
    }

    fn save(&self, home: &Home) -> Result<()> {
        Ok(platform::replace_file(&home.state(FILE), &serde_json::to_vec_pretty(self)?)?)
    }
}
