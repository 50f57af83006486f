//! Argo's `persistence` block with its Secrets and TLS, and what is said when a database cannot be used.

use super::*;

test_on!(persistence_is_honoured_and_each_mistake_is_named: postgres = Postgres, mysql = MySql);

fn persistence_is_honoured_and_each_mistake_is_named(kind: Kind) {
    let archive = Archive::in_database(Database::start_with_tls(kind));
    let database = &archive.database;
    let (verified, unverified, plain) = match kind {
        Kind::Postgres => (
            json!({"ssl": true, "sslMode": "verify-full"}),
            json!({"ssl": true}),
            json!({"sslMode": "require"}),
        ),
        _ => (json!({"options": {"tls": "true"}}), json!({"options": {"tls": "skip-verify"}}), json!({})),
    };
    let start = |settings: &Value, trusts_ca: bool| {
        archive.configure("persistence", &database.persistence(settings.clone()));
        Process::start(
            archive.server_command(&[]).envs(trusts_ca.then(|| ("SSL_CERT_FILE", database.ca_file()))),
        )
    };
    assert_one_line(&start(&verified, false).fails(), "certificate");
    assert_one_line(
        &start(&plain, true).fails(),
        if kind == Kind::Postgres { "no encryption" } else { "denied" },
    );
    let absent = json!({"passwordSecret": {"name": "database", "key": "absent"}});
    assert_one_line(&start(&absent, true).fails(), "absent");

    for (name, settings, trusts_ca) in [("verified", &verified, true), ("unverified", &unverified, false)] {
        archive.add_finished(name, json!({}));
        let mut server = start(settings, trusts_ca);
        archive.settle(&mut server);
        assert!(!server.log().contains("hunter2"), "{}", server.log());
        assert_eq!(archive.json(&["archive", "get", name])["status"]["phase"], "Succeeded");
    }

    let url = database.url();
    for (wrong, cause) in [
        (url.replace("hunter2", "hunter22"), if kind == Kind::Postgres { "password" } else { "denied" }),
        (format!("{url}_absent"), "_absent"),
        (format!("{url}?sslmode=sometimes"), "sometimes"),
        (url.replace("%2F", "/"), "URL"),
        (url.replace("://", "x://"), "scheme"),
    ] {
        assert_one_line(&Process::start(&mut archive.server_command(&["--database", &wrong])).fails(), cause);
        assert_one_line(&archive.podreeve(&["archive", "list", "--database", &wrong]).exits(2).errors, cause);
    }
    for verb in ["server", "archive", "history"] {
        assert!(!archive.podreeve(&[verb, "--help"]).succeeds().contains("hunter2"), "{verb} --help");
    }
}

#[track_caller]
fn assert_one_line(said: &str, cause: &str) {
    assert_contains(said, cause);
    // The server may have said where it listens by then.
    let complaints = said.lines().filter(|line| !line.contains(" INFO "));
    assert!(complaints.count() == 1 && !said.contains("hunter2"), "{said}");
}
