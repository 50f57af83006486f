//! A `resource` template's `flags`: the part of kubectl's command line that Podreeve reads.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flags {
    /// A type such as `pods` or `jobs.batch`, and a name. With no name, a selector or `--all` chooses.
    pub targets: Vec<(String, Option<String>)>,
    pub namespace: Option<String>,
    pub selector: Option<String>,
    pub field_selector: Option<String>,
    pub all: bool,
    pub ignore_not_found: bool,
    /// As the API's `fieldValidation` has it.
    pub validation: Option<&'static str>,
    pub server_side: bool,
    pub force_conflicts: bool,
    pub field_manager: Option<String>,
    /// As the API's `propagationPolicy` has it.
    pub cascade: Option<&'static str>,
    pub grace_period: Option<i64>,
    pub no_wait: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum FlagError {
    #[error("the flag {0:?} is not supported")]
    Unknown(String),
    #[error("the flag {0} is not supported with the action {1:?}")]
    Misplaced(String, String),
    #[error("the flag {0} needs a value")]
    NoValue(String),
    #[error("the flag {0} cannot be {1:?}")]
    Value(String, String),
    #[error("{0:?} names no object: write TYPE NAME or TYPE/NAME")]
    Target(String),
    #[error("objects can be chosen by name or by selector, not both")]
    NameAndSelector,
}

impl Flags {
    pub fn parse(action: &str, words: &[String]) -> Result<Self, FlagError> {
        let (mut flags, mut names) = (Self::default(), Vec::new());
        let mut words = words.iter().map(String::as_str);
        while let Some(word) = words.next() {
            if !word.starts_with('-') {
                names.push(word);
                continue;
            }
            let (flag, attached) = split(word);
            let actions = flags.set(flag, attached, &mut words)?;
            if !actions.is_empty() && !actions.contains(&action) {
                return Err(FlagError::Misplaced(flag.into(), action.into()));
            }
        }
        flags.targets = targets(&names)?;
        if flags.selects() && flags.targets.iter().any(|(_, name)| name.is_some()) {
            return Err(FlagError::NameAndSelector);
        }
        // Only `get` takes a bare type to mean every object of it.
        match flags.targets.first() {
            Some((kind, name)) if !["get", "delete", "patch"].contains(&action) => Err(FlagError::Misplaced(
                name.as_ref().map_or_else(|| kind.clone(), |name| format!("{kind}/{name}")),
                action.into(),
            )),
            Some((kind, None)) if action != "get" && !flags.selects() => Err(FlagError::Target(kind.clone())),
            _ => Ok(flags),
        }
    }

    /// Whether objects are chosen other than by name.
    pub fn selects(&self) -> bool {
        self.all || self.selector.is_some() || self.field_selector.is_some()
    }

    /// Returns the actions that take the flag, or none if all do.
    fn set<'a>(
        &mut self,
        flag: &str,
        attached: Option<&'a str>,
        rest: &mut impl Iterator<Item = &'a str>,
    ) -> Result<&'static [&'static str], FlagError> {
        const CHOOSING: &[&str] = &["get", "delete"];
        const WRITING: &[&str] = &["create", "apply", "replace", "patch"];
        const APPLY: &[&str] = &["apply"];
        const DELETE: &[&str] = &["delete"];
        fn store<T>(field: &mut T, value: T, actions: &'static [&'static str]) -> &'static [&'static str] {
            *field = value;
            actions
        }

        let bad = |value: &str| FlagError::Value(flag.into(), value.into());
        // An empty selector, as an empty parameter gives, would choose everything.
        let mut text = || {
            let value = attached.or_else(|| rest.next()).filter(|value| !value.trim().is_empty());
            value.map(str::to_owned).ok_or_else(|| FlagError::NoValue(flag.into()))
        };
        let switch = || attached.map_or(Ok(true), |value| value.parse::<bool>().map_err(|_| bad(value)));
        Ok(match flag {
            "-n" | "--namespace" => store(&mut self.namespace, Some(text()?), &[]),
            "-l" | "--selector" => store(&mut self.selector, Some(text()?), CHOOSING),
            "--field-selector" => store(&mut self.field_selector, Some(text()?), CHOOSING),
            "--ignore-not-found" => store(&mut self.ignore_not_found, switch()?, CHOOSING),
            "--field-manager" => store(&mut self.field_manager, Some(text()?), WRITING),
            "--validate" => {
                let validation = match attached.unwrap_or("true") {
                    "true" | "strict" => "Strict",
                    "warn" => "Warn",
                    "false" | "ignore" => "Ignore",
                    other => return Err(bad(other)),
                };
                store(&mut self.validation, Some(validation), WRITING)
            }
            "--server-side" => store(&mut self.server_side, switch()?, APPLY),
            "--force-conflicts" => store(&mut self.force_conflicts, switch()?, APPLY),
            "--all" => store(&mut self.all, switch()?, DELETE),
            "--wait" => store(&mut self.no_wait, !switch()?, DELETE),
            "--grace-period" => {
                let seconds = text()?;
                store(&mut self.grace_period, Some(seconds.parse().map_err(|_| bad(&seconds))?), DELETE)
            }
            "--cascade" => {
                let policy = match attached.unwrap_or("background") {
                    "background" | "true" => "Background",
                    "foreground" => "Foreground",
                    "orphan" | "false" => "Orphan",
                    other => return Err(bad(other)),
                };
                store(&mut self.cascade, Some(policy), DELETE)
            }
            _ => return Err(FlagError::Unknown(flag.into())),
        })
    }
}

/// `--flag=value`, `-f=value` or `-fvalue`.
fn split(word: &str) -> (&str, Option<&str>) {
    if word.starts_with("--") {
        return word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
    }
    match word.split_at_checked(2) {
        Some((flag, value)) if !value.is_empty() => {
            (flag, Some(value.strip_prefix('=').unwrap_or(value).trim()))
        }
        _ => (word, None),
    }
}

fn targets(words: &[&str]) -> Result<Vec<(String, Option<String>)>, FlagError> {
    let named = |kind: &str, name: &str| match kind.is_empty() || name.is_empty() || name.contains('/') {
        true => Err(FlagError::Target(format!("{kind}/{name}"))),
        false => Ok((kind.to_owned(), Some(name.to_owned()))),
    };
    match words {
        [] => Ok(Vec::new()),
        [first, ..] if first.contains('/') => {
            let halves = words.iter().map(|word| word.split_once('/').unwrap_or((word, "")));
            halves.map(|(kind, name)| named(kind, name)).collect()
        }
        [kinds] => Ok(kinds.split(',').map(|kind| (kind.to_owned(), None)).collect()),
        [kinds, names @ ..] => {
            kinds.split(',').flat_map(|kind| names.iter().map(move |name| named(kind, name))).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(action: &str, line: &str) -> Result<Flags, FlagError> {
        Flags::parse(action, &line.split(' ').map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn a_value_may_be_attached_or_apart() {
        for line in ["pod -l a=b", "pod -la=b", "pod -l=a=b", "--selector a=b pod", "pod --selector=a=b"] {
            let flags = parse("delete", line).unwrap();
            assert_eq!(flags.selector.as_deref(), Some("a=b"), "{line}");
            assert_eq!(flags.targets, [("pod".into(), None)], "{line}");
        }
    }

    #[test]
    fn objects_are_named_in_either_of_kubectls_ways() {
        let expected = [("job".to_owned(), Some("a".to_owned())), ("job".into(), Some("b".into()))];
        assert_eq!(parse("get", "job a b").unwrap().targets, expected);
        assert_eq!(parse("get", "job/a job/b").unwrap().targets, expected);
    }

    #[test]
    fn nothing_is_deleted_wholesale_by_accident() {
        assert_eq!(parse("delete", "pod"), Err(FlagError::Target("pod".into())));
        assert_eq!(parse("delete", "pod "), Err(FlagError::Target("pod/".into())));
        assert_eq!(parse("delete", "pod --selector="), Err(FlagError::NoValue("--selector".into())));
        assert_eq!(parse("delete", "pod a --all"), Err(FlagError::NameAndSelector));
    }

    #[test]
    fn other_flags_are_refused_by_name() {
        assert_eq!(parse("apply", "--dry-run=client"), Err(FlagError::Unknown("--dry-run".into())));
        assert_eq!(parse("create", "--all"), Err(FlagError::Misplaced("--all".into(), "create".into())));
        assert_eq!(parse("get", "-é"), Err(FlagError::Unknown("-é".into())));
    }
}
