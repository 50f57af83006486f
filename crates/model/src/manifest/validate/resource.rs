//! The rules for `resource` and `http` templates.

use podreeve_template;

use super::{Validator, has_tag, text};
use crate::manifest::problem::Quoted;
use crate::manifest::{FlagError, Flags, Http, Path, ProblemKind, Resource, Template, parse_documents};

const ACTIONS: [&str; 6] = ["get", "create", "apply", "delete", "replace", "patch"];
const MERGE_STRATEGIES: [&str; 3] = ["strategic", "merge", "json"];

impl Validator<'_> {
    pub(super) fn resource(&mut self, resource: &Resource, template: &Template, path: &Path) {
        let Resource { action, manifest, manifest_from, .. } = resource;
        self.one_of(action, &ACTIONS, path.field("action"));
        if !resource.merge_strategy.is_empty() {
            self.one_of(&resource.merge_strategy, &MERGE_STRATEGIES, path.field("mergeStrategy"));
        }
        if !matches!(action.as_str(), "get" | "delete") && manifest.is_empty() == manifest_from.is_none() {
            self.invalid(path.clone(), "a resource needs exactly one of `manifest` and `manifestFrom`");
        }
        if let Some(name) = manifest_from.as_ref().map(|from| text(from.artifact.get("name")))
            && !template.inputs.artifacts.iter().any(|input| input.name == name)
        {
            self.invalid(path.field("manifestFrom"), format!("there is no input artifact {}", Quoted(name)));
        }
        if !has_tag(manifest)
            && let Err(cause) = parse_documents(manifest)
        {
            self.invalid(path.field("manifest"), format!("the manifest cannot be read: {cause}"));
        }
        self.flags(resource, path.field("flags"));
        for (field, condition) in [
            ("successCondition", &resource.success_condition),
            ("failureCondition", &resource.failure_condition),
        ] {
            if action == "delete" && !condition.is_empty() {
                self.doubtful(path.field(field), "a condition has no effect on `delete`");
            } else if !has_tag(condition)
                && let Err(cause) = podreeve_template::requirements(condition)
            {
                self.doubtful(path.field(field), cause.to_string());
            }
        }
    }

    fn flags(&mut self, resource: &Resource, path: Path) {
        let known = ACTIONS.contains(&resource.action.as_str());
        match Flags::parse(&resource.action, &resource.flags) {
            Err(FlagError::Unknown(flag)) if !has_tag(&flag) => {
                self.report(ProblemKind::Unsupported, path, FlagError::Unknown(flag).to_string());
            }
            Err(error) if known && !resource.flags.iter().any(|word| has_tag(word)) => {
                self.invalid(path, error.to_string());
            }
            _ => {}
        }
    }

    pub(super) fn http(&mut self, http: &Http, template: &Template, path: &Path) {
        if http.url.is_empty() {
            self.invalid(path.clone(), "an HTTP template needs a `url`");
        }
        if http.timeout_seconds.is_some_and(|seconds| seconds <= 0) {
            self.invalid(path.field("timeoutSeconds"), "a time-out must be at least 1 second");
        }
        for (index, header) in http.headers.iter().enumerate() {
            let named =
                header.secret().is_some_and(|secret| !secret.name.is_empty() && !secret.key.is_empty());
            if header.value_from.is_some() && !named {
                let path = path.field("headers").item(index, &header.name).field("valueFrom");
                self.invalid(path, "a header's `valueFrom` needs a `secretKeyRef` with a name and a key");
            }
        }
        let condition = &http.success_condition;
        if !condition.is_empty()
            && !has_tag(condition)
            && let Err(cause) = podreeve_template::references(condition)
        {
            self.doubtful(path.field("successCondition"), cause.to_string());
        }
        for output in template.outputs.parameters.iter().filter(|output| output.value_from.is_some()) {
            let message = format!("an HTTP template has nothing to read {} from", Quoted(&output.name));
            self.doubtful(path.clone(), message).help("the response's body is `outputs.result`");
        }
    }
}
