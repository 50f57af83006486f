//! Resolves an artifact's `from`, `fromExpression` and `subPath` to a location.

use podreeve_model::manifest::{Artifact, join_key};
use podreeve_template::Variables;
use serde_json::Value;

use crate::workflow::error::WaitOrError;
use crate::workflow::variables::Renderer;

/// An argument, or an output of steps or a DAG, with the location that it refers to. `None` if it is optional
/// and refers to nothing. An artifact of a step that did not run has no location.
pub fn resolve(written: &Artifact, renderer: &Renderer) -> Result<Option<Artifact>, WaitOrError> {
    let plain = Artifact { from: String::new(), from_expression: String::new(), ..written.clone() };
    let (source, found) = match (written.from.trim(), written.from_expression.as_str()) {
        ("", "") => return apply_sub_path(renderer.render_all(&plain)?).map(Some),
        ("", expression) => (expression, renderer.evaluate(expression)),
        (from, _) => (from, look_up(from, renderer)),
    };
    let found: Artifact = match found {
        Ok(found @ Value::Object(_)) => serde_json::from_value(found)?,
        Ok(Value::Null) | Err(_) if written.optional => return Ok(None),
        Ok(Value::Null) if reads_absent_output(source, renderer) => Artifact::default(),
        Ok(Value::Null) => {
            return Err(WaitOrError::Error(format!("unable to resolve {source}: there is no such artifact")));
        }
        Ok(_) => return Err(WaitOrError::Error(format!("{source} is not an artifact"))),
        Err(error) => return Err(error.into()),
    };
    if found.deleted {
        return Err(WaitOrError::Error(format!("unable to resolve {source}: artifactGC has deleted it")));
    }
    let own: Artifact = renderer.render_all(&plain)?;
    apply_sub_path(own.referring_to(&found)).map(Some)
}

/// `from` is one tag, whose value is wanted whole and not as text.
fn look_up(from: &str, renderer: &Renderer) -> Result<Value, podreeve_template::Error> {
    let body = without_braces(from);
    match body.strip_prefix('=') {
        Some(expression) => renderer.evaluate(expression),
        None => Ok(renderer.get(renderer.render(body)?.trim()).unwrap_or_default()),
    }
}

fn without_braces(from: &str) -> &str {
    from.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}")).unwrap_or(from).trim_start()
}

/// Whether a `from` or a `fromExpression` names an artifact that is declared by a step that did not run.
fn reads_absent_output(source: &str, renderer: &Renderer) -> bool {
    let body = renderer.render(without_braces(source).trim_start_matches('=')).unwrap_or_default();
    let mut names = vec![body.trim().to_owned()];
    names.extend(podreeve_template::references(&body).into_iter().flatten().map(|reference| reference.path));
    names.iter().any(|name| name.contains(".outputs.artifacts.") && renderer.get(name) == Some(Value::Null))
}

/// Moves the artifact's `subPath` into its location.
pub fn apply_sub_path(mut artifact: Artifact) -> Result<Artifact, WaitOrError> {
    let (sub_path, mut location) = (std::mem::take(&mut artifact.sub_path), artifact.location());
    if sub_path.is_empty() || !artifact.has_location() {
        return Ok(artifact);
    }
    if let Some(http) = &mut location.http {
        let (address, query) = http.url.split_at(http.url.find(['?', '#']).unwrap_or(http.url.len()));
        http.url = format!("{}/{}{query}", address.trim_end_matches('/'), sub_path.trim_start_matches('/'));
    } else if location.key().is_empty() {
        return Err(WaitOrError::Error("subPath needs an artifact with a key or a URL".into()));
    }
    let key = join_key(location.key(), &sub_path);
    if artifact.artifact_gc.is_some() {
        artifact = match join_key(artifact.stored_sub_path(), &sub_path) {
            // It leads out of what the step stored, and is a key like any other.
            path if path.split('/').next() == Some("..") => Artifact { artifact_gc: None, ..artifact },
            path => artifact.with_stored_sub_path(path),
        };
    }
    Ok(artifact.at(location.with_key(&key)))
}
