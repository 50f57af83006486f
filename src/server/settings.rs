//! What the server takes from the controller's ConfigMap, and from the Secrets that it names.

use std::sync::Arc;
use std::time::Duration;

use podreeve_model::config::{Config, Persistence};
use podreeve_model::manifest::SecretKey;
use serde_json::Value;
use tokio::sync::watch;

use super::tls::Certificate;
use super::{Error, Options};
use crate::archive::{Address, Archive, DEFAULT_CLUSTER_NAME, PoolOptions, Scope};
use crate::kubernetes::kinds::{CONFIG_MAPS, SECRETS};
use crate::kubernetes::secrets;
use crate::service::Cluster;

/// Reading again, instead of watching, needs no right to list Secrets, and notices a new password too.
const RELOAD_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Settings {
    /// Its `namespace` is the managed one.
    pub config: Config,
    pub archive: Option<Archive>,
    /// `None` for plain HTTP.
    pub certificate: Option<Certificate>,
    /// What `archive` was made from.
    connection: Option<(Address, Scope, PoolOptions)>,
}

impl Settings {
    /// The connections of the `earlier` settings are kept if they still apply.
    pub async fn read(cluster: &Cluster, options: &Options, earlier: Option<&Self>) -> Result<Self, Error> {
        let mut config = match cluster.find(CONFIG_MAPS, &options.config_map).await? {
            Some(config_map) => Config::from_config_map(&config_map)?.0,
            None if let Some(earlier) = earlier => earlier.config.clone(),
            None => {
                let (name, namespace) = (&options.config_map, cluster.namespace());
                tracing::info!(
                    "there is no ConfigMap {name} in namespace {namespace}, so the defaults apply"
                );
                Config { instance_id: cluster.instance_id().unwrap_or_default().into(), ..Config::default() }
            }
        };
        if let Some(managed) = options.managed_namespace.as_ref().filter(|it| !it.is_empty()) {
            config.namespace.clone_from(managed);
        }
        let persistence = &config.persistence;
        let address = match options.database.as_deref().filter(|url| !url.is_empty()) {
            Some(url) => Some(Address::parse(url)?.creating()),
            None => address_in(cluster, persistence).await?,
        };
        let name = Some(&*persistence.cluster_name).filter(|name| !name.is_empty());
        let scope = Scope {
            cluster_name: name.unwrap_or(DEFAULT_CLUSTER_NAME).into(),
            instance_id: config.instance_id.clone(),
        };
        let timeout = persistence.connection_timeout_seconds.filter(|seconds| *seconds > 0);
        let pool = PoolOptions {
            limits: persistence.connection_pool.clone(),
            max_lifetime: persistence.connection_lifetime()?.map(|it| it.unsigned_abs()),
            connect_timeout: timeout.map(|seconds| Duration::from_secs(seconds.into())),
        };
        let connection = address.map(|address| (address, scope, pool));
        let archive = match (earlier, connection.clone()) {
            (Some(earlier), _) if earlier.connection == connection => earlier.archive.clone(),
            (_, Some((address, scope, pool))) => Some(Archive::new(address, scope, &pool)?),
            (_, None) => None,
        };
        let certificate = match (&options.tls_certificate_secret_name, earlier) {
            _ if !options.secure => None,
            (Some(name), _) => {
                let secret = cluster.get(SECRETS, name).await?;
                Some(Certificate::new(text_of(&secret, "tls.crt")?, &text_of(&secret, "tls.key")?)?)
            }
            (None, Some(earlier)) => earlier.certificate.clone(),
            (None, None) => Some(Certificate::self_signed()?),
        };
        Ok(Self { config, archive, certificate, connection })
    }

    fn compared(&self) -> impl PartialEq {
        (&self.config, &self.connection, self.certificate.as_ref().map(|certificate| &certificate.chain))
    }
}

/// Never returns.
pub async fn follow(cluster: &Cluster, options: &Options, settings: watch::Sender<Arc<Settings>>) {
    loop {
        tokio::time::sleep(RELOAD_INTERVAL).await;
        let held = settings.borrow().clone();
        match Settings::read(cluster, options, Some(&held)).await {
            Ok(read) if read.compared() == held.compared() => {}
            Ok(read) => {
                settings.send_replace(read.into());
                tracing::info!("the settings have been reloaded");
            }
            Err(error) => tracing::error!("{error}; keeping the last good settings"),
        }
    }
}

async fn address_in(cluster: &Cluster, persistence: &Persistence) -> Result<Option<Address>, Error> {
    let Some(database) = persistence.postgresql.as_ref().or(persistence.mysql.as_ref()) else {
        return Ok(None);
    };
    let user = secret_text(cluster, &database.user_name_secret).await?;
    let password = secret_text(cluster, &database.password_secret).await?;
    Ok(Address::of_settings(persistence, &user, &password)?)
}

async fn secret_text(cluster: &Cluster, SecretKey { name, key, .. }: &SecretKey) -> Result<String, Error> {
    text_of(&cluster.get(SECRETS, name).await?, key)
}

fn text_of(secret: &Value, key: &str) -> Result<String, Error> {
    let name = secret["metadata"]["name"].as_str().unwrap_or_default();
    // A Secret that was made from a file has that file's last line break.
    let text = secrets::text(secret, key).map(|text| text.trim_end_matches(['\r', '\n']).to_owned());
    text.ok_or_else(|| Error::Secret { name: name.into(), key: key.into() })
}
