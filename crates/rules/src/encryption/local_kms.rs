//! The `local-kms` key management service: AES-128-GCM under a key that is derived from a secret.

use ring::hkdf::{HKDF_SHA256, KeyType, Salt};
use zeroize::Zeroizing;

use super::data_key::DataKey;
use super::nonces::NonceSource;
use crate::cipher::CipherError;

const KEY_BYTES: usize = 16;

struct KeyLength;

impl KeyType for KeyLength {
    fn len(&self) -> usize {
        KEY_BYTES
    }
}

pub struct LocalKms {
    key: DataKey,
    nonces: NonceSource,
}

impl LocalKms {
    /// Derives the key with HKDF-SHA256, with no salt and no info.
    pub fn new(secret: &[u8]) -> Self {
        let mut key = Zeroizing::new([0; KEY_BYTES]);
        let pseudorandom_key = Salt::new(HKDF_SHA256, &[]).extract(secret);
        pseudorandom_key.expand(&[], KeyLength).and_then(|okm| okm.fill(&mut *key)).expect("HKDF can derive 16 bytes");
        Self { key: DataKey::from_aes128_gcm_key(&*key), nonces: NonceSource::default() }
    }

    pub fn wrap_key(&mut self, material: &[u8]) -> Result<Vec<u8>, String> {
        let mut wrapped = Vec::new();
        self.key.encrypt_bytes(material, &mut self.nonces, &mut wrapped)?;
        Ok(wrapped)
    }

    pub fn unwrap_key(&mut self, wrapped: &[u8]) -> Result<Zeroizing<Vec<u8>>, String> {
        let mut material = Zeroizing::new(Vec::with_capacity(wrapped.len()));
        self.key.decrypt_bytes(wrapped, &mut material).map_err(CipherError::into_message)?;
        Ok(material)
    }
}
