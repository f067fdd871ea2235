//! Cipher suites by their OpenSSL or IANA names.

use rustls::SupportedCipherSuite;
use rustls::crypto::ring::cipher_suite::*;

use crate::http::Error;

static SUITES: [(&str, SupportedCipherSuite); 9] = [
    ("TLS_AES_256_GCM_SHA384", TLS13_AES_256_GCM_SHA384),
    ("TLS_AES_128_GCM_SHA256", TLS13_AES_128_GCM_SHA256),
    ("TLS_CHACHA20_POLY1305_SHA256", TLS13_CHACHA20_POLY1305_SHA256),
    ("ECDHE-ECDSA-AES256-GCM-SHA384", TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
    ("ECDHE-ECDSA-AES128-GCM-SHA256", TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
    ("ECDHE-ECDSA-CHACHA20-POLY1305", TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
    ("ECDHE-RSA-AES256-GCM-SHA384", TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384),
    ("ECDHE-RSA-AES128-GCM-SHA256", TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256),
    ("ECDHE-RSA-CHACHA20-POLY1305", TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256),
];

/// The suites that a colon-separated list names, in its order. As in Node, a list with no TLS 1.3 suite leaves
/// TLS 1.3 as it is.
pub fn select_suites(list: &str) -> Result<Vec<SupportedCipherSuite>, Error> {
    let mut selected = Vec::new();
    for name in list.split(':').map(str::trim).filter(|name| !name.is_empty()) {
        let found = SUITES.iter().find(|(openssl, suite)| *openssl == name || suite.suite().as_str() == Some(name));
        let (_, suite) = found.ok_or_else(|| {
            let known = SUITES.map(|(name, _)| name).join(", ");
            Error::new_user_error(format!("tls.ciphers names \"{name}\", which is not one of {known}"))
        })?;
        selected.push(*suite);
    }
    if selected.iter().all(|suite| suite.tls13().is_none()) {
        selected.extend(SUITES.iter().map(|(_, suite)| *suite).filter(|suite| suite.tls13().is_some()));
    }
    Ok(selected)
}
