//! The server's API. Each test runs `podreeve server` on loopback, outside the cluster, with an administrator's kubeconfig.

mod argo;
mod artifacts;
mod client;
mod commands;
mod events;
mod reports;
mod rights;
mod starting;
mod workflow_page;

use std::process::Command;

pub use self::client::Client;
use crate::harness::*;

const ARGO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/argo/bin/argo");

pub struct Server {
    pub process: Process,
    /// With no `/` at its end.
    pub url: String,
}

impl Server {
    /// It reads the ConfigMap `podreeve` of this namespace, and speaks plain HTTP unless `flags` have `--secure`.
    pub fn start(ns: &Namespace, flags: &[&str]) -> Self {
        let plain: &[&str] = if flags.contains(&"--secure") { &[] } else { &["--secure=false"] };
        let words = [&["server", "--listen=127.0.0.1:0"], plain, flags].concat();
        Self::of(&mut ns.command(&words))
    }

    pub fn of(command: &mut Command) -> Self {
        let mut process = Process::start(command);
        process.wait_for_log("listening at ");
        let url = wait_for("the address", || {
            Some(process.log().split_once("listening at ")?.1.split_once(['"', ' ', '\n'])?.0.to_owned())
        });
        Self { process, url }
    }

    /// The stock Argo Server, for this namespace alone. It cannot be told to listen only on loopback, so it asks each
    /// caller for a token.
    pub fn start_argo(ns: &Namespace) -> Self {
        let port = free_port();
        let mut command = Command::new(ARGO);
        command.args(["server", "--namespaced", "--auth-mode=client", "--secure=false"]);
        command.args(["--configmap=podreeve", "-n", &ns.name, "--port", &port.to_string()]);
        let mut process = Process::start(command.env_clear().env("KUBECONFIG", state().join("kubeconfig")));
        let client = Client::new(&format!("http://127.0.0.1:{port}"), &ns.name);
        // It answers 503 until its REST gateway has connected to its own gRPC port.
        process.wait_until("Argo's server", || {
            client.request("GET", "/api/v1/version", String::new()).is_ok_and(|answer| answer.status() != 503)
        });
        Self { process, url: client.url }
    }

    /// Someone with no credential.
    pub fn anonymous(&self, ns: &Namespace) -> Client {
        Client::new(&self.url, &ns.name)
    }

    /// A new service account of this namespace, with no rights.
    pub fn stranger(&self, ns: &Namespace) -> Client {
        self.anonymous(ns).with_token(&account(ns, json!([])))
    }

    /// A new service account that may do anything with Argo's kinds in this namespace, and read its pods and events.
    pub fn editor(&self, ns: &Namespace) -> Client {
        let rules = json!([
            {"apiGroups": ["argoproj.io"], "resources": ["*"], "verbs": ["*"]},
            {"apiGroups": [""], "resources": ["pods", "pods/log", "events"], "verbs": ["get", "list", "watch"]},
            {"apiGroups": [""], "resources": ["pods"], "verbs": ["delete"]},
        ]);
        self.anonymous(ns).with_token(&account(ns, rules))
    }
}

/// The token of a new service account, once a Role with these rules is in force for it.
pub fn account(ns: &Namespace, rules: Value) -> String {
    let name = format!("user-{:08x}", fastrand::u32(..));
    let metadata = json!({"name": name});
    ns.all("ServiceAccount").create(json!({"metadata": metadata}));
    if let Some(rule) = rules.get(0) {
        ns.all("Role").create(json!({"metadata": metadata, "rules": rules}));
        let (role, subject) =
            (json!({"kind": "Role", "name": name}), json!({"kind": "ServiceAccount", "name": name}));
        ns.all("RoleBinding").create(json!({"metadata": metadata, "roleRef": role, "subjects": [subject]}));
        let user = format!("system:serviceaccount:{}:{name}", ns.name);
        wait_for_right(&user, &ns.name, rule);
    }
    let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
    text(&ns.all("ServiceAccount").post(&format!("/{name}/token"), request).unwrap()["status"]["token"])
        .into()
}

/// Until the user may do the first thing that `rule` names.
fn wait_for_right(user: &str, namespace: &str, rule: &Value) {
    let right = json!({
        "namespace": namespace, "group": rule["apiGroups"][0], "resource": rule["resources"][0],
        "verb": rule["verbs"][0], "name": rule["resourceNames"][0],
    });
    let review = json!({"spec": {"user": user, "resourceAttributes": right}});
    wait_until("the role to be in force", || {
        Collection::cluster_wide("SubjectAccessReview").create(review.clone())["status"]["allowed"] == true
    });
}

/// For the service accounts that this namespace has now, until the namespace is deleted.
fn allow_cluster_templates(ns: &Namespace) {
    let uid = Collection::cluster_wide("Namespace").get(&ns.name)["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": ns.name, "uid": uid});
    let metadata = json!({"name": ns.name, "ownerReferences": [owner]});
    let rule =
        json!({"apiGroups": ["argoproj.io"], "resources": ["clusterworkflowtemplates"], "verbs": ["*"]});
    Collection::cluster_wide("ClusterRole").create(json!({"metadata": metadata, "rules": [rule]}));
    let accounts = ns.all("ServiceAccount").list();
    let names = crate::archive::names(&accounts);
    let subjects =
        names.iter().map(|name| json!({"kind": "ServiceAccount", "name": name, "namespace": ns.name}));
    let role = json!({"kind": "ClusterRole", "name": ns.name});
    let binding = json!({"metadata": metadata, "roleRef": role, "subjects": Value::from_iter(subjects)});
    Collection::cluster_wide("ClusterRoleBinding").create(binding);
    wait_for_right(&format!("system:serviceaccount:{}:default", ns.name), "", &rule);
}

/// It needs no pod, and has the parameter `word`.
fn template_spec() -> Value {
    let arguments = json!({"parameters": [{"name": "word", "value": "usual"}]});
    json!({"entrypoint": "main", "arguments": arguments, "templates": [{"name": "main", "suspend": {"duration": "0"}}]})
}

#[test]
fn hera_works_unchanged() {
    let ns = Namespace::new();
    let server = Server::start(&ns, &[]);
    let [python, script] = ["target/python/bin/python", "tests/cluster/server/hera_client.py"]
        .map(|it| format!("{PROJECT}/{it}"));
    server.editor(&ns).run(&[&python, &script]).succeeds();
}
