//! Checks or submits a Workflow that is pasted as YAML or JSON.

use std::collections::HashMap;

use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use podreeve_model::manifest::{Diagnostic, Document, Documents, Kind};

use super::{FROM_MANIFEST, Visit, problems, refusal, text_area_content};
use crate::service::Error;
use crate::service::submit::{self, SubmitError, SubmitOptions};

const EXAMPLE: &str =
    "apiVersion: argoproj.io/v1alpha1\nkind: Workflow\nmetadata:\n  generateName: hello-\nspec:\n  ...";

pub fn page(visit: &Visit, text: &str, problems: Markup) -> Markup {
    let body = html! {
        form.columns method="post" action=(visit.url(&[("from", FROM_MANIFEST)])) {
            @if !problems.0.is_empty() { div.problems.beside role="alert" { (problems) } }
            div {
                div.field {
                    label for="manifest" { "Manifest" }
                    textarea #manifest name="manifest" required spellcheck="false" autocapitalize="off" wrap="off"
                        placeholder=(EXAMPLE) { (text_area_content(text)) }
                }
                div.toolbar {
                    button.button.primary { "Submit" }
                    button.button name="check" value="true" { "Check only" }
                }
            }
        }
    };
    visit.page(true, body)
}

pub async fn receive(visit: &Visit, fields: &HashMap<String, String>) -> Response {
    let text = fields.get("manifest").map_or("", String::as_str);
    let again = |problems| page(visit, text, problems);
    let workflow = match read(text, visit.cluster.namespace()) {
        Ok(workflow) => workflow,
        Err(error) => return refusal(error, again),
    };
    if !fields.contains_key("check") {
        return visit.submit(workflow, SubmitOptions::default(), again).await;
    }
    match check(visit, workflow).await {
        Ok(warnings) => {
            let verdict = html! { div.notice.ok { "The workflow is valid, and you may submit it." } };
            again(html! { (verdict) (problems::list(&warnings)) }).into_response()
        }
        Err(error) => refusal(error, again),
    }
}

/// Returns lint's warnings. The API server is asked too, and stores nothing.
async fn check(visit: &Visit, workflow: Document) -> Result<Vec<Diagnostic>, SubmitError> {
    let prepared = submit::prepare(&visit.cluster, workflow, &SubmitOptions::default()).await?;
    submit::create(&visit.cluster, prepared.object, true).await?;
    Ok(prepared.warnings)
}

/// Anything but one Workflow for this namespace is refused, so that no part of the text is passed over.
fn read(text: &str, namespace: &str) -> Result<Document, SubmitError> {
    let (documents, problems) = Documents::from_bytes(problems::PASTED, text.as_bytes());
    if problems.iter().any(Diagnostic::is_error) {
        return Err(SubmitError::Invalid(problems));
    }
    let fault = match documents.iter().collect::<Vec<_>>()[..] {
        [only] if only.argo_kind() != Some(Kind::Workflow) => {
            format!("the manifest's kind is {:?}; paste a Workflow, or create this with kubectl", only.kind())
        }
        [only] if ["", namespace].contains(&only.namespace()) => return Ok(only.clone()),
        [only] => format!(
            "the manifest names the namespace {:?}, and this page submits to {namespace}",
            only.namespace()
        ),
        ref all => format!("the text holds {} manifests; paste one Workflow", all.len()),
    };
    Err(Error::Invalid(fault).into())
}

#[cfg(test)]
mod tests {
    use super::read;

    #[test]
    fn only_one_workflow_for_the_pages_namespace_is_taken() {
        let manifest = |kind: &str, namespace: &str| {
            format!(
                "apiVersion: argoproj.io/v1alpha1\nkind: {kind}\nmetadata: {{name: a, namespace: '{namespace}'}}\n"
            )
        };
        let refusal =
            |text: &str| read(text, "ours").err().map(|error| error.to_string()).unwrap_or_default();
        assert_eq!(refusal(&manifest("Workflow", "")), "");
        assert_eq!(refusal(&manifest("Workflow", "ours")), "");
        assert!(refusal(&manifest("Workflow", "theirs")).contains("names the namespace \"theirs\""));
        assert!(refusal(&manifest("CronWorkflow", "")).contains("kind is \"CronWorkflow\""));
        let two = [manifest("Workflow", ""), manifest("WorkflowTemplate", "")].join("---\n");
        assert!(refusal(&two).contains("holds 2 manifests"));
    }
}
