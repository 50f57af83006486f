//! The archive, in real databases. Each test starts its own, and runs `podreeve server` outside the cluster.

/// Makes a test of the function for each of these databases.
macro_rules! test_on {
    ($test:ident: $($name:ident = $kind:ident),+) => {
        mod $test {
            $(#[test]
            fn $name() {
                super::$test(crate::archive::Kind::$kind);
            })+
        }
    };
}

mod argo;
mod attempts;
mod connecting;
mod database;
mod outage;
mod queries;
mod retention;

use self::database::Database;
pub use self::database::Kind;
use crate::harness::*;

const ARCHIVING_STATUS: &str = "workflows.argoproj.io/workflow-archiving-status";
/// The label for which `tests/cluster/overlay` turns archiving on.
const TO_ARCHIVE: &str = "test.podreeve.dev/archive";

/// A namespace with a ConfigMap for the server, and the database that the namespace is archived to.
pub struct Archive {
    pub ns: Namespace,
    database: Database,
}

impl Archive {
    pub fn new(kind: Kind) -> Self {
        Self::in_database(Database::start(kind))
    }

    fn in_database(database: Database) -> Self {
        let ns = Namespace::new();
        let credentials = json!({"user": database::USER, "password": database::PASSWORD});
        ns.all("Secret").create(json!({"metadata": {"name": "database"}, "stringData": credentials}));
        let data = json!({"persistence": "archive: true"});
        ns.all("ConfigMap").create(json!({"metadata": {"name": "podreeve"}, "data": data}));
        Self { ns, database }
    }

    /// For servers that start after this.
    pub fn configure(&self, key: &str, value: &str) {
        self.ns.all("ConfigMap").patch("podreeve", json!({"data": {key: value}}));
    }

    /// For servers that start after this, Argo's too.
    pub fn name_database_in_settings(&self) {
        // Without this, some of Argo's connections to MySQL turn a character of four bytes into `?`.
        let is_mysql = self.database.kind == Kind::MySql;
        let more = if is_mysql { json!({"options": {"charset": "utf8mb4"}}) } else { json!({}) };
        self.configure("persistence", &self.database.persistence(more));
    }

    pub fn database_flag(&self) -> String {
        format!("--database={}", self.database.url())
    }

    /// With no database but the one that `flags` or the ConfigMap name.
    fn server_command(&self, flags: &[&str]) -> std::process::Command {
        let own = ["server", "--listen=127.0.0.1:0", "--managed-namespace", &self.ns.name];
        self.ns.command(&[&own, flags].concat())
    }

    fn serve(&self, flags: &[&str]) -> Process {
        Process::start(self.server_command(flags).env("PODREEVE_DATABASE", self.database.url()))
    }

    fn podreeve(&self, words: &[&str]) -> Ran {
        self.ns.command(words).env("PODREEVE_DATABASE", self.database.url()).output().unwrap().into()
    }

    #[track_caller]
    fn json(&self, words: &[&str]) -> Value {
        serde_json::from_str(&self.podreeve(&[words, &["-o", "json"]].concat()).succeeds()).unwrap()
    }

    /// What `archive list` gives for these flags, in its order.
    #[track_caller]
    fn list(&self, flags: &[&str]) -> Vec<String> {
        names(items(&self.json(&[&["archive", "list"], flags].concat())["items"]))
    }

    /// Creates a workflow that has ended, and is waiting to be archived. `patch` is merged into it.
    pub fn add_finished(&self, name: &str, patch: Value) -> Value {
        self.ns.all("Workflow").create(finished(name, patch))
    }

    /// The live workflows whose archiving status this is.
    fn with_status(&self, status: &str) -> Vec<String> {
        names(&self.ns.all("Workflow").labelled(&format!("{ARCHIVING_STATUS}={status}")))
    }

    /// Waits until no workflow is waiting to be archived.
    #[track_caller]
    pub fn settle(&self, server: &mut Process) {
        server.wait_until("the workflows to be archived", || self.with_status("Pending").is_empty());
    }

    /// Deletes the workflow and its pods from the cluster.
    pub fn remove(&self, name: &str) {
        let workflows = self.ns.all("Workflow");
        // A pod that is not yet released when its workflow goes is kept for half a minute more.
        wait_until("the pods to be released", || {
            Workflow::named(&self.ns, name).pods().iter().all(|pod| pod["metadata"]["finalizers"].is_null())
        });
        workflows.delete(name);
        wait_until("the workflow and its pods to go", || {
            workflows.find(name).is_none() && Workflow::named(&self.ns, name).pods().is_empty()
        });
    }
}

pub fn finished(name: &str, patch: Value) -> Value {
    let phase = patch["status"]["phase"].as_str().unwrap_or("Succeeded");
    let (start, end) = ("2024-05-06T07:08:09Z", "2024-05-06T07:09:00Z");
    let labels = json!({
        "workflows.argoproj.io/completed": "true", "workflows.argoproj.io/phase": phase, ARCHIVING_STATUS: "Pending",
    });
    let root = json!({
        "id": name, "name": name, "displayName": name, "type": "Suspend", "templateName": "main",
        "phase": phase, "startedAt": start, "finishedAt": end,
    });
    let mut workflow = json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Workflow",
        "metadata": {"name": name, "labels": labels},
        "spec": {"entrypoint": "main", "templates": [{"name": "main", "suspend": {"duration": "0"}}]},
        "status": {"phase": phase, "startedAt": start, "finishedAt": end, "nodes": {name: root}},
    });
    json_patch::merge(&mut workflow, &patch);
    workflow
}

pub fn names<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    objects.into_iter().map(|object| text(&object["metadata"]["name"]).to_owned()).collect()
}

pub fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}
