//! What the controller holds for each executor that is connected.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::{StreamExt, stream};
use podreeve::kubernetes::kinds;
use podreeve::kubernetes::kinds::Kind;
use podreeve_protocol::{AUDIENCE, CHANNEL_PATH, CHANNEL_UPGRADE, Report, SERVER_NAME};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::controller::{self, Leader};
use crate::harness::{Harness, items, text, until, workflow};
use crate::namespace::Namespace;
use crate::node::{self, Pods};

const COUNT: usize = 5000;
const TOKENS: Kind = Kind { group: "", version: "v1", plural: "serviceaccounts/default/token" };
/// Long enough for the controller to take in what it was sent.
const SETTLE_TIME: Duration = Duration::from_secs(10);

pub async fn connected(harness: &Harness) {
    let space = harness.space().await;
    let name = space.submit(&workflow(1, COUNT, node::step())).await;
    node::serve(&space, Pods::RunOn, async {
        let mut pods = Value::Null;
        until(async || {
            tokio::time::sleep(SETTLE_TIME).await;
            pods = space.of(kinds::PODS).list_metadata("").await.unwrap();
            items(&pods["items"]).len() == COUNT
        })
        .await;
        let leader = Leader::fresh(harness, json!({})).await;
        tokio::time::sleep(SETTLE_TIME).await;
        let (before, tls) = (leader.resident_megabytes(), connector(harness).await);
        let dials = stream::iter(items(&pods["items"])).map(|pod| dial(&space, &leader, &tls, pod));
        // They all connect from one address, which may have only so many handshakes under way.
        let connections: Vec<_> = dials.buffer_unordered(8).collect().await;
        tokio::time::sleep(SETTLE_TIME).await;
        let after = leader.resident_megabytes();
        harness.report("5,000 running steps: controller, MB", before);
        harness.report("with their executors connected, MB", after);
        harness.report_with_limit(
            "each executor, KB",
            (after - before) * 1000.0 / connections.len() as f64,
            30.0,
        );
        space.of(kinds::WORKFLOWS).delete(&name, &json!({})).await.unwrap();
        space.settle().await;
    })
    .await;
    space.clear().await;
    node::remove(&harness.api).await;
}

async fn connector(harness: &Harness) -> TlsConnector {
    let secret = harness.api.of(kinds::SECRETS, controller::NAME).get("podreeve-ca").await.unwrap();
    let mut roots = rustls::RootCertStore::empty();
    let pem = STANDARD.decode(text(&secret["data"]["ca.crt"])).unwrap();
    roots.add(CertificateDer::from_pem_slice(&pem).unwrap()).unwrap();
    let config = rustls::ClientConfig::builder_with_provider(podreeve::network::tls::provider());
    Arc::new(
        config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth(),
    )
    .into()
}

/// Connects as that pod's executor would, with a real token, and reports that it has started.
async fn dial(space: &Namespace, leader: &Leader, tls: &TlsConnector, pod: &Value) -> TlsStream<TcpStream> {
    let bound = json!({"kind": "Pod", "apiVersion": "v1", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]});
    let asked = json!({"spec": {"audiences": [AUDIENCE], "boundObjectRef": bound}});
    let token = space.of(TOKENS).create(&asked).await.unwrap();
    let stream = TcpStream::connect((leader.address, 8443)).await.unwrap();
    let mut stream = tls.connect(SERVER_NAME.try_into().unwrap(), stream).await.unwrap();
    let head = format!(
        "GET {CHANNEL_PATH} HTTP/1.1\r\nhost: {SERVER_NAME}\r\nauthorization: Bearer {}\r\n\
         connection: upgrade\r\nupgrade: {CHANNEL_UPGRADE}\r\n\r\n",
        text(&token["status"]["token"])
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    let mut answer = [0; 12];
    stream.read_exact(&mut answer).await.unwrap();
    assert_eq!(String::from_utf8_lossy(&answer), "HTTP/1.1 101");
    let report = Report { container: "main".into(), started_at: Some(0), ..Report::default() };
    stream.write_all(format!("{}\n", json!(report)).as_bytes()).await.unwrap();
    stream.flush().await.unwrap();
    stream
}
