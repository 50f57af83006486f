//! The cluster's templates that a workflow refers to, so that it can be checked before it is submitted.

use std::collections::BTreeSet;

use podreeve_model::manifest::Kind;
use serde_json::Value;

use super::{Cluster, Error};
use crate::kubernetes::kinds::{CLUSTER_WORKFLOW_TEMPLATES, CRON_WORKFLOWS, WORKFLOW_TEMPLATES, WORKFLOWS};

impl Cluster {
    /// An object of one of Argo's four kinds.
    pub async fn manifest(&self, kind: Kind, name: &str) -> Result<Value, Error> {
        match kind {
            Kind::Workflow => self.get(WORKFLOWS, name).await,
            Kind::CronWorkflow => self.get(CRON_WORKFLOWS, name).await,
            Kind::WorkflowTemplate => self.get(WORKFLOW_TEMPLATES, name).await,
            Kind::ClusterWorkflowTemplate => self.everywhere().get(CLUSTER_WORKFLOW_TEMPLATES, name).await,
        }
    }

    /// Those that `spec` names, those that they name, and so on. What does not exist is left out.
    pub async fn templates_behind(&self, spec: &Value) -> Result<Vec<Value>, Error> {
        let (mut pending, mut seen, mut found) = (Vec::new(), BTreeSet::new(), Vec::new());
        references(spec, &mut pending);
        while let Some((kind, name)) = pending.pop() {
            if !seen.insert((kind, name.clone())) {
                continue;
            }
            match self.manifest(kind, &name).await {
                Ok(template) => {
                    references(&template["spec"], &mut pending);
                    found.push(template);
                }
                // A name with a tag in it is known only at run time.
                Err(Error::NotFound { .. } | Error::Name(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(found)
    }
}

fn references(value: &Value, found: &mut Vec<(Kind, String)>) {
    for field in ["templateRef", "workflowTemplateRef"] {
        if let Some(name) = value[field]["name"].as_str() {
            found.push((Kind::of_template(value[field]["clusterScope"] == true), name.into()));
        }
    }
    let inner = value.as_array().into_iter().flatten();
    inner
        .chain(value.as_object().into_iter().flat_map(|it| it.values()))
        .for_each(|it| references(it, found));
}
