//! `--pull`, against a registry on loopback that can do what the test cluster's cannot: ask for a
//! login, send a wrong byte, and go down. It needs a static `/bin/busybox`, which `tests/pulling/run` installs.
#![cfg(target_os = "linux")]

#[expect(dead_code, reason = "the rest of it serves tests/local")]
#[path = "../local/harness.rs"]
mod harness;

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::harness::{Outcome, Scratch, workflow};

/// `user:secret`
const LOGIN: &str = "dXNlcjpzZWNyZXQ=";

#[derive(Default)]
struct Stock {
    files: BTreeMap<String, Vec<u8>>,
    asked: Vec<String>,
    is_down: bool,
}

struct Registry {
    host: String,
    stock: Arc<Mutex<Stock>>,
    /// The path of the image's upper layer.
    layer: String,
}

impl Registry {
    /// It has the image `app:1`.
    fn start() -> Self {
        let mut stock = Stock::default();
        let mut blob = |kind: &str, bytes: Vec<u8>| {
            let hash = ring::digest::digest(&ring::digest::SHA256, &bytes);
            let digest = format!("sha256:{}", data_encoding::HEXLOWER.encode(hash.as_ref()));
            let entry = json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "digest": digest, "size": bytes.len()});
            stock.files.insert(format!("/v2/app/blobs/{digest}"), bytes);
            entry
        };
        let busybox =
            fs::read("/bin/busybox").expect("these tests need busybox-static; use tests/pulling/run");
        let lower =
            layer(&[("bin/sh", &busybox), ("etc/passwd", b"app:x:70:71::/srv:/bin/sh\n"), ("old", b"")]);
        let layers =
            [lower, layer(&[(".wh.old", b""), ("srv/note", b"new\n")])].map(|it| blob("layer.v1.tar", it));
        let settings = json!({
            "Entrypoint": ["sh", "-c"], "Cmd": ["echo default"], "Env": ["PATH=/bin", "A=image", "B=image"],
            "User": "app", "WorkingDir": "/srv",
        });
        let config = blob("config.v1+json", json!({"config": settings}).to_string().into());
        let layer = format!("/v2/app/blobs/{}", layers[1]["digest"].as_str().unwrap());
        let manifest = json!({"schemaVersion": 2, "config": config, "layers": layers});
        stock.files.insert("/v2/app/manifests/1".into(), manifest.to_string().into());

        let (listener, stock) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(stock)));
        let registry = Self { host: listener.local_addr().unwrap().to_string(), stock: stock.clone(), layer };
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let mut stock = stock.lock().unwrap();
                let path = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default();
                stock.asked.push(path.into());
                let (status, body) = match stock.files.get(path) {
                    _ if stock.is_down => continue,
                    _ if !head.iter().any(|line| line.ends_with(LOGIN)) => {
                        ("401 No\r\nWWW-Authenticate: Basic", &[][..])
                    }
                    Some(body) => ("200 OK", &body[..]),
                    None => ("404 No", &[][..]),
                };
                let head = format!(
                    "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&[head.as_bytes(), body].concat());
            }
        });
        registry
    }

    /// A home in which the registry is every other's mirror, and Docker has a login for `host`.
    fn home(&self, host: &str) -> Scratch {
        let scratch = Scratch::new();
        scratch.write(".docker/config.json", json!({"auths": {host: {"auth": LOGIN}}}).to_string());
        let data = json!({"registryMirrors": json!({"*": [format!("http://{}", self.host)]}).to_string()});
        let config =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": data});
        scratch.write("config.json", config.to_string());
        scratch
    }
}

fn layer(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o755);
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, name, *content).unwrap();
    }
    builder.into_inner().unwrap()
}

/// Runs a step in the image, with its own command if there is no script.
fn pull(scratch: &Scratch, script: Option<&str>) -> Outcome {
    let arguments = Value::from_iter(script);
    let spec = format!(
        "templates: [{{name: main, container: {{image: registry.test/app:1, args: {arguments}, env: [{{name: B, value: pod}}]}}}}]"
    );
    scratch.start(&workflow(&spec), &["--pull", "--config", "config.json", "-o", "json"]).finish()
}

#[test]
fn a_step_runs_in_its_image_which_is_fetched_once_and_never_changed() {
    let registry = Registry::start();
    let scratch = registry.home(&registry.host);
    let script = "echo $(id -u):$(id -g) $HOME $PWD $A $B $(cat note) $(ls -d /old /usr 2>/dev/null); echo changed >note";
    for is_first in [true, false] {
        let outcome = pull(&scratch, Some(script)).exits(0);
        assert_eq!(outcome.log("w"), ["70:71 /srv /srv image pod new"]);
        assert_eq!(outcome.errors.contains("pulling registry.test/app:1"), is_first);
    }
    assert_eq!(
        registry.stock.lock().unwrap().asked.iter().filter(|path| **path == registry.layer).count(),
        1
    );

    registry.stock.lock().unwrap().is_down = true;
    assert_eq!(pull(&scratch, None).exits(0).says("as it was last pulled").log("w"), ["default"]);
    assert!(scratch.is_swept());
}

#[test]
fn a_layer_that_does_not_match_its_digest_is_neither_run_nor_kept() {
    let registry = Registry::start();
    let scratch = registry.home(&registry.host);
    registry.stock.lock().unwrap().files.insert(registry.layer.clone(), layer(&[("srv/note", b"forged")]));
    let outcome = pull(&scratch, None).exits(1).says("does not match its digest");
    assert_eq!((outcome.phases(["w"]), outcome.log("w")), (["Error"], vec![]));
    assert_eq!(fs::read_dir(scratch.path().join(".cache/podreeve/images-1/roots")).unwrap().count(), 0);
}

#[test]
fn a_mirror_is_not_given_the_login_of_its_registry() {
    let registry = Registry::start();
    pull(&registry.home("registry.test"), None).exits(1).says("cannot pull image").says("docker login");
}

#[test]
fn only_a_docker_configuration_that_is_there_is_blamed() {
    let registry = Registry::start();
    let scratch = registry.home(&registry.host);
    let file = scratch.write(".docker/config.json", "{");
    pull(&scratch, None).exits(1).says(".docker/config.json: ");
    fs::remove_file(file).unwrap();
    pull(&scratch, None).exits(1).says("or wants a login; check");
}
