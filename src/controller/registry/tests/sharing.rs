//! What one look-up leaves for the next, and which failures are waited out.

use super::*;

const IMAGE: &str = "registry.test/app:1";

fn secrets(registry: &Server, password: &str) -> PullSecrets {
    let login = RegistryAuth::Basic("user".into(), password.into());
    PullSecrets { logins: vec![(registry.url(), login)], denial: None }
}

async fn find(
    registries: &Registries,
    mirrors: &[&Server],
    image: &str,
    secrets: &PullSecrets,
) -> Result<String, RequestError> {
    let (config, image) = (with_mirrors(mirrors), image.parse().unwrap());
    registries.try_all(&config, &image, secrets, Instant::now()).await.map(|found| found.digest)
}

#[tokio::test]
async fn a_burst_shares_its_requests_and_a_moved_tag_is_seen_at_once() {
    let (registry, registries, none) = (Server::start(), Registries::default(), PullSecrets::default());
    let (digest, mirrors) = (registry.publish(), [&registry]);
    let burst = futures::future::join_all((0..200).map(|_| find(&registries, &mirrors, IMAGE, &none))).await;
    assert!(burst.iter().all(|found| found.as_ref() == Ok(&digest)));
    let methods = || registry.take_requests().iter().map(|it| it[..4].trim().to_owned()).collect::<Vec<_>>();
    assert_eq!(methods(), ["GET", "GET", "GET", "GET", "GET", "HEAD"]);

    let pinned = format!("registry.test/app@{digest}");
    for requests in [5, 0] {
        assert_eq!(find(&registries, &mirrors, &pinned, &none).await.as_ref(), Ok(&digest));
        assert_eq!(methods().len(), requests);
    }
    let moved = registry.tag(&json!({"config": {"digest": registry.store("blobs", &json!({}))}}));
    assert_eq!(find(&registries, &mirrors, IMAGE, &none).await, Ok(moved));
}

#[tokio::test]
async fn what_a_pull_secret_has_fetched_is_not_for_those_without_it() {
    let (registry, tokens, registries) = (Server::start(), Server::start(), Registries::default());
    let (pinned, mirrors) = (format!("registry.test/app@{}", registry.publish()), [&registry, &tokens]);
    *registry.realm.lock().unwrap() = Some(format!("{}/token", tokens.url()));
    for image in [IMAGE, &pinned] {
        tokens.answer("/token", "200 OK", json!({"token": "t"}));
        assert!(find(&registries, &mirrors, image, &secrets(&registry, "right")).await.is_ok());
        tokens.answer("/token", "401 No", "");
        assert!(find(&registries, &mirrors, image, &secrets(&registry, "right")).await.is_ok());
        for others in [PullSecrets::default(), secrets(&registry, "wrong")] {
            assert!(matches!(
                find(&registries, &mirrors, image, &others).await,
                Err(RequestError::Refused(_))
            ));
        }
    }
}

#[tokio::test]
async fn retry_after_holds_back_every_image_of_that_registry_and_login() {
    let date = jiff::fmt::rfc2822::DateTimePrinter::new();
    let date = date.timestamp_to_rfc9110_string(&(Timestamp::now() + Duration::from_secs(600))).unwrap();
    for pause in ["600", &date, "18446744073709551615"] {
        let (registry, registries, none) = (Server::start(), Registries::default(), PullSecrets::default());
        registry.answer(TAG, &format!("429 Slow\r\nRetry-After: {pause}"), "");
        let first = find(&registries, &[&registry], IMAGE, &none).await;
        assert!(
            matches!(&first, Err(RequestError::Busy(said)) if said.contains("429, and will be asked again at"))
        );
        assert_eq!(find(&registries, &[&registry], "registry.test/other", &none).await, first);
        assert_eq!(registry.take_requests().len(), 1);
        registry.publish();
        assert!(find(&registries, &[&registry], IMAGE, &secrets(&registry, "paid")).await.is_ok());
    }
}

#[tokio::test]
async fn an_outage_is_not_hidden_by_a_later_refusal() {
    let (down, private) = (Server::start(), Server::start());
    down.answer(TAG, "503 Down", "");
    private.answer(TAG, "401 No", "");
    let mut none = PullSecrets::default();
    let found = find(&Registries::default(), &[&down, &private], IMAGE, &none).await;
    assert_eq!(found, Err(RequestError::Busy("the registry answered 503".into())));

    let found = find(&Registries::default(), &[&private], IMAGE, &none).await;
    assert!(
        matches!(&found, Err(RequestError::Refused(said)) if said.contains("wants a login")),
        "{found:?}"
    );
    none.denial = Some("secrets is forbidden".into());
    let found = find(&Registries::default(), &[&private], IMAGE, &none).await;
    assert!(
        matches!(&found, Err(RequestError::Denied(_, said)) if said.ends_with("is forbidden")),
        "{found:?}"
    );
}
