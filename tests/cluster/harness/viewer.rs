//! A user with few rights.

use std::fs;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Namespace, wait_until};

impl Namespace {
    /// The kubeconfig of someone who has the `view` role here, and nothing else.
    pub fn viewer(&self) -> NamedTempFile {
        self.create(
            "{kind: RoleBinding, metadata: {name: viewer}, subjects: [{kind: User, name: viewer}],
              roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}}",
        );
        let admin = fs::read_to_string(super::state().join("kubeconfig")).unwrap();
        let mut kubeconfig: Value = serde_saphyr::from_str(&admin).unwrap();
        kubeconfig["users"][0]["user"]["as"] = json!("viewer");
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, kubeconfig.to_string()).unwrap();
        let flag = format!("--kubeconfig={}", file.path().display());
        wait_until("the role to be in force", || self.podreeve(&["list", &flag]).code == Some(0));
        file
    }
}
