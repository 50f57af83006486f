//! Azure Blob Storage, against Azurite.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use serde_json::json;

use crate::servers::{Program, curl};
use crate::steps::{Steps, secret};

const KEY: &[u8] = b"the key of the account";

/// A shared access signature for everything in the account.
fn sas_token() -> String {
    let (rights, end, version) = ("rwdlac", "2999-01-01T00:00:00Z", "2019-12-12");
    let signed = format!("account\n{rights}\nb\nsco\n\n{end}\n\n\n{version}\n");
    let signature =
        BASE64_STANDARD.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, KEY), signed.as_bytes()));
    let fields =
        [("sv", version), ("ss", "b"), ("srt", "sco"), ("sp", rights), ("se", end), ("sig", &signature)];
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

#[test]
fn a_folder_is_stored_fetched_and_deleted_with_a_key_or_a_sas_token() {
    let folder = tempfile::tempdir().unwrap();
    let azurite = Program::start(|port| {
        let mut server = Command::new("azurite-blob");
        server.args(["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck"]);
        server.args(["--blobHost", "127.0.0.1", "--blobPort", &port.to_string()]).current_dir(&folder);
        server.env("AZURITE_ACCOUNTS", format!("account:{}", BASE64_STANDARD.encode(KEY)));
        server
    });
    let endpoint = format!("http://{}/account", azurite.address);
    curl(&["-X", "PUT", &format!("{endpoint}/things?restype=container&{}", sas_token())]);
    let location = json!({"azure": {"endpoint": endpoint, "container": "things", "blob": "folder", "accountKeySecret": secret("key")}});
    let with_key = |key: String| Steps { secret: json!({"key": key}), ..Steps::default() };
    with_key(BASE64_STANDARD.encode(KEY)).round_trip(&location, 9_000_000);
    with_key(sas_token()).round_trip(&location, 10);
    with_key(BASE64_STANDARD.encode("another key")).read(location, "true").exits(1).says("403");
}
