//! The server's flags and settings, how a browser signs in, and the manifests that install it.

use std::fs;

use super::{Client, Server, template_spec};
use crate::archive::{finished, names};
use crate::harness::*;

const LIST: &str = "/api/v1/workflows/{ns}";
const INSTANCE_ID: &str = "workflows.argoproj.io/controller-instanceid";

fn creation() -> Value {
    json!({"workflow": {"metadata": {"generateName": "w-"}, "spec": template_spec()}})
}

fn sign_in(browser: &Client, token: &str) -> super::client::Answer {
    let form = browser.with_header("content-type", "application/x-www-form-urlencoded");
    form.send("POST", "/login", format!("token={token}"))
}

#[test]
fn a_browser_signs_in_with_a_cookie_that_other_sites_cannot_use() {
    let ns = Namespace::new();
    let server = Server::start(&ns, &["--secure", "--base-href=tools/flows"]);
    let (browser, editor) = (server.anonymous(&ns), server.editor(&ns));
    assert_eq!(browser.get("/healthz").has_status(200), "ok");
    let page = browser.get("/login");
    assert_contains(page.header("content-security-policy"), "default-src 'none'");
    assert_contains(&page.has_status(200), r#"action="/tools/flows/login""#);

    let refused = sign_in(&browser, "bad");
    assert_eq!((refused.status, refused.header("set-cookie")), (401, ""));
    let welcome = sign_in(&browser, editor.credential().trim_start_matches("Bearer "));
    assert_eq!((welcome.status, welcome.header("location")), (303, "/tools/flows/"));
    let (cookie, attributes) = welcome.header("set-cookie").split_once("; ").unwrap();
    assert_eq!(attributes, "Path=/tools/flows/; HttpOnly; SameSite=Lax; Secure");

    let browser = browser.with_header("cookie", &format!("theme=dark; {cookie}"));
    browser.with_token("bad").get(LIST).has_status(401);
    for client in [&browser, &editor] {
        for (header, value) in [
            ("sec-fetch-site", "cross-site"),
            ("sec-fetch-site", "same-site"),
            ("origin", "https://other.example"),
            ("origin", "null"),
        ] {
            let refusal = client.with_header(header, value).send("POST", LIST, creation()).has_status(403);
            assert_contains(&refusal, "another site");
        }
    }
    assert!(ns.all("Workflow").list().is_empty());
    for (header, value) in [("sec-fetch-site", "same-origin"), ("origin", &*server.url)] {
        let created = browser.with_header(header, value).send("POST", LIST, creation()).json();
        let creator = text(&created["metadata"]["labels"]["workflows.argoproj.io/creator"]);
        assert_contains(creator, &format!("system-serviceaccount-{}-user-", ns.name));
    }
    assert_contains(browser.send("POST", "/logout", "").header("set-cookie"), "authorization=; Max-Age=0");
}

#[test]
fn it_serves_the_certificate_of_a_secret() {
    let ns = Namespace::new();
    let flags = ["--secure", "--tls-certificate-secret-name=tls"];
    let words = [&["server", "--listen=127.0.0.1:0"], &flags[..]].concat();
    assert_contains(&Process::start(&mut ns.command(&words)).fails(), "tls");

    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let data = json!({"tls.crt": own.cert.pem(), "tls.key": own.signing_key.serialize_pem()});
    ns.all("Secret")
        .create(json!({"metadata": {"name": "tls"}, "type": "kubernetes.io/tls", "stringData": data}));
    let server = Server::start(&ns, &flags);
    let mut client = server.editor(&ns);
    client.trusted = Some(own.cert.pem());
    client.get(LIST).has_status(200);
    client.trusted = Some(other.cert.pem());
    assert!(client.request("GET", LIST, String::new()).unwrap_err().is_connect());
}

#[test]
fn it_keeps_to_its_namespace_and_its_instance_whatever_its_own_rights() {
    let ns = Namespace::new();
    ns.all("ConfigMap").create(json!({"metadata": {"name": "podreeve"}, "data": {"instanceID": ns.name}}));
    let server = Server::start(&ns, &["--auth-mode=client,server", "--managed-namespace", &ns.name]);
    let anyone = server.anonymous(&ns);
    server.stranger(&ns).get(LIST).has_status(403);
    anyone.with_token("bad").get(LIST).has_status(401);
    assert_eq!(anyone.get("/api/v1/info").json()["managedNamespace"], ns.name);
    for path in [
        "workflows/default",
        "workflow-templates/default",
        "workflow-events/default",
        "stream/events/default",
    ] {
        assert_contains(&anyone.get(&format!("/api/v1/{path}")).has_status(403), "serves only namespace");
    }

    ns.all("Workflow").create(finished("foreign", json!({})));
    let created = anyone.send("POST", LIST, creation()).json();
    assert_eq!(created["metadata"]["labels"][INSTANCE_ID], ns.name);
    for path in [LIST, "/api/v1/workflows/"] {
        assert_eq!(names(items(&anyone.get(path).json()["items"])), names([&created]));
    }
    let first = anyone.stream("/api/v1/workflow-events/").message();
    assert_eq!(first["result"]["object"]["metadata"]["name"], created["metadata"]["name"]);
    for (method, rest) in [("GET", ""), ("PUT", "/resubmit"), ("DELETE", "")] {
        assert_contains(
            &anyone.send(method, &format!("{LIST}/foreign{rest}"), "").has_status(400),
            "instanceID",
        );
    }
    let again = anyone.send("PUT", &format!("{LIST}/@latest/resubmit"), "").json();
    assert_eq!(again["metadata"]["labels"][INSTANCE_ID], ns.name);
}

#[test]
fn a_bad_request_gets_an_error_that_says_why() {
    let ns = Namespace::new();
    let server = Server::start(&ns, &[]);
    let user = server.editor(&ns);
    let padded = |size: usize| format!("{}{}", " ".repeat(size - 2), "{}");
    assert_contains(&user.send("POST", LIST, padded(4 << 20)).has_status(400), "has no Workflow");
    assert_contains(&user.send("POST", LIST, padded((4 << 20) + 1)).has_status(413), "at most 4 MiB");
    for (rest, body, words) in [
        ("", "{", "cannot be read"),
        ("", r#"{"serverDryRun": "yes"}"#, "serverDryRun"),
        ("", r#"{"workflow": {"metadata": 3, "spec": []}}"#, "spec"),
        ("", r#"{"workflow": {"metadata": {"namespace": "default"}}}"#, "namespace default"),
        ("/submit", r#"{"resourceKind": "Pod"}"#, "resourceKind"),
    ] {
        assert_contains(&user.send("POST", &format!("{LIST}{rest}"), body).has_status(400), words);
    }
    for rest in ["/..%2Fsecrets", "?nameFilter=Like", "?listOptions.labelSelector=a+in", "/w/log?grep=("] {
        user.get(&format!("{LIST}{rest}")).has_status(400);
    }

    let mut labelled = creation();
    labelled["workflow"]["metadata"]["labels"] = json!({INSTANCE_ID: "another"});
    assert_eq!(user.send("POST", LIST, labelled).json()["metadata"]["labels"][INSTANCE_ID], Value::Null);
}

#[test]
fn the_ui_command_acts_with_the_users_kubeconfig_for_whoever_has_its_token() {
    let ns = Namespace::new();
    let kubeconfig = ns.viewer();
    let flag = format!("--kubeconfig={}", kubeconfig.path().display());
    let mut ui = Process::start(&mut ns.command(&["ui", "--no-browser", &flag]));
    ui.wait_for_log("Anyone who has this address");
    let log = ui.log();
    let (url, token) = log.lines().find_map(|line| line.split_once("/?token=")).unwrap();
    let user = Client::new(url, &ns.name);
    user.get(LIST).has_status(401);
    user.with_token(token).get(LIST).has_status(200);
    user.with_token(token).send("POST", LIST, creation()).has_status(403);
}

/// With the edits of `deploy/single-namespace`, so that it needs nothing outside the test's namespace.
#[test]
fn the_installed_server_starts_and_archives_with_its_own_role() {
    let ns = Namespace::new();
    let shell = Shell::new(&ns);
    let variables = json!([
        {"name": "PODREEVE_DATABASE", "value": "sqlite:/data/archive.db", "valueFrom": null},
        {"name": "PODREEVE_MANAGED_NAMESPACE", "value": ns.name},
    ]);
    let pod = json!({
        "nodeSelector": {"kubernetes.io/hostname": "node1"},
        "volumes": [{"name": "data", "emptyDir": {}}],
        "containers": [{"name": "server", "env": variables, "volumeMounts": [{"name": "data", "mountPath": "/data"}]}],
    });
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "podreeve-server"},
        "spec": {"template": {"spec": pod}},
    });
    let replace = |path: &str, value: &str| json!({"op": "replace", "path": path, "value": value});
    let patches = [
        ("Deployment", deployment),
        ("ClusterRole", json!([replace("/kind", "Role")])),
        ("ClusterRoleBinding", json!([replace("/kind", "RoleBinding"), replace("/roleRef/kind", "Role")])),
    ];
    let kustomization = json!({
        "namespace": ns.name,
        "components": ["deploy/server"],
        "images": [{"name": "podreeve", "newName": format!("{}/podreeve", registry())}],
        "patches": patches.map(|(kind, patch)| json!({"target": {"kind": kind}, "patch": patch.to_string()})),
    });
    fs::write(shell.path().join("kustomization.yaml"), kustomization.to_string()).unwrap();
    ns.all("ConfigMap")
        .create(json!({"metadata": {"name": "podreeve"}, "data": {"persistence": "archive: true"}}));
    ns.all("Workflow").create(finished("done", json!({})));
    shell.run("kubectl apply -k . && kubectl rollout status deployment/podreeve-server --timeout=240s");

    wait_until("the workflow to be archived", || {
        !ns.all("Workflow").labelled("workflows.argoproj.io/workflow-archiving-status=Archived").is_empty()
    });
    // The API server's proxy passes no credential on.
    let pod = &names(&ns.all("Pod").list())[0];
    let proxy = format!("/api/v1/namespaces/{0}/pods/https:{pod}:2746/proxy/api/v1/workflows/{0}", ns.name);
    assert_contains(&tool(&["kubectl", "get", "--raw", &proxy]).exits(1).errors, "logged in");
}
