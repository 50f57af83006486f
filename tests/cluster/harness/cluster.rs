//! The whole cluster, for a test that must have it alone. What the test breaks is mended when it ends.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::ops::Deref;
use std::process::Command;
use std::{env, thread};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::controller::{self, Leader, NAME, own};
use super::{Collection, Namespace, PROJECT, items, text, time, tool, wait_for, wait_until};

const CHANNEL_PORT: &str = "8443";
/// The commit that `tests/cluster/build-release` builds.
const RELEASE: &str = "9d91ad9";

/// It is also the test's [`Namespace`].
pub struct Cluster {
    // Fields are dropped in this order: a failure is described before anything is mended.
    namespace: Namespace,
    damage: Damage,
}

struct Damage {
    /// Arguments for the `cluster` script.
    repairs: RefCell<Vec<Vec<String>>>,
    /// The ConfigMap's data as the test found it.
    settings: Value,
    uninstalled: Cell<bool>,
    /// Another build is installed.
    replaced: Cell<bool>,
    /// The controller runs as another user.
    reassigned: Cell<bool>,
    began: Timestamp,
    _lock: File,
}

/// Deploys take the same lock, from any checkout.
pub(super) fn lock_file() -> File {
    let path = env::var_os("CLUSTER_LOCK").unwrap_or("/var/lock/test-cluster.lock".into());
    File::options().create(true).append(true).open(path).unwrap()
}

impl Cluster {
    pub fn alone() -> Self {
        let lock = lock_file();
        lock.lock().unwrap();
        let settings = own("ConfigMap").get(NAME)["data"].take();
        let (repairs, uninstalled, replaced, reassigned) = Default::default();
        let damage = Damage {
            repairs,
            settings,
            uninstalled,
            replaced,
            reassigned,
            began: Timestamp::now(),
            _lock: lock,
        };
        Self { namespace: Namespace::holding(None), damage }
    }

    pub fn another_namespace(&self) -> Namespace {
        Namespace::holding(None)
    }

    /// Kills the node and all that runs on it. The controller is on node 1.
    pub fn crash(&self, node: u8) {
        self.harm(&["crash", &node.to_string()], &["boot", &node.to_string()]);
    }

    /// Takes the node off the network. Its containers run on.
    pub fn cut(&self, node: u8) {
        self.harm(&["cut", &node.to_string()], &["mend", &node.to_string()]);
    }

    /// Its containers run on, and can still reach the controller.
    pub fn stop_kubelet(&self, node: u8) {
        self.harm(&["stop-kubelet", &node.to_string()], &["start-kubelet", &node.to_string()]);
    }

    pub fn block_channel(&self) {
        self.harm(&["block", CHANNEL_PORT], &["unblock"]);
    }

    /// Drops, with no word to either end, the packets of the connections that a pod on node 1 has open.
    pub fn silence(&self, address: &str) {
        self.harm(&["silence", address], &["unblock"]);
    }

    /// Shows each node's `/var/lib/podreeve` at `/run/noexec` too, where no program may run.
    pub fn mount_noexec(&self) {
        self.harm(&["mount-noexec"], &["unmount-noexec"]);
    }

    /// Undoes every crash, cut and block, and waits until the nodes are ready.
    pub fn mend(&self) {
        self.damage.mend();
    }

    /// Waits until the control plane has given up on the node, and says when that was.
    pub fn node_not_ready(&self, node: u8) -> Timestamp {
        wait_for("the node to be not Ready", || {
            let ready = readiness(&Collection::cluster_wide("Node").get(&format!("node{node}")));
            (ready["status"] != "True").then(|| time(&ready["lastTransitionTime"]))
        })
    }

    /// The API server then answers 404 for every workflow, as one does that is still starting.
    pub fn stop_serving_workflows(&self) {
        serve_workflows(false);
    }

    pub fn serve_workflows(&self) {
        serve_workflows(true);
    }

    pub fn leader(&self) -> Leader {
        Leader::find()
    }

    pub fn controller_objects(&self, kind: &str) -> Collection {
        own(kind)
    }

    pub fn controller_log(&self) -> String {
        controller::log_since(self.damage.began)
    }

    pub fn stop_controller(&self) {
        controller::scale(0);
    }

    pub fn start_controller(&self) {
        controller::scale(2);
    }

    /// Removes the controller, for a test that installs its own.
    pub fn uninstall(&self) {
        self.damage.uninstalled.set(true);
        remove_controller();
    }

    /// Puts the last release in the controller's place, by that release's own manifests.
    pub fn install_release(&self) {
        self.damage.replaced.set(true);
        let checkout = format!("{PROJECT}/target/release-{RELEASE}");
        let mut deploy = Command::new(format!("{checkout}/tests/cluster/deploy"));
        deploy.env("PODREEVE_PROGRAM", format!("{checkout}/programs/podreeve"));
        deploy.env("PODREEVE_EXECUTOR", format!("{checkout}/programs/podreeve-init"));
        // This test has the cluster's lock already.
        deploy.env("CLUSTER_LOCK", format!("{checkout}/lock"));
        assert!(deploy.status().unwrap().success(), "{deploy:?} failed");
    }

    /// Takes these verbs on these resources out of the controller's role, until [`Self::upgrade`].
    pub fn revoke(&self, rights: &[(&str, &str)]) {
        self.damage.replaced.set(true);
        let roles = Collection::cluster_wide("ClusterRole");
        let mut rules = roles.get("podreeve-workflows")["rules"].take();
        for (resource, verb) in rights {
            let about = |rule: &&mut Value| items(&rule["resources"]).any(|it| it == resource);
            for rule in rules.as_array_mut().unwrap().iter_mut().filter(about) {
                rule["verbs"].as_array_mut().unwrap().retain(|it| it != verb);
            }
        }
        roles.patch("podreeve-workflows", json!({"rules": rules}));
        let ((resource, verb), user) = (rights[0], format!("--as=system:serviceaccount:{NAME}:{NAME}"));
        wait_until("the right to be gone", || {
            tool(&["kubectl", "auth", "can-i", verb, resource, &user]).code == Some(1)
        });
    }

    /// Replaces the controller's pods with ones that run as this user, in group 0.
    pub fn run_controller_as(&self, user: u32) {
        self.damage.reassigned.set(true);
        assign_user(json!({"runAsUser": user, "runAsGroup": 0}));
        let pod = own("Pod").get(&Leader::find().pod);
        assert_eq!(pod["spec"]["securityContext"]["runAsUser"], user);
    }

    /// Rolls this build out again, and waits until it leads.
    pub fn upgrade(&self) {
        self.damage.replaced.set(false);
        install();
        Leader::find();
    }

    /// Sets keys of the ConfigMap, and does not wait for the controller to read them.
    pub fn edit_settings(&self, data: Value) {
        own("ConfigMap").patch(NAME, json!({"data": data}));
    }

    /// Sets keys of the ConfigMap, and waits until they are in force.
    pub fn configure(&self, mut data: Value) {
        // One edit is read as a whole, so a default that comes with it shows when it has been.
        let token = format!("{:08x}", fastrand::u32(..));
        data["workflowDefaults"] =
            json!({"metadata": {"annotations": {"settings": token}}}).to_string().into();
        self.edit_settings(data);
        wait_until("the settings to be in force", || {
            self.trial()["metadata"]["annotations"]["settings"] == token
        });
    }

    /// A workflow that needs no pod, as it is once it has run.
    pub fn trial(&self) -> Value {
        let workflow = self.submit("templates: [{name: nothing, suspend: {duration: '0'}}]");
        workflow.succeeds();
        workflow.object()
    }

    fn harm(&self, harm: &[&str], repair: &[&str]) {
        self.damage.repairs.borrow_mut().push(repair.iter().map(|word| word.to_string()).collect());
        script(harm);
    }
}

impl Deref for Cluster {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}

impl Damage {
    fn mend(&self) {
        let repairs = self.repairs.take();
        let began = Timestamp::now();
        repairs.iter().rev().for_each(|repair| script(repair));
        if repairs.is_empty() {
            return;
        }
        // A node that was away only briefly is still called Ready, so its Lease is what tells.
        let leases = Collection::within("kube-node-lease", "Lease");
        wait_until("the nodes to be ready", || {
            Collection::cluster_wide("Node").list().iter().all(|node| {
                let renewed = time(&leases.get(text(&node["metadata"]["name"]))["spec"]["renewTime"]);
                renewed > began && readiness(node)["status"] == "True" && node["spec"]["taints"].is_null()
            })
        });
    }

    fn restore(&self) {
        self.mend();
        if !self.uninstalled.get() {
            serve_workflows(true);
        }
        if self.uninstalled.get() {
            remove_controller();
        }
        if self.uninstalled.get() || self.replaced.get() {
            install();
        }
        if self.reassigned.get() {
            assign_user(json!({"runAsUser": null, "runAsGroup": null}));
        }
        let mut data = own("ConfigMap").get(NAME)["data"].take();
        for (key, value) in data.as_object_mut().into_iter().flatten() {
            *value = self.settings[key].clone();
        }
        own("ConfigMap").patch(NAME, json!({"data": data}));
        controller::scale(2);
        Leader::find();
    }
}

impl Drop for Damage {
    fn drop(&mut self) {
        // In a thread of its own, since a panic during a panic would abort the other tests.
        let restored = thread::scope(|scope| {
            let damage = &mut *self;
            scope.spawn(move || damage.restore()).join()
        });
        assert!(restored.is_ok() || thread::panicking(), "the cluster did not recover from the test");
    }
}

fn assign_user(context: Value) {
    controller::scale(0);
    own("Deployment").patch(NAME, json!({"spec": {"template": {"spec": {"securityContext": context}}}}));
    controller::scale(2);
}

fn serve_workflows(served: bool) {
    let patch = json!([{"op": "replace", "path": "/spec/versions/0/served", "value": served}]).to_string();
    tool(&["kubectl", "patch", "crd", "workflows.argoproj.io", "--type=json", "-p", &patch]).succeeds();
    wait_until("the API server to follow its CRD", || {
        Collection::cluster_wide("Workflow").send("GET", "?limit=1", &Value::Null).0.is_success() == served
    });
}

/// As `tests/cluster/deploy` last did. Returns when no replica of another build is left.
fn install() {
    tool(&[&format!("{PROJECT}/deploy/create-crds")]).succeeds();
    tool(&["kubectl", "apply", "-k", &format!("{PROJECT}/target/overlay")]).succeeds();
    tool(&["kubectl", "-n", NAME, "rollout", "status", "deployment", NAME, "--timeout=180s"]).succeeds();
    controller::scale(2);
}

/// However it was installed.
fn remove_controller() {
    let ours = "app.kubernetes.io/name=podreeve";
    tool(&["kubectl", "delete", "namespace", NAME, "--ignore-not-found"]).succeeds();
    tool(&["kubectl", "delete", "clusterroles,clusterrolebindings", "-l", ours]).succeeds();
}

fn readiness(node: &Value) -> Value {
    items(&node["status"]["conditions"])
        .find(|condition| condition["type"] == "Ready")
        .cloned()
        .unwrap_or_default()
}

fn script(arguments: &[impl AsRef<std::ffi::OsStr>]) {
    let mut command = Command::new(format!("{PROJECT}/tests/cluster/cluster"));
    assert!(command.args(arguments).status().unwrap().success(), "{command:?} failed");
}
