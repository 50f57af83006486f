//! `http` and `git` inputs: whom they trust, and who gets their credentials.

use std::io::{BufRead, BufReader, Write};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};

use crate::harness::*;

struct Server {
    url: String,
    heads: Arc<Mutex<String>>,
}

impl Server {
    /// `answer` gives the status, with any headers after it, for the head of a request.
    fn start(answer: impl Fn(&str) -> String + Send + 'static) -> Self {
        let listener = listen_on_hub();
        let server =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), heads: Arc::default() };
        let heads = server.heads.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: String =
                    lines.take_while(|line| !line.is_empty()).map(|line| line + "\n").collect();
                heads.lock().unwrap().push_str(&head.to_lowercase());
                _ = write!(
                    stream,
                    "HTTP/1.1 {}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n",
                    answer(&head)
                );
            }
        });
        server
    }

    /// The heads of all its requests, in lower case.
    fn seen(&self) -> String {
        self.heads.lock().unwrap().clone()
    }
}

const LOGIN: &str = "usernameSecret: {name: login, key: user}, passwordSecret: {name: login, key: password}";

fn with_login() -> Namespace {
    let ns = Namespace::new();
    ns.create(
        "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: me, password: sesame}}",
    );
    ns
}

fn fetch<'a>(ns: &'a Namespace, source: &str) -> Workflow<'a> {
    ns.submit(&format!(
        "templates: [{{name: read, container: {{sh: 'true'}}, inputs: {{artifacts: [{{name: a, path: /a, {source}}}]}}}}]"
    ))
}

#[test]
fn a_redirect_takes_no_header_no_login_and_no_signed_url_to_another_origin() {
    let ns = with_login();
    let other = Server::start(|head| match head.starts_with("GET /twice") {
        true => "302 Found\r\nLocation: /last".into(),
        false => "200 OK".into(),
    });
    let onwards = other.url.clone();
    let first = Server::start(move |head| {
        format!("302 Found\r\nLocation: {onwards}{}", head.split([' ', '?']).nth(1).unwrap())
    });
    let ask = |path: &str, more: &str| {
        fetch(&ns, &format!("http: {{url: '{}{path}?signature=sesame', {more}}}", first.url))
    };
    let login = format!("headers: [{{name: Accept, value: text/plain}}], auth: {{basicAuth: {{{LOGIN}}}}}");
    let refused = [ask("/once", "headers: [{name: Private-Token, value: sesame}]"), ask("/twice", &login)];
    for followed in [ask("/once", &login), ask("/twice", "")] {
        followed.succeeds();
    }
    wait_until("their end", || refused.iter().all(Workflow::is_finished));

    assert_contains(&first.seen(), "authorization: basic");
    assert_contains(&first.seen(), "private-token: sesame");
    let seen = other.seen();
    assert!(seen.contains("/last") && !seen.contains("sesame") && !seen.contains("authorization"), "{seen}");
    refused.iter().for_each(|workflow| workflow.assert_node("", "Error", "another origin"));
}

#[test]
fn a_git_login_goes_to_the_repositorys_own_server_alone() {
    let ns = with_login();
    const ASK: &str = "401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"git\"";
    // With no references, and no word of the smart protocol, this is an empty repository whose HEAD is private.
    let other = Server::start(|head| if head.contains("/info/refs") { "200 OK" } else { ASK }.into());
    let onwards = format!("302 Found\r\nLocation: {}/repo/info/refs?service=git-upload-pack", other.url);
    let first = Server::start(move |head| {
        if head.starts_with("GET /private") && !head.contains("Authorization") { ASK } else { &onwards }
            .into()
    });

    let both = ["private", "moved"]
        .map(|name| fetch(&ns, &format!("git: {{repo: '{}/{name}', {LOGIN}}}", first.url)));
    wait_until("their end", || both.iter().all(Workflow::is_finished));
    assert_contains(&first.seen(), &BASE64_STANDARD.encode("me:sesame").to_lowercase());
    let seen = other.seen();
    assert!(seen.contains("/repo/head") && !seen.contains("authorization"), "{seen}");
}

/// As each forge's documentation gives them.
const FINGERPRINTS: [(&str, &str); 10] = [
    ("github.com", "+DiY3wvvV6TuJJhbpZisF/zLDA0zPMSvHdkr4UvCOqU"),
    ("github.com", "p2QAMXNIC1TJYWeIOttrVc98/R1BUFWu3/LiyKgUfQM"),
    ("github.com", "uNiVztksCsDhcc0u9e8BujQXVUpKZIDTMczCvj3tD2s"),
    ("gitlab.com", "eUXGGm1YGsMAS7vkcx6JOJdOGHPem5gQp4taiCfCLB8"),
    ("gitlab.com", "HbW3g8zUjNSksFbqTiUWPWg2Bq1x8xdGUrliXFzSnUw"),
    ("gitlab.com", "ROQFvPThGrW4RuWLoL9tq9I9zJ42fK4XywyRtbOz/EQ"),
    ("bitbucket.org", "ybgmFkzwOSotHTHLJgHO0QN8L0xErw6vd0VhFA9m3SM"),
    ("bitbucket.org", "FC73VB6C4OQLSCrjEayhMp9UMxS97caD/Yyi2bhW/J0"),
    ("bitbucket.org", "46OSHA1Rmj8E8ERTC6xkNcmGOw9oFxYr0WF6zWW8l1E"),
    ("ssh.dev.azure.com", "ohD8VZEXGWo6Ez8GSEJQ9WpafgLFsOfLOtGGQCQo6Og"),
];

#[test]
fn the_images_ssh_knows_the_big_forges_by_their_published_keys() {
    let ns = Namespace::new();
    // `ssh -G` connects to nothing. It prints its settings, among them the files of keys that it reads.
    let script = r"sed '/^#/d' $(ssh -TG github.com | sed -n 's/^globalknownhostsfile \([^ ]*\).*/\1/p')";
    let mut manifest = ns.manifest("templates: [{name: show, container: {command: [sh, -ec]}}]");
    let container = &mut manifest["spec"]["templates"][0]["container"];
    container["image"] = executor_image().replace("/podreeve-init:", "/podreeve:").into();
    container["args"] = json!([script]);
    let workflow = ns.submit_object(manifest);
    workflow.succeeds();

    let log = workflow.log("");
    let known = log.lines().map(|line| {
        let key = BASE64_STANDARD.decode(line.rsplit(' ').next().unwrap()).unwrap();
        let fingerprint = BASE64_STANDARD_NO_PAD.encode(ring::digest::digest(&ring::digest::SHA256, &key));
        (line.split([',', ' ']).next().unwrap(), fingerprint)
    });
    assert_eq!(known.collect::<Vec<_>>(), FINGERPRINTS.map(|(host, print)| (host, print.to_owned())));
}
