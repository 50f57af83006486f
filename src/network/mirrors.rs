//! Where an image is asked for, by the `registryMirrors` setting.

use oci_client::Reference;
use oci_client::client::ClientProtocol;
use podreeve_model::config::Config;

/// The places to try, in order. A registry that has mirrors is not asked itself.
pub fn sources(config: &Config, image: &Reference) -> Vec<(Reference, ClientProtocol)> {
    match config.registry_mirrors.get(image.registry()).or(config.registry_mirrors.get("*")) {
        Some(mirrors) if !mirrors.is_empty() => {
            mirrors.iter().map(|mirror| mirrored(image, mirror)).collect()
        }
        _ => vec![(image.clone(), ClientProtocol::Https)],
    }
}

pub fn mirrored(reference: &Reference, mirror: &str) -> (Reference, ClientProtocol) {
    let (protocol, host) = match mirror.strip_prefix("http://") {
        Some(host) => (ClientProtocol::Http, host),
        None => (ClientProtocol::Https, mirror.trim_start_matches("https://")),
    };
    let mut reference = reference.clone();
    reference.set_mirror_registry(host.trim_end_matches('/').into());
    (reference, protocol)
}
