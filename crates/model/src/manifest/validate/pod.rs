//! The rules for a template's containers and volumes.

use std::collections::{HashMap, HashSet};

use k8s_openapi::api::core::v1::PodSpec;
use podreeve_template::tags;
use serde_json::Value;

use super::graph::Graph;
use super::names::NameKind;
use super::{SubmitState, Validator, has_tag, items, text};
use crate::manifest::problem::Quoted;
use crate::manifest::{ContainerSet, Object, Path, ProblemKind, Template, parse_text, unknown_fields};

/// Linux starts no program with a longer argument or variable. The string's final NUL counts.
const MAX_STRING_LENGTH: usize = (128 << 10) - 1;

/// The names that every pod already uses.
const INIT_CONTAINER: &str = "init";
const VOLUME_PREFIX: &str = "podreeve-";

impl Validator<'_> {
    pub(super) fn pod(&mut self, template: &Template, path: &Path) {
        self.containers(template, path);
        self.image(template, path, "container", |template| template.container.as_ref());
        self.image(template, path, "script", |template| template.script.as_ref());
        if let Some(container) = &template.container {
            self.mount_paths(container, template, path);
        }
        if let Some(set) = &template.container_set {
            self.container_set(set, template, &path.field("containerSet"));
        }
        if self.subject.stage != SubmitState::Template {
            self.mounted_volumes(template, path);
        }
    }

    /// The rules that hold for `templateDefaults` too.
    pub(super) fn containers(&mut self, template: &Template, path: &Path) {
        self.volumes(&template.volumes, &path.field("volumes"));
        self.pod_spec_patch(&template.pod_spec_patch, path);
        let mut taken = HashSet::new();
        for (field, container, path) in containers_of(template, path) {
            self.string_lengths(container, &path);
            // The container of these two is `main`, whatever it calls itself.
            let name =
                if matches!(field, "container" | "script") { "main" } else { text(container.get("name")) };
            if name == INIT_CONTAINER {
                self.invalid(path.field("name"), format!("every pod already has a container named `{name}`"));
            } else if name.is_empty() && field == "initContainers" {
                self.invalid(path, "a name is required");
            } else if name.is_empty() && field == "sidecars" {
                self.doubtful(path, "a name is required");
            } else if !taken.insert(name) && matches!(field, "initContainers" | "sidecars") {
                self.doubtful(path.field("name"), format!("the name {} is already taken", Quoted(name)));
            }
        }
    }

    pub(super) fn volumes(&mut self, volumes: &[Object], path: &Path) {
        for (index, volume) in volumes.iter().enumerate() {
            let name = text(volume.get("name"));
            self.volume_name(name, || path.item(index, name).field("name"));
        }
    }

    pub(super) fn volume_name(&mut self, name: &str, path: impl Fn() -> Path) {
        if name.starts_with(VOLUME_PREFIX) {
            self.invalid(path(), format!("volume names that start with `{VOLUME_PREFIX}` are reserved"));
        }
    }

    pub(super) fn pod_spec_patch(&mut self, patch: &str, owner: &Path) {
        let cause = match parse_text(patch) {
            Ok(patch @ Value::Object(_)) => return self.patch_fields(&patch, owner),
            _ if patch.is_empty() || has_tag(patch) => return,
            Ok(Value::Null) => return,
            Ok(_) => "expected a mapping".to_owned(),
            Err(cause) => cause,
        };
        self.doubtful(owner.field("podSpecPatch"), format!("the patch cannot be read: {cause}"));
    }

    /// The API server would drop a misspelt field, and run the pod without it.
    fn patch_fields(&mut self, patch: &Value, owner: &Path) {
        for problem in unknown_fields::<PodSpec>(patch, "") {
            // A directive of the merge is no field, and a tag may yet become one.
            let field = problem.path.last_field();
            if !field.starts_with('$') && !field.contains('{') {
                self.report(ProblemKind::UnknownField, owner.field("podSpecPatch"), problem.to_string());
            }
        }
    }

    fn image(&mut self, template: &Template, path: &Path, field: &str, of: fn(&Template) -> Option<&Object>) {
        let mut layers = self.library.defaults(self.home).chain([template]).filter_map(of);
        if of(template).is_some() && layers.all(|container| text(container.get("image")).is_empty()) {
            self.invalid(path.field(field), "an image is required");
        }
    }

    fn string_lengths(&mut self, container: &Object, path: &Path) {
        let mut check = |written: &str, prefix: usize, path: &dyn Fn() -> Path| {
            let length = prefix + written.len() - tags(written).map(|tag| tag.range.len()).sum::<usize>();
            if length > MAX_STRING_LENGTH {
                self.invalid(
                    path(),
                    format!(
                        "this is {length} bytes, and Linux passes a program at most 128 KiB in one string"
                    ),
                )
                .help("put long text in a script's `source`, or in a file");
            }
        };
        for field in ["command", "args"] {
            for (index, argument) in items(container.get(field)) {
                check(text(Some(argument)), 0, &|| path.field(field).item(index, ""));
            }
        }
        for (index, variable) in items(container.get("env")) {
            let name = text(variable.get("name"));
            check(text(variable.get("value")), name.len() + 1, &|| {
                path.field("env").item(index, name).field("value")
            });
        }
    }

    fn mount_paths(&mut self, container: &Object, template: &Template, path: &Path) {
        let mounts = items(container.get("volumeMounts")).map(|(index, mount)| {
            let item = path.field("container").field("volumeMounts").item(index, text(mount.get("name")));
            (text(mount.get("mountPath")), item.field("mountPath"))
        });
        let artifacts = template.inputs.artifacts.iter().enumerate().map(|(index, input)| {
            let item = path.field("inputs").field("artifacts").item(index, &input.name);
            (input.path.as_str(), item.field("path"))
        });
        self.distinct_paths(mounts.chain(artifacts));
    }

    fn distinct_paths<'t>(&mut self, mounts: impl Iterator<Item = (&'t str, Path)>) {
        let mut taken = HashSet::new();
        for (mounted, path) in mounts.filter(|(mounted, _)| !mounted.is_empty() && !taken.insert(*mounted)) {
            self.invalid(path, format!("something else is already mounted at {}", Quoted(mounted)));
        }
    }

    fn mounted_volumes(&mut self, template: &Template, path: &Path) {
        let spec = self.subject.spec;
        let layers = self.library.defaults(self.home).chain([template]);
        let volumes =
            layers.flat_map(|layer| &layer.volumes).chain(&spec.volumes).map(|volume| volume.get("name"));
        let claims = spec.volume_claim_templates.iter().map(|claim| claim.get("metadata")?.get("name"));
        let names: HashSet<_> = volumes.chain(claims).map(text).collect();
        if names.iter().any(|name| has_tag(name)) {
            return;
        }
        for (_, container, path) in containers_of(template, path) {
            for (index, mount) in items(container.get("volumeMounts")) {
                let name = text(mount.get("name"));
                if !names.contains(name) && !has_tag(name) {
                    let path = path.field("volumeMounts").item(index, name).field("name");
                    let others = names.iter().take(self.patience());
                    self.doubtful(path, format!("there is no volume named {}", Quoted(name)))
                        .suggest(name, others);
                }
            }
        }
    }

    fn container_set(&mut self, set: &ContainerSet, template: &Template, path: &Path) {
        self.distinct_paths(set.volume_mounts.iter().enumerate().map(|(index, mount)| {
            let item = path.field("volumeMounts").item(index, text(mount.get("name")));
            (text(mount.get("mountPath")), item.field("mountPath"))
        }));
        let path = path.field("containers");
        let names: Vec<_> = set.containers.iter().map(|container| text(container.get("name"))).collect();
        self.names(&path, NameKind::Node, names.iter().copied());
        let has_files = !(template.inputs.artifacts.is_empty()
            && template.outputs.artifacts.is_empty()
            && template.outputs.parameters.is_empty());
        if names.is_empty() {
            self.invalid(path.clone(), "a container set needs at least one container");
        } else if has_files && !names.contains(&"main") {
            self.invalid(path.clone(), "outputs and input artifacts need a container named `main`");
        }

        let places: HashMap<_, _> = names.iter().enumerate().map(|(index, &name)| (name, index)).collect();
        let mut graph = Graph::new(names.len());
        for (place, container) in set.containers.iter().enumerate() {
            for (index, dependency) in items(container.get("dependencies")) {
                let name = text(Some(dependency));
                match places.get(name) {
                    Some(&dependency) => graph.depend(place, dependency),
                    None if has_tag(name) => {}
                    None => {
                        let path = path.item(place, names[place]).field("dependencies").item(index, "");
                        let others = names.iter().take(self.patience());
                        self.invalid(path, format!("there is no container named {}", Quoted(name)))
                            .suggest(name, others);
                    }
                }
            }
        }
        for cycle in graph.sort().cycles {
            self.cycle(&cycle, &names, path.item(cycle[0], names[cycle[0]]).field("dependencies"));
        }
    }
}

/// Every container of a template, with the field that holds it and its path.
fn containers_of<'t>(template: &'t Template, path: &Path) -> Vec<(&'static str, &'t Object, Path)> {
    let mut found = Vec::new();
    for (field, container) in [("container", &template.container), ("script", &template.script)] {
        found.extend(container.as_ref().map(|container| (field, container, path.field(field))));
    }
    let set = template.container_set.as_ref().map_or(&[][..], |set| &set.containers);
    for (field, list, owner) in [
        ("containers", set, &path.field("containerSet")),
        ("initContainers", &template.init_containers, path),
        ("sidecars", &template.sidecars, path),
    ] {
        let paths = list
            .iter()
            .enumerate()
            .map(|(index, it)| (field, it, owner.field(field).item(index, text(it.get("name")))));
        found.extend(paths);
    }
    found
}
