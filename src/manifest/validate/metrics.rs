//! The rules for a template's custom metrics.

use serde_json::Value;

use super::{Validator, has_tag, items, text};
use crate::manifest::Path;
use crate::manifest::problem::Quoted;

impl Validator<'_> {
    pub(super) fn metrics(&mut self, metrics: Option<&Value>, path: &Path) {
        for (index, metric) in items(metrics.and_then(|metrics| metrics.get("prometheus"))) {
            let name = text(metric.get("name"));
            let path = path.field("prometheus").item(index, name);
            self.prometheus_name(name, path.field("name"));
            for (index, label) in items(metric.get("labels")) {
                self.prometheus_name(
                    text(label.get("key")),
                    path.field("labels").item(index, "").field("key"),
                );
            }
            if text(metric.get("help")).is_empty() {
                self.invalid(path.clone(), "a metric needs `help`");
            }
            for kind in ["counter", "gauge", "histogram"] {
                if metric[kind].is_object() && metric[kind]["value"].is_null() {
                    self.invalid(path.field(kind), format!("a {kind} needs `value`"));
                }
            }
            let gauge = &metric["gauge"];
            if gauge["realtime"] == true && text(gauge.get("value")).contains("resourcesDuration.") {
                self.invalid(path.field("gauge"), "`resourcesDuration` is not known in real time");
            }
        }
    }

    fn prometheus_name(&mut self, name: &str, path: Path) {
        let is_valid = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_');
        if !is_valid && !has_tag(name) {
            self.invalid(path, format!("{} is not a valid name", Quoted(name)))
                .help("use letters, digits and `_`, and do not start with a digit");
        }
    }
}
