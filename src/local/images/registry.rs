//! Finds an image in a registry or its mirrors, with the login that Docker would use.

use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError;
use oci_client::manifest::OciDescriptor;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use podreeve_model::config::Config;
use serde::Deserialize;
use tokio::io::AsyncWrite;

use super::Settings;
use crate::network::mirrors;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Bounds each read, and not the whole download.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    #[error("{0} cannot be reached: {1}")]
    Unreachable(String, String),
    #[error("{0} has no such image, or wants a login{1}; check the name, or use `docker login`")]
    Denied(String, String),
    #[error("what {0} sent does not match its digest: {1}")]
    Corrupt(String, String),
    #[error("from {0}: {1}")]
    Other(String, String),
}

pub struct Remote {
    pub layers: Vec<OciDescriptor>,
    pub settings: Settings,
    client: Client,
    source: Reference,
}

#[derive(Deserialize)]
struct ConfigFile {
    config: Option<Settings>,
}

impl Remote {
    /// The image for this machine's processor, from the first source that has it.
    pub async fn find(config: &Config, image: &Reference) -> Result<Self, RemoteError> {
        let mut sources = mirrors::sources(config, image);
        // As with Docker, a registry on this machine needs no certificate.
        let host = image.registry().split(':').next().unwrap_or_default();
        if matches!(host, "localhost" | "127.0.0.1") && sources == [(image.clone(), ClientProtocol::Https)] {
            sources.push((image.clone(), ClientProtocol::Http));
        }
        let mut failure = None;
        for (source, protocol) in sources {
            match Self::ask(source, protocol).await {
                Ok(remote) => return Ok(remote),
                // A source's own error is reported in preference to one that could not be reached.
                Err(error @ RemoteError::Unreachable(..)) => drop(failure.get_or_insert(error)),
                Err(error) => failure = Some(error),
            }
        }
        Err(failure.expect("an image has at least one source"))
    }

    async fn ask(source: Reference, protocol: ClientProtocol) -> Result<Self, RemoteError> {
        let host = source.resolve_registry().to_owned();
        // A credential helper is a program, and may wait for a keyring.
        let asked = host.clone();
        let login = tokio::task::spawn_blocking(move || login(&asked)).await;
        let login = login.unwrap_or_else(|error| Err(error.to_string()));
        // The image may be public, so a failure to get the login is reported only if the registry denies access.
        let remark = login.as_ref().err().map(|reason| format!(" ({reason})")).unwrap_or_default();
        let failed = |error| explain(error, &host, &remark);

        let (connect_timeout, read_timeout) = (Some(CONNECT_TIMEOUT), Some(READ_TIMEOUT));
        let options = ClientConfig { protocol, connect_timeout, read_timeout, ..ClientConfig::default() };
        let client = Client::try_from(options).map_err(failed)?;
        let login = login.unwrap_or(RegistryAuth::Anonymous);
        let (manifest, _, text) = client.pull_manifest_and_config(&source, &login).await.map_err(failed)?;
        let file: ConfigFile = serde_json::from_str(&text).map_err(|error| {
            RemoteError::Other(host, format!("its configuration cannot be read: {error}"))
        })?;
        Ok(Self { layers: manifest.layers, settings: file.config.unwrap_or_default(), client, source })
    }

    /// Fails unless what was written has the layer's digest.
    pub async fn download(&self, layer: &OciDescriptor, file: impl AsyncWrite) -> Result<(), RemoteError> {
        let pulled = self.client.pull_blob(&self.source, layer, file).await;
        pulled.map_err(|error| explain(error, self.source.resolve_registry(), ""))
    }
}

/// The login for the host that is really asked, so that a mirror never gets its registry's.
fn login(host: &str) -> Result<RegistryAuth, String> {
    use CredentialRetrievalError::{HelperFailure, NoCredentialConfigured};
    let folder = env::var_os("DOCKER_CONFIG").map(PathBuf::from);
    let folder = folder.or_else(|| Some(PathBuf::from(env::var_os("HOME")?).join(".docker")));
    let Some(file) = folder.map(|folder| folder.join("config.json")).filter(|file| file.exists()) else {
        return Ok(RegistryAuth::Anonymous);
    };
    let settings = fs::read(&file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    // `docker login` files Docker Hub's under an old address.
    let hub = (host == "index.docker.io").then_some("https://index.docker.io/v1/");
    for server in hub.into_iter().chain([host]) {
        match docker_credential::get_credential_from_reader(&settings[..], server) {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                return Ok(RegistryAuth::Basic(user, password));
            }
            Ok(DockerCredential::IdentityToken(_)) => return Err("identity tokens are not supported".into()),
            // Its output may hold the secret.
            Err(HelperFailure { helper, .. }) => {
                return Err(format!("the credential helper {helper} gave none"));
            }
            Err(NoCredentialConfigured) => {}
            Err(error) => return Err(format!("{}: {error}", file.display())),
        }
    }
    Ok(RegistryAuth::Anonymous)
}

fn explain(error: OciDistributionError, host: &str, remark: &str) -> RemoteError {
    use OciDistributionError as Oci;
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| Error::source(*error));
    let (host, cause) = (host.to_owned(), causes.last().map(ToString::to_string).unwrap_or_default());
    match error {
        Oci::RequestError(_) | Oci::ServerError { code: 429 | 500.., .. } => {
            RemoteError::Unreachable(host, cause)
        }
        Oci::UnauthorizedError { .. }
        | Oci::AuthenticationFailure(_)
        | Oci::ServerError { code: 403 | 404, .. } => RemoteError::Denied(host, remark.into()),
        Oci::DigestError(_) => RemoteError::Corrupt(host, cause),
        Oci::RegistryError { envelope, .. } => {
            let said: Vec<_> = envelope.errors.into_iter().map(|error| error.message).collect();
            RemoteError::Other(host, said.join("; ") + remark)
        }
        other => RemoteError::Other(host, other.to_string()),
    }
}
