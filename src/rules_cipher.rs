//! The JavaScript classes that hold keys. No method returns a stored key.

use std::rc::Rc;

use napi::bindgen_prelude::{BufferSlice, Env, Error, Result};
use napi_derive::napi;

use crate::schema::from_js;
use schemawire_rules::encryption::{KeyRing, LocalKms};

/// The loaded versions of one data key.
#[napi]
pub struct NativeCipher {
    pub(crate) cipher: Rc<KeyRing>,
}

#[napi]
impl NativeCipher {
    #[napi(constructor, catch_unwind)]
    pub fn new(algorithm: String, has_version_prefix: bool) -> Result<Self> {
        Ok(Self { cipher: Rc::new(KeyRing::new(from_js(algorithm)?, has_version_prefix)) })
    }

    /// Returns a new random key as a Tink key message. The caller zeroes the buffer after use.
    #[napi(catch_unwind)]
    pub fn generate_key_material<'env>(&self, env: &'env Env) -> Result<BufferSlice<'env>> {
        BufferSlice::copy_from(env, &*self.cipher.get_algorithm().generate_key_material().map_err(Error::from_reason)?)
    }

    #[napi(catch_unwind)]
    pub fn insert_key(&self, version: u32, material: &[u8]) -> Result<()> {
        self.cipher.insert_key(version, material).map_err(Error::from_reason)
    }

    /// Makes each decryption with `version` fail with `reason`.
    #[napi(catch_unwind)]
    pub fn insert_failure(&self, version: u32, reason: String) {
        self.cipher.insert_failure(version, reason);
    }

    #[napi(catch_unwind)]
    pub fn remove_key(&self, version: u32) {
        self.cipher.remove_key(version);
    }

    #[napi(catch_unwind)]
    pub fn set_write_version(&self, version: Option<u32>) {
        self.cipher.set_write_version(version);
    }

    /// Zeroes and removes all versions.
    #[napi(catch_unwind)]
    pub fn clear(&self) {
        self.cipher.clear();
    }
}

#[napi]
pub struct NativeLocalKms {
    kms: LocalKms,
}

#[napi]
impl NativeLocalKms {
    #[napi(constructor, catch_unwind)]
    pub fn new(secret: String) -> Self {
        Self { kms: LocalKms::new(secret.as_bytes()) }
    }

    #[napi(catch_unwind)]
    pub fn wrap_key<'env>(&mut self, env: &'env Env, material: &[u8]) -> Result<BufferSlice<'env>> {
        BufferSlice::copy_from(env, self.kms.wrap_key(material).map_err(Error::from_reason)?)
    }

    /// The caller zeroes the returned buffer after use.
    #[napi(catch_unwind)]
    pub fn unwrap_key<'env>(&mut self, env: &'env Env, wrapped: &[u8]) -> Result<BufferSlice<'env>> {
        BufferSlice::copy_from(env, &*self.kms.unwrap_key(wrapped).map_err(Error::from_reason)?)
    }
}
