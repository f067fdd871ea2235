//! The known-answer ciphertexts were verified with Confluent's JavaScript client.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Algorithm, KeyRing, LocalKms};
use crate::cipher::{Cipher, CipherError};

const ALGORITHMS: [Algorithm; 3] = [Algorithm::Aes128Gcm, Algorithm::Aes256Gcm, Algorithm::Aes256Siv];

/// Returns a Tink key message whose key is the bytes `0..length`.
fn create_material(tag: u8, length: u8) -> Vec<u8> {
    [tag, length].into_iter().chain(0..length).collect()
}

fn create_ring(algorithm: Algorithm, has_version_prefix: bool, version: u32, material: &[u8]) -> KeyRing {
    let ring = KeyRing::new(algorithm, has_version_prefix);
    ring.insert_key(version, material).unwrap();
    ring.set_write_version(Some(version));
    ring
}

fn encrypt_value(ring: &KeyRing, plaintext: &[u8]) -> Vec<u8> {
    let mut output = b"prefix".to_vec();
    ring.encrypt_bytes(plaintext, &mut output).unwrap();
    output.strip_prefix(b"prefix").unwrap().to_vec()
}

fn decrypt_value(ring: &KeyRing, ciphertext: &[u8]) -> Result<Vec<u8>, CipherError> {
    let mut output = b"prefix".to_vec();
    let result = ring.decrypt_bytes(ciphertext, &mut output);
    assert!(result.is_ok() || output == b"prefix");
    result.map(|()| output.strip_prefix(b"prefix").unwrap().to_vec())
}

#[test]
fn matches_known_ciphertexts() {
    let decode = |text| BASE64_STANDARD.decode(text).unwrap();
    let wrapped = decode("AAECAwQFBgcICQoLuCpaky6/bc6Y/3g0j960f06P22tGgng0Vpi43C5AzkzUeCgJB1J0UHsuyEKIsGlL7QU=");
    let material = LocalKms::new(b"mysecret").unwrap_key(&wrapped).unwrap();
    assert_eq!(*material, create_material(0x1a, 32));
    assert!(LocalKms::new(b"other").unwrap_key(&wrapped).is_err());

    let gcm = create_ring(Algorithm::Aes256Gcm, false, 1, &material);
    assert_eq!(decrypt_value(&gcm, &decode("AAECAwQFBgcICQoLL2v+RlKrOSASULEylOuKnMFm")).unwrap(), b"hi");
    let rotating = create_ring(Algorithm::Aes256Gcm, true, 2, &material);
    assert_eq!(decrypt_value(&rotating, &decode("AAAAAAIAAQIDBAUGBwgJCgsva/5GUqs5IBJQsTKU64qcwWY=")).unwrap(), b"hi");

    let siv = create_ring(Algorithm::Aes256Siv, false, 1, &create_material(0x12, 64));
    let tag = 0xd78882bd2bb8843c61c894798d4fc138_u128.to_be_bytes();
    assert_eq!(encrypt_value(&siv, b"hi"), [&tag[..], &[0x0d, 0xb6]].concat());
}

#[test]
fn round_trips_and_rejects_every_bit_flip_and_truncation() {
    for (algorithm, has_version_prefix) in ALGORITHMS.into_iter().flat_map(|one| [(one, false), (one, true)]) {
        let ring = create_ring(algorithm, has_version_prefix, 1, &algorithm.generate_key_material().unwrap());
        for length in [0, 1, 16, 33] {
            let plaintext = vec![7; length];
            let ciphertext = encrypt_value(&ring, &plaintext);
            assert_eq!(decrypt_value(&ring, &ciphertext).unwrap(), plaintext);
            for bit in 0..8 * ciphertext.len() {
                let mut modified = ciphertext.clone();
                modified[bit / 8] ^= 1 << (bit % 8);
                assert!(decrypt_value(&ring, &modified).is_err());
                assert!(decrypt_value(&ring, &ciphertext[..bit / 8]).is_err());
            }
        }
    }
}

#[test]
fn nonces_are_unique_across_refills() {
    let ring = create_ring(Algorithm::Aes256Gcm, false, 1, &create_material(0x1a, 32));
    assert_eq!((0..1000).map(|_| encrypt_value(&ring, b"")).collect::<HashSet<_>>().len(), 1000);
}

#[test]
fn reports_the_missing_version() {
    let ring = create_ring(Algorithm::Aes128Gcm, true, 3, &create_material(0x1a, 16));
    let ciphertext = encrypt_value(&ring, b"hi");
    ring.insert_failure(3, "denied".into());
    assert_eq!(decrypt_value(&ring, &ciphertext), Err(CipherError::Failed("denied".into())));
    assert_eq!(ring.encrypt_bytes(b"hi", &mut Vec::new()), Err(CipherError::MissingKey { version: None }));
    ring.clear();
    assert_eq!(decrypt_value(&ring, &ciphertext), Err(CipherError::MissingKey { version: Some(3) }));
}

#[test]
fn validates_key_material() {
    let (ring, material) = (KeyRing::new(Algorithm::Aes256Gcm, false), create_material(0x1a, 32));
    assert!(ring.insert_key(1, &[&[0x08, 0x00], &material[..]].concat()).is_ok());
    let next_version = [&[0x08, 0x01], &material[..]].concat();
    for invalid in [&[][..], &material[..20], &next_version, &create_material(0x1a, 16), &create_material(0x12, 64)] {
        assert!(ring.insert_key(1, invalid).is_err());
    }
}

#[test]
fn reports_a_different_key_as_unauthenticated() {
    for algorithm in [Algorithm::Aes256Gcm, Algorithm::Aes256Siv] {
        let [writer, reader] = [(); 2].map(|()| {
            let ring = KeyRing::new(algorithm, false);
            ring.insert_key(1, &algorithm.generate_key_material().unwrap()).unwrap();
            ring.set_write_version(Some(1));
            ring
        });
        let mut ciphertext = Vec::new();
        writer.encrypt_bytes(b"hi", &mut ciphertext).unwrap();
        assert_eq!(decrypt_value(&reader, &ciphertext), Err(CipherError::Unauthenticated));
        assert!(matches!(decrypt_value(&reader, &ciphertext[..3]), Err(CipherError::Malformed(_))));
    }
}
