//! Each cloud's exchange, against servers on loopback.

use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use object_store::StaticCredentialProvider;
use object_store::aws::AmazonS3ConfigKey;
use object_store::gcp::GcpCredential;
use serde_json::json;

use super::super::tests::server::Server;
use super::*;
use crate::network::mirrors::mirrored;

const ECR: &str = "123456789012.dkr.ecr.eu-west-1.amazonaws.com";

/// With EKS Pod Identity, whose agent `server` plays too.
fn amazon(server: &Server, token_file: &str) -> Identity {
    let builder = AmazonS3Builder::new()
        .with_config(AmazonS3ConfigKey::ContainerCredentialsFullUri, format!("{}/agent", server.url()))
        .with_config(AmazonS3ConfigKey::ContainerAuthorizationTokenFile, token_file)
        .with_metadata_endpoint(server.url());
    Identity::of(Provider::Aws(aws::Ecr::new(builder, Some(server.url())).unwrap()))
}

fn gcp() -> Identity {
    let token = StaticCredentialProvider::new(GcpCredential { bearer: "ya29".into() });
    Identity::of(google(GoogleCloudStorageBuilder::new().with_credentials(Arc::new(token))).unwrap())
}

fn microsoft(server: &Server, variables: &[(&str, &str)]) -> Identity {
    let (url, mut all) = (server.url(), variables.iter().copied().collect::<HashMap<_, _>>());
    all.extend([
        ("AZURE_AUTHORITY_HOST", &*url),
        ("AZURE_POD_IDENTITY_AUTHORITY_HOST", &url),
        ("AZURE_CLIENT_ID", "me"),
    ]);
    let mut acr = azure::Acr::new(|name| all.get(name).map(|it| it.to_string()));
    acr.exchange_url = Some(format!("{url}/exchange"));
    Identity::of(Provider::Azure(acr))
}

fn token_file() -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "pod-token").unwrap();
    file
}

fn basic(user: &str, password: &str) -> Result<RegistryAuth, Error> {
    Ok(RegistryAuth::Basic(user.into(), password.into()))
}

#[track_caller]
fn assert_has(request: &str, parts: &[&str]) {
    assert_eq!(parts.iter().find(|part| !request.contains(**part)), None, "{request}");
}

#[tokio::test]
async fn ecr_is_asked_with_a_signature_for_the_registrys_region_and_a_refusal_is_a_wait() {
    let (server, file) = (Server::start(), token_file());
    let keys = json!({"AccessKeyId": "KEY", "SecretAccessKey": "s", "Token": "session", "Expiration": "2999-01-01T00:00:00Z"});
    server.answer("/agent", "200 OK", keys);
    let (identity, client) = (amazon(&server, file.path().to_str().unwrap()), Client::new());
    server.answer("/", "400 No", "arn:private");
    let refusal = format!("the controller's cloud identity has no login for {ECR}: ECR answered 400");
    assert_eq!(identity.login(&client, ECR).await, Err(Error::Busy(refusal)));

    server.answer(
        "/",
        "200 OK",
        json!({"authorizationData": [{"authorizationToken": STANDARD.encode("AWS:p")}]}),
    );
    for _ in 0..2 {
        assert_eq!(identity.login(&client, ECR).await, basic("AWS", "p"));
    }
    let requests = server.take_requests();
    assert_eq!(requests.len(), 3);
    assert_has(&requests[0], &["GET /agent", "authorization: pod-token"]);
    assert_has(
        &requests[2],
        &["Credential=KEY/", "/eu-west-1/ecr/aws4_request", "token: session", ".GetAuthorizationToken"],
    );
}

#[tokio::test]
async fn googles_access_token_is_the_password() {
    crate::network::tls::install_provider();
    assert_eq!(gcp().login(&Client::new(), "gcr.io").await, basic("oauth2accesstoken", "ya29"));
}

#[tokio::test]
async fn azures_workload_identity_or_managed_identity_is_exchanged_for_a_refresh_token() {
    let (server, file) = (Server::start(), token_file());
    let federated = [("AZURE_TENANT_ID", "t"), ("AZURE_FEDERATED_TOKEN_FILE", file.path().to_str().unwrap())];
    server.answer("/exchange", "200 OK", json!({"refresh_token": "refresh"}));
    for (variables, path, proof) in [
        (&federated[..], "/t/oauth2/v2.0/token", "client_assertion=pod-token"),
        (&[], "/metadata/identity/oauth2/token", "metadata: true"),
    ] {
        server.answer(path, "200 OK", json!({"access_token": "access"}));
        let login = microsoft(&server, variables).login(&Client::new(), "team.azurecr.io").await;
        assert_eq!(login, basic("00000000-0000-0000-0000-000000000000", "refresh"));
        let requests = server.take_requests();
        assert_has(&requests[0], &[path, proof, "client_id=me", "containerregistry.azure.net"]);
        assert_has(&requests[1], &["grant_type=access_token&service=team.azurecr.io&access_token=access"]);
    }
}

#[tokio::test]
async fn an_identity_is_only_for_its_own_clouds_hosts_over_tls() {
    let server = Server::start();
    let clouds = [
        (amazon(&server, "unread"), vec![ECR, "123456789012.dkr.ecr-fips.us-gov-west-1.amazonaws.com"]),
        (gcp(), vec!["gcr.io", "eu.gcr.io", "europe-west1-docker.pkg.dev"]),
        (microsoft(&server, &[]), vec!["team.azurecr.io"]),
    ];
    let source = |url: &str| mirrored(&format!("{ECR}/app").parse().unwrap(), url);
    let strangers = ["123456789012.dkr.ecr.s3.amazonaws.com", "notgcr.io", "notazurecr.io", "registry.test"];
    for (identity, own) in &clouds {
        for host in clouds.iter().flat_map(|(_, hosts)| hosts).chain(&strangers) {
            assert_eq!(identity.covers(&source(host)), own.contains(host), "{host}");
            for url in [format!("http://{host}"), format!("{host}.example.test"), format!("{host}:5000")] {
                assert!(!identity.covers(&source(&url)), "{url}");
            }
        }
    }
}
