//! `git` inputs, against `git http-backend` behind TLS and against OpenSSH.

use std::io::Write;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tempfile::TempDir;

use crate::servers::{Request, StandIn, answer, identity};
use crate::steps::{Steps, secret, with};

/// A folder with the repository `repo`, in which `more` has also run.
fn origin(more: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let script = "git init -qb trunk repo; echo hello >repo/file; git -C repo add file
                  git -C repo -c user.name=t -c user.email=t@example.com commit -qm first";
    assert!(
        Command::new("sh")
            .args(["-ec", &format!("{script}\n{more}")])
            .current_dir(&folder)
            .status()
            .unwrap()
            .success()
    );
    folder
}

fn http_backend(root: &Path, request: &Request) -> Vec<u8> {
    let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
    let mut backend = Command::new("git");
    backend.arg("http-backend").env("GIT_PROJECT_ROOT", root).env("GIT_HTTP_EXPORT_ALL", "1");
    backend.envs([("PATH_INFO", path), ("QUERY_STRING", query), ("REQUEST_METHOD", &request.method)]);
    backend.env("CONTENT_TYPE", request.header("content-type")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut backend = backend.spawn().unwrap();
    backend.stdin.take().unwrap().write_all(&request.body).unwrap();
    let output = backend.wait_with_output().unwrap().stdout;
    let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
    answer(&format!("200 OK\r\n{}", String::from_utf8_lossy(&output[..end])), &output[end + 4..])
}

#[test]
fn over_https_the_certificate_is_checked_the_login_is_sent_and_a_429_is_ridden_out() {
    let (origin, identity, is_first) = (origin(""), identity(), AtomicBool::new(true));
    let root = origin.path().to_owned();
    let server = StandIn::start(Some(&identity), move |request| {
        if is_first.swap(false, Ordering::Relaxed) {
            answer("429 Too Many Requests", "")
        } else if request.header("authorization") != format!("Basic {}", BASE64_STANDARD.encode("me:sesame"))
        {
            answer("401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"git\"", "")
        } else {
            http_backend(&root, request)
        }
    });
    let repo = format!("https://{}/repo", server.address);
    let git = json!({"git": {"repo": repo, "usernameSecret": secret("user"), "passwordSecret": secret("password")}});
    let mut steps = Steps {
        secret: json!({"user": "me", "password": "sesame", "ca": identity.cert.pem()}),
        ..Steps::default()
    };
    steps.read(git.clone(), "true").exits(1).says("certificate");
    assert!(server.seen().is_empty());

    let unchecked = with(git.clone(), json!({"git": {"insecureSkipTLS": true}}));
    assert_eq!(steps.read(unchecked, "cat /in/file").exits(0).log("w"), ["hello"]);
    (steps.env, steps.files) = (json!({"GIT_SSL_CAINFO": "/var/ca.pem"}), json!({"/var/ca.pem": "ca"}));
    assert_eq!(steps.read(git.clone(), "cat /in/file").exits(0).log("w"), ["hello"]);
    steps.secret["password"] = "mistaken".into();
    steps.read(git, "true").exits(1).says("Authentication failed");
}

#[test]
fn over_ssh_the_host_key_is_checked_and_the_user_needs_no_name() {
    let origin = origin(
        r#"for key in host other user; do ssh-keygen -qt ed25519 -N '' -f $key; done
           printf '%s\n' "HostKey $PWD/host" "AuthorizedKeysFile $PWD/user.pub" 'StrictModes no' 'DisableForwarding yes' \
               'AuthenticationMethods publickey' "ForceCommand git upload-pack $PWD/repo" >config
           printf '%s\n' root:x:0:0::/:/bin/sh sshd:x:65534:65534::/:/bin/false >passwd
           ln -s "$(command -v sshd)" sshd"#,
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, root) = (listener.local_addr().unwrap().port(), origin.path().to_owned());
    thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let side = || Stdio::from(OwnedFd::from(connection.try_clone().unwrap()));
            let mut sshd = Command::new(root.join("sshd"));
            // The users that it needs, whichever this machine has.
            sshd.env("LD_PRELOAD", "libnss_wrapper.so").env("NSS_WRAPPER_GROUP", "/dev/null");
            sshd.env("NSS_WRAPPER_PASSWD", root.join("passwd"));
            sshd.args(["-i", "-f"]).arg(root.join("config")).stdin(side()).stdout(side()).status().unwrap();
        }
    });
    let read = |name: &str| fs::read_to_string(origin.path().join(name)).unwrap();
    let git = json!({"git": {"repo": format!("ssh://root@127.0.0.1:{port}/repo"), "sshPrivateKeySecret": secret("key")}});
    let knowing = |key: &str, user| Steps {
        secret: json!({"key": read("user"), "hosts": format!("[127.0.0.1]:{port} {}", read(key))}),
        files: json!({"/etc/ssh/ssh_known_hosts": "hosts"}),
        user: Some(user),
        ..Steps::default()
    };
    assert_eq!(knowing("host.pub", 0).read(git.clone(), "cat /in/file").exits(0).log("w"), ["hello"]);
    knowing("other.pub", 0).read(git.clone(), "true").exits(1).says("Host key verification failed");
    let stranger = Steps { files: json!({}), ..knowing("host.pub", 0) };
    stranger.read(git.clone(), "true").exits(1).says("Host key verification failed");
    stranger.read(with(git.clone(), json!({"git": {"insecureIgnoreHostKey": true}})), "true").exits(0);
    assert_eq!(knowing("host.pub", 1_000_680_000).read(git, "cat /in/file").exits(0).log("w"), ["hello"]);
}
