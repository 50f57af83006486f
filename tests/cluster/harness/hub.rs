//! Servers that a test runs on the control plane's network, such as an admission webhook.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use nix::sched::{CloneFlags, setns};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::{Collection, Namespace, wait_until};

const HUB: &str = "10.200.0.1";

/// A free port that the API server and every pod can reach.
pub fn listen_on_hub() -> TcpListener {
    listen_on_hub_at(0)
}

pub fn listen_on_hub_at(port: u16) -> TcpListener {
    on_hub(|| TcpListener::bind((HUB, port)).unwrap())
}

/// A network namespace belongs to a thread, and a socket stays in the one where it was made.
pub(super) fn on_hub<T: Send>(make_socket: impl FnOnce() -> T + Send) -> T {
    let enter = || {
        setns(File::open("/run/netns/tc-hub").unwrap(), CloneFlags::CLONE_NEWNET).unwrap();
        make_socket()
    };
    thread::scope(|scope| scope.spawn(enter).join().unwrap())
}

#[derive(Clone, Copy)]
pub enum Admission {
    Allow,
    Refuse { code: u16, reason: &'static str, message: &'static str },
    NeverAnswer,
}

/// Has a say in each pod that is created in one namespace.
pub struct Webhook {
    name: String,
    admission: Arc<Mutex<Admission>>,
}

impl Webhook {
    /// Returns once pods are being refused in this way.
    pub fn refusing(namespace: &Namespace, admission: Admission) -> Self {
        let webhook = Self::serve(namespace, admission, json!({"timeoutSeconds": 2}));
        wait_until("the webhook to be in force", || namespace.rehearse_pod().is_err());
        webhook
    }

    fn serve(namespace: &Namespace, admission: Admission, mut settings: Value) -> Self {
        let identity = rcgen::generate_simple_self_signed([HUB.to_owned()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let tls =
            ServerConfig::builder_with_provider(super::crypto().into()).with_safe_default_protocol_versions();
        let tls = tls.unwrap().with_no_client_auth();
        let tls = Arc::new(tls.with_single_cert(vec![identity.cert.der().clone()], key.into()).unwrap());
        let listener = listen_on_hub();
        let url = format!("https://{}/", listener.local_addr().unwrap());

        let webhook = Self { name: namespace.name.clone(), admission: Arc::new(Mutex::new(admission)) };
        let shared = webhook.admission.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (tls, shared) = (ServerConnection::new(tls.clone()).unwrap(), shared.clone());
                thread::spawn(move || answer(StreamOwned::new(tls, stream), &shared));
            }
        });
        settings["clientConfig"] =
            json!({"url": url, "caBundle": BASE64_STANDARD.encode(identity.cert.pem())});
        webhook.register(settings, "CREATE");
        webhook
    }

    /// One that fails closed, and that nothing serves. Returns once it refuses that operation on `pod`.
    pub fn unreachable(namespace: &Namespace, operation: &str, pod: &str) -> Self {
        let webhook =
            Self { name: namespace.name.clone(), admission: Arc::new(Mutex::new(Admission::Allow)) };
        let closed = listen_on_hub().local_addr().unwrap();
        webhook.register(json!({"clientConfig": {"url": format!("https://{closed}/")}}), operation);
        let (path, patch) = (format!("/{pod}?dryRun=All"), json!({"metadata": {"labels": {"probe": "1"}}}));
        wait_until("the webhook to be in force", || {
            !namespace.all("Pod").send("PATCH", &path, &patch).0.is_success()
        });
        webhook
    }

    /// One that fails open, after this many seconds of silence. Returns once a create takes that long.
    pub fn silent(namespace: &Namespace, seconds: u64) -> Self {
        let settings = json!({"timeoutSeconds": seconds, "failurePolicy": "Ignore"});
        let webhook = Self::serve(namespace, Admission::NeverAnswer, settings);
        wait_until("the webhook to be in force", || {
            let began = Instant::now();
            namespace.rehearse_pod().is_ok() && began.elapsed() >= Duration::from_secs(seconds)
        });
        webhook
    }

    fn register(&self, mut webhook: Value, operation: &str) {
        json_patch::merge(
            &mut webhook,
            &json!({
                "name": "test.podreeve.dev",
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.name}},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": ["pods"]}],
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
            }),
        );
        Collection::cluster_wide("ValidatingWebhookConfiguration")
            .create(json!({"metadata": {"name": self.name}, "webhooks": [webhook]}));
    }

    pub fn allow(&self) {
        *self.admission.lock().unwrap() = Admission::Allow;
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        Collection::cluster_wide("ValidatingWebhookConfiguration").delete(&self.name);
    }
}

fn answer(stream: StreamOwned<ServerConnection, TcpStream>, admission: &Mutex<Admission>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<_> =
        stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
    let review: Value = serde_json::from_reader(stream.by_ref().take(length.unwrap_or(0)))?;
    let admission = *admission.lock().unwrap();
    let mut response = match admission {
        Admission::Allow => json!({"allowed": true}),
        Admission::Refuse { code, reason, message } => {
            json!({"allowed": false, "status": {"code": code, "reason": reason, "message": message}})
        }
        Admission::NeverAnswer => return io::copy(&mut stream, &mut io::sink()).map(drop),
    };
    response["uid"] = review["request"]["uid"].clone();
    let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
        .to_string();
    let head = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json";
    write!(stream.get_mut(), "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
    stream.get_mut().flush()
}
