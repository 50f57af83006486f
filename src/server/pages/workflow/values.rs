//! The parameters and artifacts that go into a step or a workflow, and that come out.

use maud::{Markup, html};
use podreeve_model::manifest::{Artifact, Outputs, Parameter};
use podreeve_model::status::Node;

use super::parts::Shown;
use super::widgets::field;
use crate::server::pages::layout::href;

/// In characters. A value may have hundreds of kilobytes.
const MAX_VALUE_LENGTH: usize = 4000;

pub fn of_node(shown: &Shown, node: &Node) -> Markup {
    let artifacts = |direction, artifacts: &[Artifact]| {
        html! {
            @for artifact in artifacts { (field(&artifact.name, links(shown, node, direction, artifact))) }
        }
    };
    let inputs = html! {
        @if let Some(inputs) = &node.inputs {
            (parameters(&inputs.parameters)) (artifacts("inputs", &inputs.artifacts))
        }
    };
    let outputs = html! {
        @if let Some(outputs) = &node.outputs { (values(outputs)) (artifacts("outputs", &outputs.artifacts)) }
    };
    html! { (list("Inputs", inputs)) (list("Outputs", outputs)) }
}

pub fn of_workflow(shown: &Shown) -> Markup {
    let workflow = shown.workflow;
    let inputs = workflow.running_spec().map(|spec| parameters(&spec.arguments.parameters));
    let outputs = workflow.status.outputs.as_ref().map(values);
    html! { (list("Parameters", inputs.unwrap_or_default())) (list("Outputs", outputs.unwrap_or_default())) }
}

fn list(title: &str, fields: Markup) -> Markup {
    html! { @if !fields.0.is_empty() { h3 { (title) } dl.fields { (fields) } } }
}

fn values(outputs: &Outputs) -> Markup {
    html! {
        @if let Some(result) = &outputs.result { (field("result", value(result))) }
        @if let Some(code) = &outputs.exit_code { (field("exit code", value(code))) }
        (parameters(&outputs.parameters))
    }
}

fn parameters(parameters: &[Parameter]) -> Markup {
    html! {
        @for parameter in parameters {
            (field(&parameter.name, match parameter.value.as_deref().or(parameter.default.as_deref()) {
                Some(text) => value(text),
                None => html! { span.muted { "no value" } },
            }))
        }
    }
}

fn value(text: &str) -> Markup {
    let end = text.char_indices().nth(MAX_VALUE_LENGTH).map_or(text.len(), |(end, _)| end);
    html! {
        @if text.is_empty() { span.muted { "empty" } } @else { code.value { (&text[..end]) } }
        @if end < text.len() {
            small.muted { (text.len() - end) " more bytes are in " code { "podreeve get -o json" } "." }
        }
    }
}

/// `direction` is `inputs` or `outputs`.
fn links(shown: &Shown, node: &Node, direction: &str, artifact: &Artifact) -> Markup {
    let (workflow, location) = (shown.workflow, shown.workflow.located(artifact).location());
    let metadata = &workflow.metadata;
    let (kind, id) = if workflow.is_from_archive() {
        ("archived-workflows", &metadata.uid)
    } else {
        ("workflows", &metadata.name)
    };
    let path = ["artifact-files", &metadata.namespace, kind, id, &node.id, direction, &artifact.name];
    let (url, key) = (href(shown.server, &path, &[]), location.key());
    let file = key.trim_end_matches('/').rsplit('/').next().unwrap_or(key);
    let is_packed = [".tgz", ".gz", ".zip"].iter().any(|suffix| key.ends_with(suffix));
    html! {
        @if artifact.deleted {
            span.muted { "deleted by artifactGC" }
        } @else if shown.server.is_local() {
            span.muted { "in the run's artifact folder, as " code { (key) } }
        } @else if location.has_bucket() {
            @if !is_packed {
                a href=(url) target="_blank" rel="noopener" aria-label={ "View " (artifact.name) } { "View" } " "
            }
            a href=(url) download=(file) aria-label={ "Download " (artifact.name) } { "Download" }
            " " small.muted { (file) }
        } @else {
            span.muted { "not in an artifact store" }
        }
    }
}
