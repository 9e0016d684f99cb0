//! Encrypts what the store must keep, and must not leave readable, such as paths.
//!
//! SQLite leaves old versions of a row in its files, so the key is not in the store.

use anyhow::{Result, anyhow};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

pub struct Seal {
    key: LessSafeKey,
    /// A nonce is a keyed hash of the plain bytes, so that an unchanged path changes no saved byte.
    nonce_key: [u8; 32],
}

impl Seal {
    pub fn new(fingerprint_key: &str) -> Seal {
        let secret = fingerprint_key.as_bytes();
        let nonce_key = blake3::derive_key("hooktel nonces for transcript paths", secret);
        let key = blake3::derive_key("hooktel transcript paths", secret);
        let key = UnboundKey::new(&CHACHA20_POLY1305, &key).expect("the key has the right length");
        Seal { key: LessSafeKey::new(key), nonce_key }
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

    pub fn decrypt_text(&self, sealed: Vec<u8>) -> Option<String> {
        String::from_utf8(self.decrypt(sealed)?).ok()
    }
}
