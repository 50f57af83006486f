//! Building and parsing node names, which have Argo's form: the holder's name and then one suffix.
//!
//! | Suffix | Node |
//! |---|---|
//! | `[2]` | A step group |
//! | `.build` | A step, a DAG task, or a container of a `containerSet` |
//! | `(3:linux)` | An item of a loop, or a replica |
//! | `(1)` | An attempt under a `retryStrategy` |
//! | `.onExit` | An exit handler |
//! | `.hooks.notify` | A lifecycle hook |
//!
//! An item's label is the user's data. It may be long and may hold dots and brackets, but never parentheses.

/// The characters that a suffix can start with.
const SEPARATORS: [char; 3] = ['.', '[', '('];
const EXIT_HANDLER: &str = "onExit";
/// Each of 100 nested templates adds at most a group, a step, an item, a hook and an attempt.
const MAX_OUTER_NAMES: usize = 512;

pub fn step_group(steps: &str, index: usize) -> String {
    format!("{steps}[{index}]")
}

/// A step in a step group, a task in a DAG, or a container in a pod.
pub fn child(holder: &str, name: &str) -> String {
    format!("{holder}.{name}")
}

/// An item of the loop `step`. Parentheses are dropped from the label, so that the name can be parsed.
pub fn item(step: &str, index: usize, label: &str) -> String {
    format!("{step}({index}:{})", label.replace(['(', ')'], ""))
}

pub fn attempt(retry: &str, number: usize) -> String {
    format!("{retry}({number})")
}

/// The exit handler of a step or, given the workflow's name, of the workflow.
pub fn exit_handler(owner: &str) -> String {
    child(owner, EXIT_HANDLER)
}

/// A lifecycle hook of a step or, given the workflow's name, of the workflow.
pub fn hook(owner: &str, key: &str) -> String {
    format!("{owner}.hooks.{key}")
}

/// The name that the same node has in a workflow called `new`.
pub fn in_workflow(name: &str, old: &str, new: &str) -> String {
    name.strip_prefix(old).map_or_else(|| name.to_owned(), |suffixes| format!("{new}{suffixes}"))
}

/// Whether the node called `name` is the one called `outer`, or is inside it.
pub fn is_within(name: &str, outer: &str) -> bool {
    name.strip_prefix(outer).is_some_and(|suffixes| suffixes.is_empty() || suffixes.starts_with(SEPARATORS))
}

/// Whether `name` is an item or an attempt of `step`, or is inside one. Both may be display names.
pub fn is_item_or_attempt_of(name: &str, step: &str) -> bool {
    name.strip_prefix(step).is_some_and(|suffixes| suffixes.starts_with('('))
}

/// A display name without its item and its attempt.
pub fn without_item_or_attempt(display_name: &str) -> &str {
    display_name.split_once('(').map_or(display_name, |(step, _)| step)
}

/// Which item of the loop `step` the node called `name` is, or is inside.
pub fn item_index(name: &str, step: &str) -> Option<usize> {
    name.strip_prefix(step)?.strip_prefix('(')?.split_once(':')?.0.parse().ok()
}

/// The name of the loop whose item is called `name`, or whose item has an exit handler of that name.
pub fn loop_of(name: &str) -> Option<&str> {
    let owner = name.strip_suffix(EXIT_HANDLER).and_then(|owner| owner.strip_suffix('.')).unwrap_or(name);
    let (step, item) = owner.strip_suffix(')')?.rsplit_once('(')?;
    item.contains(':').then_some(step)
}

/// The inverse of [`attempt`]: the name of the Retry node, and the attempt's number.
pub fn split_attempt(name: &str) -> Option<(&str, usize)> {
    let (retry, number) = name.strip_suffix(')')?.rsplit_once('(')?;
    Some((retry, number.parse().ok()?))
}

/// The inverse of [`child`].
pub fn child_name<'n>(name: &'n str, holder: &str) -> Option<&'n str> {
    name.strip_prefix(holder)?.strip_prefix('.')
}

/// The part of `name` after its boundary's name and its step group: `build(1)` for `w[2].build(1)`.
pub fn display_name<'n>(name: &'n str, boundary: &str) -> &'n str {
    let Some(suffixes) = name.strip_prefix(boundary) else { return name };
    suffixes.split_once('.').map_or(suffixes, |(_group, own)| own)
}

/// Which of its boundary's steps or tasks a node belongs to: `build` for `w[2].build(1)`.
/// A step group belongs to none.
pub fn step_name<'n>(name: &'n str, boundary: &str) -> Option<&'n str> {
    let (_group, own) = name.strip_prefix(boundary)?.split_once('.')?;
    own.split(['.', '(']).next()
}

pub(super) fn is_exit_handler_of(name: &str, owner: &str) -> bool {
    child_name(name, owner) == Some(EXIT_HANDLER)
}

pub(super) fn is_in_exit_handler(name: &str) -> bool {
    name.split(SEPARATORS).skip(1).any(|part| part == EXIT_HANDLER)
}

/// The names that the holders of `name` may have, innermost first. Not each of them is a node's: a loop
/// among steps has no node, and neither has the `.hooks` in a hook's name.
pub(super) fn outer_names(name: &str) -> impl Iterator<Item = &str> {
    let last_suffix = |name: &str| if name.ends_with(')') { name.rfind('(') } else { name.rfind(SEPARATORS) };
    std::iter::successors(Some(name), move |name| Some(&name[..last_suffix(name)?]))
        .skip(1)
        .take(MAX_OUTER_NAMES)
}
