//! What all requests share.

use std::sync::Arc;

use axum::http::HeaderValue;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::caller::{COOKIE_NAME, Caller};
use super::error::{ApiError, Code};
use super::guards::StartUpTokens;
use super::options::AuthMode;
use super::{Error, Options, Settings};
use crate::service::list::ListCache;
use crate::service::{Cluster, Source};

/// Watches, logs and downloads together.
const MAX_STREAMS: usize = 1000;
/// The one namespace of `podreeve ui --local`.
const LOCAL_NAMESPACE: &str = "local";

#[derive(Clone)]
pub struct Server(Arc<Shared>);

struct Shared {
    settings: watch::Receiver<Arc<Settings>>,
    /// With the process's own credentials. `None` for local runs.
    own: Option<Cluster>,
    /// Connections with no credential at all, to which each request adds its caller's. `None` unless callers sign in.
    anonymous: Option<Cluster>,
    /// Whether a request that brings no credential acts with the process's own.
    lends_own_rights: bool,
    /// Only `podreeve ui` has them.
    start_up_tokens: Option<StartUpTokens>,
    base_href: String,
    streams: Arc<Semaphore>,
}

pub struct StreamPermit {
    _permit: OwnedSemaphorePermit,
}

impl Server {
    pub fn of_cluster(
        own: Cluster,
        options: &Options,
        settings: watch::Receiver<Arc<Settings>>,
    ) -> Result<Self, Error> {
        let own = own.clone().with_list_cache(ListCache::new(own));
        Ok(Self(Arc::new(Shared {
            settings,
            anonymous: options.auth_mode.contains(&AuthMode::Client).then(|| own.anonymous()).transpose()?,
            own: Some(own),
            lends_own_rights: options.auth_mode.contains(&AuthMode::Server),
            start_up_tokens: None,
            base_href: options.base_href.clone(),
            streams: Semaphore::new(MAX_STREAMS).into(),
        })))
    }

    pub fn of_user(source: Source, tokens: StartUpTokens) -> Self {
        Self(Arc::new(Shared {
            settings: watch::channel(Arc::default()).1,
            own: source.cluster().map(|own| own.clone().with_list_cache(ListCache::new(own.clone()))),
            anonymous: None,
            lends_own_rights: true,
            start_up_tokens: Some(tokens),
            base_href: "/".into(),
            streams: Semaphore::new(MAX_STREAMS).into(),
        }))
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.0.settings.borrow().clone()
    }

    /// It begins and ends with `/`.
    pub fn base_href(&self) -> &str {
        &self.0.base_href
    }

    pub fn managed_namespace(&self) -> Option<String> {
        Some(self.settings().config.namespace.clone()).filter(|namespace| !namespace.is_empty())
    }

    /// Where the pages begin.
    pub fn default_namespace(&self) -> String {
        match &self.0.own {
            None => LOCAL_NAMESPACE.into(),
            Some(own) if self.0.start_up_tokens.is_some() => own.namespace().into(),
            Some(_) => self.managed_namespace().unwrap_or_else(|| "default".into()),
        }
    }

    pub fn is_local(&self) -> bool {
        self.0.own.is_none()
    }

    pub fn signs_in(&self) -> bool {
        self.0.anonymous.is_some()
    }

    /// The process's own credentials, which no request may use merely because it asks.
    pub fn own(&self) -> Option<&Cluster> {
        self.0.own.as_ref()
    }

    pub(super) fn start_up_tokens(&self) -> Option<&StartUpTokens> {
        self.0.start_up_tokens.as_ref()
    }

    /// Who makes a request that brings this credential, or none. Only the API server can tell whether it is good.
    pub(super) fn caller(&self, credential: Option<&str>) -> Result<Caller, ApiError> {
        match credential.filter(|_| self.signs_in()) {
            Some(credential) => self.caller_with(credential),
            None if self.0.lends_own_rights => Ok(Caller::new(self.clone(), self.0.own.clone(), false)),
            None => Err(ApiError::new(
                Code::Unauthenticated,
                "send a Kubernetes token, as `Authorization: Bearer TOKEN`",
            )),
        }
    }

    /// `credential` is the value of an `Authorization` header.
    pub fn caller_with(&self, credential: &str) -> Result<Caller, ApiError> {
        // The API server takes anything else, a password too, for no credential, and may let anyone in as anonymous.
        let is_whole = credential
            .strip_prefix("Bearer ")
            .is_some_and(|token| token.starts_with(|c: char| c.is_ascii_graphic()));
        let header = HeaderValue::from_str(credential).ok().filter(|_| is_whole);
        let header = header.ok_or_else(|| {
            ApiError::new(Code::Unauthenticated, "a credential has the form `Bearer TOKEN`")
        })?;
        let anonymous = match (&self.0.anonymous, &self.0.own) {
            (Some(anonymous), _) => anonymous.clone(),
            (None, Some(own)) => own.anonymous()?,
            (None, None) => return Err(ApiError::no_cluster()),
        };
        Ok(Caller::new(self.clone(), Some(anonymous.with_credential(header)), true))
    }

    /// The `Set-Cookie` that keeps a credential in a browser, or with `None` removes it.
    pub fn sign_in_cookie(&self, credential: Option<&str>) -> HeaderValue {
        let credential = credential
            .filter(|text| text.bytes().all(|it| matches!(it, b' '..=b'~') && !b"\";\\".contains(&it)));
        let value = credential.map_or("; Max-Age=0".into(), |credential| format!("\"{credential}\""));
        let secure = if self.settings().certificate.is_some() { "; Secure" } else { "" };
        // Strict would leave it out when someone follows a link from a chat.
        let cookie =
            format!("{COOKIE_NAME}={value}; Path={}; HttpOnly; SameSite=Lax{secure}", self.base_href());
        HeaderValue::try_from(cookie).unwrap_or(HeaderValue::from_static(""))
    }

    /// Hold the permit for as long as the stream runs.
    pub fn open_stream(&self) -> Result<StreamPermit, ApiError> {
        let full = |_| {
            ApiError::new(
                Code::ResourceExhausted,
                format!("this server has its limit of {MAX_STREAMS} open streams"),
            )
        };
        self.0.streams.clone().try_acquire_owned().map(|_permit| StreamPermit { _permit }).map_err(full)
    }
}
