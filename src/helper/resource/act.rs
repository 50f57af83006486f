//! The actions that change an object, each of which takes effect once however often it is tried.
//!
//! A request may go unanswered, and a pod may be lost at any moment. So `create`, `replace` and
//! `patch` write the step's identity into an annotation, in the same request as their change, and a
//! later try that finds it there is done. `apply` is the same however often it is sent.

use hyper::Method;
use jiff::Timestamp;
use podreeve_engine::pod::task::{Task, digest};
use podreeve_model::manifest::Flags;
use serde_json::{Value, json};

use super::Error;
use super::api::{Api, CONFLICT, FORBIDDEN, JSON, NOT_FOUND, escape, persist};
use super::objects::{Target, metadata};

/// The identities of the last steps that changed the object, with commas between.
const MARKS: &str = "podreeve.dev/changed-by";
/// Other steps may change the object before a lost pod's replacement has looked at it.
const MARKS_KEPT: usize = 32;
/// Kubernetes' own form of a generated name: at most 58 characters and 5 more.
const PREFIX_LIMIT: usize = 58;
const SUFFIX_LENGTH: usize = 5;
const NAMES_TRIED: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Strategy {
    Strategic,
    Merge,
    Json,
}

pub struct Actor<'a> {
    pub api: &'a Api,
    pub task: &'a Task,
    pub flags: &'a Flags,
}

impl Actor<'_> {
    /// `place` tells apart the objects of one manifest.
    pub async fn create(&self, target: &Target, place: usize) -> Result<Value, Error> {
        let prefix = metadata(&target.body, "generateName");
        if !target.name.is_empty() {
            return self.create_named(target, false).await;
        } else if prefix.is_empty() {
            // Only a review, which is not stored, can be nameless. The server refuses anything else.
            return persist(async |_| self.post(target, &target.body).await).await;
        }
        // The name is worked out here, so that every try asks for the same one.
        let prefix = &prefix[..prefix.floor_char_boundary(PREFIX_LIMIT)];
        let mut turn = 0;
        loop {
            let suffix = digest(&format!("{} {place} {turn}", self.task.identity), SUFFIX_LENGTH);
            match self.create_named(&target.named(&format!("{prefix}{suffix}")), true).await {
                Err(Error::Refused { code: CONFLICT, .. }) if turn + 1 < NAMES_TRIED => turn += 1,
                outcome => return outcome,
            }
        }
    }

    async fn create_named(&self, target: &Target, generated: bool) -> Result<Value, Error> {
        let (path, mut body) = (target.path()?, target.body.clone());
        let own = mapping(&mut body["metadata"]);
        own["name"] = target.name.as_str().into();
        mark(own, self.task.identity.as_str().into());
        persist(async |doubt| {
            let (code, message) = match self.post(target, &body).await {
                Err(Error::Refused { code, message }) => (code, message),
                outcome => return outcome,
            };
            // A quota or a webhook may refuse the second create before the name is found to be taken.
            match self.api.find(&path).await {
                Ok(Some(found)) if self.has_marked(&found) => Ok(found),
                // With no right to look, a generated name is proof enough.
                Err(Error::Refused { code: FORBIDDEN, .. })
                    if code == CONFLICT && generated && (doubt || self.task.resumed) =>
                {
                    Ok(body.clone())
                }
                Err(unanswered @ Error::Unanswered(_)) => Err(unanswered),
                _ => Err(Error::Refused { code, message }),
            }
        })
        .await
    }

    /// Always done by the server. Without `--server-side` it overrules other managers, as kubectl's
    /// own apply does.
    pub async fn apply(&self, target: &Target) -> Result<Value, Error> {
        let force = self.flags.force_conflicts || !self.flags.server_side;
        let path = format!("{}?{}&force={force}", target.path()?, self.options("kubectl"));
        let media = "application/apply-patch+yaml";
        match persist(async |_| self.api.send(Method::PATCH, &path, media, &target.body).await).await {
            // kubectl needs no right to patch in order to apply an object that is new.
            Err(refusal @ Error::Refused { code: FORBIDDEN, .. }) if !self.flags.server_side => {
                self.create_named(target, false).await.or(Err(refusal))
            }
            outcome => outcome,
        }
    }

    pub async fn replace(&self, target: &Target) -> Result<Value, Error> {
        self.change(target, Method::PUT, JSON, |_, stamp| Ok(stamped(&target.body, stamp))).await
    }

    pub async fn patch(&self, target: &Target, strategy: Strategy) -> Result<Value, Error> {
        let media = match strategy {
            Strategy::Strategic => "application/strategic-merge-patch+json",
            Strategy::Merge => "application/merge-patch+json",
            Strategy::Json => "application/json-patch+json",
        };
        let write = |current: &Value, stamp: &Value| match strategy {
            // Clearing the annotations leaves no place for the mark, and is harmless to do twice.
            _ if target.body.pointer("/metadata/annotations") == Some(&Value::Null) => {
                Ok(target.body.clone())
            }
            Strategy::Strategic | Strategy::Merge => Ok(stamped(&target.body, stamp)),
            Strategy::Json => stamped_operations(&target.body, current, stamp),
        };
        self.change(target, Method::PATCH, media, write).await
    }

    /// Sends what `write` makes of the object as it is and of the metadata that marks it. That holds the
    /// resource version that was read, so two tries cannot both succeed, even at the same time.
    async fn change(
        &self,
        target: &Target,
        method: Method,
        media: &str,
        write: impl Fn(&Value, &Value) -> Result<Value, Error>,
    ) -> Result<Value, Error> {
        let path = target.path()?;
        let with_options = format!("{path}?{}", self.options("podreeve"));
        persist(async |_| {
            let current = self.api.get(&path).await?;
            if self.has_marked(&current) {
                return Ok(current);
            }
            let kept: Vec<_> =
                [&*self.task.identity].into_iter().chain(marks(&current)).take(MARKS_KEPT).collect();
            let version = metadata(&current, "resourceVersion");
            let body = write(
                &current,
                &json!({"resourceVersion": version, "annotations": {MARKS: kept.join(",")}}),
            )?;
            match self.api.send(method.clone(), &with_options, media, &body).await {
                // A version that the user gave is the user's own precondition, and stands.
                Err(Error::Refused { code: CONFLICT, message })
                    if ["", version].contains(&metadata(&target.body, "resourceVersion")) =>
                {
                    Err(Error::Unanswered(message))
                }
                outcome => outcome,
            }
        })
        .await
    }

    /// Returns the UID of the object if it is still there, held by finalizers or a grace period.
    pub async fn delete(&self, target: &Target) -> Result<Option<String>, Error> {
        let path = target.path()?;
        // As in kubectl, 0 is not a forced deletion.
        let grace = self.flags.grace_period.filter(|seconds| *seconds >= 0).map(|seconds| seconds.max(1));
        let policy = self.flags.cascade.unwrap_or("Background");
        persist(async |doubt| {
            let mut options = json!({"propagationPolicy": policy, "gracePeriodSeconds": grace});
            if doubt || self.task.resumed {
                // An object that is younger than the step has taken the place of the one that was deleted.
                match self.api.find(&path).await {
                    Ok(Some(found)) if !self.is_younger(&found) => {
                        options["preconditions"] = json!({"uid": found["metadata"]["uid"]});
                    }
                    Ok(_) => return Ok(None),
                    Err(Error::Refused { code: FORBIDDEN, .. }) => {}
                    Err(error) => return Err(error),
                }
            }
            match self.api.send(Method::DELETE, &path, JSON, &options).await {
                Ok(left) => Ok(left["metadata"]["uid"].as_str().map(String::from)),
                Err(Error::Refused { code: NOT_FOUND, .. }) => Ok(None),
                Err(Error::Refused { code: CONFLICT, message }) => Err(Error::Unanswered(message)),
                Err(error) => Err(error),
            }
        })
        .await
    }

    async fn post(&self, target: &Target, body: &Value) -> Result<Value, Error> {
        let path = format!("{}?{}", target.collection(), self.options("podreeve"));
        self.api.send(Method::POST, &path, JSON, body).await
    }

    fn options(&self, default_manager: &str) -> String {
        let manager = escape(self.flags.field_manager.as_deref().unwrap_or(default_manager));
        // kubectl validates all but a patch.
        let default = if self.task.is_patch() { "Warn" } else { "Strict" };
        format!("fieldManager={manager}&fieldValidation={}", self.flags.validation.unwrap_or(default))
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

/// The nulls and directives of a patch must stay as they are, so this is no merge.
fn stamped(body: &Value, stamp: &Value) -> Value {
    let mut body = body.clone();
    let metadata = mapping(&mut body["metadata"]);
    if metadata["resourceVersion"].as_str().is_none_or(str::is_empty) {
        metadata["resourceVersion"] = stamp["resourceVersion"].clone();
    }
    mark(metadata, stamp["annotations"][MARKS].clone());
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

/// A JSON patch cannot add to a mapping that is absent, so this finds out what the user's part leaves.
fn stamped_operations(operations: &Value, current: &Value, stamp: &Value) -> Result<Value, Error> {
    let invalid = |reason: String| Error::Invalid(format!("the JSON patch cannot be applied: {reason}"));
    let patch: json_patch::Patch =
        serde_json::from_value(operations.clone()).map_err(|error| invalid(error.to_string()))?;
    let mut patched = current.clone();
    // The server is the judge of the patch: it takes some that this library does not.
    let after = if json_patch::patch(&mut patched, &patch).is_ok() { &patched } else { current };
    let mark = match after["metadata"]["annotations"].is_object() {
        true => {
            let path = format!("/metadata/annotations/{}", MARKS.replace('/', "~1"));
            json!({"op": "add", "path": path, "value": stamp["annotations"][MARKS]})
        }
        false => json!({"op": "add", "path": "/metadata/annotations", "value": stamp["annotations"]}),
    };
    let version =
        json!({"op": "add", "path": "/metadata/resourceVersion", "value": stamp["resourceVersion"]});
    Ok([version]
        .into_iter()
        .chain(operations.as_array().into_iter().flatten().cloned())
        .chain([mark])
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamp() -> Value {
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
            let patch = stamped_operations(&operations, &object, &stamp()).unwrap();
            json_patch::patch(&mut object, &serde_json::from_value::<json_patch::Patch>(patch).unwrap())
                .unwrap();
            assert_eq!(object["metadata"], json!({"resourceVersion": "7", "annotations": expected}));
        }
    }

    #[test]
    fn a_merge_patch_keeps_its_nulls_and_its_own_precondition() {
        let patch = json!({"metadata": {"resourceVersion": "3", "annotations": {"old": null}}});
        let expected = json!({"resourceVersion": "3", "annotations": {"old": null, MARKS: "me"}});
        assert_eq!(stamped(&patch, &stamp())["metadata"], expected);
    }
}
