//! The images of a run with `--pull`: fetched from a [`registry`], unpacked a [`layer`] at a time, and
//! kept in a [`cache`].

mod cache;
mod layer;
mod registry;
mod user;
mod zstd;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::{StreamExt, TryStreamExt};
use indicatif::HumanBytes;
use oci_client::Reference;
use podreeve_model::config::{self, Config};
use podreeve_model::manifest::null_as_default;
use podreeve_model::text::printable;
use serde::{Deserialize, Serialize};

use self::cache::{Cache, Root};
use self::registry::{Remote, RemoteError};
use super::console::Console;
use super::folder;

/// As Docker's.
const DOWNLOADS_AT_ONCE: usize = 3;

/// The part of an image's configuration that says how to run it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Settings {
    #[serde(deserialize_with = "null_as_default")]
    pub entrypoint: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub cmd: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub env: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub working_dir: String,
    #[serde(deserialize_with = "null_as_default")]
    pub user: String,
    #[serde(deserialize_with = "null_as_default")]
    pub stop_signal: String,
}

/// What an image's name stands for.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Contents {
    /// The layers' digests, lowest first.
    layers: Vec<String>,
    settings: Settings,
}

pub struct Image {
    pub settings: Settings,
    root: Root,
}

#[derive(Debug, thiserror::Error)]
pub enum PullError {
    #[error("it is not an image's name: {0}")]
    Name(#[from] oci_client::ParseError),
    #[error(transparent)]
    Remote(#[from] RemoteError),
    #[error("its layer {0} cannot be unpacked: {1}")]
    Layer(String, io::Error),
    #[error("cannot use the cache in {0}: {1}; set XDG_CACHE_HOME to a folder that you can write")]
    Cache(PathBuf, io::Error),
}

pub struct Images {
    cache: Cache,
    config: Config,
    console: Console,
    pulled: Mutex<BTreeMap<String, Arc<Image>>>,
}

impl Image {
    /// The folder that holds its files. It stays for as long as this does.
    pub fn root(&self) -> PathBuf {
        self.root.path()
    }

    /// What a pod's builder needs to know of it.
    pub fn summary(&self) -> config::Image {
        let Settings { entrypoint, cmd, stop_signal, .. } = self.settings.clone();
        config::Image { entrypoint, cmd, stop_signal: Some(stop_signal).filter(|name| !name.is_empty()) }
    }
}

impl Images {
    /// With no home, the images go in `fallback`.
    pub fn new(config: &Config, console: Console, fallback: PathBuf) -> Self {
        crate::network::tls::install_provider();
        let cache = Cache::within(&folder::of_user("XDG_CACHE_HOME", ".cache").unwrap_or(fallback));
        Self { cache, config: config.clone(), console, pulled: Mutex::default() }
    }

    /// An image that this run has pulled.
    pub fn get(&self, name: &str) -> Option<Arc<Image>> {
        self.pulled().get(name).cloned()
    }

    pub async fn pull(&self, name: &str) -> Result<Arc<Image>, PullError> {
        let reference: Reference = name.parse()?;
        let cached = self.cache.find_by_name(&reference.whole());
        let image = match cached {
            // A digest always means the same image, so the registry need not be asked.
            Some(image) if reference.digest().is_some() => image,
            _ => match (Remote::find(&self.config, &reference).await, cached) {
                (Ok(remote), _) => self.fetch(&printable(name), &reference, &remote).await?,
                (Err(error @ RemoteError::Unreachable(..)), Some(image)) => {
                    self.console.note(printable(&format!("using {name} as it was last pulled: {error}")));
                    image
                }
                (Err(error), _) => return Err(error.into()),
            },
        };
        Ok(self.pulled().entry(name.into()).or_insert(image.into()).clone())
    }

    async fn fetch(&self, name: &str, reference: &Reference, remote: &Remote) -> Result<Image, PullError> {
        let layers = remote.layers.iter().map(|layer| layer.digest.clone()).collect();
        let contents = Contents { layers, settings: remote.settings.clone() };
        let root = match self.cache.root(&contents.layers) {
            Some(root) => root,
            None => self.download(name, remote, &contents.layers).await?,
        };
        // This entry is needed only while the registry is down, so a failure to write it is ignored.
        let _ = self.cache.record_name(&reference.whole(), &contents);
        Ok(Image { settings: contents.settings, root })
    }

    async fn download(&self, name: &str, remote: &Remote, digests: &[String]) -> Result<Root, PullError> {
        let unusable = |error| PullError::Cache(self.cache.folder().into(), error);
        let size =
            remote.layers.iter().map(|layer| layer.size.try_into().unwrap_or(0)).fold(0, u64::saturating_add);
        self.console.note(format!("pulling {name} ({})", HumanBytes(size)));
        let bar = self.console.progress(format!("pulling {name}"), size);
        let draft = self.cache.draft().map_err(unusable)?;

        let download = |index: usize| {
            let (bar, file) = (&bar, tempfile::tempfile_in(self.cache.folder()));
            async move {
                let mut file = file.map_err(unusable)?;
                let copy = tokio::fs::File::from_std(file.try_clone().map_err(unusable)?);
                remote.download(&remote.layers[index], bar.wrap_async_write(copy)).await?;
                file.rewind().map_err(unusable)?;
                Ok::<File, PullError>(file)
            }
        };
        // Nothing is unpacked until all has been checked against its digest.
        let downloads = futures::stream::iter(0..digests.len()).map(download).buffered(DOWNLOADS_AT_ONCE);
        let files: Vec<_> = downloads.try_collect().await?;

        bar.set_message(format!("unpacking {name}"));
        bar.reset();
        // A thread cannot be cancelled, so the unpacking thread stops when it sees that `wanted` has been dropped.
        let wanted = Arc::new(());
        let (digests, still_wanted, bar) = (digests.to_vec(), Arc::downgrade(&wanted), bar.clone());
        let (cache, folder) = (self.cache.clone(), self.cache.folder().to_owned());
        let unpack = move || {
            for (file, digest) in files.into_iter().zip(&digests) {
                layer::apply(bar.wrap_read(file), &draft.path(), || still_wanted.strong_count() > 0)
                    .map_err(|error| PullError::Layer(digest.clone(), error))?;
            }
            cache.keep(draft, &digests).map_err(|error| PullError::Cache(folder, error))
        };
        tokio::task::spawn_blocking(unpack).await.map_err(|error| unusable(error.into()))?
    }

    fn pulled(&self) -> MutexGuard<'_, BTreeMap<String, Arc<Image>>> {
        self.pulled.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
