//! One `resource` template from end to end: check it, act, wait, and write its outputs.

use std::path::Path;

use futures::future::try_join_all;
use podreeve_engine::pod::task::{Task, output_file};
use podreeve_model::manifest::{Flags, Parameter, Resource, parse_documents};
use serde_json::{Value, json};

use super::actions::Actor;
use super::api::{connect, retry};
use super::jq::Jq;
use super::json_path::JsonPath;
use super::targets::{self, Target, metadata};
use super::wait::{self, Conditions};
use super::{Error, read, write};
use crate::kubernetes::StatusReason::{Forbidden, NotFound};
use crate::kubernetes::{Client, PatchType};

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Get,
    Create,
    Apply,
    Replace,
    Patch(PatchType),
    Delete,
}

enum Query {
    Path(JsonPath),
    Filter(Jq),
}

/// An output parameter.
struct OutputParameter<'a> {
    name: &'a str,
    query: Query,
    /// The value if there is no object to read.
    default: &'a str,
}

pub async fn run(
    resource: &Resource,
    task: &Task,
    folder: &Path,
    context: Option<&str>,
) -> Result<(), Error> {
    // The whole template is checked before any request is sent.
    let action = Action::of(resource)?;
    let flags = Flags::parse(&resource.action, &resource.flags)?;
    let conditions = Conditions::of(resource)?;
    let outputs = task.outputs.iter().map(OutputParameter::of).collect::<Result<Vec<_>, _>>()?;
    let documents = documents(resource)?;

    let client = connect(context).await?;
    let mut targets = find_targets(&client, action, documents, &flags).await?;
    match context {
        _ if !resource.set_owner_reference => {}
        // A local run has no Workflow in the cluster, so the garbage collector would delete the object at once.
        Some(_) => eprintln!("setOwnerReference has no effect in a local run"),
        None => targets.iter_mut().try_for_each(|target| add_owner(target, action, task, &client))?,
    }
    let is_list = targets.len() != 1 || flags.targets.iter().any(|(_, name)| name.is_none());
    if targets.is_empty()
        && action == Action::Get
        && conditions.has_success_condition()
        && !flags.ignore_not_found
    {
        return Err(Error::Failed("no object matches, so none can meet the successCondition".into()));
    }

    let actor = Actor { client: &client, task, flags: &flags };
    let mut objects = Vec::new();
    if action == Action::Delete {
        delete(&actor, &targets).await?;
    } else {
        let mut done = Vec::new();
        for (index, target) in targets.iter().enumerate() {
            let Some(object) = act(&actor, action, target, index).await? else { continue };
            let target = target.named(metadata(&object, "name"));
            done.push((target, object));
        }
        let waits = done.iter_mut().map(|(target, object)| conditions.wait(&client, target, object.take()));
        objects = try_join_all(waits).await?;
    }

    let subject = subject(objects, is_list && action != Action::Delete);
    for (index, output) in outputs.iter().enumerate() {
        write(folder, &output_file(index), output.value(subject.as_ref())?.as_bytes())?;
    }
    Ok(())
}

fn documents(resource: &Resource) -> Result<Vec<Value>, Error> {
    let text = match &resource.manifest_from {
        None => resource.manifest.clone(),
        Some(from) => {
            let path = from.artifact.get("path").and_then(Value::as_str);
            read(Path::new(path.ok_or(Error::Invalid("manifestFrom's input artifact has no path".into()))?))?
        }
    };
    parse_documents(&text).map_err(|cause| Error::Invalid(format!("the manifest cannot be read: {cause}")))
}

async fn find_targets(
    client: &Client,
    action: Action,
    documents: Vec<Value>,
    flags: &Flags,
) -> Result<Vec<Target>, Error> {
    let invalid = |message: &str| Err(Error::Invalid(message.into()));
    match (action, &documents[..], flags.targets.is_empty()) {
        (_, [], true) => invalid("the manifest is empty, and `flags` name no object"),
        (Action::Patch(PatchType::Json), _, true) => {
            invalid("a JSON patch needs a type and a name in `flags`")
        }
        (_, _, true) => targets::of_manifest(client, documents, flags).await,
        (Action::Patch(strategy), [patch], false) if strategy == PatchType::Json || patch.is_object() => {
            let targets = targets::of_flags(client, flags).await?;
            Ok(targets.into_iter().map(|target| Target { body: patch.clone(), ..target }).collect())
        }
        (Action::Patch(_), _, false) => {
            invalid("the manifest must be one patch, of the form that mergeStrategy says")
        }
        (_, [], false) => targets::of_flags(client, flags).await,
        (_, _, false) => invalid("objects can be named in the manifest or in `flags`, not both"),
    }
}

fn add_owner(target: &mut Target, action: Action, task: &Task, client: &Client) -> Result<(), Error> {
    match action {
        Action::Get | Action::Delete => return Ok(()),
        Action::Patch(PatchType::Json) => {
            return Err(Error::Invalid("setOwnerReference cannot be used with a JSON patch".into()));
        }
        Action::Create | Action::Apply | Action::Replace | Action::Patch(_) => {}
    }
    if !target.resource.namespaced {
        eprintln!("warning: {target} has no namespace, so Kubernetes will not delete it with the workflow");
    } else if target.namespace != client.kube().default_namespace() {
        return Err(Error::Invalid(format!(
            "setOwnerReference cannot be used for {target}: Kubernetes deletes an object whose owner is in \
             another namespace at once"
        )));
    }
    if let metadata @ (Value::Null | Value::Object(_)) = &mut target.body["metadata"] {
        let given = metadata["ownerReferences"].as_array().into_iter().flatten();
        let others = given.filter(|owner| owner["uid"] != task.owner["uid"]);
        let owners: Value = others.chain([&task.owner]).cloned().collect();
        metadata["ownerReferences"] = owners;
    }
    Ok(())
}

/// The object as the action leaves it, if there is one.
async fn act(
    actor: &Actor<'_>,
    action: Action,
    target: &Target,
    index: usize,
) -> Result<Option<Value>, Error> {
    match action {
        // The list request that selected the object has returned it already.
        Action::Get if !actor.flags.targets.is_empty() && target.body.is_object() => {
            Ok(Some(target.body.clone()))
        }
        Action::Get => match retry(async |_| target.get(actor.client).await).await {
            Err(Error::Refused { reason: NotFound, .. }) if actor.flags.ignore_not_found => Ok(None),
            outcome => outcome.map(Some),
        },
        Action::Create => actor.create(target, index).await.map(Some),
        Action::Apply => actor.apply(target).await.map(Some),
        Action::Replace => actor.replace(target).await.map(Some),
        Action::Patch(strategy) => actor.patch(target, strategy).await.map(Some),
        Action::Delete => Ok(None),
    }
}

/// As in Argo, an object that is absent counts as deleted.
async fn delete(actor: &Actor<'_>, targets: &[Target]) -> Result<(), Error> {
    let mut terminating = Vec::new();
    for target in targets {
        terminating.extend(actor.delete(target).await?.map(|uid| (target, uid)));
    }
    for (target, uid) in terminating.iter().filter(|_| !actor.flags.no_wait) {
        eprintln!("waiting for {target} to go");
        match wait::until_gone(actor.client, target, uid).await {
            Err(Error::Refused { reason: Forbidden(_), message }) => eprintln!("{message}; not waiting"),
            outcome => outcome?,
        }
    }
    Ok(())
}

/// What outputs read: the object or a List of them, as kubectl would print it.
fn subject(mut objects: Vec<Value>, is_list: bool) -> Option<Value> {
    for metadata in objects.iter_mut().filter_map(|object| object.get_mut("metadata")?.as_object_mut()) {
        metadata.remove("managedFields");
    }
    if is_list { Some(json!({"apiVersion": "v1", "kind": "List", "items": objects})) } else { objects.pop() }
}

impl Action {
    fn of(resource: &Resource) -> Result<Self, Error> {
        Ok(match (resource.action.as_str(), resource.merge_strategy.as_str()) {
            ("get", _) => Self::Get,
            ("create", _) => Self::Create,
            ("apply", _) => Self::Apply,
            ("replace", _) => Self::Replace,
            ("delete", _) => Self::Delete,
            ("patch", "" | "strategic") => Self::Patch(PatchType::Strategic),
            ("patch", "merge") => Self::Patch(PatchType::Merge),
            ("patch", "json") => Self::Patch(PatchType::Json),
            ("patch", other) => return Err(Error::Invalid(format!("there is no mergeStrategy {other:?}"))),
            (other, _) => return Err(Error::Invalid(format!("there is no action {other:?}"))),
        })
    }
}

impl<'a> OutputParameter<'a> {
    fn of(output: &'a Parameter) -> Result<Self, Error> {
        let source = output.value_from.as_deref();
        let query = match source.map_or(("", ""), |source| (&source.json_path, &source.jq_filter)) {
            ("", filter) => Jq::parse(filter).map(Query::Filter),
            (path, _) => JsonPath::parse(path).map(Query::Path),
        };
        let query =
            query.map_err(|reason| Error::Invalid(format!("output parameter {}: {reason}", output.name)))?;
        let default = source.and_then(|source| source.default.as_deref()).unwrap_or_default();
        Ok(Self { name: &output.name, query, default })
    }

    fn value(&self, subject: Option<&Value>) -> Result<String, Error> {
        let value = match (subject, &self.query) {
            (None, _) => Ok(self.default.to_owned()),
            (Some(subject), Query::Path(path)) => path.render(subject),
            (Some(subject), Query::Filter(filter)) => filter.run(subject),
        };
        value.map_err(|reason| Error::Failed(format!("output parameter {}: {reason}", self.name)))
    }
}
