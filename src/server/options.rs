//! The server's flags: what must be known before the ConfigMap can be read.

#[derive(clap::Args)]
pub struct Options {
    /// The archive: postgres://, mysql:// or sqlite: [default: the one that the ConfigMap's `persistence` names]
    #[arg(long, env = "PODREEVE_DATABASE", hide_env_values = true, value_name = "URL")]
    pub(super) database: Option<String>,
    /// Keep this many of the last lines of each failed step in the archive. They may hold secrets
    #[arg(long, default_value_t = 0, value_name = "COUNT")]
    pub(super) keep_log_lines: usize,
    /// The name of the controller's ConfigMap, in the namespace that -n names
    #[arg(long, alias = "configmap", default_value = "podreeve", value_name = "NAME")]
    pub(super) config_map: String,
    /// Serve only this namespace [default: all]
    #[arg(long, env = "PODREEVE_MANAGED_NAMESPACE", value_name = "NAMESPACE")]
    pub(super) managed_namespace: Option<String>,
}
