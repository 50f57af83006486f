//! sprig's functions on slash-separated paths and on URLs. They work on the text alone.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::error::Evaluated;
use crate::expr::function::{Arguments, Function, function};
use crate::expr::value::Value;

pub const FUNCTIONS: &[Function] = &[
    function("base osBase", 1..=1, |a| Ok(base(a.text(0)?).into())),
    function("dir osDir", 1..=1, |a| Ok(clean(a.text(0)?.trim_end_matches(|c| c != '/')).into())),
    function("clean osClean", 1..=1, |a| Ok(clean(a.text(0)?).into())),
    function("ext osExt", 1..=1, |a| {
        let path = a.text(0)?;
        Ok(path
            .rfind(['.', '/'])
            .map(|at| &path[at..])
            .filter(|end| end.starts_with('.'))
            .unwrap_or("")
            .into())
    }),
    function("isAbs osIsAbs", 1..=1, |a| Ok(a.text(0)?.starts_with('/').into())),
    function("urlParse", 1..=1, |a| parse_url(a.text(0)?)),
    function("urlJoin", 1..=1, join_url),
];

fn base(path: &str) -> &str {
    path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(if path.is_empty() { "." } else { "/" })
}

fn clean(path: &str) -> String {
    let rooted = path.starts_with('/');
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
            ".." if rooted => {}
            _ => parts.push(part),
        }
    }
    match parts.join("/") {
        joined if rooted => format!("/{joined}"),
        joined if joined.is_empty() => ".".into(),
        joined => joined,
    }
}

/// Splits without normalising, as Go does; the `url` crate would drop a default port and refuse a
/// relative URL.
fn parse_url(url: &str) -> Evaluated<Value> {
    let (rest, fragment) = url.split_once('#').unwrap_or((url, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let is_scheme = |word: &str| {
        word.starts_with(char::is_alphabetic)
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let (scheme, rest) = rest.split_once(':').filter(|(word, _)| is_scheme(word)).unwrap_or(("", rest));
    let (authority, path, opaque) = match rest.strip_prefix("//") {
        Some(rest) => {
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            (authority, path, "")
        }
        None if scheme.is_empty() || rest.starts_with('/') => ("", rest, ""),
        None => ("", "", rest),
    };
    let (userinfo, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let portless = host.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(':').unwrap_or(host);
    Value::map([
        ("scheme", scheme.to_ascii_lowercase().as_str()),
        ("userinfo", userinfo),
        ("host", host),
        ("hostname", portless.trim_matches(['[', ']'])),
        ("path", &percent_decode_str(path).decode_utf8_lossy()),
        ("opaque", opaque),
        ("query", query),
        ("fragment", &percent_decode_str(fragment).decode_utf8_lossy()),
    ])
}

fn join_url(arguments: &mut Arguments) -> Evaluated<Value> {
    const FRAGMENT: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'%').add(b'<').add(b'>');
    const PATH: &AsciiSet = &FRAGMENT.add(b'?');
    let fields = arguments.map(0)?;
    let part = |key: &str| fields.get(key).map(Value::to_text).unwrap_or_default();
    let marked = |before: &str, text: &str, after: &str| {
        if text.is_empty() { String::new() } else { [before, text, after].concat() }
    };
    let scheme = marked("", &part("scheme"), ":");
    let authority = marked("", &part("userinfo"), "@") + &part("host");
    let path = utf8_percent_encode(&part("path"), PATH).to_string();
    let middle = match part("opaque") {
        opaque if !opaque.is_empty() => opaque.to_string(),
        _ if authority.is_empty() && (scheme.is_empty() || path.is_empty()) => path,
        _ if authority.is_empty() || path.is_empty() || path.starts_with('/') => {
            format!("//{authority}{path}")
        }
        _ => format!("//{authority}/{path}"),
    };
    let fragment = utf8_percent_encode(&part("fragment"), FRAGMENT).to_string();
    Value::joined([scheme, middle, marked("?", &part("query"), ""), marked("#", &fragment, "")], "")
}
