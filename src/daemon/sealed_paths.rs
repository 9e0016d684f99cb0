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
use crate::history::SavedCursor;

pub struct PathSeal {
    key: LessSafeKey,
    /// A nonce is a keyed hash of its path, so that an unchanged path changes no saved byte.
    nonce_key: [u8; 32],
}

impl PathSeal {
    pub fn new(installation: &Installation) -> PathSeal {
        let secret = installation.fingerprint_key.as_bytes();
        let nonce_key = blake3::derive_key("hooktel nonces for transcript paths", secret);
        let key = blake3::derive_key("hooktel transcript paths", secret);
        let key = UnboundKey::new(&CHACHA20_POLY1305, &key).expect("the key has the right length");
        PathSeal { key: LessSafeKey::new(key), nonce_key }
    }

    /// Takes the path out of a cursor that is about to be saved.
    pub fn seal(&self, cursor: &mut SavedCursor, is_session_open: bool) -> Result<()> {
        let path = std::mem::take(&mut cursor.path);
        if let Some(path) = path.to_str().filter(|path| is_session_open && !path.is_empty()) {
            cursor.sealed_path = Some(self.encrypt(path)?);
        }
        Ok(())
    }

    /// Puts the path back. One that was sealed in another installation is left to the next hook.
    pub fn unseal(&self, cursor: &mut SavedCursor) {
        if let Some(sealed) = cursor.sealed_path.take() {
            cursor.path = self.decrypt(&sealed).unwrap_or_default();
        }
    }

    fn encrypt(&self, path: &str) -> Result<String> {
        let mut nonce = [0; NONCE_LEN];
        nonce.copy_from_slice(
            &blake3::keyed_hash(&self.nonce_key, path.as_bytes()).as_bytes()[..NONCE_LEN],
        );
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
