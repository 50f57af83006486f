//! Passing artifacts between templates, and giving each of a pod's artifacts its place in a store.
//!
//! As in Argo, the status has only the key of an artifact that is in the workflow's repository.

use std::collections::{BTreeMap, BTreeSet};

use podreeve_model::manifest::{
    Archive, Artifact, ArtifactGc, Location, Object, Outputs, Packing, Template, join_key,
};
use podreeve_template::{
    Variables, {self},
};
use serde_json::Value;

use super::call::{BoundCall, Call};
use super::variables::{Env, Locals, Scope};
use super::{Pass, PodArtifacts, WaitOrError};
use crate::pod::job::{upload_record_key, upload_record_name};

impl Pass<'_> {
    /// The input artifacts as the node holds them. `locals` has the parameters already.
    pub(super) fn bind_artifacts(
        &self,
        call: Call,
        template: &Template,
        locals: &mut Locals,
    ) -> Result<Vec<Artifact>, WaitOrError> {
        self.name_output_paths(call, template, locals);
        let (locals, env) = (&*locals, Env::values(locals, call.inline_env()));
        let bind = |declared: &Artifact| {
            let place = format!("{}:{}", call.name, declared.name);
            let own: Artifact = self.variables(Some(&env), &place).render_all(declared)?;
            let outer = self.variables(call.env, &place).or(locals);
            let named = |given: &&Artifact| outer.render(&given.name).is_ok_and(|name| name == own.name);
            let given = call.arguments.artifacts.iter().find(named).map(|given| resolve(given, &outer));
            match given.transpose()?.flatten().filter(Artifact::has_location) {
                Some(given) => {
                    let optional = own.optional || given.optional;
                    descend(Artifact { optional, ..own.referring_to(&given) })
                }
                None if own.has_location() => descend(Artifact { artifact_gc: None, ..own }),
                None if own.optional => Ok(own),
                None => Err(WaitOrError::Fault("no artifact was supplied".into())),
            }
        };
        let within =
            |input: &Artifact, snag: WaitOrError| snag.within(&format!("inputs.artifacts.{}", input.name));
        template
            .inputs
            .artifacts
            .iter()
            .map(|input| bind(input).map_err(|snag| within(input, snag)))
            .collect()
    }

    /// Adds `outputs.artifacts.NAME.path`. A path that cannot be rendered is reported with its pod.
    pub(super) fn name_output_paths(&self, call: Call, template: &Template, locals: &mut Locals) {
        for output in template.outputs.artifacts.iter().filter(|output| !output.path.is_empty()) {
            let env = Env::values(locals, call.inline_env());
            let scope = self.variables(Some(&env), call.name);
            if let (Ok(name), Ok(path)) = (scope.render(&output.name), scope.render(&output.path)) {
                locals.set(format!("outputs.artifacts.{name}.path"), path);
            }
        }
    }

    /// What the pod of node `id` fetches and stores. `template` has its tags replaced.
    pub(super) fn artifacts(
        &self,
        id: &str,
        template: &Template,
        scope: &Scope,
    ) -> Result<PodArtifacts, WaitOrError> {
        let locate = |artifact: Artifact, home: Option<&Location>| {
            let own = artifact.location();
            if !own.is_key_only() {
                return Ok(artifact);
            }
            let home = match home.filter(|home| home.has_bucket()) {
                Some(home) => home.clone(),
                None => {
                    self.repository().map_err(|snag| snag.within(&format!("artifact {}", artifact.name)))?
                }
            };
            Ok::<_, WaitOrError>(artifact.at(home.with_key(own.key())))
        };
        // An input's key is most likely an earlier step's, and those are the repository's.
        let fallback = template.archive_location.as_ref().filter(|_| self.repository().is_err());
        let inputs = self.node(id).inputs.iter().flat_map(|inputs| &inputs.artifacts);
        let inputs = inputs.filter(|input| input.has_location()).map(|input| locate(input.clone(), fallback));
        let mut artifacts =
            PodArtifacts { inputs: inputs.collect::<Result<_, _>>()?, ..PodArtifacts::default() };
        for (container, artifact) in self.destinations(template, scope)? {
            let artifact = Artifact { artifact_gc: None, ..locate(artifact, None)? };
            match container {
                Some(container) => drop(artifacts.logs.insert(container, artifact)),
                None if artifact.packing() == Some(Packing::None) => {
                    let record =
                        upload_record_key(&self.workflow.metadata.uid, id, artifact.location().key());
                    artifacts.outputs.push(artifact.with_upload_record(record));
                }
                None => artifacts.outputs.push(artifact),
            }
        }
        Ok(artifacts)
    }

    /// The outputs that a pod has stored, given their keys by name.
    pub(super) fn stored_artifacts(
        &self,
        call: Call,
        bound: &BoundCall,
        keys: &BTreeMap<String, String>,
    ) -> Result<Vec<Artifact>, WaitOrError> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let env = call.body_env(bound);
        let scope = self.variables(Some(&env), call.name);
        let template = scope.render_all(&super::attempt::body(&bound.template))?;
        let shared_rule = scope.render_all(&self.spec.artifact_gc)?;
        let stored = self.destinations(&template, &scope)?.into_iter().filter_map(|(container, artifact)| {
            // The key is the one that the pod was given, since its format may read the time.
            let location = artifact.location().with_key(keys.get(&artifact.name)?);
            let artifact =
                if container.is_some() { Artifact { archive: None, ..artifact } } else { artifact };
            let rule = ArtifactGc::join(artifact.artifact_gc.as_deref(), shared_rule.as_ref());
            let stored = Artifact { artifact_gc: rule.map(Box::new), ..artifact.at(location) };
            Some(match keys.get(&upload_record_name(&stored.name)) {
                Some(record) => stored.with_upload_record(record.clone()),
                None => stored,
            })
        });
        Ok(stored.collect())
    }

    /// Each output with its key, and then each log with its container's name.
    fn destinations(
        &self,
        template: &Template,
        scope: &Scope,
    ) -> Result<Vec<(Option<String>, Artifact)>, WaitOrError> {
        let written = template.archive_location.clone().unwrap_or_default();
        let home = || -> Result<Location, WaitOrError> {
            let repository = self.repository();
            let key = match (written.key(), &repository) {
                ("", Ok(repository)) => scope.render(repository.key()),
                ("", Err(_)) => scope.render(podreeve_model::manifest::DEFAULT_KEY_FORMAT),
                (key, _) => Ok(key.to_owned()),
            };
            let key =
                key.map_err(|error| WaitOrError::from(error).within("the artifact repository's keyFormat"))?;
            Ok(if written.has_bucket() { written.clone() } else { repository?.key_only() }.with_key(&key))
        };
        let outputs = template.outputs.artifacts.iter().map(|output| (None, output.clone()));
        let logged = if self.archives_logs(template) { main_containers(template) } else { Vec::new() };
        let logs = logged.into_iter().map(|container| {
            let archive = Some(Archive { none: Some(Object::new()), ..Archive::default() });
            let log = Artifact { name: format!("{container}-logs"), archive, ..Artifact::default() };
            (Some(container), log)
        });
        let mut taken = BTreeSet::new();
        let place = |(container, artifact): (Option<String>, Artifact)| {
            let own = artifact.location();
            if own.has_bucket() && !own.key().is_empty() {
                return Ok((container, artifact));
            }
            let file = match (&container, artifact.packing()) {
                (Some(container), _) => format!("{container}.log"),
                (None, None | Some(Packing::Tar(_))) => format!("{}.tgz", artifact.name),
                (None, Some(Packing::Zip)) => format!("{}.zip", artifact.name),
                (None, Some(Packing::None)) => artifact.base_name().to_owned(),
            };
            // In Argo, the second of two files of one name overwrites the first.
            let file = if taken.insert(file.clone()) { file } else { format!("{}-{file}", artifact.name) };
            let home = match home() {
                Err(_) if own.has_bucket() => {
                    Location::of_key(scope.render(podreeve_model::manifest::DEFAULT_KEY_FORMAT)?)
                }
                home => home.map_err(|snag| snag.within(&format!("artifact {}", artifact.name)))?,
            };
            let key = if own.key().is_empty() { join_key(home.key(), &file) } else { own.key().to_owned() };
            Ok((container, artifact.at(if own.has_bucket() { own } else { home }.with_key(&key))))
        };
        outputs.chain(logs).map(place).collect()
    }

    /// Copies a finished node's artifacts that have a `globalName` to the workflow's.
    pub(super) fn export_global_artifacts(&mut self, id: &str) {
        let status = &mut self.workflow.status;
        let outputs = status.nodes[id].outputs.iter().flat_map(|outputs| &outputs.artifacts);
        for output in outputs.filter(|output| !output.global_name.is_empty()) {
            let name = output.global_name.clone();
            let globals = &mut status.outputs.get_or_insert_default().artifacts;
            globals.retain(|global| global.name != name);
            globals.push(Artifact { name, ..Artifact::default() }.referring_to(output));
        }
    }
}

/// The output artifacts of a steps or DAG template.
pub(super) fn of_scope(template: &Template, scope: &Scope) -> Result<Vec<Artifact>, WaitOrError> {
    let output = |declared: &Artifact| {
        let within = |snag: WaitOrError| snag.within(&format!("outputs.artifacts.{}", declared.name));
        resolve(declared, scope).map_err(within).transpose()
    };
    template.outputs.artifacts.iter().filter_map(output).collect()
}

/// The variable for the output artifact of that name.
pub(super) fn variable(outputs: Option<&Outputs>, name: &str) -> Option<Value> {
    serde_json::to_value(outputs?.artifacts.iter().find(|artifact| artifact.name == name)?).ok()
}

/// An argument, or a scope's output, with the location that it refers to. `None` if that is missing,
/// and may be.
fn resolve(written: &Artifact, scope: &Scope) -> Result<Option<Artifact>, WaitOrError> {
    let plain = Artifact { from: String::new(), from_expression: String::new(), ..written.clone() };
    let (source, found) = match (written.from.trim(), written.from_expression.as_str()) {
        ("", "") => return descend(scope.render_all(&plain)?).map(Some),
        ("", expression) => (expression, scope.evaluate(expression)),
        (from, _) => (from, look_up(from, scope)),
    };
    let found: Artifact = match found {
        Ok(found @ Value::Object(_)) => serde_json::from_value(found)?,
        Ok(Value::Null) | Err(_) if written.optional => return Ok(None),
        Ok(Value::Null) => {
            return Err(WaitOrError::Fault(format!("unable to resolve {source}: there is no such artifact")));
        }
        Ok(_) => return Err(WaitOrError::Fault(format!("{source} is not an artifact"))),
        Err(error) => return Err(error.into()),
    };
    if found.deleted {
        return Err(WaitOrError::Fault(format!("unable to resolve {source}: artifactGC has deleted it")));
    }
    let own: Artifact = scope.render_all(&plain)?;
    descend(own.referring_to(&found)).map(Some)
}

/// `from` is one tag, whose value is wanted whole and not as text.
fn look_up(from: &str, scope: &Scope) -> Result<Value, podreeve_template::Error> {
    let body = from.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}")).unwrap_or(from);
    match body.trim_start().strip_prefix('=') {
        Some(expression) => scope.evaluate(expression),
        None => Ok(scope.get(scope.render(body)?.trim()).unwrap_or_default()),
    }
}

/// Moves the artifact's `subPath` into its location.
fn descend(mut artifact: Artifact) -> Result<Artifact, WaitOrError> {
    let (sub_path, mut location) = (std::mem::take(&mut artifact.sub_path), artifact.location());
    if sub_path.is_empty() || !artifact.has_location() {
        return Ok(artifact);
    }
    if let Some(http) = &mut location.http {
        let (address, query) = http.url.split_at(http.url.find(['?', '#']).unwrap_or(http.url.len()));
        http.url = format!("{}/{}{query}", address.trim_end_matches('/'), sub_path.trim_start_matches('/'));
    } else if location.key().is_empty() {
        return Err(WaitOrError::Fault("subPath needs an artifact with a key or a URL".into()));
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

/// As in Argo, only these have their logs archived. A sidecar may print what is not the step's to publish.
fn main_containers(template: &Template) -> Vec<String> {
    let members = template.container_set.iter().flat_map(|set| &set.containers);
    let named = members.filter_map(|container| container.get("name")?.as_str());
    template.container_set.is_none().then_some("main").into_iter().chain(named).map(str::to_owned).collect()
}
