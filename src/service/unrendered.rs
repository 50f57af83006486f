//! Recognises the files that are not manifests until Helm or kustomize has rendered them.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use podreeve_model::manifest::{SourceFile, parse_text};
use podreeve_template::{TagBody, tags};
use serde::Serialize;
use serde_json::Value;

use super::manifest_files::read_file;

const CHART: &str = "Chart.yaml";
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The fields of a kustomization that list patches, each as a path or as an object with a `path`.
const PATCH_LISTS: [&str; 3] = ["patches", "patchesStrategicMerge", "patchesJson6902"];
/// The objects that Helm gives to a template.
const HELM_OBJECTS: [&str; 5] = [".Values", ".Release", ".Chart", ".Files", ".Capabilities"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tool {
    Helm,
    Kustomize,
}

/// A file that only `tool` can turn into a manifest.
#[derive(Debug, Serialize)]
pub struct Unrendered {
    pub file: String,
    pub tool: Tool,
    /// The folder to render, which has the `Chart.yaml` or the kustomization.
    pub folder: String,
}

/// The charts and kustomizations around a set of files. Every path in it is canonical.
pub(super) struct Owners {
    charts: BTreeSet<PathBuf>,
    /// Each patch, with the folder of a kustomization that lists it.
    patches: HashMap<PathBuf, PathBuf>,
}

impl Owners {
    /// Looks in every folder above the files, as far up as their Git repository.
    pub fn around<'p>(files: impl Iterator<Item = &'p Path>) -> Self {
        let mut folders = BTreeSet::new();
        for file in files {
            for folder in file.ancestors().skip(1) {
                if !folders.insert(folder) || folder.join(".git").exists() {
                    break;
                }
            }
        }
        let charts = folders.iter().filter(|folder| folder.join(CHART).is_file());
        let patches = folders
            .iter()
            .flat_map(|&folder| patches_of(folder).into_iter().map(move |patch| (patch, folder.into())));
        Self { charts: charts.map(PathBuf::from).collect(), patches: patches.collect() }
    }

    /// `None` if no chart or kustomization renders the file at `path`.
    pub fn unrendered(&self, path: &Path, source: &SourceFile) -> Option<Unrendered> {
        let chart = path.ancestors().find(|folder| self.charts.contains(*folder));
        let (tool, folder) = match chart.filter(|chart| is_helm_template(chart, path, &source.text)) {
            Some(chart) => (Tool::Helm, chart),
            None => (Tool::Kustomize, self.patches.get(path)?.as_path()),
        };
        Some(Unrendered { file: source.name.clone(), tool, folder: from_working_folder(folder) })
    }
}

/// Helm renders each file in `templates`. A template can also render any other file of the chart with `tpl`.
fn is_helm_template(chart: &Path, path: &Path, text: &str) -> bool {
    let is_helm_action = |action: &str| {
        action.starts_with("- ")
            || action.starts_with("include ")
            || HELM_OBJECTS.iter().any(|object| action.contains(object))
    };
    path.starts_with(chart.join("templates"))
        || tags(text).any(|tag| matches!(tag.body, TagBody::Variable(action) if is_helm_action(action)))
}

/// The patch files that the folder's kustomization lists. One that cannot be read lists none.
fn patches_of(folder: &Path) -> Vec<PathBuf> {
    let file = KUSTOMIZATIONS.iter().map(|name| folder.join(name)).find(|file| file.is_file());
    let kustomization =
        file.and_then(|file| parse_text(&read_file(&file).ok()?.text).ok()).unwrap_or_default();
    let entries = PATCH_LISTS.iter().filter_map(|list| kustomization[list].as_array()).flatten();
    let paths = entries.filter_map(|entry: &Value| entry.as_str().or(entry["path"].as_str()));
    paths.filter_map(|path| fs::canonicalize(folder.join(path)).ok()).collect()
}

fn from_working_folder(folder: &Path) -> String {
    let working = fs::canonicalize(".").unwrap_or_default();
    Path::new(".").join(folder.strip_prefix(working).unwrap_or(folder)).to_string_lossy().into()
}
