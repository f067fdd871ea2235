//! One data encryption key (DEK): its serialized form, and the encryption of a value with it.
//!
//! Key material is a serialized Tink key message. Ciphertexts have no Tink output prefix and no associated data:
//! `nonce ‖ data ‖ tag` for AES-GCM, and `tag ‖ data` for AES-SIV.

use aes_siv::KeyInit;
use aes_siv::siv::{Aes256Siv, IV_SIZE};
use ring::aead::{self, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::Deserialize;
use zeroize::Zeroizing;

use super::nonces::{NonceSource, fill_random};
use crate::cipher::CipherError;
use schemawire_codec::tape::read_varint;

const GCM_TAG_BYTES: usize = 16;
/// Tink passes empty associated data to AES-SIV as one empty header, which differs from no header.
const SIV_HEADERS: [&[u8]; 1] = [&[]];
/// The Protobuf tags of `version` (field 1) and `key_value` (field 3 of `AesGcmKey`, field 2 of `AesSivKey`).
const VERSION_TAG: u64 = 1 << 3;
const GCM_KEY_TAG: u8 = 3 << 3 | 2;
const SIV_KEY_TAG: u8 = 2 << 3 | 2;

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
pub enum Algorithm {
    #[serde(rename = "AES128_GCM")]
    Aes128Gcm,
    #[serde(rename = "AES256_GCM")]
    Aes256Gcm,
    #[serde(rename = "AES256_SIV")]
    Aes256Siv,
}

impl Algorithm {
    /// Returns the Protobuf tag and the byte length of the key in its Tink message.
    fn get_key_field(self) -> (u8, usize) {
        match self {
            Self::Aes128Gcm => (GCM_KEY_TAG, 16),
            Self::Aes256Gcm => (GCM_KEY_TAG, 32),
            Self::Aes256Siv => (SIV_KEY_TAG, 64),
        }
    }

    /// Returns the material of a new random key.
    pub fn generate_key_material(self) -> Result<Zeroizing<Vec<u8>>, String> {
        let (tag, length) = self.get_key_field();
        let mut material = Zeroizing::new(vec![0; 2 + length]);
        material[..2].copy_from_slice(&[tag, length as u8]);
        fill_random(&mut material[2..])?;
        Ok(material)
    }
}

/// An expanded key. Both variants are on the heap, so that a move leaves no copy, and are overwritten on drop.
pub enum DataKey {
    Gcm(Box<LessSafeKey>),
    Siv(Box<Aes256Siv>),
}

impl Drop for DataKey {
    fn drop(&mut self) {
        // `aes-siv` zeroizes its own state. `ring` does not, so the key schedule is replaced with that of a zero key.
        if let Self::Gcm(key) = self {
            let algorithm = key.algorithm();
            **key = expand_gcm_key(algorithm, &[0; 32][..algorithm.key_len()]);
            std::hint::black_box(key);
        }
    }
}

fn expand_gcm_key(algorithm: &'static aead::Algorithm, key: &[u8]) -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(algorithm, key).expect("the key length matches the algorithm"))
}

impl DataKey {
    pub fn from_material(algorithm: Algorithm, material: &[u8]) -> Result<Self, String> {
        let (tag, expected_length) = algorithm.get_key_field();
        let key = find_key_field(material, tag)
            .ok_or_else(|| format!("its {} bytes of key material are not a Tink key message", material.len()))?;
        // The length selects the AES variant, as in Tink. Some clients generate 32 bytes for AES128_GCM.
        match (algorithm, key.len()) {
            (Algorithm::Aes256Siv, 64) => Ok(Self::Siv(Box::new(Aes256Siv::new_from_slice(key).expect("64 bytes")))),
            (Algorithm::Aes128Gcm, 16) => Ok(Self::from_aes128_gcm_key(key)),
            (Algorithm::Aes128Gcm | Algorithm::Aes256Gcm, 32) => {
                Ok(Self::Gcm(Box::new(expand_gcm_key(&aead::AES_256_GCM, key))))
            }
            (_, length) => Err(format!("expected a key of {expected_length} bytes, got {length}")),
        }
    }

    pub fn from_aes128_gcm_key(key: &[u8]) -> Self {
        Self::Gcm(Box::new(expand_gcm_key(&aead::AES_128_GCM, key)))
    }

    /// Appends the ciphertext of `plaintext` to `output`. After an error, `output` has its original length.
    #[inline]
    pub fn encrypt_bytes(
        &mut self,
        plaintext: &[u8],
        nonces: &mut NonceSource,
        output: &mut Vec<u8>,
    ) -> Result<(), String> {
        let start = output.len();
        output.reserve(NONCE_LEN + plaintext.len() + GCM_TAG_BYTES);
        let is_encrypted = match self {
            Self::Gcm(key) => {
                let nonce = nonces.next_nonce()?;
                output.extend_from_slice(&nonce);
                output.extend_from_slice(plaintext);
                let data = &mut output[start + NONCE_LEN..];
                let tag = key.seal_in_place_separate_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), data);
                tag.map(|tag| output.extend_from_slice(tag.as_ref())).is_ok()
            }
            Self::Siv(key) => {
                output.extend_from_slice(&[0; IV_SIZE]);
                output.extend_from_slice(plaintext);
                let (prefix, data) = output[start..].split_at_mut(IV_SIZE);
                key.encrypt_inout_detached(SIV_HEADERS, data.into()).map(|tag| prefix.copy_from_slice(&tag)).is_ok()
            }
        };
        if is_encrypted {
            return Ok(());
        }
        output.truncate(start);
        Err(format!("a value of {} bytes is too long to encrypt", plaintext.len()))
    }

    /// Appends the plaintext of `ciphertext` to `output`. After an error, `output` has its original length.
    #[inline]
    pub fn decrypt_bytes(&mut self, ciphertext: &[u8], output: &mut Vec<u8>) -> Result<(), CipherError> {
        let start = output.len();
        let min_length = if matches!(self, Self::Gcm(_)) { NONCE_LEN + GCM_TAG_BYTES } else { IV_SIZE };
        if ciphertext.len() < min_length {
            let message = format!("expected a ciphertext of at least {min_length} bytes, got {}", ciphertext.len());
            return Err(CipherError::Malformed(message));
        }
        let is_authentic = match self {
            Self::Gcm(key) => {
                let (nonce, data) = ciphertext.split_first_chunk().expect("the length was checked");
                output.extend_from_slice(data);
                let result =
                    key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut output[start..]);
                result.is_ok()
            }
            Self::Siv(key) => {
                let (tag, data) = ciphertext.split_first_chunk::<IV_SIZE>().expect("the length was checked");
                output.extend_from_slice(data);
                key.decrypt_inout_detached(SIV_HEADERS, (&mut output[start..]).into(), tag.into()).is_ok()
            }
        };
        if is_authentic {
            output.truncate(start + ciphertext.len() - min_length);
            return Ok(());
        }
        output.truncate(start);
        Err(CipherError::Unauthenticated)
    }
}

/// Returns the field with tag `key_tag` of a Tink key message, whose only other field is a `version` of 0.
fn find_key_field(material: &[u8], key_tag: u8) -> Option<&[u8]> {
    let (mut offset, mut key) = (0, None);
    while offset < material.len() {
        let (tag, value_offset) = read_varint(material, offset).ok()?;
        let (value, end) = read_varint(material, value_offset).ok()?;
        offset = end;
        if tag == u64::from(key_tag) {
            let bytes = material[end..].get(..usize::try_from(value).ok()?)?;
            (key, offset) = (Some(bytes), end + bytes.len());
        } else if (tag, value) != (VERSION_TAG, 0) {
            return None;
        }
    }
    key
}
