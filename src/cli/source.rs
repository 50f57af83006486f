//! The flags that say where workflows are: in which cluster and namespace, or on this machine.

use std::path::PathBuf;

use super::command::CommandResult;
use crate::archive::{Address, Archive, DEFAULT_CLUSTER_NAME, PoolOptions, Scope};
use crate::service::archive::ArchiveReader;
use crate::service::server_client::ServerOptions;
use crate::service::{self, Cluster, ClusterOptions, Source};

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,

    /// The kubeconfig context [default: the current one]
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,

    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    #[arg(from_global)]
    instanceid: Option<String>,
}

impl ClusterFlags {
    /// Goes through the server that `ARGO_SERVER` names, unless a flag names a kubeconfig or a context.
    pub async fn open(&self) -> Result<Cluster, service::Error> {
        if self.kubeconfig.is_none()
            && self.context.is_none()
            && let Some(server) = ServerOptions::from_variables(|name| std::env::var(name).ok())?
        {
            return Cluster::open_through(&server, &self.options()).await;
        }
        self.open_directly().await
    }

    /// With the kubeconfig, whatever `ARGO_SERVER` says.
    pub async fn open_directly(&self) -> Result<Cluster, service::Error> {
        Cluster::open(&self.options()).await
    }

    fn options(&self) -> ClusterOptions {
        ClusterOptions {
            namespace: self.namespace.clone(),
            context: self.context.clone(),
            kubeconfig: self.kubeconfig.clone(),
            instance_id: self.instance_id(),
        }
    }

    fn instance_id(&self) -> Option<String> {
        self.instanceid.clone().or_else(|| std::env::var("ARGO_INSTANCEID").ok())
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Archive")]
pub struct ArchiveFlags {
    /// The archive: postgres://, mysql:// or sqlite:
    #[arg(long, global = true, env = "PODREEVE_DATABASE", hide_env_values = true, value_name = "URL")]
    database: Option<String>,

    /// The `persistence.clusterName` under which the workflows were archived
    #[arg(long, global = true, default_value = DEFAULT_CLUSTER_NAME, value_name = "NAME")]
    cluster_name: String,
}

impl ArchiveFlags {
    /// For a subcommand that needs the archive, and can do without a cluster.
    pub async fn reader(&self, cluster: &ClusterFlags) -> CommandResult<ArchiveReader> {
        Ok(self
            .source(cluster, cluster.open().await)?
            .archive()
            .ok_or("no archive is named; pass --database, set PODREEVE_DATABASE, or set ARGO_SERVER to a server that has one")?)
    }

    fn source(
        &self,
        flags: &ClusterFlags,
        opened: Result<Cluster, service::Error>,
    ) -> Result<Source, service::Error> {
        let Some(url) = self.database.as_ref().filter(|url| !url.is_empty()) else {
            return opened.map(Source::Cluster);
        };
        let scope = Scope {
            cluster_name: self.cluster_name.clone(),
            instance_id: flags.instance_id().unwrap_or_default(),
        };
        let archive = Archive::new(Address::parse(url)?, scope, &PoolOptions::default())?;
        let namespace = flags.namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or("default");
        let reader = ArchiveReader::new(archive, namespace, None);
        match opened {
            Err(service::Error::NoKubeconfig(_)) => Ok(Source::Archive(reader)),
            cluster => Ok(Source::Cluster(cluster?.with_archive(Some(reader)))),
        }
    }
}

/// For a subcommand that also works on local runs. One that needs a cluster takes [`ClusterFlags`] instead.
#[derive(clap::Args)]
pub struct SourceFlags {
    /// Look at the runs that `podreeve run` recorded on this machine
    #[arg(long, conflicts_with_all = ["namespace", "context", "kubeconfig"])]
    pub local: bool,

    #[command(flatten)]
    pub cluster: ClusterFlags,
}

impl SourceFlags {
    pub async fn open(&self) -> Result<Source, service::Error> {
        if self.local { Source::local() } else { self.cluster.open().await.map(Source::Cluster) }
    }
}

/// For a subcommand that looks in the archive for a workflow that the cluster no longer has.
#[derive(clap::Args)]
pub struct ArchivedSourceFlags {
    #[command(flatten)]
    pub live: SourceFlags,

    #[command(flatten)]
    archive: ArchiveFlags,
}

impl ArchivedSourceFlags {
    pub async fn open(&self) -> Result<Source, service::Error> {
        let flags = &self.live.cluster;
        if self.live.local { Source::local() } else { self.archive.source(flags, flags.open().await) }
    }

    /// With the kubeconfig, whatever `ARGO_SERVER` says.
    pub async fn open_directly(&self) -> Result<Source, service::Error> {
        let flags = &self.live.cluster;
        if self.live.local {
            Source::local()
        } else {
            self.archive.source(flags, flags.open_directly().await)
        }
    }
}
