//! GCS, against fake-gcs-server. A stand-in in front of it plays Google's token services.

use std::io::Write;
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::servers::{Program, StandIn, answer, curl};
use crate::steps::{Steps, secret, with};

struct Gcs {
    emulator: Program,
    url: String,
}

impl Gcs {
    /// It takes only requests that have this token, if there is one.
    fn start(token: Option<&'static str>) -> Self {
        let emulator = Program::start(|port| {
            let mut server = Command::new("fake-gcs-server");
            server.args([
                "-backend",
                "memory",
                "-scheme",
                "http",
                "-host",
                "127.0.0.1",
                "-public-host",
                "127.0.0.1",
            ]);
            server.args(["-port", &port.to_string()]);
            server
        });
        let behind = emulator.address.clone();
        curl(&[&format!("http://{behind}/storage/v1/b"), "-d", r#"{"name": "bucket"}"#]);
        let front = StandIn::start(None, move |request| {
            let (bearer, body) = (request.header("authorization"), String::from_utf8_lossy(&request.body));
            match request.target.as_str() {
                "/subject" if request.header("metadata") == "true" => {
                    answer("200 OK", r#"{"id": "the-pods-token"}"#)
                }
                "/token"
                    if body.ends_with("&subject_token=the-pods-token")
                        && body.contains("&audience=pool&") =>
                {
                    answer("200 OK", r#"{"access_token": "federated", "expires_in": 3600}"#)
                }
                "/token" => answer("400 Bad Request", r#"{"error": "invalid_grant"}"#),
                "/impersonate" if bearer == "Bearer federated" => answer(
                    "200 OK",
                    r#"{"accessToken": "impersonated", "expireTime": "2999-01-01T00:00:00Z"}"#,
                ),
                _ if token.is_some_and(|token| bearer != format!("Bearer {token}")) => {
                    answer("401 Unauthorized", "")
                }
                // The emulator takes an upload to the XML API only at a signed URL, and answers with no ETag.
                target if request.method == "PUT" => {
                    let mut signed = request.clone();
                    signed.target = format!("{target}?X-Goog-Algorithm=GOOG4-RSA-SHA256");
                    assert!(signed.relay(&behind).starts_with(b"HTTP/1.1 200"));
                    answer("200 OK\r\nETag: \"1\"", "")
                }
                _ => request.relay(&behind),
            }
        });
        Self { emulator, url: format!("http://{}", front.address) }
    }

    fn with_key(&self) -> Steps {
        let key = json!({"private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": true, "gcs_base_url": self.url});
        Steps { secret: json!({"key": key.to_string()}), ..Steps::default() }
    }

    fn federated(&self, more: Value) -> Steps {
        let account = json!({
            "type": "external_account", "audience": "pool", "token_url": format!("{}/token", self.url),
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        });
        Steps {
            secret: json!({"key": with(account, more).to_string(), "token": "the-pods-token\n", "stale": "an-old-token"}),
            env: json!({"GOOGLE_BASE_URL": self.url}),
            files: json!({"/var/token": "token", "/var/stale": "stale", "/var/account.json": "key"}),
            user: None,
        }
    }

    fn upload_compressed(&self, name: &str, content: &[u8]) {
        let mut file = GzEncoder::new(tempfile::NamedTempFile::new().unwrap(), Compression::none());
        file.write_all(content).unwrap();
        let file = file.finish().unwrap();
        let query = format!("uploadType=media&contentEncoding=gzip&name={name}");
        let url = format!("http://{}/upload/storage/v1/b/bucket/o?{query}", self.emulator.address);
        curl(&[&url, "--data-binary", &format!("@{}", file.path().display())]);
    }
}

fn at(key: &str) -> Value {
    json!({"gcs": {"bucket": "bucket", "key": key, "serviceAccountKeySecret": secret("key")}})
}

/// The emulator has no multipart upload, so the large file fits one part.
#[test]
fn a_folder_is_stored_fetched_and_deleted() {
    let gcs = Gcs::start(None);
    gcs.with_key().round_trip(&at("folder"), 5_000_000);
}

#[test]
fn a_gzip_encoded_object_arrives_decompressed_alone_and_in_a_folder() {
    let gcs = Gcs::start(None);
    gcs.upload_compressed("folder/small", b"hello\n");
    gcs.upload_compressed("folder/large", &vec![b'x'; 5_000_000]);
    assert_eq!(gcs.with_key().read(at("folder/small"), "cat /in").exits(0).log("w"), ["hello"]);
    let folder =
        gcs.with_key().read(at("folder"), "cd /in; cat small; tr -dc x <large | wc -c; wc -c <large");
    assert_eq!(folder.exits(0).log("w"), ["hello", "5000000", "5000000"]);
}

#[test]
fn federated_credentials_come_from_a_url_and_may_impersonate_a_service_account() {
    let gcs = Gcs::start(Some("impersonated"));
    let format = json!({"type": "json", "subject_token_field_name": "id"});
    let steps = gcs.federated(json!({
        "credential_source": {"url": format!("{}/subject", gcs.url), "headers": {"Metadata": "true"}, "format": format},
        "service_account_impersonation_url": format!("{}/impersonate", gcs.url),
    }));
    steps.round_trip(&at("folder"), 10);
}

#[test]
fn federated_credentials_come_from_the_pods_own_files_and_a_refusal_is_named() {
    let gcs = Gcs::start(Some("federated"));
    gcs.upload_compressed("a", b"hello\n");
    let mut own = gcs.federated(json!({"credential_source": {"file": "/var/token"}}));
    own.env["GOOGLE_APPLICATION_CREDENTIALS"] = "/var/account.json".into();
    assert_eq!(
        own.read(json!({"gcs": {"bucket": "bucket", "key": "a"}}), "cat /in").exits(0).log("w"),
        ["hello"]
    );

    let from = |source| gcs.federated(json!({"credential_source": source})).read(at("a"), "true").exits(1);
    from(json!({"file": "/var/stale"})).says("cannot exchange the token for pool").says("invalid_grant");
    from(json!({"executable": {"command": "true"}})).says("executable sources are not supported");
}

#[test]
fn a_secrets_federated_credentials_are_not_used_outside_a_pod() {
    let gcs = Gcs::start(None);
    let steps = gcs.federated(json!({"credential_source": {"file": "/dev/null"}}));
    let secrets =
        [(serde_json::from_value(secret("key")).unwrap(), steps.secret["key"].as_str().unwrap().to_owned())];
    let copied =
        podreeve::helper::artifacts::copy(&serde_json::from_value(at("a")).unwrap(), secrets.into(), false);
    assert!(copied.unwrap_err().contains("only a pod may use"));
}
