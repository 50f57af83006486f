//! An output's `jsonPath`, in kubectl's form: text, with paths and `range`s between braces.
//!
//! Each path is respelled as RFC 9535 has it, and run by the `jsonpath-rust` crate.

use std::sync::LazyLock;

use jsonpath_rust::parser::model::JpQuery;
use jsonpath_rust::parser::parse_json_path;
use jsonpath_rust::query::js_path_process;
use regex::{Captures, Regex};
use serde_json::Value;

/// Reading and rendering recurse on ranges.
const NESTING_LIMIT: usize = 16;

pub struct JsonPath(Vec<Part>);

enum Part {
    Text(String),
    Path(JpQuery),
    Range(JpQuery, JsonPath),
}

impl JsonPath {
    pub fn parse(mut template: &str) -> Result<Self, String> {
        Self::parse_parts(&mut template, 0).map_err(|reason| format!("the jsonPath cannot be read: {reason}"))
    }

    /// Reads to the end of the text, or to the `{end}` of the range that it is in.
    fn parse_parts(rest: &mut &str, depth: usize) -> Result<Self, String> {
        static ACTION: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"^\{((?:"(?:\\.|[^"\\])*"|'[^']*'|[^}"'])*)\}"#));
        let mut parts = Vec::new();
        while let Some(start) = rest.find('{') {
            parts.push(Part::Text(rest[..start].into()));
            let action = ACTION.captures(&rest[start..]).ok_or("a brace or a quote is not closed")?;
            let (whole, [inner]) = action.extract();
            *rest = &rest[start + whole.len()..];
            parts.push(match (inner.trim(), inner.trim().strip_prefix("range ")) {
                ("end", _) if depth == 0 => return Err("{end} has no {range}".into()),
                ("end", _) => return Ok(Self(parts)),
                (_, Some(_)) if depth == NESTING_LIMIT => return Err("its ranges nest too deeply".into()),
                (_, Some(path)) => Part::Range(query(path.trim())?, Self::parse_parts(rest, depth + 1)?),
                (quoted, None) if quoted.starts_with(['"', '\'']) => Part::Text(unquote(quoted)?),
                (path, None) => Part::Path(query(path)?),
            });
        }
        parts.push(Part::Text(std::mem::take(rest).into()));
        Ok(Self(parts))
    }

    /// What is missing gives no text, and several values have spaces between them.
    pub fn render(&self, object: &Value) -> Result<String, String> {
        let select =
            |path| js_path_process(path, object).map_err(|error| format!("the jsonPath failed: {error}"));
        let mut text = String::new();
        for part in &self.0 {
            match part {
                Part::Text(words) => text.push_str(words),
                Part::Path(path) => {
                    let show = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
                    let values: Vec<_> = select(path)?.into_iter().map(|found| show(found.val)).collect();
                    text.push_str(&values.join(" "));
                }
                Part::Range(path, body) => {
                    for found in select(path)? {
                        text.push_str(&body.render(found.val)?);
                    }
                }
            }
        }
        Ok(text)
    }
}

fn unquote(quoted: &str) -> Result<String, String> {
    let single = quoted.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    let double =
        single.map_or_else(|| quoted.to_owned(), |inner| format!("\"{}\"", inner.replace('"', "\\\"")));
    serde_json::from_str(&double).map_err(|_| format!("{quoted} is not a quoted text"))
}

/// kubectl's names may hold dashes, slashes and escaped dots, so each is put in brackets.
fn query(path: &str) -> Result<JpQuery, String> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?x) (?<key>\['[^']*'\]) | "[^"]*" | '[^']*' | [=<>]\s*-?[0-9]+\.[0-9]+ | (?<all>\[\])
                | (?<dots>\.\.?) (?<name>(?:\\.|[^.,\[\]()=!<>*$@\s\\])*) (?<star>\*)?"#,
        )
    });
    let relative = path.strip_prefix(['$', '@']).unwrap_or(path);
    let respelled = TOKEN.replace_all(relative, |token: &Captures| {
        let descent = token.name("dots").filter(|dots| dots.len() == 2).map_or("", |dots| dots.as_str());
        match token.name("name").map(|name| name.as_str()) {
            Some("") if token.name("star").is_some() => format!("{descent}[*]"),
            Some("") => descent.to_owned(),
            Some(name) => format!("{descent}['{}']", name.replace('\\', "")),
            None if token.name("all").is_some() => "[0]".to_owned(),
            None if token.name("key").is_some() => token[0].replace("\\.", "."),
            None => token[0].to_owned(),
        }
    });
    parse_json_path(&format!("${respelled}")).map_err(|_| format!("{path:?} is not a path"))
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn templates_give_what_kubectl_prints() {
        let object = json!({
            "metadata": {"name": "web", "labels": {"app.example/part-of": "shop"}},
            "ports": [{"name": "a", "port": 80}, {"name": "b}", "port": 443}],
        });
        let cases = [
            ("{.metadata.name}", "web"),
            ("{$.metadata.name}:{ .ports[0].port }", "web:80"),
            (r"{.metadata.labels.app\.example/part-of}", "shop"),
            (r"{.metadata.labels['app\.example/part-of']}", "shop"),
            ("{.metadata.labels.*}", "shop"),
            ("{.metadata.labels}", r#"{"app.example/part-of":"shop"}"#),
            ("{.ports[*].port}", "80 443"),
            ("{..port}", "80 443"),
            ("{.ports[-1:].port}", "443"),
            ("{.ports[].port}", "80"),
            (r#"{.ports[?(@.name=="b}")].port}"#, "443"),
            ("{.ports[?(@.port < 80.5)].name}", "a"),
            (r#"{range .ports[*]}{.name}={.port}{"\n"}{end}."#, "a=80\nb}=443\n."),
            ("{range .ports[*].port}{@}{','}{end}", "80,443,"),
            ("{.status.none}", ""),
            (".metadata.name", ".metadata.name"),
        ];
        for (template, expected) in cases {
            assert_eq!(JsonPath::parse(template).unwrap().render(&object).unwrap(), expected, "{template}");
        }
    }

    #[test]
    fn a_broken_template_is_refused() {
        for template in ["{.a", "{.a[}", "{end}", "{\"a}", "{a b}", &"{range .a}".repeat(10_000)] {
            assert!(JsonPath::parse(template).is_err(), "{template:.20}");
        }
    }
}
