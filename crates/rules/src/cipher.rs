//! The interface between a rule plan and the data keys of one encryption rule.

/// Encrypts and decrypts the values of one ENCRYPT or ENCRYPT_PAYLOAD rule.
pub trait Cipher {
    /// Appends the key version prefix, if the rule rotates keys, and the ciphertext of `plaintext` to `output`.
    fn encrypt_bytes(&self, plaintext: &[u8], output: &mut Vec<u8>) -> Result<(), CipherError>;

    /// Authenticates `ciphertext` and appends its plaintext to `output`.
    fn decrypt_bytes(&self, ciphertext: &[u8], output: &mut Vec<u8>) -> Result<(), CipherError>;
}

#[derive(Debug, PartialEq)]
pub enum CipherError {
    /// The data key is not loaded. A `version` of `None` means the current key for writing.
    MissingKey { version: Option<u32> },
    /// The ciphertext was modified, or encrypted with a different key.
    Unauthenticated,
    /// The input is too short for a ciphertext, or lacks the key version.
    Malformed(String),
    /// The operation failed. The message contains neither key material nor payload bytes.
    Failed(String),
}

impl CipherError {
    pub fn into_message(self) -> String {
        match self {
            Self::MissingKey { .. } => "the data key is not loaded".into(),
            Self::Unauthenticated => {
                "the ciphertext failed authentication: it was modified, or encrypted with a different key".into()
            }
            Self::Malformed(message) | Self::Failed(message) => message,
        }
    }
}
