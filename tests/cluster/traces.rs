//! Traces. The test overlay points the controller at a collector that is down, except while this test serves it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, Sender};
use std::thread;

use data_encoding::HEXLOWER;
use podreeve::controller::traces::otlp::{ExportRequest, Span};
use prost::Message;

use crate::harness::*;

const COLLECTOR_PORT: u16 = 4318;

fn collect(stream: TcpStream, spans: &Sender<Span>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<_> =
        stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body)?;
    let scopes = ExportRequest::decode(&body[..])?.resource_spans.into_iter().flat_map(|it| it.scope_spans);
    for span in scopes.flat_map(|scope| scope.spans) {
        let _ = spans.send(Span::decode(&span[..])?); // the test may have ended
    }
    stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
}

#[test]
fn a_steps_traceparent_names_its_span_in_the_workflows_trace() {
    let (listener, (sender, received)) = (listen_on_hub_at(COLLECTOR_PORT), mpsc::channel());
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(collect(stream, &sender))));
    let ns = Namespace::new();
    // Other tests may have filled the controller's queue. It has room once the first batch has come through.
    ns.submit("templates: [{name: main, suspend: {duration: '0'}}]").succeeds();
    wait_until("a first span", || received.try_recv().is_ok());
    let workflow = ns.submit(
        r#"
        templates:
          - {name: main, dag: {tasks: [{name: work, template: fail}]}}
          - {name: fail, container: {sh: 'mark context "$TRACEPARENT"; exit 3'}}
        "#,
    );
    workflow.ends("Failed");
    let context = ns.marks.wait("context", 1).remove(0);
    let mut spans = Vec::new();
    wait_until("the workflow's span", || {
        spans.extend(received.try_iter().filter(|span| context.contains(&HEXLOWER.encode(&span.trace_id))));
        spans.iter().any(|span| span.parent_span_id.is_empty())
    });

    let children = |id: &[u8]| Vec::from_iter(spans.iter().filter(|span| span.parent_span_id == id));
    let root = children(&[])[0];
    let main = children(&root.span_id)[0];
    let work = children(&main.span_id)[0];
    assert_eq!([&main.name, &work.name], ["main", "work"]);
    let (trace, span) = (HEXLOWER.encode(&work.trace_id), HEXLOWER.encode(&work.span_id));
    assert_contains(&context, &format!("00-{trace}-{span}-01"));
    assert_contains(&work.status.as_ref().unwrap().message, "exit code 3");
    let mut stages: Vec<_> = children(&work.span_id).iter().map(|stage| stage.name.as_str()).collect();
    // Whether an image is pulled depends on the tests that ran before.
    stages.retain(|stage| *stage != "pulling");
    stages.dedup();
    assert_eq!(stages[..4], ["queued", "scheduling", "starting", "running"]);
}
