//! Nothing is lost when the database or a server is killed in the middle of a burst.

use std::collections::BTreeSet;

use super::*;

test_on!(every_workflow_of_a_burst_is_archived_once: postgres = Postgres, mysql = MySql, sqlite = Sqlite);

fn every_workflow_of_a_burst_is_archived_once(kind: Kind) {
    let mut archive = Archive::new(kind);
    let mut created = BTreeSet::new();
    let mut burst = |archive: &Archive| {
        for _ in 0..30 {
            let workflow = archive.add_finished(&format!("run-{}", created.len()), json!({}));
            created.insert(uid(&workflow).to_owned());
        }
    };
    // Both find the database empty, and the same workflows waiting.
    burst(&archive);
    let (mut first, mut second) = (archive.serve(&[]), archive.serve(&[]));
    first.wait_until("the first rows", || !archive.with_status("Archived").is_empty());
    burst(&archive);
    archive.database.crash();
    burst(&archive);

    let mut manifest = archive.ns.manifest("templates: [{name: main, suspend: {duration: '0'}}]");
    manifest["metadata"]["labels"] = json!({TO_ARCHIVE: "true"});
    let meanwhile = archive.ns.submit_object(manifest);
    meanwhile.succeeds();
    let meanwhile = meanwhile.object();
    if kind != Kind::Sqlite {
        assert!(archive.with_status("Pending").len() > 30);
        first = archive.serve(&[]);
        first.wait_for_log("cannot be reached");
    }
    archive.database.restart();
    let archived = archive.with_status("Archived").len();
    burst(&archive);
    first.wait_until("archiving to go on", || archive.with_status("Archived").len() > archived);
    burst(&archive);
    drop(first);
    archive.settle(&mut second);

    created.insert(uid(&meanwhile).to_owned());
    assert_eq!(archive.with_status("Archived").len(), created.len());
    let persisted = "argo_archived_workflows_labels WHERE value = 'Persisted'";
    for table in ["argo_archived_workflows", persisted, "podreeve_workflows"] {
        let mut stored = archive.database.sql(&format!("SELECT uid FROM {table}"));
        stored.sort();
        assert_eq!(stored, Vec::from_iter(created.iter().cloned()), "in {table}");
    }
    assert!(!second.log().contains("hunter2"), "{}", second.log());
}
