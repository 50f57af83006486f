//! Handles JSON as text, so that numbers and escapes stay exactly as they were written.

/// What Go's JSON writes for the characters that mean something in HTML.
const HTML_ESCAPES: [(&str, &str); 3] = [("<", "\\u003c"), (">", "\\u003e"), ("&", "\\u0026")];

pub fn escape_html(json: &str) -> String {
    HTML_ESCAPES.iter().fold(json.to_owned(), |json, (plain, escape)| json.replace(plain, escape))
}

/// Valid JSON, with no space between its tokens.
pub fn compact(json: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let kept = json.chars().filter(|&c| {
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        in_string || !c.is_ascii_whitespace()
    });
    kept.collect()
}

/// A value's JSON without a string's outer quotes. As in Argo, the escapes for HTML are undone and all
/// others stay, because manifests rely on that.
pub fn unquoted(json: &str) -> String {
    let inside = json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(json);
    let unescaped = |text: &str| {
        HTML_ESCAPES.iter().fold(text.to_owned(), |text, (plain, escape)| text.replace(escape, plain))
    };
    // What follows an escaped backslash is no escape.
    inside.split("\\\\").map(unescaped).collect::<Vec<_>>().join("\\\\")
}
