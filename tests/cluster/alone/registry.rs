//! A registry that puts the controller off.

use std::io::{BufRead, BufReader, Write};
use std::sync::{Arc, Mutex};

use crate::access::why;
use crate::harness::*;

const TEST_REGISTRY: &str = "http://10.200.0.1:5000";

#[test]
fn a_rate_limit_or_an_outage_is_a_wait_that_ends_by_itself() {
    let cluster = Cluster::alone();
    let listener = listen_on_hub();
    let mirrors =
        json!({"busy.test": [format!("http://{}", listener.local_addr().unwrap())], "*": [TEST_REGISTRY]});
    // With no refusal, it sends each request on to the test registry.
    let refusal = Arc::new(Mutex::new(Some("429 Slow\r\nRetry-After: 4")));
    let asked = Arc::new(Mutex::new(Vec::new()));
    let (answer, times) = (refusal.clone(), asked.clone());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            times.lock().unwrap().push(Timestamp::now());
            let moved =
                format!("307 Moved\r\nLocation: {TEST_REGISTRY}{}", head.split(' ').nth(1).unwrap_or("/"));
            let status = answer.lock().unwrap().unwrap_or(&moved);
            let _ = write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
        }
    });
    cluster.configure(json!({"registryMirrors": mirrors.to_string()}));
    let workflows = [(); 3].map(|()| {
        cluster.submit("templates: [{name: work, container: {image: 'busy.test/library/greeter:test'}}]")
    });
    workflows.iter().for_each(|workflow| drop(workflow.says("", "the registry answered 429")));
    why(&cluster, &workflows[0].name, "the registry answered 429");
    wait_until("the metric", || metric(r#"podreeve_waits{reason="image"}"#) >= 3.0);

    *refusal.lock().unwrap() = Some("503 Down");
    workflows[0].says("", "the registry answered 503");
    let asked = asked.lock().unwrap().clone();
    assert!(asked[1].duration_since(asked[0]).as_secs() >= 4, "{asked:?}");
    *refusal.lock().unwrap() = None;
    for workflow in workflows {
        workflow.succeeds();
        assert_eq!(workflow.log(""), "hello from the image\n");
    }
}
