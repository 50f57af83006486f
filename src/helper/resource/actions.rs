//! The actions that change an object, each of which takes effect once however often it is tried.
//!
//! A request may go unanswered, and a pod may be lost at any moment. So `create`, `replace` and
//! `patch` write the step's identity into an annotation, in the same request as their change, and a
//! later try that finds it there is done. `apply` is the same however often it is sent.

use jiff::Timestamp;
use podreeve_engine::names::digest;
use podreeve_engine::pod::task::Task;
use podreeve_model::manifest::Flags;
use serde_json::{Value, json};

use super::Error;
use super::api::retry;
use super::targets::{Target, metadata};
use crate::kubernetes::StatusReason::{Conflict, Forbidden, NotFound};
use crate::kubernetes::{Client, PatchType, Request};

/// The annotation with the identities of the last steps that changed the object, separated by commas.
const MARKS: &str = "podreeve.dev/changed-by";
/// Several are kept, since other steps may change the object before a lost pod's replacement has read it.
const MARKS_KEPT: usize = 32;
/// Kubernetes' own form of a generated name: at most 58 characters and 5 more.
const PREFIX_LIMIT: usize = 58;
const SUFFIX_LENGTH: usize = 5;
const NAMES_TRIED: usize = 8;

pub struct Actor<'a> {
    pub client: &'a Client,
    pub task: &'a Task,
    pub flags: &'a Flags,
}

impl Actor<'_> {
    /// `index` is the object's position in the manifest, so that two with one `generateName` get different names.
    pub async fn create(&self, target: &Target, index: usize) -> Result<Value, Error> {
        let prefix = metadata(&target.body, "generateName");
        if !target.name.is_empty() {
            return self.create_named(target, false).await;
        } else if prefix.is_empty() {
            // Only a kind that is not stored, such as a TokenReview, can have no name. The server refuses any other.
            return retry(async |_| self.post(target, &target.body).await).await;
        }
        // The name is generated here and not by the server, so that every retry asks for the same one.
        let prefix = &prefix[..prefix.floor_char_boundary(PREFIX_LIMIT)];
        let mut candidate = 0;
        loop {
            let suffix = digest(&format!("{} {index} {candidate}", self.task.identity), SUFFIX_LENGTH);
            match self.create_named(&target.named(&format!("{prefix}{suffix}")), true).await {
                Err(Error::Refused { reason: Conflict(_), .. }) if candidate + 1 < NAMES_TRIED => {
                    candidate += 1
                }
                outcome => return outcome,
            }
        }
    }

    async fn create_named(&self, target: &Target, generated: bool) -> Result<Value, Error> {
        // An object whose name cannot be looked up must not be created, since a retry could not find it.
        target.collection().get(target.required_name()?)?;
        let mut body = target.body.clone();
        let own = mapping(&mut body["metadata"]);
        own["name"] = target.name.as_str().into();
        mark(own, self.task.identity.as_str().into());
        retry(async |is_retry| {
            let (reason, message) = match self.post(target, &body).await {
                Err(Error::Refused { reason, message }) => (reason, message),
                outcome => return outcome,
            };
            // A quota or a webhook may refuse the second create before the name is found to be taken.
            match target.find(self.client).await {
                Ok(Some(found)) if self.has_marked(&found) => Ok(found),
                // Without the right to read the object, a conflict on our generated name shows that an earlier try
                // created it.
                Err(Error::Refused { reason: Forbidden(_), .. })
                    if matches!(reason, Conflict(_)) && generated && (is_retry || self.task.resumed) =>
                {
                    Ok(body.clone())
                }
                Err(transient @ Error::Transient(_)) => Err(transient),
                _ => Err(Error::Refused { reason, message }),
            }
        })
        .await
    }

    /// Always a server-side apply. Without `--server-side` it overrules other field managers, as kubectl's
    /// client-side apply does.
    pub async fn apply(&self, target: &Target) -> Result<Value, Error> {
        let force = self.flags.force_conflicts || !self.flags.server_side;
        let request = target.collection().patch(target.required_name()?, PatchType::Apply, &target.body)?;
        let request = request.query("force", &force.to_string());
        match retry(async |_| self.write(request.clone(), "kubectl").await).await {
            // kubectl needs no right to patch in order to apply an object that is new.
            Err(refusal @ Error::Refused { reason: Forbidden(_), .. }) if !self.flags.server_side => {
                self.create_named(target, false).await.or(Err(refusal))
            }
            outcome => outcome,
        }
    }

    pub async fn replace(&self, target: &Target) -> Result<Value, Error> {
        let name = target.required_name()?;
        let request = |_: &Value, marker: &Value| {
            Ok(target.collection().replace(name, &with_marker(&target.body, marker))?)
        };
        self.change(target, request).await
    }

    pub async fn patch(&self, target: &Target, patch_type: PatchType) -> Result<Value, Error> {
        let name = target.required_name()?;
        let request = |current: &Value, marker: &Value| {
            let patch = match patch_type {
                // A patch that clears the annotations leaves no place for the mark, and is harmless to send twice.
                _ if target.body.pointer("/metadata/annotations") == Some(&Value::Null) => {
                    target.body.clone()
                }
                PatchType::Json => operations_with_marker(&target.body, current, marker)?,
                PatchType::Strategic | PatchType::Merge | PatchType::Apply => {
                    with_marker(&target.body, marker)
                }
            };
            Ok(target.collection().patch(name, patch_type, &patch)?)
        };
        self.change(target, request).await
    }

    /// Reads the object, and sends the request that `build` makes from it and from the metadata that marks it.
    /// That metadata has the resource version that was read, so two tries cannot both succeed.
    async fn change(
        &self,
        target: &Target,
        build: impl Fn(&Value, &Value) -> Result<Request, Error>,
    ) -> Result<Value, Error> {
        retry(async |_| {
            let current = target.get(self.client).await?;
            if self.has_marked(&current) {
                return Ok(current);
            }
            let kept: Vec<_> =
                [&*self.task.identity].into_iter().chain(marks(&current)).take(MARKS_KEPT).collect();
            let version = metadata(&current, "resourceVersion");
            let request = build(
                &current,
                &json!({"resourceVersion": version, "annotations": {MARKS: kept.join(",")}}),
            )?;
            match self.write(request, "podreeve").await {
                // A conflict is retried, unless the manifest has its own, stale, `resourceVersion` as a precondition.
                Err(Error::Refused { reason: Conflict(_), message })
                    if ["", version].contains(&metadata(&target.body, "resourceVersion")) =>
                {
                    Err(Error::Transient(message))
                }
                outcome => outcome,
            }
        })
        .await
    }

    /// Returns the UID of the object if it is still there, held by finalizers or a grace period.
    pub async fn delete(&self, target: &Target) -> Result<Option<String>, Error> {
        let name = target.required_name()?;
        // As in kubectl, 0 is not a forced deletion.
        let grace = self.flags.grace_period.filter(|seconds| *seconds >= 0).map(|seconds| seconds.max(1));
        let policy = self.flags.cascade.unwrap_or("Background");
        retry(async |is_retry| {
            let mut options = json!({"propagationPolicy": policy, "gracePeriodSeconds": grace});
            if is_retry || self.task.resumed {
                // An object that was created after the step began is a replacement, and must not be deleted by a
                // retry.
                match target.find(self.client).await {
                    Ok(Some(found)) if !self.is_younger(&found) => {
                        options["preconditions"] = json!({"uid": found["metadata"]["uid"]});
                    }
                    Ok(_) => return Ok(None),
                    Err(Error::Refused { reason: Forbidden(_), .. }) => {}
                    Err(error) => return Err(error),
                }
            }
            match self.client.send(target.collection().delete(name, &options)?).await.map_err(Error::from) {
                Ok(left) => Ok(left["metadata"]["uid"].as_str().map(String::from)),
                Err(Error::Refused { reason: NotFound, .. }) => Ok(None),
                Err(Error::Refused { reason: Conflict(_), message }) => Err(Error::Transient(message)),
                Err(error) => Err(error),
            }
        })
        .await
    }

    async fn post(&self, target: &Target, body: &Value) -> Result<Value, Error> {
        self.write(target.collection().create(body), "podreeve").await
    }

    /// Sends a request with the field manager and the validation that the template's flags ask for.
    async fn write(&self, request: Request, default_manager: &str) -> Result<Value, Error> {
        // kubectl validates strictly, except for a patch.
        let default_validation = if self.task.is_patch() { "Warn" } else { "Strict" };
        let request = request
            .query("fieldManager", self.flags.field_manager.as_deref().unwrap_or(default_manager))
            .query("fieldValidation", self.flags.validation.unwrap_or(default_validation));
        Ok(self.client.send(request).await?)
    }

    fn has_marked(&self, object: &Value) -> bool {
        marks(object).any(|mark| mark == self.task.identity)
    }

    fn is_younger(&self, object: &Value) -> bool {
        let created = metadata(object, "creationTimestamp").parse::<Timestamp>().ok();
        created.zip(self.task.since).is_some_and(|(created, since)| created > since)
    }
}

fn marks(object: &Value) -> impl Iterator<Item = &str> {
    object["metadata"]["annotations"][MARKS].as_str().unwrap_or_default().split_terminator(',')
}

/// Sets the two fields directly. A JSON merge would apply the patch's nulls and directives, which must reach the
/// server.
fn with_marker(body: &Value, marker: &Value) -> Value {
    let mut body = body.clone();
    let metadata = mapping(&mut body["metadata"]);
    if metadata["resourceVersion"].as_str().is_none_or(str::is_empty) {
        metadata["resourceVersion"] = marker["resourceVersion"].clone();
    }
    mark(metadata, marker["annotations"][MARKS].clone());
    body
}

/// Annotations that are not a mapping are left for the server to refuse.
fn mark(metadata: &mut Value, marks: Value) {
    if let annotations @ (Value::Null | Value::Object(_)) = &mut metadata["annotations"] {
        annotations[MARKS] = marks;
    }
}

fn mapping(value: &mut Value) -> &mut Value {
    if !value.is_object() {
        *value = json!({});
    }
    value
}

/// A JSON patch cannot add a key to a map that is absent, so this applies the user's operations to a copy first.
fn operations_with_marker(operations: &Value, current: &Value, marker: &Value) -> Result<Value, Error> {
    let invalid = |reason: String| Error::Invalid(format!("the JSON patch cannot be applied: {reason}"));
    let patch: json_patch::Patch =
        serde_json::from_value(operations.clone()).map_err(|error| invalid(error.to_string()))?;
    let mut patched = current.clone();
    // A patch that fails here is still sent, since the server accepts some that this library does not.
    let after = if json_patch::patch(&mut patched, &patch).is_ok() { &patched } else { current };
    let mark = match after["metadata"]["annotations"].is_object() {
        true => {
            let path = format!("/metadata/annotations/{}", MARKS.replace('/', "~1"));
            json!({"op": "add", "path": path, "value": marker["annotations"][MARKS]})
        }
        false => json!({"op": "add", "path": "/metadata/annotations", "value": marker["annotations"]}),
    };
    let version =
        json!({"op": "add", "path": "/metadata/resourceVersion", "value": marker["resourceVersion"]});
    Ok([version]
        .into_iter()
        .chain(operations.as_array().into_iter().flatten().cloned())
        .chain([mark])
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marker() -> Value {
        json!({"resourceVersion": "7", "annotations": {MARKS: "me"}})
    }

    #[test]
    fn a_json_patch_is_marked_whatever_it_does_to_the_annotations() {
        let add = json!([{"op": "add", "path": "/metadata/annotations", "value": {"a": "b"}}]);
        let remove = json!([{"op": "remove", "path": "/metadata/annotations"}]);
        let cases = [
            (json!({}), json!([]), json!({MARKS: "me"})),
            (json!({}), add, json!({"a": "b", MARKS: "me"})),
            (json!({"annotations": {"a": "b"}}), remove, json!({MARKS: "me"})),
        ];
        for (metadata, operations, expected) in cases {
            let mut object = json!({"metadata": metadata});
            let patch = operations_with_marker(&operations, &object, &marker()).unwrap();
            json_patch::patch(&mut object, &serde_json::from_value::<json_patch::Patch>(patch).unwrap())
                .unwrap();
            assert_eq!(object["metadata"], json!({"resourceVersion": "7", "annotations": expected}));
        }
    }

    #[test]
    fn a_merge_patch_keeps_its_nulls_and_its_own_precondition() {
        let patch = json!({"metadata": {"resourceVersion": "3", "annotations": {"old": null}}});
        let expected = json!({"resourceVersion": "3", "annotations": {"old": null, MARKS: "me"}});
        assert_eq!(with_marker(&patch, &marker())["metadata"], expected);
    }
}
