//! Encrypts what the daemon must keep across a restart, and must not leave readable in the store.
//!
//! SQLite leaves old versions of a row in its files, so the key is not in the store. At the
//! `metadata` level this covers a transcript's path while a turn is open. Once nothing is open the
//! path is dropped, since every hook brings it.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use crate::agents::kit::history::SavedCursor;
use crate::system::config::Installation;

pub struct Seal {
    key: LessSafeKey,
    /// A nonce is a keyed hash of the plain bytes, so that an unchanged path changes no saved byte.
    nonce_key: [u8; 32],
}

impl Seal {
    pub fn new(installation: &Installation) -> Seal {
        let secret = installation.fingerprint_key.as_bytes();
        let nonce_key = blake3::derive_key("hooktel nonces for transcript paths", secret);
        let key = blake3::derive_key("hooktel transcript paths", secret);
        let key = UnboundKey::new(&CHACHA20_POLY1305, &key).expect("the key has the right length");
        Seal { key: LessSafeKey::new(key), nonce_key }
    }

    /// Takes the path out of a cursor that is about to be saved.
    pub fn seal_path(&self, cursor: &mut SavedCursor, is_session_open: bool) -> Result<()> {
        let path = std::mem::take(&mut cursor.path);
        if let Some(path) = path.to_str().filter(|path| is_session_open && !path.is_empty()) {
            cursor.sealed_path = Some(hex::encode(self.encrypt(path.as_bytes())?));
        }
        Ok(())
    }

    /// Puts the path back. One that was sealed in another installation is left to the next hook.
    pub fn unseal_path(&self, cursor: &mut SavedCursor) {
        if let Some(sealed) = cursor.sealed_path.take() {
            let plain = hex::decode(sealed).ok().and_then(|bytes| self.decrypt(bytes));
            let path = plain.and_then(|bytes| String::from_utf8(bytes).ok());
            cursor.path = path.map(PathBuf::from).unwrap_or_default();
        }
    }

    pub fn encrypt(&self, plain: &[u8]) -> Result<Vec<u8>> {
        let mut nonce = [0; NONCE_LEN];
        nonce.copy_from_slice(&blake3::keyed_hash(&self.nonce_key, plain).as_bytes()[..NONCE_LEN]);
        let mut bytes = plain.to_vec();
        self.key
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
            .map_err(|_| anyhow!("cannot encrypt"))?;
        Ok([&nonce[..], &bytes].concat())
    }

    /// Gives nothing for what another installation has encrypted.
    pub fn decrypt(&self, mut sealed: Vec<u8>) -> Option<Vec<u8>> {
        let (nonce, encrypted) = sealed.split_first_chunk_mut::<NONCE_LEN>()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let plain = self.key.open_in_place(nonce, Aad::empty(), encrypted).ok()?;
        Some(plain.to_vec())
    }
}
