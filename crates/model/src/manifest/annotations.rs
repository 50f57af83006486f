//! The `podreeve.dev/` annotations by which a template has the executor watch its step.

use jiff::SignedDuration;

use super::{Template, TemplateKind, parse_duration, quantity_millis};

pub const STALL_TIMEOUT: &str = "podreeve.dev/stall-timeout";
pub const MEMORY_CEILING: &str = "podreeve.dev/memory-ceiling";
pub const CHECKPOINT: &str = "podreeve.dev/checkpoint";
pub const CHECKPOINT_INTERVAL: &str = "podreeve.dev/checkpoint-interval";
pub const VERBOSE: &str = "podreeve.dev/verbose";

/// What a template's annotations ask for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepAnnotations {
    pub stall_timeout: Option<SignedDuration>,
    /// In bytes.
    pub memory_ceiling: Option<u64>,
    /// An absolute path.
    pub checkpoint: Option<String>,
    pub checkpoint_interval: Option<SignedDuration>,
    pub verbose: bool,
}

impl StepAnnotations {
    pub const KEYS: [&str; 5] = [STALL_TIMEOUT, MEMORY_CEILING, CHECKPOINT, CHECKPOINT_INTERVAL, VERBOSE];

    /// Reads a template whose tags are replaced. `templateDefaults` reach every kind of template, so an annotation
    /// that does not apply to this kind is passed over.
    pub fn of(template: &Template) -> Result<Self, String> {
        let mut annotations = Self::default();
        for key in Self::KEYS.into_iter().filter(|key| template.takes(key)) {
            if let Some(value) = template.annotation(key) {
                annotations.set(key, value).map_err(|reason| format!("{key}: {reason}"))?;
            }
        }
        Ok(annotations)
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        match (key, value.trim()) {
            (STALL_TIMEOUT, text) => self.stall_timeout = Some(at_least_a_second(text)?),
            (CHECKPOINT_INTERVAL, text) => self.checkpoint_interval = Some(at_least_a_second(text)?),
            (MEMORY_CEILING, text) => {
                let bytes = memory_bytes(text).filter(|bytes| *bytes >= 1 << 20);
                self.memory_ceiling =
                    Some(bytes.ok_or(format!("{text:?} is not an amount of memory, such as 8Gi"))?);
            }
            (CHECKPOINT, path) => self.checkpoint = Some(folder(path)?),
            (VERBOSE, text) => {
                self.verbose = text.parse().or(Err(format!("{text:?} is not true or false")))?
            }
            _ => {}
        }
        Ok(())
    }
}

impl Template {
    /// Whether one of [`StepAnnotations::KEYS`] applies to a template of this kind.
    pub fn takes(&self, key: &str) -> bool {
        match self.kind() {
            Some(TemplateKind::Container | TemplateKind::Script) => true,
            Some(TemplateKind::ContainerSet) => key != CHECKPOINT && key != CHECKPOINT_INTERVAL,
            Some(TemplateKind::Resource | TemplateKind::Http) => key == VERBOSE,
            _ => false,
        }
    }

    pub fn has_checkpoint(&self) -> bool {
        self.annotation(CHECKPOINT).is_some() && self.takes(CHECKPOINT)
    }
}

/// Reads a Kubernetes quantity.
pub fn memory_bytes(quantity: &str) -> Option<u64> {
    quantity_millis(quantity)?.div_ceil(1000).try_into().ok()
}

/// Writes a Kubernetes quantity, in the largest binary unit that keeps it exact.
pub fn memory_quantity(bytes: u64) -> String {
    let units = [("Gi", 1 << 30), ("Mi", 1 << 20), ("Ki", 1 << 10)];
    let (unit, size) =
        units.into_iter().find(|(_, size)| bytes > 0 && bytes.is_multiple_of(*size)).unwrap_or(("", 1));
    format!("{}{unit}", bytes / size)
}

fn at_least_a_second(text: &str) -> Result<SignedDuration, String> {
    Some(parse_duration(text)?).filter(|it| it.as_secs() > 0).ok_or(format!("{text:?} is less than a second"))
}

fn folder(path: &str) -> Result<String, String> {
    let names: Vec<_> = path.split('/').filter(|name| !["", "."].contains(name)).collect();
    match names[..] {
        _ if !path.starts_with('/') => Err(format!("{path:?} is not an absolute path")),
        _ if names.is_empty() || names.contains(&"..") => {
            Err(format!("{path:?} must name a folder, with no `..`"))
        }
        ["var", "run", own, ..] if own.starts_with("podreeve") => Err(format!("{path:?} is Podreeve's own")),
        _ => Ok(format!("/{}", names.join("/"))),
    }
}
