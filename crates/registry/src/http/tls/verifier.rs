//! Checks a server's certificate. It is webpki's check, plus the two things that Node accepts and webpki does not:
//! a self-signed certificate that is itself trusted, and a name that is only in the subject's common name.

use std::sync::Arc;

use rustls::CertificateError::{Expired, NotValidForNameContext, NotValidYet, UnknownIssuer};
use rustls::Error::InvalidCertificate;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

use super::parse_pem_items;
use crate::http::Error;
use crate::http::settings::TlsSettings;

#[derive(Debug)]
pub struct Verifier {
    /// `None` when nothing is trusted.
    chains: Option<Arc<WebPkiServerVerifier>>,
    trusted: Vec<CertificateDer<'static>>,
    accept_unauthorized: bool,
    host_checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(
        settings: &TlsSettings,
        trusted: Vec<CertificateDer<'static>>,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        if roots.is_empty() && !trusted.is_empty() {
            return Err(Error::new_user_error("tls.ca contains no certificate that can be parsed"));
        }
        let crls = parse_pem_items(settings.crl.as_deref().unwrap_or_default(), "crl")?;
        let chains = (!roots.is_empty()).then(|| {
            let builder = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider.clone());
            builder.with_crls(crls).enforce_revocation_expiration().build()
        });
        Ok(Self {
            chains: chains
                .transpose()
                .map_err(|error| Error::new_user_error(format!("tls.crl cannot be used: {error}")))?,
            trusted,
            accept_unauthorized: settings.accept_unauthorized,
            host_checks_name: settings.host_checks_identity,
            algorithms: provider.signature_verification_algorithms,
        })
    }

    /// Whether an authority in the chain is limited to certain names. webpki does not apply them to a common name.
    fn is_constrained(&self, certificate: &X509Certificate, intermediates: &[CertificateDer]) -> bool {
        let count = intermediates.len();
        let intermediates: Vec<_> = parse_certificates(intermediates).collect();
        let issuers: Vec<_> = intermediates.iter().chain([certificate]).map(|link| link.issuer().as_raw()).collect();
        let limits_names = |authority: &X509Certificate| !matches!(authority.name_constraints(), Ok(None));
        intermediates.len() < count
            || intermediates.iter().any(limits_names)
            || parse_certificates(&self.trusted)
                .any(|root| issuers.contains(&root.subject().as_raw()) && limits_names(&root))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.accept_unauthorized {
            return Ok(ServerCertVerified::assertion());
        }
        let (_, certificate) = X509Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)?;
        let is_self_signed = certificate.subject() == certificate.issuer();
        let result = if is_self_signed && self.trusted.iter().any(|trusted| trusted == der) {
            check_dates(&certificate, now)?;
            verify_server_name(&ParsedCertificate::try_from(der)?, name)
        } else {
            let chains = self.chains.as_ref().ok_or(UnknownIssuer)?;
            chains.verify_server_cert(der, intermediates, name, ocsp, now).map(drop)
        };
        match result {
            Ok(()) => Ok(ServerCertVerified::assertion()),
            // The name is checked last, so every other check has passed.
            Err(InvalidCertificate(NotValidForNameContext { .. }))
                if self.host_checks_name
                    || (has_common_name(&certificate, name) && !self.is_constrained(&certificate, intermediates)) =>
            {
                Ok(ServerCertVerified::assertion())
            }
            Err(InvalidCertificate(CertificateError::Other(_))) if is_self_signed => Err(UnknownIssuer.into()),
            Err(InvalidCertificate(CertificateError::ExpiredContext { .. })) => Err(Expired.into()),
            Err(error) => Err(error),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parse_certificates<'a>(certificates: &'a [CertificateDer]) -> impl Iterator<Item = X509Certificate<'a>> {
    certificates.iter().filter_map(|der| Some(X509Certificate::from_der(der).ok()?.1))
}

fn check_dates(certificate: &X509Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let validity = certificate.validity();
    match now.as_secs() as i64 {
        now if now < validity.not_before.timestamp() => Err(NotValidYet),
        now if now > validity.not_after.timestamp() => Err(Expired),
        _ => Ok(()),
    }
}

/// The common name counts only for a host name, and only when the certificate lists no other host names.
fn has_common_name(certificate: &X509Certificate, name: &ServerName) -> bool {
    let (ServerName::DnsName(name), Ok(alternatives)) = (name, certificate.subject_alternative_name()) else {
        return false;
    };
    let mut alternatives = alternatives.iter().flat_map(|extension| &extension.value.general_names);
    let mut common_names = certificate.subject().iter_common_name().filter_map(|common| common.as_str().ok());
    !alternatives.any(|alternative| matches!(alternative, GeneralName::DNSName(_)))
        && common_names.any(|common| common.eq_ignore_ascii_case(name.as_ref()))
}
