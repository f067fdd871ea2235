//! The versions of one data key, which a KEK name, a subject and an algorithm identify.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::data_key::{Algorithm, DataKey};
use super::nonces::NonceSource;
use crate::cipher::{Cipher, CipherError};

/// With rotation, a ciphertext starts with this byte and the key version as a big-endian 32-bit integer.
const VERSION_MAGIC: u8 = 0;
/// The only version of a key that does not rotate.
const FIRST_VERSION: u32 = 1;

/// Holds the versions that the host has loaded. The host decides when a version expires or is removed.
pub struct KeyRing {
    algorithm: Algorithm,
    has_version_prefix: bool,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    /// An `Err` holds the reason for which the version cannot be loaded.
    keys: BTreeMap<u32, Result<DataKey, String>>,
    write_version: Option<u32>,
    nonces: NonceSource,
}

impl KeyRing {
    pub fn new(algorithm: Algorithm, has_version_prefix: bool) -> Self {
        Self { algorithm, has_version_prefix, state: RefCell::default() }
    }

    pub fn get_algorithm(&self) -> Algorithm {
        self.algorithm
    }

    /// `material` is a serialized Tink key message.
    pub fn insert_key(&self, version: u32, material: &[u8]) -> Result<(), String> {
        self.state.borrow_mut().keys.insert(version, Ok(DataKey::from_material(self.algorithm, material)?));
        Ok(())
    }

    /// Makes each use of `version` fail with `reason`, so that the rule's `onFailure` action applies.
    pub fn insert_failure(&self, version: u32, reason: String) {
        self.state.borrow_mut().keys.insert(version, Err(reason));
    }

    pub fn remove_key(&self, version: u32) {
        self.state.borrow_mut().keys.remove(&version);
    }

    /// Selects the version that encrypts. With `None`, encryption reports a missing key.
    pub fn set_write_version(&self, version: Option<u32>) {
        self.state.borrow_mut().write_version = version;
    }

    pub fn clear(&self) {
        self.state.take();
    }

    fn split_version<'a>(&self, ciphertext: &'a [u8]) -> Result<(u32, &'a [u8]), CipherError> {
        if !self.has_version_prefix {
            return Ok((FIRST_VERSION, ciphertext));
        }
        if let Some(([VERSION_MAGIC, version @ ..], rest)) = ciphertext.split_first_chunk::<5>()
            && let version @ 1.. = i32::from_be_bytes(*version)
        {
            return Ok((version as u32, rest));
        }
        Err(CipherError::Malformed("the ciphertext lacks the key version that encrypt.dek.expiry.days requires".into()))
    }
}

impl Cipher for KeyRing {
    fn encrypt_bytes(&self, plaintext: &[u8], output: &mut Vec<u8>) -> Result<(), CipherError> {
        let State { keys, write_version, nonces } = &mut *self.state.borrow_mut();
        let Some((version, Some(Ok(key)))) = write_version.map(|version| (version, keys.get_mut(&version))) else {
            return Err(CipherError::MissingKey { version: None });
        };
        if self.has_version_prefix {
            output.push(VERSION_MAGIC);
            output.extend_from_slice(&version.to_be_bytes());
        }
        key.encrypt_bytes(plaintext, nonces, output).map_err(CipherError::Failed)
    }

    fn decrypt_bytes(&self, ciphertext: &[u8], output: &mut Vec<u8>) -> Result<(), CipherError> {
        let (version, ciphertext) = self.split_version(ciphertext)?;
        match self.state.borrow_mut().keys.get_mut(&version) {
            Some(Ok(key)) => key.decrypt_bytes(ciphertext, output),
            Some(Err(reason)) => Err(CipherError::Failed(reason.clone())),
            None => Err(CipherError::MissingKey { version: Some(version) }),
        }
    }
}
