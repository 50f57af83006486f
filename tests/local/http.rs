//! `http` templates against a server on loopback, and the refusal of `resource` templates.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::harness::{Outcome, Scratch, run, workflow};

const SECRET: &str = "
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: \"Bearer open-sesame\\n\"}}
";
const SECRET_HEADER: &str = "{name: X-Key, valueFrom: {secretKeyRef: {name: login, key: token}}}";

struct Server {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Gives every request this status line, with any headers after it, and this body.
    fn answering(head: &str, body: &str) -> Self {
        let response =
            format!("HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        Self::start(move |mut stream| drop(stream.write_all(response.as_bytes())))
    }

    fn start(answer: impl Fn(TcpStream) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = server.requests.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (mut reader, mut request) = (BufReader::new(&stream), String::new());
                while reader.read_line(&mut request).unwrap() > "\r\n".len() {}
                let length =
                    request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                reader.take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
                requests.lock().unwrap().push(request);
                answer(stream);
            }
        });
        server
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    /// A workflow of one request, with more fields of `http` and more of its template.
    fn manifests(&self, http: &str, template: &str) -> String {
        workflow(&format!(
            "templates: [{{name: main, http: {{url: '{}/path', {http}}}, {template}}}]",
            self.url
        )) + SECRET
    }

    fn call(&self, http: &str) -> Outcome {
        run(&self.manifests(http, ""))
    }

    /// A workflow whose second step takes the response's body as an input.
    fn call_and_read(&self) -> Outcome {
        run(&workflow(&format!(
            r#"
            templates:
            - name: main
              steps:
              - [{{name: ask, template: ask}}]
              - [{{name: read, template: read, arguments: {{parameters: [{{name: body, value: "{{{{steps.ask.outputs.result}}}}"}}]}}}}]
            - {{name: ask, http: {{url: "{}"}}}}
            - {{name: read, inputs: {{parameters: [{{name: body}}]}}, suspend: {{duration: "0"}}}}
            "#,
            self.url
        )))
    }
}

#[track_caller]
fn assert_fails(outcome: Outcome, node: &str, words: &str) {
    let outcome = outcome.exits(1);
    let message = outcome.node(node)["message"].as_str().unwrap();
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_request_is_sent_as_written_and_its_secret_shows_nowhere_else() {
    let server = Server::answering("201 Created", "open-sesame is fine");
    let fields =
        format!("method: POST, body: '$(HOME) $$', headers: [{{name: X-A, value: b}}, {SECRET_HEADER}]");
    let outcome = server.call(&fields).exits(0);
    let [request] = &server.requests()[..] else { panic!("{:?}", server.requests()) };
    assert!(request.starts_with("POST /path ") && request.ends_with("\r\n\r\n$(HOME) $$"), "{request}");
    assert!(request.contains("x-a: b\r\n") && request.contains("x-key: Bearer open-sesame\r\n"), "{request}");
    assert_eq!(outcome.node("w")["outputs"]["result"], "[secret] is fine");
    assert!(!outcome.output.contains("sesame") && !outcome.errors.contains("sesame"));
}

#[test]
fn a_failed_request_is_repeated_only_by_a_retry_strategy() {
    let server = Server::answering("503 Service Unavailable", "");
    assert_fails(server.call(""), "w", "received non-2xx response code: 503");
    assert_eq!(server.requests().len(), 1);
    run(&server.manifests("", "retryStrategy: {limit: 2}")).exits(1);
    assert_eq!(server.requests().len(), 4);

    let rude = Server::start(drop);
    assert_fails(rude.call(""), "w", "the request to 127.0.0.1 failed");
    assert_eq!(rude.requests().len(), 1);
}

#[test]
fn a_success_condition_overrules_the_status() {
    let server = Server::answering("404 Not Found\r\nx-state: gone", "no such thing");
    let holds = r#"response.statusCode == 404 && response.body contains "such" && response.headers["X-State"][0] == "gone""#;
    server.call(&format!("successCondition: '{holds}'")).exits(0);
    let outcome = Server::answering("200 OK", "").call("successCondition: response.statusCode == 201");
    assert_fails(outcome, "w", "successCondition 'response.statusCode == 201' evaluated false");
}

#[test]
fn a_silent_server_is_given_up_on() {
    let server = Server::start(|mut stream| drop(stream.read(&mut [0])));
    assert_fails(server.call("timeoutSeconds: 1"), "w", "timed out after 1 s");
}

#[test]
fn a_result_is_exact_or_refused() {
    let body = "line\n".repeat(1000);
    assert!(Server::answering("200 OK", &body).call_and_read().exits(0).input("w[1].read", "body") == body);

    let large = Server::answering("200 OK", &"x".repeat(300_000));
    assert_fails(large.call_and_read(), "w[0].ask", "the response's body is larger than the limit");
    assert!(large.call("").exits(0).node("w")["outputs"]["result"].is_null());
}

#[test]
fn a_redirect_does_not_carry_a_secret_to_another_origin() {
    let other = Server::answering("200 OK", "");
    let server = Server::answering(&format!("302 Found\r\nLocation: {}", other.url), "");
    assert_fails(server.call(&format!("headers: [{SECRET_HEADER}]")), "w", "another origin");
    assert_eq!(other.requests().len(), 0);
    server.call("").exits(0);
    assert_eq!(other.requests().len(), 1);
}

#[test]
fn a_request_needs_no_sandbox() {
    let manifests = Server::answering("200 OK", "hello").manifests("", "");
    let scratch = Scratch::new();
    let outcome = scratch.start(&manifests, &["--unconfined", "-o", "json"]).finish().exits(0);
    assert_eq!(outcome.node("w")["outputs"]["result"], "hello");
}

#[test]
fn a_run_that_can_reach_a_resource_template_is_refused_before_it_starts() {
    let server = Server::answering("200 OK", "");
    let manifests = workflow(&format!(
        r#"
        templates:
        - name: main
          steps:
          - [{{name: ask, template: ask}}]
          - [{{name: look, templateRef: {{name: library, template: look}}}}]
        - {{name: ask, http: {{url: "{}"}}}}
        "#,
        server.url
    )) + "
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: library}
spec: {templates: [{name: look, resource: {action: get, flags: [pods]}}]}
";
    run(&manifests).exits(2).says("\"look\" is a resource template").says("--kube-context");
    assert_eq!(server.requests().len(), 0);
    let scratch = Scratch::new();
    scratch.start(&manifests, &["--entrypoint", "ask"]).finish().exits(0);
}
