//! Keeps transcripts' paths out of the store at the `metadata` level.
//!
//! The daemon must find a transcript again after a restart, so it needs the path while a turn is
//! open. For that time the path is stored encrypted, with a key that is not in the store: SQLite
//! leaves old versions of a row in its files. Once nothing is open the path is dropped, since every
//! hook brings it.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use crate::config::Installation;
use crate::session::Session;

pub struct PathSeal {
    key: LessSafeKey,
}

impl PathSeal {
    pub fn new(installation: &Installation) -> PathSeal {
        let key =
            blake3::derive_key("hooktel transcript paths", installation.fingerprint_key.as_bytes());
        let key = UnboundKey::new(&CHACHA20_POLY1305, &key).expect("the key has the right length");
        PathSeal { key: LessSafeKey::new(key) }
    }

    /// Takes the paths out of a session that is about to be saved.
    pub fn seal(&self, session: &mut Session) -> Result<()> {
        let is_open = session.due().is_some();
        for cursor in &mut session.transcripts {
            let path = std::mem::take(&mut cursor.path);
            cursor.sealed_path = match path.to_str() {
                Some(path) if is_open && !path.is_empty() => Some(self.encrypt(path)?),
                _ => None,
            };
        }
        Ok(())
    }

    /// Puts the paths back. One that was sealed in another installation is left to the next hook.
    pub fn unseal(&self, session: &mut Session) {
        for cursor in &mut session.transcripts {
            if let Some(sealed) = cursor.sealed_path.take() {
                cursor.path = self.decrypt(&sealed).unwrap_or_default();
            }
        }
    }

    fn encrypt(&self, path: &str) -> Result<String> {
        let mut nonce = [0; NONCE_LEN];
        getrandom::fill(&mut nonce)?;
        let mut bytes = path.as_bytes().to_vec();
        self.key
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
            .map_err(|_| anyhow!("cannot encrypt a transcript's path"))?;
        Ok(hex::encode([&nonce[..], &bytes].concat()))
    }

    fn decrypt(&self, sealed: &str) -> Option<PathBuf> {
        let mut bytes = hex::decode(sealed).ok()?;
        let (nonce, encrypted) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let path = self.key.open_in_place(nonce, Aad::empty(), encrypted).ok()?;
        str::from_utf8(path).ok().map(PathBuf::from)
    }
}
