//! `podreeve ui --local`: who it lets in, and its API over this machine's runs.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use serde_json::Value;

use crate::harness::{Marker, PATIENCE, Scratch, eventually, program, script};

struct Ui {
    child: Child,
    address: String,
    token: String,
}

impl Ui {
    fn start(scratch: &Scratch) -> Self {
        let mut command = scratch.command(&program());
        let mut child = command
            .args(["ui", "--local", "--no-browser"])
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let url = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (address, token) = url.trim_start_matches("http://").split_once("/?token=").unwrap();
        Self { child, address: address.into(), token: token.into() }
    }

    /// The answer to exactly these headers. In HTTP/1.0, a body has no chunks and ends with its connection.
    fn open(&self, request: &str, headers: &[&str]) -> BufReader<TcpStream> {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let headers: String = headers.iter().flat_map(|header| [header, "\r\n"]).collect();
        stream.write_all(format!("{request} HTTP/1.0\r\n{headers}\r\n").as_bytes()).unwrap();
        BufReader::new(stream)
    }

    fn send(&self, request: &str, headers: &[&str]) -> (u16, String) {
        let mut answer = String::new();
        self.open(request, headers).read_to_string(&mut answer).unwrap();
        (answer.split(' ').nth(1).unwrap().parse().unwrap(), answer)
    }

    fn own_headers(&self) -> [String; 2] {
        [format!("Host: {}", self.address), format!("Authorization: Bearer {}", self.token)]
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        let [host, token] = self.own_headers();
        let (status, answer) = self.send(&format!("GET /api/v1/{path}"), &[&host, &token]);
        assert_eq!(status, 200, "{answer}");
        serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
    }
}

impl Drop for Ui {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn it_answers_only_its_own_pages_and_only_with_its_token() {
    let scratch = Scratch::new();
    let ui = Ui::start(&scratch);
    let ([host, token], list) = (ui.own_headers(), "GET /api/v1/workflows/local");
    let (status, welcome) = ui.send(&format!("GET /?token={}", ui.token), &[&host]);
    let cookie = welcome.lines().find_map(|line| line.strip_prefix("set-cookie: ")).unwrap();
    assert!(status == 303 && cookie.contains("HttpOnly") && cookie.contains("SameSite"), "{welcome}");
    let cookie = format!("Cookie: {}", cookie.split(';').next().unwrap());
    let own_origin = format!("Origin: http://{}", ui.address);

    for (request, headers, status) in [
        (list, &[&*host, &token][..], 200),
        (list, &[&host, &cookie, &own_origin], 200),
        (list, &["Host: localhost", &token], 200),
        (list, &[&host], 401),
        (list, &[&host, "Authorization: Bearer guess"], 401),
        ("GET /", &[&host], 401),
        ("GET /?token=", &[&host], 401),
        ("GET /absent", &[&host], 401),
        (list, &[&token], 403),
        (list, &["Host: other.example", &token], 403),
        (list, &["Host: localhost.other.example", &token], 403),
        (list, &[&host, &cookie, "Origin: http://other.example"], 403),
        (list, &[&host, &cookie, "Origin: http://127.0.0.1:1"], 403),
        ("PUT /api/v1/workflows/local/w/restart", &[&host, &cookie, "Sec-Fetch-Site: same-site"], 403),
    ] {
        assert_eq!(ui.send(request, headers).0, status, "{request} with {headers:?}");
    }

    let refused = scratch
        .command(&program())
        .args(["ui", "--local", "--no-browser", "--listen=0.0.0.0:0"])
        .output()
        .unwrap();
    assert!(
        !refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("only on loopback")
    );
}

#[test]
fn its_api_follows_a_run_and_explains_it() {
    let scratch = Scratch::new();
    let ui = Ui::start(&scratch);
    assert_eq!(ui.get("workflows/local")["items"], Value::Null);
    let pause = Marker::new();
    let source = format!("echo first; sleep {} & wait; echo last; exit 3", pause.0);
    let mut running = scratch.start(&script(&source), &["-o", "json"]);
    running.wait_for("w: first");
    eventually("the run is listed", || ui.get("workflows/local")["items"][0]["status"]["phase"] == "Running");

    let [host, token] = ui.own_headers();
    let log = ui.open("GET /api/v1/workflows/local/w/log?logOptions.follow=true", &[&host, &token]);
    let messages = log.lines().filter_map(|line| serde_json::from_str::<Value>(&line.unwrap()).ok());
    let mut lines = messages.map(|mut message| message["result"]["content"].take());
    assert_eq!(lines.next().unwrap(), "first");
    pause.end();
    assert_eq!(lines.collect::<Vec<_>>(), ["last"]);
    running.finish().exits(1);

    assert_eq!(ui.get("workflows/local/w")["status"]["phase"], "Failed");
    assert_eq!(ui.get("workflows/local/w/why")["findings"][0]["cause"], "exited");
    assert_eq!(ui.get("workflows/local/w/timeline")["attempts"][0]["phase"], "Failed");
    assert_eq!(ui.send("DELETE /api/v1/workflows/local/w", &[&host, &token]).0, 501);
}
