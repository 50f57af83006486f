//! Who gets the page of one workflow, live or archived. What a browser does with it is tested in `pages`.

use super::Server;
use super::artifacts::{add_workflow, reader_of};
use crate::archive::{Archive, Kind, uid};
use crate::harness::*;

#[test]
fn a_workflows_page_streams_and_actions_need_the_callers_own_rights() {
    let (archive, elsewhere) = (Archive::new(Kind::Sqlite), Namespace::new());
    let (ns, made) = (&archive.ns, add_workflow(&archive));
    let mut server = Server::start(ns, &["--managed-namespace", &ns.name, &archive.database_flag()]);
    archive.settle(&mut server.process);
    let reader = reader_of(&server, ns, &["workflows", "pods", "secrets"]);
    let neighbour = server.editor(&elsewhere);
    let neighbour = server.anonymous(ns).with_header("authorization", neighbour.credential());
    let (stranger, form) = (server.stranger(ns), ("content-type", "application/x-www-form-urlencoded"));
    let (page, fields) = (format!("/workflows/{}/made", ns.name), format!("uid={}", uid(&made)));
    let query = format!("?node=made&{fields}&shown={}", uid(&made));

    let check = |artifacts_of: &str| {
        for (client, status) in [(&server.anonymous(ns), 401), (&stranger, 403), (&neighbour, 403)] {
            // This leaves a copy of the workflow in the server, which the others must not be given.
            let shown = reader.get(&format!("{page}{query}")).has_status(200);
            assert_contains(&shown, &format!("/{artifacts_of}/made/outputs/page"));
            client.get(&format!("{page}{query}")).has_status(status);
            client.get(&format!("{page}/logs{query}")).has_status(status);
            let updates = client.get(&format!("{page}/updates{query}"));
            assert!(updates.status == status || updates.body.starts_with("event: failure\ndata: 403"));
            let client = client.with_header(form.0, form.1);
            client.send("POST", &format!("{page}/actions/delete"), &fields).has_status(status);
        }
        let log = reader.get(&format!("{page}/logs{query}")).has_status(200);
        assert_contains(
            &log,
            "From the archived log, since the pod has gone:</div><div class=\"line\">stored line<",
        );
        let reader = reader.with_header(form.0, form.1);
        reader.send("POST", &format!("{page}/actions/delete"), &fields).has_status(403);
    };
    check("workflows/made");
    archive.remove("made");
    // The UID keeps the page to the archived workflow, though another has taken its name.
    archive.add_finished("made", json!({}));
    check(&format!("archived-workflows/{}", uid(&made)));
}
