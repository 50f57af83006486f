//! Reads from one repository of a registry, and never from an address that only the controller can reach.
//!
//! A workflow's author chooses the registry, and the registry chooses its redirects and its token service.
//! `oci_client` cannot check those addresses, so this file makes the few requests that a look-up needs.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use jiff::Timestamp;
use oci_client::Reference;
use oci_client::client::ClientProtocol;
use oci_client::secrets::RegistryAuth;
use podreeve_model::config::Config;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, LOCATION, RETRY_AFTER, WWW_AUTHENTICATE};
use reqwest::{Client, Method, Response, StatusCode, Url, redirect};
use serde_json::Value;

use super::error::Error;
use crate::network::errors::explain;

const MAX_BYTES: usize = 4 * 1024 * 1024;
const MAX_REDIRECTS: usize = 10;
const MEDIA_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json, */*";

#[derive(Debug, thiserror::Error)]
#[error("it leads to a loopback or link-local address that is not listed under registryMirrors")]
struct LocalAddress;

/// Neither follows a redirect by itself.
pub struct Clients {
    /// For addresses that the controller's own settings name.
    pub unrestricted: Client,
    remote_only: Client,
}

impl Clients {
    pub fn new() -> Result<Self, Error> {
        let client = || {
            let agent = concat!("podreeve/", env!("CARGO_PKG_VERSION"));
            // A connection that is kept for long may have gone silent.
            let idle = Duration::from_secs(5);
            Client::builder().user_agent(agent).redirect(redirect::Policy::none()).pool_idle_timeout(idle)
        };
        Ok(Self {
            unrestricted: client().build().map_err(unanswered)?,
            remote_only: client().dns_resolver(RemoteOnly).build().map_err(unanswered)?,
        })
    }
}

pub struct Repository<'a> {
    clients: &'a Clients,
    image: &'a Reference,
    root: String,
    login: &'a RegistryAuth,
    /// The credentials that answered the registry's challenge, once it has sent one.
    pub authorization: RegistryAuth,
    mirrors: Vec<Url>,
}

impl<'a> Repository<'a> {
    pub fn new(
        clients: &'a Clients,
        config: &Config,
        (image, protocol): &'a (Reference, ClientProtocol),
        login: &'a RegistryAuth,
    ) -> Self {
        let scheme = if *protocol == ClientProtocol::Http { "http" } else { "https" };
        let mirrors = config.registry_mirrors.values().flatten();
        let parse = |mirror: &String| match mirror.contains("://") {
            true => Url::parse(mirror),
            false => Url::parse(&format!("https://{mirror}")),
        };
        Self {
            clients,
            image,
            root: format!("{scheme}://{}/v2/{}", image.resolve_registry(), image.repository()),
            login,
            authorization: RegistryAuth::Anonymous,
            mirrors: mirrors.flat_map(parse).collect(),
        }
    }

    /// Whether the registry says that a tag still has this digest. Docker Hub does not count that as a pull.
    pub async fn still_has(&mut self, tag: &str, digest: &str) -> Result<bool, Error> {
        let response = self.request(Method::HEAD, "manifests", tag).await?;
        match check_status(&response) {
            Ok(()) => Ok(response.headers().get("docker-content-digest").is_some_and(|it| it == digest)),
            Err(error) if error.is_transient() => Err(error),
            Err(_) => Ok(false),
        }
    }

    /// Reads one of its `manifests` or `blobs` by tag or by digest. Returns it with its digest.
    pub async fn read(&mut self, kind: &str, name: &str) -> Result<(Value, String), Error> {
        let bytes = body(self.request(Method::GET, kind, name).await?).await?;
        let (name_of_hash, hash) = match name.starts_with("sha512:") {
            true => ("sha512", &ring::digest::SHA512),
            false => ("sha256", &ring::digest::SHA256),
        };
        let hex = data_encoding::HEXLOWER.encode(ring::digest::digest(hash, &bytes).as_ref());
        let digest = format!("{name_of_hash}:{hex}");
        if name.contains(':') && name != digest {
            return Err(Error::Refused("the registry's answer does not match its digest".into()));
        }
        Ok((serde_json::from_slice(&bytes).map_err(|_| Error::not_an_image())?, digest))
    }

    async fn request(&mut self, method: Method, kind: &str, name: &str) -> Result<Response, Error> {
        let mut url = Url::parse(&self.root).map_err(|_| Error::not_an_image())?;
        url.path_segments_mut().map_err(|()| Error::not_an_image())?.extend([kind, name]);
        url.set_query(self.image.namespace().map(|upstream| format!("ns={upstream}")).as_deref());
        let response = self.send(&method, &url, &self.authorization).await?;
        // Only the registry itself may say where its login goes.
        if response.status() != StatusCode::UNAUTHORIZED || response.url().origin() != url.origin() {
            return Ok(response);
        }
        self.authorization = self.answer_challenge(&response).await?;
        self.send(&method, &url, &self.authorization).await
    }

    async fn answer_challenge(&self, refusal: &Response) -> Result<RegistryAuth, Error> {
        let headers = refusal.headers().get_all(WWW_AUTHENTICATE).into_iter().flat_map(|it| it.to_str());
        let challenges: Vec<_> = headers.flat_map(http_auth::parse_challenges).flatten().collect();
        let Some(bearer) = challenges.iter().find(|it| it.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(self.login.clone());
        };
        let parameter = |name: &str| {
            let found = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped())
        };
        let mut realm =
            parameter("realm").and_then(|it| Url::parse(&it).ok()).ok_or_else(Error::not_an_image)?;
        realm
            .query_pairs_mut()
            .append_pair("scope", &format!("repository:{}:pull", self.image.repository()))
            .extend_pairs(parameter("service").map(|service| ("service", service)));
        let answer = body(self.send(&Method::GET, &realm, self.login).await?).await?;
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let token =
            answer["token"].as_str().or(answer["access_token"].as_str()).ok_or_else(Error::not_an_image)?;
        Ok(RegistryAuth::Bearer(token.into()))
    }

    /// Follows redirects, and checks each address. `auth` goes to the first one's origin alone.
    async fn send(&self, method: &Method, first: &Url, auth: &RegistryAuth) -> Result<Response, Error> {
        let mut url = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let literal = url.host_str().and_then(|host| host.trim_matches(['[', ']']).parse().ok());
            let client = match self.mirrors.iter().any(|mirror| mirror.origin() == url.origin()) {
                true => &self.clients.unrestricted,
                false if literal.is_some_and(is_local) => {
                    return Err(Error::Refused(LocalAddress.to_string()));
                }
                false => &self.clients.remote_only,
            };
            let request = client.request(method.clone(), url.clone()).header(ACCEPT, MEDIA_TYPES);
            let request = match auth {
                _ if url.origin() != first.origin() => request,
                RegistryAuth::Anonymous => request,
                RegistryAuth::Basic(user, password) => request.basic_auth(user, Some(password)),
                RegistryAuth::Bearer(token) => request.bearer_auth(token),
            };
            let response = request.send().await.map_err(unanswered)?;
            let next = response.headers().get(LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok());
            match next.filter(|_| response.status().is_redirection()) {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(Error::Refused(format!("the registry redirected more than {MAX_REDIRECTS} times")))
    }
}

/// The server may be one that the workflow's author cannot reach, so its response's text stays out of the message.
fn check_status(response: &Response) -> Result<(), Error> {
    match (response.status().as_u16(), retry_after(response)) {
        (200, _) => Ok(()),
        (code @ (408 | 429 | 500..), Some(pause)) => Err(Error::Throttled(code, pause)),
        (code @ (408 | 429 | 500..), None) => Err(Error::Busy(format!("the registry answered {code}"))),
        (401 | 403, _) => Err(Error::Unauthorized),
        (code, _) => Err(Error::Refused(format!("the registry answered {code}"))),
    }
}

/// The header has a number of seconds, or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    let pause = text.parse().ok().map(Duration::from_secs).or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        date.duration_since(Timestamp::now()).try_into().ok()
    });
    pause.filter(|pause| !pause.is_zero())
}

async fn body(mut response: Response) -> Result<Vec<u8>, Error> {
    check_status(&response)?;
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unanswered)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_BYTES {
            return Err(Error::Refused(format!(
                "the registry's answer is over the limit of {MAX_BYTES} bytes"
            )));
        }
    }
    Ok(bytes)
}

fn unanswered(error: reqwest::Error) -> Error {
    let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |it| (*it).source());
    match causes.any(|cause| cause.is::<LocalAddress>()) {
        true => Error::Refused(LocalAddress.to_string()),
        false => Error::Busy(explain(&error.without_url())),
    }
}

/// A resolver that refuses local addresses. The client connects to the addresses that were checked, so DNS rebinding
/// cannot get past it.
struct RemoteOnly;

impl Resolve for RemoteOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses: Vec<SocketAddr> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if addresses.iter().any(|address| is_local(address.ip())) {
                return Err(LocalAddress.into());
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

/// Whether an address means this pod, or its node's own link, where clouds serve credentials.
fn is_local(address: IpAddr) -> bool {
    /// The metadata services that are not on a link-local address: Alibaba's, and AWS's and Google's on IPv6.
    const METADATA: [IpAddr; 4] = [
        IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
        IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
        IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)),
        IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
    ];
    match address.to_canonical() {
        address if METADATA.contains(&address) => true,
        IpAddr::V4(address) => address.is_loopback() || address.is_link_local() || address.octets()[0] == 0,
        IpAddr::V6(address) => {
            address.is_loopback() || address.is_unicast_link_local() || address.is_unspecified()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_link_local_addresses_are_local_in_every_form() {
        let local = "127.0.0.1 127.9.9.9 0.0.0.0 169.254.0.1 ::1 :: fe80::1 ::ffff:127.0.0.1 ::ffff:169.254.0.1 fd00:ec2::254";
        assert_eq!(local.split(' ').find(|address| !is_local(address.parse().unwrap())), None);
        let remote = "10.0.0.1 192.168.0.1 192.0.2.1 fd00::1 2001:db8::1";
        assert_eq!(remote.split(' ').find(|address| is_local(address.parse().unwrap())), None);
    }
}
