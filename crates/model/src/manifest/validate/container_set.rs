//! The rules for a `containerSet`: its containers' names, mounts and dependencies.

use std::collections::HashMap;

use super::collector::Problems;
use super::graph::DependencyGraph;
use super::names::NameKind;
use super::{graph, has_tag, items, names, text, volumes};
use crate::manifest::problem::Quoted;
use crate::manifest::{ContainerSet, Path, Template};

pub(super) fn check(problems: &mut Problems, set: &ContainerSet, template: &Template, path: &Path) {
    volumes::check_distinct_paths(
        problems,
        set.volume_mounts.iter().enumerate().map(|(index, mount)| {
            let item = path.field("volumeMounts").item(index, text(mount.get("name")));
            (text(mount.get("mountPath")), item.field("mountPath"))
        }),
    );
    let path = path.field("containers");
    let names: Vec<_> = set.containers.iter().map(|container| text(container.get("name"))).collect();
    names::check_list(problems, &path, NameKind::Node, names.iter().copied());
    let has_files = !(template.inputs.artifacts.is_empty()
        && template.outputs.artifacts.is_empty()
        && template.outputs.parameters.is_empty());
    if names.is_empty() {
        problems.invalid(path.clone(), "a container set needs at least one container");
    } else if has_files && !names.contains(&"main") {
        problems.invalid(path.clone(), "outputs and input artifacts need a container named `main`");
    }

    let positions: HashMap<_, _> = names.iter().enumerate().map(|(index, &name)| (name, index)).collect();
    let mut graph = DependencyGraph::new(names.len());
    for (position, container) in set.containers.iter().enumerate() {
        for (index, dependency) in items(container.get("dependencies")) {
            let name = text(Some(dependency));
            match positions.get(name) {
                Some(&dependency) => graph.add_edge(position, dependency),
                None if has_tag(name) => {}
                None => {
                    let path = path.item(position, names[position]).field("dependencies").item(index, "");
                    let others = names.iter().take(problems.suggestion_limit());
                    problems
                        .invalid(path, format!("there is no container named {}", Quoted(name)))
                        .suggest(name, others);
                }
            }
        }
    }
    for cycle in graph.sort().cycles {
        graph::report_cycle(
            problems,
            &cycle,
            &names,
            path.item(cycle[0], names[cycle[0]]).field("dependencies"),
        );
    }
}
