//! Looks up what an image runs, for a container that has no `command`.
//!
//! Results are cached for each login, so that a workflow cannot learn of an image that it has no login for.

mod client;
mod cloud;
mod error;
mod image;
mod pull_secrets;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use oci_client::Reference;
use oci_client::client::ClientProtocol;
use oci_client::secrets::RegistryAuth;
use podreeve_engine::reconciler::{RequestError, ResolvedImage};
use podreeve_model::config::Config;
use podreeve_model::status::AccessProblem;
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell, Semaphore};
use tokio::time::Instant;

use self::client::{Clients, Repository};
pub use self::cloud::Cloud;
use self::cloud::Identity;
use self::error::Error;
use self::pull_secrets::{PullSecrets, covers};
use super::api::Api;
use super::cache::Cache;
use crate::network::mirrors;

const TIMEOUT: Duration = Duration::from_secs(20);
/// Each look-up may hold a response of several megabytes.
const MAX_LOOK_UPS_IN_A_NAMESPACE: usize = 8;
/// Caps the `Retry-After` that a registry can ask for.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(15 * 60);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A longer token is not cached for the next look-up.
const MAX_TOKEN_BYTES: usize = 16 * 1024;

/// An image at its registry or at a mirror.
type Source = (Reference, ClientProtocol);
type Key = (String, String, LoginId);

#[derive(Default)]
pub struct Registries {
    identity: Option<Identity>,
    clients: OnceCell<Clients>,
    /// By the host that is asked, and the image.
    images: Cache<Key, Mutex<Entry>>,
    /// Pauses that a `Retry-After` has asked for, by host and upstream registry: the status code, and when the pause
    /// ends.
    pauses: Cache<Key, Mutex<Option<(u16, Timestamp)>>>,
    namespaces: Cache<String, Semaphore>,
}

#[derive(Clone, Copy)]
enum Login<'a> {
    Given(&'a RegistryAuth),
    Cloud(&'a Identity),
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum LoginId {
    /// A hash of the user and the password, or of their absence.
    Hash(Vec<u8>),
    Cloud,
}

/// The task that holds the entry's lock asks the registry, and the others wait for its result.
#[derive(Default)]
struct Entry {
    found: Option<ResolvedImage>,
    token: Option<String>,
    /// The last look-up's result, and a time. A look-up that was requested before that time reuses the result.
    last: Option<(Result<ResolvedImage, Error>, Instant)>,
    backoff: Duration,
}

impl Registries {
    pub fn new(cloud: Option<Cloud>) -> Result<Arc<Self>, object_store::Error> {
        Ok(Self { identity: cloud.map(Identity::from_env).transpose()?, ..Self::default() }.into())
    }

    /// `access` has the pod's `serviceAccountName` and `imagePullSecrets`. The answer is a [`ResolvedImage`].
    pub async fn look_up(
        &self,
        api: &Api,
        config: &Config,
        namespace: &str,
        image: &str,
        access: &Value,
    ) -> Result<Value, RequestError> {
        let image: Reference = image.parse().map_err(|error| RequestError::Refused(format!("{error}")))?;
        let asked = Instant::now();
        let permits = self.namespaces.entry(namespace.into(), || Semaphore::new(MAX_LOOK_UPS_IN_A_NAMESPACE));
        let _permit = permits.acquire().await;
        let secrets = PullSecrets::read(api, namespace, access).await?;
        self.try_all(config, &image, &secrets, asked).await.map(|found| json!(found))
    }

    /// Tries each mirror with each login. The failure is final only if none of them failed for a transient reason.
    async fn try_all(
        &self,
        config: &Config,
        image: &Reference,
        secrets: &PullSecrets,
        asked: Instant,
    ) -> Result<ResolvedImage, RequestError> {
        let (mut errors, mut denial) = (Vec::new(), None);
        for source in mirrors::sources(config, image) {
            let given = secrets.logins.iter().filter(|(scope, _)| covers(scope, &source.0));
            let mut logins: Vec<_> = given.map(|(_, login)| Login::Given(login)).collect();
            logins.extend(self.identity.as_ref().filter(|it| it.covers(&source)).map(Login::Cloud));
            logins.push(Login::Given(&RegistryAuth::Anonymous));
            for login in logins {
                match (self.shared(config, &source, login, asked).await, login) {
                    (Ok(found), _) => return Ok(found),
                    (Err(Error::Unauthorized), Login::Cloud(_)) => {
                        denial =
                            Some("the registry does not let the controller's cloud identity read it".into())
                    }
                    (Err(error), _) => errors.push(error),
                }
            }
        }
        let unread = |said| {
            format!("the registry wants a login, and the controller cannot read the pull secrets: {said}")
        };
        let denial = denial.or(secrets.denial.as_ref().map(unread));
        let refusal = errors.iter().find(|error| matches!(error, Error::Refused(_)));
        Err(match (errors.iter().find(|error| error.is_transient()), refusal, denial) {
            (Some(outage), _, _) => RequestError::Busy(outage.to_string()),
            (None, Some(refusal), _) => RequestError::Refused(refusal.to_string()),
            (None, None, Some(denial)) => RequestError::Denied(AccessProblem::Rights, denial),
            (None, None, None) => RequestError::Refused(
                "the registry wants a login, and no pull secret has one that it takes".into(),
            ),
        })
    }

    /// A tag is never taken from a look-up that began before `asked`, since it may have been moved in between.
    async fn shared(
        &self,
        config: &Config,
        source: &Source,
        login: Login<'_>,
        asked: Instant,
    ) -> Result<ResolvedImage, Error> {
        let (host, id) = (source.0.resolve_registry(), login.id());
        let entry = self.images.entry((host.into(), source.0.whole(), id.clone()), Mutex::default);
        let mut entry = entry.lock().await;
        match &*entry {
            Entry { found: Some(found), .. } if source.0.digest().is_some() => return Ok(found.clone()),
            Entry { last: Some((outcome, until)), .. } if asked < *until => return outcome.clone(),
            Entry { .. } => {}
        }
        let pause = self.pauses.entry((host.into(), source.0.registry().into(), id), Mutex::default);
        let paused = |(code, until): (u16, Timestamp)| {
            Error::Busy(format!("the registry answered {code}, and will be asked again at {until:.0}"))
        };
        if let Some(pause) = pause.lock().await.filter(|(_, until)| *until > Timestamp::now()) {
            return Err(paused(pause));
        }
        let began = Instant::now();
        let fetched = tokio::time::timeout(TIMEOUT, self.fetch(config, source, login, &mut entry)).await;
        let outcome = fetched.unwrap_or_else(|_| Err(Error::Busy(format!("{host} did not answer"))));
        let until = match &outcome {
            Err(Error::Throttled(code, length)) => {
                let until = Timestamp::now() + MAX_RETRY_AFTER.min(*length);
                return Err(paused(*pause.lock().await.insert((*code, until))));
            }
            Err(Error::Busy(_)) => {
                entry.backoff = (entry.backoff * 2).clamp(Duration::from_millis(250), MAX_BACKOFF);
                Instant::now() + entry.backoff
            }
            Ok(_) | Err(Error::Unauthorized | Error::Refused(_)) => {
                (entry.found, entry.backoff) = (outcome.clone().ok(), Duration::ZERO);
                began
            }
        };
        entry.last = Some((outcome.clone(), until));
        outcome
    }

    async fn fetch(
        &self,
        config: &Config,
        source: &Source,
        login: Login<'_>,
        entry: &mut Entry,
    ) -> Result<ResolvedImage, Error> {
        let clients = self.clients.get_or_try_init(|| async { Clients::new() }).await?;
        let login = match login {
            Login::Given(login) => login.clone(),
            Login::Cloud(identity) => {
                identity.login(&clients.unrestricted, source.0.resolve_registry()).await?
            }
        };
        let mut repository = Repository::new(clients, config, source, &login);
        repository.authorization = entry.token.take().map_or(RegistryAuth::Anonymous, RegistryAuth::Bearer);
        let name = source.0.digest().or(source.0.tag()).unwrap_or("latest");
        let found = match &entry.found {
            Some(found) if repository.still_has(name, &found.digest).await? => found.clone(),
            _ => image::resolve(&mut repository, name).await?,
        };
        if let RegistryAuth::Bearer(token) = repository.authorization {
            entry.token = Some(token).filter(|token| token.len() <= MAX_TOKEN_BYTES);
        }
        Ok(found)
    }
}

impl Login<'_> {
    fn id(self) -> LoginId {
        let parts = match self {
            Self::Cloud(_) => return LoginId::Cloud,
            Self::Given(RegistryAuth::Anonymous) => json!([]),
            Self::Given(RegistryAuth::Bearer(token)) => json!([token]),
            Self::Given(RegistryAuth::Basic(user, password)) => json!([user, password]),
        };
        LoginId::Hash(
            ring::digest::digest(&ring::digest::SHA256, parts.to_string().as_bytes()).as_ref().into(),
        )
    }
}

#[cfg(test)]
mod tests;
