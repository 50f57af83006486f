//! A timeline as one web page that needs nothing else.
//!
//! A workflow's text reaches the page only as JSON in which no `<` is left, and the script sets it
//! only as text. The page's own policy lets nothing load, and no other script run.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use podreeve_engine::timeline::{Attempt, Stage, Timeline};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

const BODY: &str = include_str!("page/body.html");
const STYLE: &str = include_str!("page/style.css");
const SCRIPT: &str = include_str!("page/script.js");

pub fn render(timeline: &Timeline) -> String {
    let data = data(timeline).to_string().replace('<', "\\u003c");
    let hash = |text: &str| STANDARD.encode(digest(&SHA256, text.as_bytes()));
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'",
        hash(STYLE),
        hash(SCRIPT)
    );
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width">
<title>Timeline</title>
<style>{STYLE}</style>
{BODY}<script type="application/json" id="data">{data}</script>
<script>{SCRIPT}</script>
"#
    )
}

/// Times are milliseconds from the workflow's start.
fn data(timeline: &Timeline) -> Value {
    let offset = |time: Timestamp| time.duration_since(timeline.start).as_millis() as f64;
    let attempt = |attempt: &Attempt| {
        let spans =
            attempt.spans.iter().map(|span| json!([span.stage.label(), offset(span.from), offset(span.to)]));
        json!({
            "label": attempt.label,
            "phase": attempt.phase,
            "cause": attempt.cause,
            "message": attempt.message,
            "critical": attempt.critical,
            "pod": attempt.pod.description(),
            "spans": spans.collect::<Vec<_>>(),
            "memory": attempt.usage.map(|usage| usage.peak_memory_bytes),
            "cpu": attempt.usage.map(|usage| usage.cpu.as_millis() as f64),
        })
    };
    let shares = timeline.critical_shares().into_iter();
    let shares = shares
        .map(|(stage, time)| json!([stage.map_or("between steps", Stage::label), time.as_millis() as f64]));
    json!({
        "name": timeline.name,
        "phase": timeline.phase,
        "start": format!("{:.0}", timeline.start),
        "duration": offset(timeline.end),
        "stages": Stage::ALL.map(Stage::label),
        "shares": shares.collect::<Vec<_>>(),
        "fallbacks": timeline.fallbacks(),
        "attempts": timeline.attempts.iter().map(attempt).collect::<Vec<_>>(),
    })
}
