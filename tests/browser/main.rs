//! The page of `podreeve timeline --html`, in a real browser. It needs `chromium` on the path.
#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

const MARKUP: [&str; 4] = [
    "</script><script>top.hit=1</script>",
    "<img src=x onerror=top.hit=1>",
    "\"'><b>bold</b>&lt;",
    "<!--<script>",
];

fn output(command: &mut Command, folder: &Path) -> String {
    let ended = command.current_dir(folder).env("HOME", folder).env("XDG_STATE_HOME", folder).output();
    let ended = ended.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
    assert!(ended.status.success(), "{command:?}: {}", String::from_utf8_lossy(&ended.stderr));
    String::from_utf8(ended.stdout).unwrap()
}

#[test]
fn a_page_of_a_thousand_steps_can_be_filtered_and_sorted_and_shows_markup_as_text() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let text = json!({"parameters": [{"name": "text", "value": "{{item}}"}]});
    let spec = json!({"entrypoint": "main", "templates": [
        {"name": "main", "steps": [
            [{"name": "pause", "template": "pause", "withSequence": {"count": 996}}],
            [{"name": "odd", "template": "odd", "withItems": MARKUP, "arguments": text, "continueOn": {"failed": true}}],
        ]},
        {"name": "pause", "suspend": {"duration": "0"}},
        // No program has such a name, so it is in the step's message too.
        {"name": "odd", "inputs": {"parameters": [{"name": "text"}]}, "container": {"image": "busybox", "command": ["{{inputs.parameters.text}}"]}},
    ]});
    let workflow = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": {"name": "w"}, "spec": spec});
    fs::write(folder.join("w.json"), workflow.to_string()).unwrap();
    let podreeve = |words: &[&str]| output(Command::new(env!("CARGO_BIN_EXE_podreeve")).args(words), folder);
    podreeve(&["run", "w.json"]);
    fs::write(folder.join("timeline.html"), podreeve(&["timeline", "--local", "w", "--html"])).unwrap();
    fs::write(folder.join("visitor.html"), include_str!("visitor.html")).unwrap();

    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files"]);
    chromium.args([
        "--disable-background-networking",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]);
    let page = output(chromium.arg("--dump-dom").arg(folder.join("visitor.html")), folder);
    let seen = page.split_once("<output>").and_then(|(_, rest)| rest.split_once("</output>"));
    let seen = percent_encoding::percent_decode_str(seen.expect(&page).0).decode_utf8().unwrap();
    let seen: Value = serde_json::from_str(&seen).expect(&page);

    assert_eq!((&seen["error"], &seen["hit"], &seen["strangers"]), (&Value::Null, &Value::Null, &json!([])));
    assert_eq!((&seen["rows"], &seen["scrolls"]), (&json!(1000), &json!(true)));
    assert_eq!(seen["filtered"], json!(["pause(995:995)"]));
    let failed = seen["failed"].as_array().unwrap();
    assert_eq!(failed.len(), MARKUP.len());
    for (step, markup) in failed.iter().zip(MARKUP) {
        let (label, details) = (step["label"].as_str().unwrap(), step["details"].as_str().unwrap());
        assert!(label.contains(markup) && details.contains("exit code 127"), "{step}");
        assert!(step["barWidth"].as_f64() > Some(0.0), "{step}");
    }
    assert!(seen["firstByMemory"].as_str().unwrap().starts_with("odd("), "{seen}");
}
