//! The stock Argo Server and Podreeve on one database, at the oldest and the newest version of its tables.

use super::*;
use crate::server::Server;

/// The tables of Argo 3.4. Only Argo's controller creates them, and the test cluster cannot run that.
const VERSION_59: &str = "
    CREATE TABLE schema_history (schema_version int NOT NULL PRIMARY KEY);
    INSERT INTO schema_history VALUES (59);
    CREATE TABLE argo_archived_workflows (
        uid varchar(128) NOT NULL, name varchar(256) NOT NULL, phase varchar(25) NOT NULL,
        namespace varchar(256) NOT NULL, workflow json NOT NULL,
        startedat timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP, finishedat timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP,
        clustername varchar(64) NOT NULL, instanceid varchar(64) NOT NULL, PRIMARY KEY (clustername, uid));
    CREATE TABLE argo_archived_workflows_labels (
        clustername varchar(64) NOT NULL, uid varchar(128) NOT NULL, name varchar(317) NOT NULL,
        value varchar(63) NOT NULL, PRIMARY KEY (clustername, uid, name),
        FOREIGN KEY (clustername, uid) REFERENCES argo_archived_workflows (clustername, uid) ON DELETE CASCADE)";

struct ArgoServer {
    _server: Server,
    user: crate::server::Client,
}

impl ArgoServer {
    fn start(archive: &Archive) -> Self {
        archive.name_database_in_settings();
        let server = Server::start_argo(&archive.ns);
        Self { user: server.editor(&archive.ns), _server: server }
    }

    #[track_caller]
    fn archive(&self, words: &[&str]) -> String {
        self.user.argo_by_grpc(&[&["archive"], words].concat()).succeeds()
    }

    #[track_caller]
    fn json(&self, words: &[&str]) -> Value {
        serde_json::from_str(&self.archive(&[words, &["-o", "json"]].concat())).unwrap()
    }
}

test_on!(each_reads_what_the_other_keeps: postgres = Postgres, mysql = MySql);

fn each_reads_what_the_other_keeps(kind: Kind) {
    let archive = Archive::new(kind);
    let (database, argo) = (&archive.database, ArgoServer::start(&archive));
    let has_version =
        |version| database.count(&format!("schema_history WHERE schema_version = {version}")) == 1;

    // A team's archive opens before any server of ours has seen it, and is written to as it stands.
    database.sql(VERSION_59);
    let theirs = insert_as_argo_does(&archive);
    let expected = argo.json(&["get", theirs]);
    let read = archive.json(&["get", "theirs"]);
    assert_eq!((uid(&read), &read["status"]["nodes"]), (theirs, &expected["status"]["nodes"]));
    assert_eq!(read["status"]["message"], expected["status"]["message"]);
    assert_eq!(archive.list(&["-l", "team=old"]), ["theirs"]);
    assert_contains(&archive.podreeve(&["why", "theirs"]).output, "exit code 3");
    assert_contains(&archive.podreeve(&["timeline", "theirs"]).succeeds(), "theirs");
    goes_to_argo(&archive, &argo, "at-59");
    assert_eq!(archive.list(&[]), ["at-59", "theirs"]);
    assert!(has_version(59));

    database.sql("UPDATE schema_history SET schema_version = 69");
    archive.add_finished("waiting", json!({}));
    assert_contains(&archive.serve(&[]).fails(), "schema version 69");
    assert_contains(&archive.podreeve(&["archive", "delete", "theirs"]).exits(2).errors, "schema version 69");
    assert_eq!(archive.list(&[]), ["at-59", "theirs"]);
    assert_eq!(archive.with_status("Pending"), ["waiting"]);

    database.sql(
        "DROP TABLE argo_archived_workflows_labels, argo_archived_workflows, schema_history, \
         podreeve_attempts, podreeve_workflows, podreeve_schema_history",
    );
    let ours = goes_to_argo(&archive, &argo, "at-68");
    assert!(has_version(68));
    // The statement with which Argo 4.0 lists is not valid in MariaDB, whoever wrote the rows.
    if !database.is_mariadb() {
        let listed = argo.json(&["list", "-l", "team=new"]);
        assert_eq!(names(items(&listed)), ["at-68"]);
        assert_eq!(listed[0]["status"]["startedAt"], "2024-05-06T07:08:09Z");
    }
    assert_eq!(argo.archive(&["list-label-values", "-l", "team"]), "new\n");
    argo.archive(&["resubmit", &ours]);
    let copies = archive.ns.all("Workflow").labelled("workflows.argoproj.io/resubmitted-from-workflow=at-68");
    Workflow::named(&archive.ns, &names(&copies)[0]).succeeds();
    argo.archive(&["delete", &ours]);
    assert_eq!(archive.list(&[]), ["waiting"]);
}

/// Archives a workflow, checks that Argo reads it whole, and returns its UID.
fn goes_to_argo(archive: &Archive, argo: &ArgoServer, name: &str) -> String {
    let patch = json!({"metadata": {"labels": {"team": "new"}}, "status": {"message": "a\0b é 🦀"}});
    let created = archive.add_finished(name, patch);
    archive.settle(&mut archive.serve(&[]));
    archive.remove(name);
    let read = argo.json(&["get", uid(&created)]);
    for field in ["/status/nodes", "/status/message", "/status/finishedAt", "/spec/templates/0/suspend"] {
        assert_eq!(read.pointer(field), created.pointer(field), "{field}");
    }
    assert_eq!(read["metadata"]["labels"][ARCHIVING_STATUS], "Persisted");
    assert_eq!(archive.list(&["--prefix", name]), [name]);
    uid(&created).into()
}

/// A failed workflow's rows, with no kind and nothing of Podreeve's.
fn insert_as_argo_does(archive: &Archive) -> &'static str {
    let (uid, namespace) = ("0b0e6a52-59c1-4d0b-9d5e-3f6f4c1d2a77", &archive.ns.name);
    let node = json!({"type": "Pod", "message": "Error (exit code 3)", "outputs": {"exitCode": "3"}});
    let patch = json!({
        "apiVersion": null,
        "kind": null,
        "metadata": {"uid": uid, "namespace": namespace, "labels": {"team": "old", ARCHIVING_STATUS: "Persisted"}},
        "spec": {"templates": [{"name": "main", "container": {"name": "", "image": "busybox", "resources": {}}}]},
        "status": {"phase": "Failed", "message": "Error (exit code 3)", "nodes": {"theirs": node}},
    });
    let workflow = finished("theirs", patch);
    archive.database.sql(&format!(
        "INSERT INTO argo_archived_workflows VALUES ('{uid}', 'theirs', 'Failed', '{namespace}', '{workflow}', \
            '2023-01-02 03:04:05', '2023-01-02 03:05:00', 'default', '');
         INSERT INTO argo_archived_workflows_labels VALUES ('default', '{uid}', 'team', 'old')"
    ));
    uid
}
