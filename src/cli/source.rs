//! The flags that say where workflows are: in which cluster and namespace, or on this machine.

use std::path::PathBuf;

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
    pub async fn open(&self) -> Result<Cluster, service::Error> {
        let (namespace, context) = (self.namespace.clone(), self.context.clone());
        let instance_id = self.instanceid.clone().or_else(|| std::env::var("ARGO_INSTANCEID").ok());
        Cluster::open(&ClusterOptions {
            namespace,
            context,
            kubeconfig: self.kubeconfig.clone(),
            instance_id,
        })
        .await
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
