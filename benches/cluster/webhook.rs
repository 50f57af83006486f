//! An admission webhook that allows every write of one namespace's pods, after a delay.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use podreeve::controller::api::Api;
use podreeve::kubernetes::kinds::{self, Kind};
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::harness::delete;
use crate::namespace::Namespace;

const NAME: &str = "bench.podreeve.dev";
/// The benchmarks run on the control plane's network, so this is the API server's loopback too.
const HOST: &str = "127.0.0.1";
const CONFIGURATIONS: Kind =
    Kind { group: "admissionregistration.k8s.io", version: "v1", plural: "validatingwebhookconfigurations" };

/// It answers until it is dropped. The harness [removes](remove) its registration however the measure ends.
pub struct Webhook {
    reviews: Arc<AtomicUsize>,
    _server: JoinSet<()>,
}

impl Webhook {
    /// The API server begins to call it a moment later.
    pub async fn register(space: &Namespace, delay: Duration) -> Self {
        let identity = rcgen::generate_simple_self_signed([HOST.to_owned()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let tls = rustls::ServerConfig::builder_with_provider(podreeve::network::tls::provider());
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = tls.with_single_cert(vec![identity.cert.der().clone()], key.into()).unwrap();
        let listener = TcpListener::bind((HOST, 0)).await.unwrap();
        let url = format!("https://{}/", listener.local_addr().unwrap());
        let (reviews, mut server) = (Arc::<AtomicUsize>::default(), JoinSet::new());
        server.spawn(serve(listener, Arc::new(tls).into(), delay, reviews.clone()));

        // Should this process be killed, the registration goes when its namespace does.
        let uid = &space.api.of(kinds::NAMESPACES, "").get(&space.name).await.unwrap()["metadata"]["uid"];
        let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": space.name, "uid": uid});
        let configuration = json!({
            "apiVersion": CONFIGURATIONS.api_version(),
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": NAME, "ownerReferences": [owner]},
            "webhooks": [{
                "name": NAME,
                "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(identity.cert.pem())},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["pods"]}],
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                // A webhook that nothing serves would otherwise keep finalizers on the namespace's pods.
                "failurePolicy": "Ignore",
            }],
        });
        space.api.of(CONFIGURATIONS, "").apply(NAME, &configuration).await.unwrap();
        Self { reviews, _server: server }
    }

    /// How many writes it has delayed since this was last asked.
    pub fn take_reviews(&self) -> usize {
        self.reviews.swap(0, Ordering::Relaxed)
    }
}

pub async fn remove(api: &Api) {
    delete(api.of(CONFIGURATIONS, ""), NAME).await;
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, delay: Duration, reviews: Arc<AtomicUsize>) {
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        stream.set_nodelay(true).unwrap();
        let (handshake, reviews) = (tls.accept(stream), reviews.clone());
        connections.spawn(async move {
            let service = service_fn(|request| allow(request, delay, reviews.clone()));
            // The API server drops the connections that it has no more use for, even during a handshake.
            if let Ok(stream) = handshake.await {
                _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
            }
        });
    }
}

async fn allow(
    request: Request<Incoming>,
    delay: Duration,
    reviews: Arc<AtomicUsize>,
) -> hyper::Result<Response<String>> {
    let pause = tokio::time::sleep(delay);
    let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes()).unwrap();
    pause.await;
    reviews.fetch_add(1, Ordering::Relaxed);
    let response = json!({"uid": review["request"]["uid"], "allowed": true});
    let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Ok(Response::builder().header("content-type", "application/json").body(body.to_string()).unwrap())
}
