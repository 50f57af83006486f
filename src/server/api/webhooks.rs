//! Signs in a Git host's webhook, which cannot send a Kubernetes token, by the secret that it shares with a namespace.

use axum::http::{HeaderMap, HeaderName};
use data_encoding::{BASE64, HEXLOWER_PERMISSIVE};
use podreeve_model::manifest::parse_text;
use ring::hmac;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::kubernetes::Collection;
use crate::kubernetes::kinds::{SECRETS, SERVICE_ACCOUNTS};
use crate::server::caller::Caller;
use crate::server::error::{ApiError, Code};
use crate::server::state::Server;
use crate::service::{self, Cluster};

/// Maps the names of service accounts to a [`Client`] each.
const CLIENTS: &str = "argo-workflows-webhook-clients";
/// The shortest that the API server allows.
const TOKEN_SECONDS: u32 = 600;

const SIGNATURE_256: &str = "x-hub-signature-256";
const SIGNATURE: &str = "x-hub-signature";
const GITLAB_TOKEN: &str = "x-gitlab-token";
const BITBUCKET_HOOK: &str = "x-hook-uuid";

#[derive(Deserialize)]
struct Client {
    #[serde(rename = "type")]
    host: Host,
    secret: String,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Host {
    GitHub,
    GitLab,
    Bitbucket,
    BitbucketServer,
}

pub fn is_signed(headers: &HeaderMap) -> bool {
    [SIGNATURE_256, SIGNATURE, GITLAB_TOKEN, BITBUCKET_HOOK].iter().any(|name| headers.contains_key(*name))
}

/// Whether the header's value is the shared secret itself.
pub fn holds_secret(name: &HeaderName) -> bool {
    [GITLAB_TOKEN, BITBUCKET_HOOK].contains(&name.as_str())
}

/// The service account whose secret has signed the request, with a short-lived token. The sender is a stranger so
/// far, so the cause of a refusal goes only to the server's log.
pub async fn sign_in(
    server: &Server,
    namespace: &str,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<Caller, ApiError> {
    // As a caller, the server is kept to its managed namespace.
    let own = Caller::new(server.clone(), server.own().cloned(), false).cluster(namespace)?;
    let refuse = |error: service::Error| {
        tracing::warn!(namespace, "cannot sign in a webhook: {error}");
        let code = if error.is_transient() { Code::Unavailable } else { Code::PermissionDenied };
        ApiError::new(
            code,
            format!("namespace {namespace} takes no signed webhook; the server's log says why"),
        )
    };
    let clients = own.get(SECRETS, CLIENTS).await.map_err(refuse)?;
    let Some(account) = signer(&clients, headers, body) else {
        return Err(ApiError::new(
            Code::Unauthenticated,
            format!("the signature matches no client in {CLIENTS}"),
        ));
    };
    let token = request_token(&own, account).await.map_err(refuse)?;
    server.caller_with(&format!("Bearer {token}"))
}

fn signer<'a>(clients: &'a Value, headers: &HeaderMap, body: &[u8]) -> Option<&'a str> {
    let has_signed = |account: &str, encoded: &Value| match Client::decode(encoded) {
        Some(client) => client.has_signed(headers, body),
        None => {
            // The parser's own message could quote the secret.
            tracing::warn!(
                account,
                "its entry in {CLIENTS} needs a known `type`, and a `secret` that is a string"
            );
            false
        }
    };
    let mut all = clients["data"].as_object()?.iter();
    all.find(|(account, encoded)| has_signed(account, encoded)).map(|(account, _)| account.as_str())
}

async fn request_token(own: &Cluster, account: &str) -> Result<String, service::Error> {
    let explain = |error| own.explain(SERVICE_ACCOUNTS, error);
    let body = json!({"spec": {"expirationSeconds": TOKEN_SECONDS}});
    let request =
        Collection::new(SERVICE_ACCOUNTS, own.namespace()).create_subresource(account, "token", &body);
    let answer = own.api().send(request.map_err(explain)?).await.map_err(explain)?;
    let token = answer["status"]["token"].as_str().map(str::to_owned);
    token.ok_or_else(|| service::Error::Unreadable("it has no token".into()))
}

impl Client {
    /// An empty secret is refused, since anyone could sign with it.
    fn decode(encoded: &Value) -> Option<Self> {
        let text = String::from_utf8(BASE64.decode(encoded.as_str()?.as_bytes()).ok()?).ok()?;
        serde_json::from_value(parse_text(&text).ok()?).ok().filter(|client: &Self| !client.secret.is_empty())
    }

    fn has_signed(&self, headers: &HeaderMap, body: &[u8]) -> bool {
        let header = |name: &str| headers.get(name).map(|value| value.as_bytes());
        let signs = |name, prefix: &str, algorithm| {
            let tag = header(name).and_then(|value| value.strip_prefix(prefix.as_bytes()));
            let tag = tag.and_then(|tag| HEXLOWER_PERMISSIVE.decode(tag).ok());
            tag.is_some_and(|tag| hmac::verify(&self.key(algorithm), body, &tag).is_ok())
        };
        let signs_sha256 = |name| signs(name, "sha256=", hmac::HMAC_SHA256);
        match self.host {
            Host::GitHub if headers.contains_key(SIGNATURE_256) => signs_sha256(SIGNATURE_256),
            // Old releases of GitHub Enterprise send only this.
            Host::GitHub => signs(SIGNATURE, "sha1=", hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY),
            Host::GitLab => header(GITLAB_TOKEN).is_some_and(|token| self.is_secret(token)),
            Host::Bitbucket => {
                signs_sha256(SIGNATURE) || header(BITBUCKET_HOOK).is_some_and(|uuid| self.is_secret(uuid))
            }
            Host::BitbucketServer => signs_sha256(SIGNATURE),
        }
    }

    /// Compares the two by their HMACs, so that the time taken tells nothing of the secret.
    fn is_secret(&self, presented: &[u8]) -> bool {
        let key = self.key(hmac::HMAC_SHA256);
        hmac::verify(&key, presented, hmac::sign(&key, self.secret.as_bytes()).as_ref()).is_ok()
    }

    fn key(&self, algorithm: hmac::Algorithm) -> hmac::Key {
        hmac::Key::new(algorithm, self.secret.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of the body `{}` with the secret `open sesame`, as `openssl dgst -hmac` gives them.
    const SHA256: &str = "sha256=e206854b348b1c7b2b683daa1dbb10301f1e31604b1286c0e0811f2ba9c56aed";
    const SHA1: &str = "sha1=c76c8cffd18ad19bfb58ca9c1e8720908d9b835a";

    fn accepts(client: &str, headers: &[(&'static str, &str)], body: &str) -> bool {
        let clients = json!({"data": {"broken": "?", "hook": BASE64.encode(client.as_bytes())}});
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        signer(&clients, &headers.collect(), body.as_bytes()) == Some("hook")
    }

    #[test]
    fn each_host_is_known_by_its_own_header_and_secret() {
        for (host, header, is_of_body) in [
            ("github", (SIGNATURE_256, SHA256), true),
            ("github", (SIGNATURE, SHA1), true),
            ("gitlab", (GITLAB_TOKEN, "open sesame"), false),
            ("bitbucket", (BITBUCKET_HOOK, "open sesame"), false),
            ("bitbucket", (SIGNATURE, SHA256), true),
            ("bitbucketserver", (SIGNATURE, SHA256), true),
        ] {
            let client = |secret| format!("type: {host}\nsecret: {secret}");
            assert!(accepts(&client("open sesame"), &[header], "{}"), "{host}");
            assert!(!accepts(&client("open"), &[header], "{}"), "{host}");
            assert!(!accepts(&client("open sesame"), &[], "{}"), "{host}");
            assert_eq!(accepts(&client("open sesame"), &[header], "[]"), !is_of_body, "{host}");
        }
    }

    #[test]
    fn no_weaker_proof_stands_in() {
        let github = "{type: github, secret: open sesame}";
        assert!(!accepts(github, &[(GITLAB_TOKEN, "open sesame")], "{}"));
        assert!(!accepts(github, &[(SIGNATURE_256, "sha256="), (SIGNATURE, SHA1)], "{}"));
        assert!(!accepts("{type: gitlab, secret: ''}", &[(GITLAB_TOKEN, "")], "{}"));
    }
}
