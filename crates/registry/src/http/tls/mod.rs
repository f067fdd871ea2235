//! Maps Node's TLS options to a rustls configuration.

mod ciphers;
mod identity;
mod verifier;

use std::error::Error as StdError;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use p12_keystore::{KeyStore, Pkcs12ImportPolicy};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{CertificateError, ClientConfig};

pub use self::identity::add_identity_check;
use self::verifier::Verifier;
use super::Error;
use super::settings::{Identity, TlsSettings};

pub fn build_config(settings: &TlsSettings) -> Result<ClientConfig, Error> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds wherever there is a C compiler")]
    let mut provider = ring::default_provider();
    if let Some(list) = &settings.ciphers {
        provider.cipher_suites = ciphers::select_suites(list)?;
    }
    let provider = Arc::new(provider);
    let versions = [(&TLS13, settings.without_tls13), (&TLS12, settings.without_tls12)];
    let versions: Vec<_> = versions.into_iter().filter(|(_, excluded)| !excluded).map(|(version, _)| version).collect();

    let mut ca = parse_pem_items::<CertificateDer>(&settings.ca, "ca")?;
    let identity = settings.identity.as_ref().map(|identity| load_client_identity(identity, &provider)).transpose()?;
    // As in Node, the authorities inside a PKCS#12 file are trusted too.
    if let (Some(Identity::Pkcs12 { .. }), Some(identity)) = (&settings.identity, &identity) {
        ca.extend(identity.cert.iter().skip(1).cloned());
    }
    let verifier = Verifier::new(settings, ca, &provider)?;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions)
        .map_err(|_| {
            Error::new_user_error("tls.minVersion, tls.maxVersion and tls.ciphers leave no cipher suite to use")
        })?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(match identity {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
        None => builder.with_no_client_auth(),
    })
}

fn parse_pem_items<T: PemObject>(text: &str, option: &str) -> Result<Vec<T>, Error> {
    match T::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(items) if !items.is_empty() || text.is_empty() => Ok(items),
        _ => Err(Error::new_user_error(format!(
            "tls.{option} is not valid PEM. It takes the contents of a file, not its path"
        ))),
    }
}

fn load_client_identity(identity: &Identity, provider: &CryptoProvider) -> Result<CertifiedKey, Error> {
    let (chain, key) = match identity {
        Identity::Pem { cert, key } => (parse_pem_items(cert, "cert")?, parse_pem_items(key, "key")?.pop()),
        Identity::Pkcs12 { pfx, passphrase } => {
            let store = BASE64_STANDARD
                .decode(pfx)
                .ok()
                .and_then(|pfx| KeyStore::from_pkcs12(&pfx, passphrase, Pkcs12ImportPolicy::Strict).ok());
            let (_, entry) = store.as_ref().and_then(KeyStore::private_key_chain).ok_or_else(|| {
                Error::new_user_error(
                    "tls.pfx is not a PKCS#12 file with a key and its certificate, or tls.passphrase is wrong",
                )
            })?;
            let chain = entry.certs().iter().map(|certificate| certificate.as_der().to_vec().into()).collect();
            (chain, Some(PrivateKeyDer::Pkcs8(entry.key().as_der().to_vec().into())))
        }
    };
    let key = key.and_then(|key| provider.key_provider.load_private_key(key).ok()).ok_or_else(|| {
        Error::new_user_error(
            "The key in tls.key or tls.pfx must be RSA of 2048 to 4096 bits, ECDSA P-256 or P-384, or Ed25519",
        )
    })?;
    Ok(CertifiedKey::new(chain, key))
}

/// Whether either peer rejected the TLS handshake, as opposed to an I/O failure.
pub fn is_rejection(error: &(dyn StdError + 'static)) -> bool {
    use rustls::Error::{AlertReceived, InvalidCertificate, PeerIncompatible};
    match error.downcast_ref() {
        Some(AlertReceived(alert)) => *alert != rustls::AlertDescription::InternalError,
        Some(InvalidCertificate(_) | PeerIncompatible(_)) => true,
        _ => error.is::<identity::Rejected>(),
    }
}

/// Describes the errors for which rustls displays only a variant name.
pub fn describe_error(error: &rustls::Error) -> Option<&'static str> {
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage};
    Some(match error {
        InvalidCertificate(CertificateError::UnknownIssuer) => {
            "the server's certificate is self-signed or from an unknown authority. Give that certificate in tls.ca"
        }
        InvalidCertificate(CertificateError::Expired) => "the server's certificate has expired",
        InvalidCertificate(CertificateError::Revoked) => "the server's certificate has been revoked",
        AlertReceived(rustls::AlertDescription::CertificateRequired) => {
            "the server requires a client certificate. Give tls.cert and tls.key, or tls.pfx"
        }
        InvalidMessage(rustls::InvalidMessage::InvalidContentType) => "the server does not use TLS on this port",
        _ => return None,
    })
}
