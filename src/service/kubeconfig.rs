//! Finds and reads the kubeconfig, by kubectl's rules.

use std::env;
use std::path::{Path, PathBuf};

use kube::config::{Config, KubeConfigOptions, Kubeconfig};

use super::Error;

/// Which cluster and namespace a user means. What is left out comes from the kubeconfig.
#[derive(Clone, Debug, Default)]
pub struct ClusterOptions {
    pub namespace: Option<String>,
    pub context: Option<String>,
    /// The file to read, instead of `$KUBECONFIG` or `~/.kube/config`.
    pub kubeconfig: Option<PathBuf>,
    /// Limits requests to the objects of the controller with this `instanceID`. With none, they reach all objects.
    pub instance_id: Option<String>,
}

impl ClusterOptions {
    /// Falls back to the pod's service account only if there is no kubeconfig at all. A broken one is an error, since
    /// skipping it could send a command to the wrong cluster.
    pub(super) async fn config(&self) -> Result<Config, Error> {
        let paths = self.paths();
        let found: Vec<_> = paths.iter().filter(|path| path.exists()).collect();
        if found.is_empty() {
            let is_unasked = self.kubeconfig.is_none() && self.context.is_none();
            let in_pod = is_unasked.then(Config::incluster).and_then(Result::ok);
            return in_pod.ok_or_else(|| Error::NoKubeconfig(listed(&paths)));
        }
        let unusable = |reason: String| Error::Kubeconfig { files: listed(&found), reason };
        let mut merged = Kubeconfig::default();
        for path in &found {
            merged = Kubeconfig::read_from(path).and_then(|next| merged.merge(next)).map_err(|error| {
                // The lines after the first quote the file, which holds credentials.
                let reason = error.to_string().lines().next().unwrap_or_default().to_owned();
                Error::Kubeconfig { files: listed(&[path]), reason }
            })?;
        }
        let contexts: Vec<_> = merged.contexts.iter().map(|context| context.name.as_str()).collect();
        let choices = match contexts.join(", ") {
            names if names.is_empty() => "it has no contexts at all".into(),
            names => format!("choose one with --context: {names}"),
        };
        match self.context.as_deref().or(merged.current_context.as_deref()).unwrap_or_default() {
            "" => return Err(unusable(format!("it has no current context; {choices}"))),
            name if !contexts.contains(&name) => {
                return Err(unusable(format!("it has no context {name:?}; {choices}")));
            }
            _ => {}
        }
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Config::from_custom_kubeconfig(merged, &options).await.map_err(|error| unusable(error.to_string()))
    }

    fn paths(&self) -> Vec<PathBuf> {
        match (&self.kubeconfig, env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
            (Some(file), _) => vec![file.clone()],
            (None, Some(list)) => env::split_paths(&list).filter(|path| path != Path::new("")).collect(),
            (None, None) => vec![env::home_dir().unwrap_or_else(|| "~".into()).join(".kube/config")],
        }
    }
}

fn listed(paths: &[impl AsRef<Path>]) -> String {
    paths.iter().map(|path| path.as_ref().display().to_string()).collect::<Vec<_>>().join(", ")
}
