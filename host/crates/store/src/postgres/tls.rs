//! TLS, with the certificates that libpq accepts.
//!
//! PostgreSQL's manual has people make certificates that the web has left behind: ones that sign
//! themselves, that have no name but the common name, or that are of X.509 version 1.

use std::error::Error as AnyError;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::der::asn1::ObjectIdentifier;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::{Certificate, TbsCertificate, Version};

const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");

const VERSION_ONE: &str = "the server's certificate is of X.509 version 1, which cannot be checked against an authority: \
    issue it again with a subjectAltName, or give the certificate itself as `sslrootcert`";

#[derive(Clone, Debug)]
pub(super) struct Tls {
    pub trust: Trust,
    /// The files of our own certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// Whose certificate is accepted. If an authority vouches for it, it must have the server's name.
#[derive(Clone, Debug)]
pub(super) enum Trust {
    /// `prefer` and `require` encrypt, and do not ask who is there.
    Anyone,
    System,
    Roots {
        roots: PathBuf,
        revoked: Option<PathBuf>,
        /// Whether a certificate that is itself among the roots must have the name too.
        needs_name: bool,
    },
}

impl Tls {
    pub fn connector(&self) -> Result<MakeRustlsConnect, Box<dyn AnyError>> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?;
        let verifier = |roots| {
            Arc::new(Verifier { roots, algorithms: provider.signature_verification_algorithms })
        };
        let builder = match &self.trust {
            Trust::Anyone => builder.dangerous().with_custom_certificate_verifier(verifier(None)),
            Trust::System => builder.with_platform_verifier()?,
            Trust::Roots { roots, revoked, needs_name } => {
                let roots = Roots::read(roots, revoked.as_deref(), *needs_name, &provider)?;
                builder.dangerous().with_custom_certificate_verifier(verifier(Some(roots)))
            }
        };
        let Some((certificate, key)) = &self.identity else {
            return Ok(MakeRustlsConnect::new(builder.with_no_client_auth()));
        };
        let key = PrivateKeyDer::from_pem_file(key)
            .map_err(|error| format!("cannot read {}: {error}", key.display()))?;
        let identity =
            CertifiedKey::new(read_pem(certificate)?, provider.key_provider.load_private_key(key)?);
        Ok(MakeRustlsConnect::new(
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
        ))
    }
}

fn read_pem<T: PemObject>(file: &Path) -> Result<Vec<T>, String> {
    match T::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(items) if items.is_empty() => {
            Err(format!("{} has nothing of the right kind in PEM form", file.display()))
        }
        items => items.map_err(|error| format!("cannot read {}: {error}", file.display())),
    }
}

#[derive(Debug)]
struct Roots {
    certificates: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
    needs_name: bool,
}

impl Roots {
    fn read(
        file: &Path,
        revoked: Option<&Path>,
        needs_name: bool,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Self, Box<dyn AnyError>> {
        let (certificates, mut store) =
            (read_pem::<CertificateDer<'_>>(file)?, RootCertStore::empty());
        certificates.iter().try_for_each(|root| store.add(root.clone()))?;
        let chains = WebPkiServerVerifier::builder_with_provider(Arc::new(store), provider.clone())
            .with_crls(revoked.map(read_pem).transpose()?.unwrap_or_default())
            .build()?;
        Ok(Self { certificates, chains, needs_name })
    }

    fn verify(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Error> {
        let fields = fields(leaf)?;
        let check_name =
            || match names(&fields).iter().any(|pattern| matches(pattern, &name.to_str())) {
                true => Ok(()),
                false => Err(CertificateError::NotValidForNameContext {
                    expected: name.to_owned(),
                    presented: names(&fields),
                }
                .into()),
            };
        if self.certificates.contains(leaf) {
            let [from, until] = [fields.validity.not_before, fields.validity.not_after]
                .map(|time| time.to_unix_duration().as_secs());
            return match now.as_secs() {
                now if now < from => Err(CertificateError::NotValidYet.into()),
                now if now > until => Err(CertificateError::Expired.into()),
                _ if self.needs_name => check_name(),
                _ => Ok(()),
            };
        } else if fields.version == Version::V1 {
            return Err(Error::General(VERSION_ONE.into()));
        }
        // The name is the last thing that it checks.
        match self.chains.verify_server_cert(leaf, chain, name, &[], now) {
            Err(
                error @ Error::InvalidCertificate(
                    CertificateError::NotValidForName
                    | CertificateError::NotValidForNameContext { .. },
                ),
            ) => check_name().map_err(|_: Error| error),
            other => other.map(drop),
        }
    }
}

fn fields(certificate: &CertificateDer<'_>) -> Result<TbsCertificate, Error> {
    Ok(Certificate::from_der(certificate)
        .map_err(|_| CertificateError::BadEncoding)?
        .tbs_certificate)
}

/// Its alternative names, or its common name if it has none.
fn names(fields: &TbsCertificate) -> Vec<String> {
    let text = |name: GeneralName| match name {
        GeneralName::DnsName(name) => Some(name.to_string()),
        GeneralName::IpAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes.as_bytes()).map(std::net::IpAddr::from);
            let v6 = || <[u8; 16]>::try_from(bytes.as_bytes()).map(std::net::IpAddr::from);
            v4.or_else(|_| v6()).ok().map(|address| address.to_string())
        }
        _ => None,
    };
    match fields.get::<SubjectAltName>() {
        Ok(Some((_, names))) => names.0.into_iter().filter_map(text).collect(),
        Ok(None) => {
            let parts = fields.subject.0.iter().flat_map(|part| part.0.iter());
            let common = parts.filter(|part| part.oid == COMMON_NAME).take(1);
            common.map(|part| String::from_utf8_lossy(part.value.value()).into_owned()).collect()
        }
        Err(_) => Vec::new(),
    }
}

/// A star stands for one label of a name.
fn matches(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => {
            host.parse::<std::net::IpAddr>().is_err() && domain.eq_ignore_ascii_case(rest)
        }
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

/// The handshake is checked against the bare key, since rustls would not parse every certificate.
#[derive(Debug)]
struct Verifier {
    roots: Option<Roots>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.roots.iter().try_for_each(|roots| roots.verify(leaf, chain, name, now))?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = fields(certificate)?.subject_public_key_info.subject_public_key;
        let of_scheme =
            self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = of_scheme.flat_map(|(_, algorithms)| algorithms.iter());
        match algorithms.any(|algorithm| {
            algorithm.verify_signature(key.raw_bytes(), message, signed.signature()).is_ok()
        }) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = fields(certificate)?
            .subject_public_key_info
            .to_der()
            .map_err(|_| CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
