//! What goes into each kind of database comes out whole, and each filter selects what it should.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;

test_on!(workflows_are_kept_whole_and_found: postgres = Postgres, mysql = MySql, sqlite = Sqlite);

/// These share a database, which takes longer to start than they take to run.
fn workflows_are_kept_whole_and_found(kind: Kind) {
    let archive = Archive::new(kind);
    let mut server = archive.serve(&[]);
    filters(&archive, &mut server);
    pages(&archive, &mut server);
    any_text(&archive, &mut server);
    ten_thousand_steps(&archive, &mut server);
    drop(server);
    scopes_and_expiry(&archive);
}

fn filters(archive: &Archive, server: &mut Process) {
    let now = format!("{:.0}", Timestamp::now());
    for (name, phase, start, labels) in [
        ("etl-a", "Succeeded", "2024-01-01T00:00:00Z", json!({"team": "data", "size": "9"})),
        ("etl-b", "Failed", "2024-01-02T00:00:00Z", json!({"team": "Data", "size": "10"})),
        ("train", "Error", "2024-01-03T00:00:00Z", json!({"team": "ml", "size": "big", "draft": ""})),
        ("today", "Succeeded", &now, json!({})),
    ] {
        let status = json!({"phase": phase, "startedAt": start, "finishedAt": start});
        archive.add_finished(name, json!({"metadata": {"labels": labels}, "status": status}));
    }
    archive.add_finished("unwanted", json!({"metadata": {"labels": {ARCHIVING_STATUS: null}}}));
    archive.settle(server);
    for (flag, expected) in [
        ("-A", "today train etl-b etl-a"),
        ("-lteam=data", "etl-a"),
        ("-lteam!=data", "today train etl-b"),
        ("-lteam in (ml, Data)", "train etl-b"),
        ("-lteam notin (ml),size", "etl-b etl-a"),
        ("-ldraft=", "train"),
        ("-l!team", "today"),
        ("-lsize>9", "etl-b"),
        ("-lsize<10", "etl-a"),
        ("--status=Failed,Error", "train etl-b"),
        ("--prefix=etl-", "etl-b etl-a"),
        ("--prefix=etl_", ""),
        ("--prefix=%' OR '1'='1", ""),
        ("--since=1d", "today"),
        ("--older=1d", "train etl-b etl-a"),
        ("--field-selector=metadata.name=train", "train"),
    ] {
        assert_eq!(archive.list(&[flag]).join(" "), expected, "{flag}");
    }
    assert_contains(&archive.podreeve(&["archive", "list", "-l", "team in ml"]).exits(2).errors, "selector");
    let keys = archive.podreeve(&["archive", "list-label-keys"]).succeeds();
    assert!(keys.starts_with("draft\nsize\nteam\n"), "{keys}");
    let values = archive.podreeve(&["archive", "list-label-values", "-l", "size"]).succeeds();
    assert_eq!(values, "10\n9\nbig\n");
}

/// Most of these started in the same second, so pages end within a tie.
fn pages(archive: &Archive, server: &mut Process) {
    for (index, second) in [1, 2, 2, 2, 2, 2, 2, 3, 3].into_iter().enumerate() {
        let status = json!({"startedAt": format!("2024-02-01T00:00:0{second}Z")});
        archive.add_finished(&format!("page-{index}"), json!({"status": status}));
    }
    archive.settle(server);
    let all = archive.list(&["--prefix=page-"]);
    assert_eq!((all.len(), &*all[8]), (9, "page-0"));
    for size in ["--chunk-size=1", "--chunk-size=2"] {
        assert_eq!(archive.list(&["--prefix=page-", size]), all);
    }
    let mut token = String::new();
    for expected in all.chunks(3) {
        let page = archive.podreeve(&[
            "archive",
            "list",
            "--prefix=page-",
            "-o=name",
            "--limit=3",
            "--continue",
            &token,
        ]);
        token = page.errors.split_once("--continue ").map_or("", |(_, token)| token.trim()).into();
        assert_eq!(Vec::from_iter(page.succeeds().lines()), expected);
    }
    assert_eq!(token, "");
}

fn any_text(archive: &Archive, server: &mut Process) {
    let odd = "a\0b \\u0000 \\\0 'é' \"日本\" 🦀 $1 ? %s\n";
    let arguments = json!({"parameters": [{"name": "odd", "value": odd}]});
    let status = json!({"phase": "Failed", "message": odd});
    archive.add_finished("odd", json!({"spec": {"arguments": arguments}, "status": status}));
    archive.settle(server);
    let listed = archive.json(&["archive", "list", "--prefix=odd"])["items"][0].take();
    for read in [archive.json(&["archive", "get", "odd"]), listed] {
        assert_eq!((&read["spec"]["arguments"], text(&read["status"]["message"])), (&arguments, odd));
    }
}

fn ten_thousand_steps(archive: &Archive, server: &mut Process) {
    let step = |index: usize| {
        let (id, item) =
            (format!("wide-{}", 4_000_000_000 - index * 7919), format!("each({index}:part-{index})"));
        let node = json!({
            "id": id, "name": format!("wide.{item}"), "displayName": item, "type": "Pod", "templateName": "work",
            "templateScope": "local/wide", "boundaryID": "wide", "phase": "Succeeded", "progress": "1/1",
            "startedAt": "2024-05-06T07:08:09Z", "finishedAt": "2024-05-06T07:09:00Z", "hostNodeName": "node1",
            "inputs": {"parameters": [{"name": "part", "value": format!("part-{index}")}]},
            "outputs": {"exitCode": "0", "result": format!("{index} rows")},
        });
        (id, node)
    };
    let mut all: serde_json::Map<_, _> = (0..10_000).map(step).collect();
    let mut root = finished("wide", json!({}))["status"]["nodes"]["wide"].take();
    json_patch::merge(&mut root, &json!({"type": "DAG", "children": Vec::from_iter(all.keys())}));
    all.insert("wide".into(), root);
    let (all, mut packed) = (Value::from(all), GzEncoder::new(Vec::new(), Compression::fast()));
    packed.write_all(all.to_string().as_bytes()).unwrap();
    let status = json!({"nodes": null, "compressedNodes": BASE64_STANDARD.encode(packed.finish().unwrap())});
    archive.add_finished("wide", json!({"status": status}));
    archive.settle(server);

    let read = archive.json(&["archive", "get", "wide"])["status"]["nodes"].take();
    let last = step(9_999).0;
    assert_eq!(read[&last], all[&last]);
    assert!(read == all, "the nodes have changed");
    // Argo's server does not unpack an archived workflow's nodes.
    let column = if archive.database.kind == Kind::Postgres { "workflow::text" } else { "workflow" };
    assert_eq!(archive.database.count(&format!("argo_archived_workflows WHERE {column} LIKE '%{last}%'")), 1);
}

/// Another cluster's controller shares the database, and its `archiveTTL` deletes only its own.
fn scopes_and_expiry(archive: &Archive) {
    let (before, scope) = (archive.list(&[]), ["--cluster-name=west", "--instanceid=blue"]);
    archive.configure("instanceID", "blue");
    archive.configure("persistence", "{archive: true, clusterName: west}");
    let metadata = json!({"labels": {"workflows.argoproj.io/controller-instanceid": "blue"}});
    let now = format!("{:.0}", Timestamp::now());
    archive.add_finished("not-blue", json!({}));
    let old = archive.add_finished("old", json!({"metadata": metadata}));
    archive
        .add_finished("new", json!({"metadata": metadata, "status": {"startedAt": now, "finishedAt": now}}));
    archive
        .serve(&[])
        .wait_until("its own to be archived", || archive.with_status("Pending") == ["not-blue"]);
    assert_eq!(archive.list(&scope), ["new", "old"]);
    assert!(archive.list(&scope[..1]).is_empty() && archive.list(&scope[1..]).is_empty());
    archive.podreeve(&["archive", "get", uid(&old)]).exits(2);

    archive.configure("persistence", "{archive: true, clusterName: west, archiveTTL: 7d}");
    archive.serve(&[]).wait_until("the old one to expire", || archive.list(&scope) == ["new"]);
    assert_eq!(archive.list(&[]), before);
    for table in ["argo_archived_workflows_labels", "podreeve_workflows"] {
        assert_eq!(archive.database.count(&format!("{table} WHERE uid = '{}'", uid(&old))), 0, "in {table}");
    }
}
