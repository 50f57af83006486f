//! Reads the cluster's templates that a workflow refers to, so that it can be linted before it is submitted.

use std::collections::BTreeSet;

use podreeve_model::manifest::Kind;
use serde_json::Value;

use super::manifest;
use crate::service::{Cluster, Error};

/// The templates that `spec` names, those that they name, and so on. One that does not exist is left out.
pub async fn referenced_by(cluster: &Cluster, spec: &Value) -> Result<Vec<Value>, Error> {
    let (mut pending, mut seen, mut found) = (Vec::new(), BTreeSet::new(), Vec::new());
    references(spec, &mut pending);
    while let Some((kind, name)) = pending.pop() {
        if !seen.insert((kind, name.clone())) {
            continue;
        }
        match manifest::get(cluster, kind, &name).await {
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
