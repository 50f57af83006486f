//! Look-ups against registries on loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use super::*;

/// Answers by path with a status, which may have headers after it, and a body.
#[derive(Clone, Default)]
struct Server {
    port: u16,
    answers: Arc<Mutex<BTreeMap<String, (String, String)>>>,
    heads: Arc<Mutex<Vec<String>>>,
    /// If there is one, a request without the token `t` is sent there.
    realm: Arc<Mutex<Option<String>>>,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), ..Self::default() };
        let shared = server.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                let path = head.split([' ', '?']).nth(1).unwrap_or_default();
                let (status, body) = match &*shared.realm.lock().unwrap() {
                    Some(realm) if !head.contains("Bearer t") => (
                        format!("401 No\r\nWWW-Authenticate: Bearer realm=\"{realm}\",service=\"s\""),
                        String::new(),
                    ),
                    _ => shared
                        .answers
                        .lock()
                        .unwrap()
                        .get(path)
                        .cloned()
                        .unwrap_or(("418 No".into(), "private".into())),
                };
                shared.heads.lock().unwrap().push(head);
                let length = body.len();
                let _ = write!(
                    stream,
                    "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
                );
            }
        });
        server
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    fn answer(&self, path: &str, status: &str, body: impl ToString) {
        self.answers.lock().unwrap().insert(path.into(), (status.into(), body.to_string()));
    }

    /// Returns its digest.
    fn store(&self, kind: &str, content: &Value) -> String {
        let hash = ring::digest::digest(&ring::digest::SHA256, content.to_string().as_bytes());
        let digest = format!("sha256:{}", data_encoding::HEXLOWER.encode(hash.as_ref()));
        self.answer(&format!("/v2/app/{kind}/{digest}"), "200 OK", content);
        digest
    }

    /// Publishes `app:1`, whose entrypoint on each platform is that architecture's name. Returns its digest.
    fn publish(&self) -> String {
        let manifests = ["arm64", "s390x", "amd64"].map(|architecture| {
            let config = json!({"architecture": architecture, "config": {"Entrypoint": [architecture]}});
            let manifest = json!({"config": {"digest": self.store("blobs", &config)}});
            json!({"digest": self.store("manifests", &manifest), "platform": {"os": "linux", "architecture": architecture}})
        });
        let index = json!({"manifests": manifests});
        self.answer(TAG, "200 OK", &index);
        self.store("manifests", &index)
    }
}

const TAG: &str = "/v2/app/manifests/1";

/// The first mirror is asked, and the others are only listed.
async fn ask(image: &str, mirrors: &[&Server]) -> Result<ResolvedImage, Failure> {
    crate::tls::install_provider();
    let registry_mirrors = [("registry.test".into(), mirrors.iter().map(|it| it.url()).collect())].into();
    let config = Config { registry_mirrors, ..Config::default() };
    let (source, protocol) = mirrors::sources(&config, &image.parse().unwrap()).remove(0);
    fetch(&config, &source, &protocol, &RegistryAuth::Basic("user".into(), "secret".into())).await
}

#[track_caller]
fn assert_refused(result: Result<ResolvedImage, Failure>, words: &str) {
    assert!(matches!(&result, Err(Failure::Refused(reason)) if reason.contains(words)), "{result:?}");
}

#[tokio::test]
async fn a_look_up_gives_the_digest_and_each_platform_that_the_executor_runs_on() {
    let (registry, tokens) = (Server::start(), Server::start());
    let digest = registry.publish();
    tokens.answer("/token", "200 OK", json!({"token": "t"}));
    *registry.realm.lock().unwrap() = Some(format!("{}/token", tokens.url()));
    let found = ask("registry.test/app:1", &[&registry, &tokens]).await.unwrap();
    assert_eq!(found.digest, digest);
    let entrypoints: Vec<_> =
        found.platforms.iter().map(|(on, it)| format!("{on} {}", it.entrypoint[0])).collect();
    assert_eq!(entrypoints, ["amd64 amd64", "arm64 arm64"]);
    let heads = tokens.heads.lock().unwrap().concat();
    assert!(heads.contains("scope=repository%3Aapp%3Apull&service=s") && heads.contains("Basic "), "{heads}");
}

#[tokio::test]
async fn loopback_is_not_reached_by_address_name_redirect_or_token_realm() {
    let (registry, private) = (Server::start(), Server::start());
    for host in ["127.0.0.1", "localhost"].map(|host| format!("{host}:{}", private.port)) {
        assert_refused(ask(&format!("{host}/app:1"), &[&registry]).await, "loopback");
        registry.answer(TAG, &format!("307 Moved\r\nLocation: http://{host}/"), "");
        assert_refused(ask("registry.test/app:1", &[&registry]).await, "loopback");
        *registry.realm.lock().unwrap() = Some(format!("http://{host}/token"));
        assert_refused(ask("registry.test/app:1", &[&registry]).await, "loopback");
        *registry.realm.lock().unwrap() = None;
    }
    assert!(private.heads.lock().unwrap().is_empty());
}

#[tokio::test]
async fn a_token_does_not_follow_a_redirect_and_an_answers_text_does_not_reach_the_workflow() {
    let (registry, other) = (Server::start(), Server::start());
    other.answer("/token", "200 OK", json!({"access_token": "t"}));
    *registry.realm.lock().unwrap() = Some(format!("{}/token", other.url()));
    registry.answer(TAG, &format!("307 Moved\r\nLocation: {}/elsewhere", other.url()), "");
    let failure = ask("registry.test/app:1", &[&registry, &other]).await.unwrap_err();
    assert_eq!(failure.to_string(), "the registry answered 418");
    let last = other.heads.lock().unwrap().pop().unwrap();
    assert!(last.starts_with("GET /elsewhere") && !last.contains("authorization"), "{last}");
}

#[tokio::test]
async fn an_answer_that_is_too_large_or_has_another_digest_is_refused() {
    let registry = Server::start();
    let digest = registry.publish();
    registry.answer(&format!("/v2/app/manifests/{digest}"), "200 OK", "{}");
    assert_refused(ask(&format!("registry.test/app@{digest}"), &[&registry]).await, "does not match");
    registry.answer(TAG, "200 OK", " ".repeat(5 << 20));
    assert_refused(ask("registry.test/app:1", &[&registry]).await, "is over");
}

#[test]
fn a_login_goes_only_to_its_own_registry() {
    let cases = [
        ("https://index.docker.io/v1/", "busybox", true),
        ("*.registry.test", "eu.registry.test/team/app", true),
        ("registry.test/team", "registry.test/team/app", true),
        ("registry.test/other", "registry.test/team/app", false),
        ("registry.test", "registry.test.evil.test/app", false),
    ];
    for (scope, image, expected) in cases {
        assert_eq!(covers(scope, &image.parse().unwrap()), expected, "{scope} for {image}");
    }
    let (mirror, _) = mirrors::mirrored(&"registry.test/app".parse().unwrap(), "http://mirror.test");
    assert!(!covers("registry.test", &mirror));
}

#[test]
fn both_forms_of_login_are_read() {
    let file = json!({"auths": {"a.test": {"auth": STANDARD.encode("u:p:q")}, "b.test": {"username": "v", "password": "r"}}});
    let logins = read_logins(&json!({"data": {".dockerconfigjson": STANDARD.encode(file.to_string())}}));
    let basic = |user: &str, password: &str| RegistryAuth::Basic(user.into(), password.into());
    assert_eq!(logins, [("a.test".into(), basic("u", "p:q")), ("b.test".into(), basic("v", "r"))]);
}
