//! The settings, and what reaches a collector on loopback.

use std::io::Read;

use data_encoding::HEXLOWER;
use jiff::Timestamp;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::*;

/// Each line is a variable, without `OTEL_`.
fn read(lines: &str) -> Result<Option<Settings>, SettingsError> {
    Settings::read(|name| {
        let prefix = format!("{}=", name.strip_prefix("OTEL_")?);
        lines.lines().find_map(|line| Some(line.strip_prefix(&prefix)?.to_owned()))
    })
}

async fn open(more: &str) -> (TcpListener, SpanQueue) {
    crate::network::tls::install_provider();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let settings = read(&format!("EXPORTER_OTLP_ENDPOINT=http://{}\n{more}", listener.local_addr().unwrap()));
    (listener, SpanQueue::open(settings.unwrap().unwrap(), IntCounter::new("n", "h").unwrap()).unwrap())
}

/// Answers one request, and returns its head and its body.
async fn serve(listener: &TcpListener, status: u16) -> (String, Vec<u8>) {
    let (mut stream, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
    while stream.read_line(&mut head).await.unwrap() > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap()];
    stream.read_exact(&mut body).await.unwrap();
    let answer = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
    stream.write_all(answer.as_bytes()).await.unwrap();
    (head, body)
}

fn span() -> Span {
    Span {
        trace: [1; 16],
        id: [2; 8],
        parent: Some([3; 8]),
        name: "n".into(),
        start: Timestamp::constant(1, 0),
        end: Timestamp::constant(2, 0),
        attributes: vec![("k", "v".into())],
        error: Some("e".into()),
    }
}

#[test]
fn traces_are_off_without_an_endpoint_and_a_mistake_names_its_variable() {
    let with = |line: &str| read(&format!("{line}\nEXPORTER_OTLP_ENDPOINT=http://127.0.0.1/base/"));
    let on = |line: &str| with(line).unwrap().unwrap();
    assert!(read("SERVICE_NAME=s\nEXPORTER_OTLP_ENDPOINT=").unwrap().is_none());
    assert!(with("SDK_DISABLED=TRUE").unwrap().is_none() && with("TRACES_EXPORTER=none").unwrap().is_none());
    assert_eq!(on("").url.path(), "/base/v1/traces");
    assert_eq!(on("EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1/own").url.path(), "/own");
    assert_eq!(on("TRACES_SAMPLER=parentbased_traceidratio\nTRACES_SAMPLER_ARG=0.25").ratio, 0.25);
    assert_eq!(on("SERVICE_NAME=a\nRESOURCE_ATTRIBUTES=service.name=b").resource["service.name"], "a");
    for mistake in [
        "EXPORTER_OTLP_PROTOCOL=grpc",
        "EXPORTER_OTLP_TRACES_ENDPOINT=localhost:4318",
        "EXPORTER_OTLP_HEADERS=secret",
        "EXPORTER_OTLP_TIMEOUT=5s",
        "EXPORTER_OTLP_CERTIFICATE=/absent",
        "TRACES_SAMPLER_ARG=2\nTRACES_SAMPLER=traceidratio",
    ] {
        let error = with(mistake).err().unwrap().to_string();
        assert!(error.contains(mistake.split('=').next().unwrap()) && !error.contains("secret"), "{error}");
    }
}

#[tokio::test]
async fn a_batch_is_sent_again_to_a_busy_collector_in_the_bytes_that_otlp_defines() {
    // What OpenTelemetry's own Python classes make of the same request.
    const EXPECTED: &str = "\
        0a94010a340a1a0a0c736572766963652e6e616d65120a0a08706f6472656576650a160a0f736572766963652e7665727369\
        6f6e12030a0131125c0a0a0a08706f647265657665124e0a1001010101010101010101010101010101120802020202020202\
        02220803030303030303032a016e30013900ca9a3b000000004100943577000000004a080a016b12030a01767a0512016518\
        02";
    let (listener, queue) = open(
        "EXPORTER_OTLP_HEADERS=authorization=Bearer%20t\nEXPORTER_OTLP_COMPRESSION=gzip\n\
         EXPORTER_OTLP_TIMEOUT=600000\nRESOURCE_ATTRIBUTES=service.version=1",
    )
    .await;
    queue.post(span());
    let refused = serve(&listener, 503).await;
    let (head, body) = serve(&listener, 200).await;
    assert_eq!(body, refused.1);
    for line in ["POST /v1/traces ", "authorization: Bearer t", "content-type: application/x-protobuf"] {
        assert!(head.contains(line), "{head}");
    }
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(&body[..]).read_to_end(&mut plain).unwrap();
    assert_eq!(HEXLOWER.encode(&plain), EXPECTED);
    drop(queue.room.acquire_many(QUEUE_BYTES).await);
    assert_eq!(queue.dropped.get(), 0);
}

#[tokio::test]
async fn a_silent_collector_costs_a_bounded_queue_and_no_wait() {
    let (_silent, queue) = open("").await;
    for _ in 0..100 {
        queue.post(Span { name: "x".repeat(QUEUE_BYTES as usize / 10), ..span() });
        tokio::task::yield_now().await;
    }
    assert!(queue.dropped.get() >= 91);
}
