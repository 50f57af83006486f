//! Follows a tag or a digest to what the image runs on each platform.

use podreeve_engine::reconciler::{ARCHITECTURES, ResolvedImage};
use serde_json::{Value, json};

use super::client::Repository;
use super::error::Error;

/// Bounds what the cache holds for one image.
const MAX_COMMAND_BYTES: usize = 32 * 1024;
const MAX_DIGEST_BYTES: usize = 200;

pub async fn resolve(repository: &mut Repository<'_>, name: &str) -> Result<ResolvedImage, Error> {
    let mut resolved = ResolvedImage::default();
    // Parsed JSON can be many times its size, so none is held while the registry is asked for more.
    let (manifests, mut configs) = {
        let (top, digest) = repository.read("manifests", name).await?;
        resolved.digest = digest;
        match top["manifests"].as_array() {
            Some(index) => (platforms_in(index)?, Vec::new()),
            // An image with no index has one configuration, whatever the node's architecture.
            None => (Vec::new(), vec![(ARCHITECTURES.to_vec(), digest_of(&top["config"])?)]),
        }
    };
    for (architecture, digest) in manifests {
        let (manifest, _) = repository.read("manifests", &digest).await?;
        configs.push((vec![architecture], digest_of(&manifest["config"])?));
    }
    for (architectures, digest) in configs {
        // By its digest alone: a manifest can name other URLs to fetch it from.
        let (image, _) = repository.read("blobs", &digest).await?;
        let settings = &image["config"];
        let image = json!({"entrypoint": settings["Entrypoint"], "cmd": settings["Cmd"], "stopSignal": settings["StopSignal"]});
        if image.to_string().len() > MAX_COMMAND_BYTES {
            return Err(Error::Refused(format!(
                "its entrypoint is over the limit of {MAX_COMMAND_BYTES} bytes"
            )));
        }
        let image: podreeve_model::config::Image =
            serde_json::from_value(image).map_err(|_| Error::not_an_image())?;
        resolved.platforms.extend(architectures.into_iter().map(|it| (it.to_owned(), image.clone())));
    }
    match resolved.platforms.is_empty() {
        true => Err(Error::Refused("the registry does not have it for Linux on amd64 or arm64".into())),
        false => Ok(resolved),
    }
}

/// The digest of the manifest for each architecture that the executor runs on.
fn platforms_in(index: &[Value]) -> Result<Vec<(&'static str, String)>, Error> {
    let find = |architecture| {
        let fits =
            |it: &&Value| it["platform"]["os"] == "linux" && it["platform"]["architecture"] == architecture;
        Some(digest_of(index.iter().find(fits)?).map(|digest| (architecture, digest)))
    };
    ARCHITECTURES.into_iter().filter_map(find).collect()
}

fn digest_of(descriptor: &Value) -> Result<String, Error> {
    let digest = descriptor["digest"].as_str().filter(|it| it.contains(':') && it.len() <= MAX_DIGEST_BYTES);
    digest.map(str::to_owned).ok_or_else(Error::not_an_image)
}
