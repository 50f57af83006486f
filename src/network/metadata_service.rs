//! Keeps requests away from a cloud's metadata service, which hands this machine's credentials to whoever asks.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

pub const REFUSAL: &str = "its address is link-local, or that of a cloud's metadata service";

const ALIBABA: Ipv4Addr = Ipv4Addr::new(100, 100, 100, 200);
/// Amazon's metadata service and its Pod Identity agent are both in `fd00:ec2::/32`.
const AMAZON_PREFIX: [u16; 2] = [0xfd00, 0xec2];
const GOOGLE: Ipv6Addr = Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254);

/// Refuses a name that leads there. It checks the addresses that are then used, so a name cannot change in between.
pub struct GuardedResolver;

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<SocketAddr> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if found.iter().any(|address| is_at(address.ip())) {
                return Err(REFUSAL.into());
            }
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

/// Whether the URL has such an address in place of a name, which no resolver would see.
pub fn is_named_by(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| match url.host() {
        Some(Host::Ipv4(address)) => is_at(address.into()),
        Some(Host::Ipv6(address)) => is_at(address.into()),
        Some(Host::Domain(_)) | None => false,
    })
}

fn is_at(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local() || address == ALIBABA,
        IpAddr::V6(address) => {
            address.is_unicast_link_local() || address.segments()[..2] == AMAZON_PREFIX || address == GOOGLE
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_known_however_it_is_spelt() {
        for host in ["169.254.1.2", "0xa9fe0102", "2851995906", "[::ffff:169.254.1.2]", "[fd00:ec2::1]:80"] {
            assert!(is_named_by(&format!("http://{host}/bucket")), "{host}");
        }
        for host in ["10.0.0.1:9000", "minio.storage", "[fd00::1]"] {
            assert!(!is_named_by(&format!("http://{host}/bucket")), "{host}");
        }
    }
}
