//! TLS with the meanings that libpq gives to `sslmode`, `sslrootcert`, `sslcert` and `sslkey`.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::der::oid::db::{rfc4519::COMMON_NAME, rfc5280::ID_CE_SUBJECT_ALT_NAME};
use x509_cert::der::{Decode, Encode};
use x509_cert::{Certificate, TbsCertificate};

use crate::archive::error::{Error, Result};

/// The `sslrootcert` that stands for the system's own authorities.
const SYSTEM_ROOTS: &str = "system";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone)]
pub(super) struct Tls {
    pub mode: Mode,
    /// If there are any, the server's certificate is checked against them in every mode.
    roots: Option<PathBuf>,
    /// The client's certificate and key.
    identity: Option<(PathBuf, PathBuf)>,
}

impl Tls {
    pub fn new(
        mode: Option<&str>,
        roots: Option<PathBuf>,
        identity: Option<(PathBuf, PathBuf)>,
    ) -> Result<Tls> {
        let usage = |message: &str| Err(Error::Usage(message.into()));
        let trusts_system = roots.as_deref() == Some(Path::new(SYSTEM_ROOTS));
        let mode = match mode {
            Some("verify-full") => Mode::VerifyFull,
            None if trusts_system => Mode::VerifyFull,
            // Anyone can get a certificate from a public authority, so only its name proves anything.
            Some(_) if trusts_system => return usage("sslrootcert=system needs sslmode=verify-full"),
            Some("disable") => Mode::Disable,
            Some("allow") => Mode::Allow,
            Some("prefer") | None => Mode::Prefer,
            Some("require") => Mode::Require,
            Some("verify-ca") => Mode::VerifyCa,
            Some(_) => {
                return usage("sslmode is one of disable, allow, prefer, require, verify-ca and verify-full");
            }
        };
        if roots.is_none() && matches!(mode, Mode::VerifyCa | Mode::VerifyFull) {
            return usage(
                "this sslmode needs a root certificate; add sslrootcert=FILE or sslrootcert=system",
            );
        }
        Ok(Tls { mode, roots, identity })
    }

    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is far smaller than aws-lc")]
        let provider = crypto::ring::default_provider();
        let verifier = Verifier {
            roots: self.roots.as_deref().map(read_roots).transpose()?,
            checks_name: self.mode == Mode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::Connection(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => {
                let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| unusable(key, error))?;
                let config = builder.with_client_auth_cert(read_certificates(certificate)?, secret);
                config.map_err(|error| unusable(certificate, error))?
            }
        };
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }
}

fn unusable(path: &Path, cause: impl Display) -> Error {
    Error::Connection(format!("cannot use {} for TLS: {cause}", path.display()))
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(certificates) if certificates.is_empty() => Err(unusable(path, "it holds no PEM certificate")),
        read => read.map_err(|error| unusable(path, error)),
    }
}

fn read_roots(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    if path == Path::new(SYSTEM_ROOTS) {
        Ok(rustls_native_certs::load_native_certs().certs)
    } else {
        read_certificates(path)
    }
}

/// Checks as much as the mode asks for. Unlike the web's rules, libpq's accept a self-signed certificate
/// as its own root, and a host named only in the common name.
#[derive(Debug)]
struct Verifier {
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Verdict<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let (parsed, fields) = (ParsedCertificate::try_from(certificate)?, fields(certificate)?);
        if roots.contains(certificate) {
            let (from, until) = (fields.validity.not_before, fields.validity.not_after);
            if !(from.to_unix_duration().as_secs()..=until.to_unix_duration().as_secs())
                .contains(&now.as_secs())
            {
                return Err(CertificateError::Expired.into());
            }
        } else {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &store,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        if self.checks_name && !is_named_only_by(&fields, host) {
            verify_server_name(&parsed, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    /// Goes by the bare key, so that a version 1 certificate can still encrypt a connection.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        let key = fields(certificate)?
            .subject_public_key_info
            .to_der()
            .map_err(|_| CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn fields(certificate: &CertificateDer<'_>) -> Verdict<TbsCertificate> {
    Ok(Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?.tbs_certificate)
}

/// Whether the certificate has no alternative names, and `host` is its common name.
fn is_named_only_by(fields: &TbsCertificate, host: &ServerName<'_>) -> bool {
    let has_alternatives =
        fields.extensions.iter().flatten().any(|field| field.extn_id == ID_CE_SUBJECT_ALT_NAME);
    let common_name =
        fields.subject.0.iter().flat_map(|part| part.0.iter()).find(|part| part.oid == COMMON_NAME);
    !has_alternatives
        && common_name.is_some_and(|name| name.value.value().eq_ignore_ascii_case(host.to_str().as_bytes()))
}
