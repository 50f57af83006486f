//! S3, against MinIO. A stand-in in front of it plays the rules that only other stores have.

use std::fs;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::eventually;
use crate::servers::{Identity, Program, StandIn, answer, curl, identity};
use crate::steps::{Steps, secret, with};

struct Minio {
    program: Program,
    url: String,
    _data: TempDir,
}

impl Minio {
    fn start(tls: Option<&Identity>) -> Self {
        let data = TempDir::new().unwrap();
        if let Some(identity) = tls {
            fs::write(data.path().join("public.crt"), identity.cert.pem()).unwrap();
            fs::write(data.path().join("private.key"), identity.signing_key.serialize_pem()).unwrap();
        }
        let program = Program::start(|port| {
            let mut minio = Command::new("minio");
            minio.args(["server", "--certs-dir", ".", "--address", &format!("127.0.0.1:{port}"), "objects"]);
            minio.envs([("MINIO_ROOT_USER", "admin"), ("MINIO_ROOT_PASSWORD", "password")]);
            minio.envs([("MINIO_BROWSER", "off"), ("MINIO_UPDATE", "off")]).current_dir(&data);
            minio
        });
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, program.address);
        let health = ["-sfk", "--noproxy", "*", &format!("{url}/minio/health/cluster")];
        eventually("MinIO is ready", || Command::new("curl").args(health).status().unwrap().success());
        let minio = Self { program, url, _data: data };
        minio.request("", &["-X", "PUT"]);
        minio
    }

    fn request(&self, path: &str, options: &[&str]) -> String {
        let url = format!("{}/bucket{path}", self.url);
        let login = ["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", "admin:password"];
        curl(&[&[&url, "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"][..], &login, options].concat())
    }

    fn request_with_key(&self, path: &str, key: &[u8], options: &[&str]) -> String {
        let header = |name, value: &str| format!("-Hx-amz-server-side-encryption-customer-{name}: {value}");
        let (key, sum) = (BASE64_STANDARD.encode(key), BASE64_STANDARD.encode(Md5::digest(key)));
        let headers = [header("algorithm", "AES256"), header("key-md5", &sum), header("key", &key)];
        // Debian's curl signs these headers in the wrong order, so the request is anonymous.
        let all = json!({"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": "arn:aws:s3:::bucket/*"});
        self.request(
            "?policy=",
            &["-X", "PUT", "-d", &json!({"Version": "2012-10-17", "Statement": [all]}).to_string()],
        );
        let url = format!("{}/bucket{path}", self.url);
        curl(&[&[url.as_str()][..], &headers.each_ref().map(String::as_str), options].concat())
    }
}

fn steps(more: Value) -> Steps {
    Steps { secret: with(json!({"id": "admin", "key": "password"}), more), ..Steps::default() }
}

fn at(endpoint: &str, key: &str, more: Value) -> Value {
    let s3 = json!({
        "endpoint": endpoint, "insecure": true, "bucket": "bucket", "key": key,
        "accessKeySecret": secret("id"), "secretKeySecret": secret("key"),
    });
    json!({"s3": with(s3, more)})
}

fn encrypted(minio: &Minio, key: &str) -> Value {
    let options = json!({"enableEncryption": true, "serverSideCustomerKeySecret": secret("sse")});
    at(
        &minio.program.address,
        key,
        json!({"insecure": false, "caSecret": secret("ca"), "encryptionOptions": options}),
    )
}

#[test]
fn a_store_with_object_lock_gets_a_checksum_and_one_with_no_bulk_delete_is_emptied() {
    let minio = Minio::start(None);
    let behind = minio.program.address.clone();
    let strict = StandIn::start(None, move |request| match request.method.as_str() {
        "PUT" if request.header("content-md5").is_empty() => {
            answer("400 Bad Request", "Object Lock needs a checksum")
        }
        "POST" if request.target.ends_with("?delete") => answer("405 Method Not Allowed", "no bulk delete"),
        _ => request.relay(&behind),
    });
    steps(json!({})).round_trip(&at(&strict.address, "folder", json!({})), 9_000_000);
    assert!(strict.seen().iter().any(|request| request.target.contains("partNumber=2")));
}

#[test]
fn an_object_has_the_content_type_of_its_name() {
    let minio = Minio::start(None);
    let (steps, at) = (steps(json!({})), |key| at(&minio.program.address, key, json!({})));
    steps.write(at("site"), "mkdir /out; cd /out; touch index.html main.log plain").exits(0);
    steps.write(with(at("a.tgz"), json!({"archive": null})), "head -c 9000000 /dev/zero >/out").exits(0);
    let types = ["/site/index.html", "/site/main.log", "/site/plain", "/a.tgz"]
        .map(|path| minio.request(path, &["-o", "/dev/null", "-w", "%{content_type}"]));
    assert_eq!(types, ["text/html", "text/plain", "application/octet-stream", "application/gzip"]);
}

#[test]
fn a_role_is_assumed_and_its_refusal_is_named() {
    let minio = Minio::start(None);
    let behind = minio.program.address.clone();
    let front = StandIn::start(None, move |request| {
        match (
            String::from_utf8_lossy(&request.body).contains("role%2Fother"),
            request.header("x-amz-security-token"),
        ) {
            (true, _) => answer("403 Forbidden", "<Code>AccessDenied</Code>"),
            (_, "") if request.target != "/" => answer("403 Forbidden", "only the role may"),
            _ => request.relay(&behind),
        }
    });
    let role = |name| at(&front.address, "folder", json!({"roleARN": format!("arn:aws:iam::1:role/{name}")}));
    steps(json!({})).round_trip(&role("writer"), 10);
    let refused = steps(json!({})).read(role("other"), "true").exits(1);
    refused.says("cannot assume the role arn:aws:iam::1:role/other").says("AccessDenied");
}

#[test]
fn a_ca_secret_may_be_longer_than_a_variable() {
    let identity = identity();
    let minio = Minio::start(Some(&identity));
    let other = |number| {
        let mut params = rcgen::CertificateParams::default();
        params.distinguished_name.push(rcgen::DnType::CommonName, format!("another CA, number {number}"));
        params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem()
    };
    let others: String = (0..300).map(other).collect();
    assert!(others.len() > 128 * 1024);
    let location = at(&minio.program.address, "a", json!({"insecure": false, "caSecret": secret("ca")}));
    let steps = steps(json!({"ca": others + &identity.cert.pem()}));
    steps.write(location.clone(), "echo hello >/out").exits(0);
    assert_eq!(steps.read(location, "cat /in").exits(0).log("w"), ["hello"]);
}

#[test]
fn an_sse_c_key_is_derived_as_argo_derives_it() {
    // From Go's `argon2.IDKey("open sesame\n", "bucket" + "dir/a b.txt", 1, 64*1024, 4, 32)`, as Argo's client calls it.
    let derived = BASE64_STANDARD.decode("lMRIbjk9g/PgrhDmzETiML8nKi06RM4HsOxtWSrzd70=").unwrap();
    let identity = identity();
    let minio = Minio::start(Some(&identity));
    let steps = steps(json!({"ca": identity.cert.pem(), "sse": "open sesame\n"}));
    steps
        .write(
            encrypted(&minio, "dir"),
            "mkdir /out; cd /out; echo ours >'a b.txt'; head -c 9000000 /dev/zero >b",
        )
        .exits(0);
    assert_eq!(minio.request_with_key("/dir/a%20b.txt", &derived, &[]), "ours\n");
    minio.request_with_key("/dir/a%20b.txt", &derived, &["-X", "PUT", "-d", "theirs"]);
    let read = steps.read(encrypted(&minio, "dir"), "cd /in; cat a*; echo; wc -c <b").exits(0);
    assert_eq!(read.log("w"), ["theirs", "9000000"]);
}

#[test]
fn an_object_that_has_the_secret_itself_as_its_sse_c_key_still_opens() {
    const KEY: &str = "thirty-two bytes, to the letter.";
    let identity = identity();
    let minio = Minio::start(Some(&identity));
    minio.request_with_key("/old", KEY.as_bytes(), &["-X", "PUT", "-d", "stored earlier"]);
    let steps = steps(json!({"ca": identity.cert.pem(), "sse": format!("{KEY}\n")}));
    assert_eq!(steps.read(encrypted(&minio, "old"), "cat /in; echo").exits(0).log("w"), ["stored earlier"]);
}

/// MinIO refuses such keys, which Amazon takes.
#[test]
fn a_key_may_hold_two_slashes() {
    let store = StandIn::start(None, |request| match (request.method.as_str(), request.target.as_str()) {
        ("PUT", _) => answer("200 OK\r\nETag: \"1\"", ""),
        (_, "/bucket/a//b/c///d") => answer("200 OK", "found\n"),
        (_, "/bucket?list-type=2&prefix=a%2F%2Fb%2F") => answer(
            "200 OK",
            "<ListBucketResult><Contents><Key>a//b/c///d</Key><Size>6</Size>\
             <LastModified>2026-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>",
        ),
        (_, target) if target.contains("list-type") => answer("200 OK", "<ListBucketResult/>"),
        _ => answer("404 Not Found", ""),
    });
    let (steps, at) = (steps(json!({})), |key| at(&store.address, key, json!({})));
    steps.write(at("x//y"), "touch /out").exits(0);
    assert_eq!(store.seen()[0].target, "/bucket/x//y");
    assert_eq!(steps.read(at("a//b"), "cat /in/c/d").exits(0).log("w"), ["found"]);
    steps.read(at("no//such"), "true").exits(1).says("the key \"no//such\" does not exist");
}

#[test]
fn a_failed_region_look_up_is_an_error_that_says_so() {
    // Every request goes to this proxy, and no further.
    let proxy = StandIn::start(None, |_| answer("403 Forbidden", ""));
    let steps =
        Steps { env: json!({"HTTPS_PROXY": format!("http://{}", proxy.address)}), ..steps(json!({})) };
    let outcome = steps.read(at("s3.amazonaws.com", "a", json!({"insecure": false})), "true").exits(1);
    outcome.says("cannot learn the region of bucket \"bucket\"").says("set `region`");
    assert!(proxy.seen().iter().all(|request| request.target == "s3.amazonaws.com:443"));
}
