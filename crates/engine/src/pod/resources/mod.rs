//! The requests and limits of Podreeve's own containers, which must pass wherever the step's would.
//!
//! A pod is built with sizes that follow from its step alone. [`fit`] then adapts them to the namespace.

mod bounds;
#[cfg(test)]
mod tests;

use podreeve_model::json::items;
use serde_json::{Value, json};

use self::bounds::{Amounts, Bounds, tighter};
use super::containers::name_of;
use super::{HELPER, INIT, MAIN, PROGRAM_PATH};

const MI: u128 = 1000 << 20;

/// What our containers want of one resource, in thousandths.
struct Needs {
    name: &'static str,
    /// The request and the limit for an `http` or `resource` template, or for deleting artifacts.
    task: (u128, u128),
    /// The same for the helper.
    helper: (u128, u128),
    /// The helper's limit where its request has to be as much, or nearly.
    reserved: u128,
    /// The least limit under which a transfer works.
    least: u128,
}

const CPU: Needs = Needs { name: "cpu", task: (50, 500), helper: (10, 1000), reserved: 500, least: 50 };
const MEMORY: Needs = Needs {
    name: "memory",
    task: (64 * MI, 256 * MI),
    helper: (64 * MI, 256 * MI),
    reserved: 128 * MI,
    least: 64 * MI,
};
/// A node that does not measure its disk takes no pod that requests any.
const STORAGE: Needs = Needs {
    name: "ephemeral-storage",
    task: (0, 256 * MI),
    helper: (0, 16 * MI),
    reserved: 16 * MI,
    least: MI,
};
const RESOURCES: [Needs; 3] = [CPU, MEMORY, STORAGE];

/// The bounds on each of [`RESOURCES`]. The default has none.
#[derive(Default)]
pub(super) struct Namespace([Bounds; 3]);

/// Whether a pod's spec has a container that [`fit`] may change.
pub fn needs_fitting(pod: &Value) -> bool {
    items(&pod["initContainers"]).chain(items(&pod["containers"])).any(runs_our_program)
}

/// Adapts our containers in a pod's spec to these lists of objects. One whose resources the user has set is left.
pub fn fit(pod: &mut Value, limit_ranges: &Value, quotas: &Value) {
    let unknown = Namespace::default();
    let namespace = Namespace(RESOURCES.map(|needs| Bounds::of(needs.name, pod, limit_ranges, quotas)));
    let find = |list: &str, name: &str, resources: Value| {
        items(&pod[list]).position(|it| name_of(it) == name && it["resources"] == resources)
    };
    let task = find("containers", MAIN, unknown.task()).filter(|at| runs_our_program(&pod["containers"][at]));
    let init = find("initContainers", INIT, unknown.fetcher(pod))
        .filter(|at| task.is_some() || runs_our_program(&pod["initContainers"][at]));
    let helper = find("containers", HELPER, unknown.helper(pod));
    if let Some(at) = task {
        pod["containers"][at]["resources"] = namespace.task();
    }
    if let Some(at) = init {
        pod["initContainers"][at]["resources"] = namespace.fetcher(pod);
    }
    if let Some(at) = helper {
        if let Some(shared) = namespace.shared(pod) {
            pod["resources"] = shared;
        }
        pod["containers"][at]["resources"] = namespace.helper(pod);
    }
}

impl Namespace {
    /// For a container of ours that is the step itself.
    pub fn task(&self) -> Value {
        self.each(|needs, bounds| {
            let bounds = Bounds { min: bounds.min.max(bounds.pod_min), ..bounds.clone() };
            let wanted = Amounts { request: Some(needs.task.0), limit: Some(needs.task.1) };
            // A limit of nothing would mean none, and slip past the quota.
            let room =
                Amounts { limit: bounds.pod_max.limit.map(|most| most.max(needs.least)), ..bounds.pod_max };
            shrink(bounds.clamp(wanted), room, &bounds)
        })
    }

    /// The fetching container ends before the step starts, so it can have the step's resources at no cost to the pod.
    pub fn fetcher(&self, pod: &Value) -> Value {
        self.each(|needs, bounds| {
            let step = bounds.admitted(step(pod), needs.name);
            if needs.name != MEMORY.name || step.limit.is_none_or(|limit| limit >= needs.least) {
                return step;
            }
            let limit = tighter(Some(needs.least), Amounts::stated(pod, needs.name).limit);
            let request = if step.request == step.limit { limit } else { step.request };
            let raised = bounds.clamp(Amounts { request, limit });
            if raised.is_within(bounds.pod_max) && pod["resources"].is_null() { raised } else { step }
        })
    }

    /// The helper runs beside the step, so its resources are added to the pod's, unless the pod has resources of its own.
    pub fn helper(&self, pod: &Value) -> Value {
        self.each(|needs, bounds| match Amounts::stated(pod, needs.name) {
            Amounts { request: None, .. } => beside(pod, needs, bounds).unwrap_or_else(|| {
                // No limit of its own: the sum of the others' still bounds the pod.
                let nothing = Amounts { request: Some(0), limit: Some(0) };
                let may_have_nothing =
                    needs.name == STORAGE.name && bounds.min == 0 && bounds.ratio.is_none();
                if may_have_nothing { nothing } else { wanted(pod, needs, bounds) }
            }),
            shared => within(shared, pod, needs, bounds),
        })
    }

    /// Resources for the pod as a whole, if a quota has room for the step and none for the helper beside it.
    /// The helper is idle until the step has ended, so they can share.
    fn shared(&self, pod: &Value) -> Option<Value> {
        let shareable = || RESOURCES.iter().zip(&self.0).filter(|(needs, _)| needs.name != STORAGE.name);
        let whole = |needs: &Needs, bounds: &Bounds| {
            let (running, starting) = totals(pod, needs.name, bounds);
            let helper = Amounts { limit: Some(0), ..within(running, pod, needs, bounds) };
            let whole = running.plus(helper).combine(starting, u128::max);
            Amounts { limit: whole.limit.and(whole.limit.max(whole.request)), ..whole }
        };
        let helps = pod["resources"].is_null()
            && shareable().any(|(needs, bounds)| beside(pod, needs, bounds).is_none())
            && shareable().all(|(needs, bounds)| whole(needs, bounds).is_within(bounds.pod_max));
        helps.then(|| {
            self.each(
                |needs, bounds| {
                    if needs.name == STORAGE.name { Amounts::default() } else { whole(needs, bounds) }
                },
            )
        })
    }

    fn each(&self, amounts: impl Fn(&Needs, &Bounds) -> Amounts) -> Value {
        let mut resources = json!({});
        for (needs, bounds) in RESOURCES.iter().zip(&self.0) {
            let Amounts { request, limit } = amounts(needs, bounds);
            for (side, amount) in [("requests", request), ("limits", limit)] {
                resources[side][needs.name] = match amount {
                    None => continue,
                    Some(millis) if needs.name == CPU.name => format!("{millis}m"),
                    Some(millis) if millis % MI == 0 => format!("{}Mi", millis / MI),
                    Some(millis) => millis.div_ceil(1000).to_string(),
                }
                .into();
            }
        }
        resources
    }
}

/// The helper has a request or a limit only where the step has one, and never a larger one. Equal amounts stay equal, which keeps the QoS class.
fn wanted(pod: &Value, needs: &Needs, bounds: &Bounds) -> Amounts {
    let step = bounds.admitted(step(pod), needs.name);
    let is_even = step.limit.is_some() && step.request == step.limit;
    let most = if is_even || bounds.ratio.is_some() { needs.reserved } else { needs.helper.1 };
    let least = if needs.name == MEMORY.name { needs.least } else { 0 };
    let limit = step.limit.map(|limit| limit.clamp(least, most));
    let request = if is_even { limit } else { step.request.map(|request| request.min(needs.helper.0)) };
    bounds.clamp(Amounts { request, limit })
}

/// The helper in the room that the other containers leave, if that is enough.
fn beside(pod: &Value, needs: &Needs, bounds: &Bounds) -> Option<Amounts> {
    let (wanted, (running, _)) = (wanted(pod, needs, bounds), totals(pod, needs.name, bounds));
    let left = |most: Option<u128>, used: Option<u128>| Some(most?.saturating_sub(used.unwrap_or(0)));
    let room = Amounts {
        request: left(bounds.pod_max.request, running.request),
        limit: left(bounds.pod_max.limit, running.limit),
    };
    let shrunk = shrink(wanted, room, bounds);
    (shrunk.is_within(room) && shrunk.limit >= wanted.limit.min(Some(needs.least))).then_some(shrunk)
}

/// The helper in a pod whose containers share `whole`.
fn within(whole: Amounts, pod: &Value, needs: &Needs, bounds: &Bounds) -> Amounts {
    let Amounts { request, limit } = wanted(pod, needs, bounds);
    bounds.clamp(Amounts { request: request.map(|_| 0), limit: limit.and(tighter(limit, whole.limit)) })
}

/// As near to `room` as the LimitRanges allow.
fn shrink(wanted: Amounts, room: Amounts, bounds: &Bounds) -> Amounts {
    let ratio = if wanted.request == wanted.limit { Some(1000) } else { bounds.ratio };
    let by_ratio = room.request.zip(ratio).map(|(request, ratio)| request.saturating_mul(ratio) / 1000);
    bounds.clamp(Amounts {
        request: wanted.request.and(tighter(wanted.request, room.request)),
        limit: wanted.limit.and(tighter(wanted.limit, tighter(room.limit, by_ratio))),
    })
}

/// The resources of all containers but the helper while the step runs, and the most that the init containers need.
fn totals(pod: &Value, resource: &str, bounds: &Bounds) -> (Amounts, Amounts) {
    let nothing = Amounts { request: None, limit: Some(0) };
    let (mut sidecars, mut starting) = (nothing, nothing);
    for init in items(&pod["initContainers"]) {
        let together = sidecars.plus(bounds.admitted(init, resource));
        starting = starting.combine(together, u128::max);
        if init["restartPolicy"] == "Always" {
            sidecars = together;
        }
    }
    let others = items(&pod["containers"]).filter(|container| name_of(container) != HELPER);
    (others.map(|container| bounds.admitted(container, resource)).fold(sidecars, Amounts::plus), starting)
}

fn step(pod: &Value) -> &Value {
    items(&pod["containers"]).find(|container| name_of(container) == MAIN).unwrap_or(&pod["containers"][0])
}

fn runs_our_program(container: &Value) -> bool {
    items(&container["command"]).any(|word| word == PROGRAM_PATH)
}
