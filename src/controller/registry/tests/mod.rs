//! Look-ups against registries on loopback.

pub(super) mod server;
mod sharing;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use self::server::{Server, TAG};
use super::pull_secrets::read_logins;
use super::*;

fn with_mirrors(mirrors: &[&Server]) -> Config {
    let registry_mirrors = [("registry.test".into(), mirrors.iter().map(|it| it.url()).collect())].into();
    Config { registry_mirrors, ..Config::default() }
}

/// The first mirror is asked, and the others are only listed.
async fn ask(image: &str, mirrors: &[&Server]) -> Result<ResolvedImage, Error> {
    let (config, login) = (with_mirrors(mirrors), RegistryAuth::Basic("user".into(), "secret".into()));
    let source = mirrors::sources(&config, &image.parse().unwrap()).remove(0);
    Registries::default().shared(&config, &source, Login::Given(&login), Instant::now()).await
}

#[track_caller]
fn assert_refused(result: Result<ResolvedImage, Error>, words: &str) {
    assert!(matches!(&result, Err(Error::Refused(reason)) if reason.contains(words)), "{result:?}");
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
    let config = registry.store("blobs", &json!({"config": {"Cmd": ["x".repeat(40_000)]}}));
    registry.tag(&json!({"config": {"digest": config}}));
    assert_refused(ask("registry.test/app:1", &[&registry]).await, "its entrypoint is over the limit");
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
