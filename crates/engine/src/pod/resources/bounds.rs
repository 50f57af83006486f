//! What a namespace's LimitRanges and ResourceQuotas allow of one resource. Amounts are in thousandths.

use podreeve_model::json::items;
use podreeve_model::manifest::quantity_millis;
use serde_json::Value;

/// One container's request and limit, or the sum of several.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amounts {
    pub request: Option<u128>,
    pub limit: Option<u128>,
}

#[derive(Clone, Debug, Default)]
pub struct Bounds {
    pub min: u128,
    pub max: Option<u128>,
    /// `maxLimitRequestRatio`.
    pub ratio: Option<u128>,
    pub defaults: Amounts,
    pub pod_min: u128,
    /// The most that one pod could ever have, were it alone in the namespace.
    pub pod_max: Amounts,
}

pub fn millis(quantity: &Value) -> Option<u128> {
    quantity_millis(&quantity.as_str().map_or_else(|| quantity.to_string(), str::to_owned))
}

/// The smaller, where `None` is no bound.
pub fn tighter(first: Option<u128>, second: Option<u128>) -> Option<u128> {
    first.into_iter().chain(second).min()
}

impl Amounts {
    /// As written in a container or a pod's spec.
    pub fn stated(owner: &Value, resource: &str) -> Self {
        let amount = |side: &str| millis(&owner["resources"][side][resource]);
        Self { request: amount("requests").or(amount("limits")), limit: amount("limits") }
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u128::saturating_add)
    }

    /// A missing request is none, and a missing limit is endless.
    pub fn combine(self, other: Self, by: fn(u128, u128) -> u128) -> Self {
        Self {
            request: self
                .request
                .or(other.request)
                .map(|_| by(self.request.unwrap_or(0), other.request.unwrap_or(0))),
            limit: self.limit.zip(other.limit).map(|(own, other)| by(own, other)),
        }
    }

    pub fn is_within(self, most: Self) -> bool {
        let within =
            |own: Option<u128>, most: Option<u128>| own.zip(most).is_none_or(|(own, most)| own <= most);
        within(self.request, most.request) && within(self.limit, most.limit)
    }
}

impl Bounds {
    pub fn of(resource: &str, pod: &Value, limit_ranges: &Value, quotas: &Value) -> Self {
        let mut bounds = Self::default();
        for range in items(limit_ranges).flat_map(|range| items(&range["spec"]["limits"])) {
            let amount = |field: &str| millis(&range[field][resource]);
            match range["type"].as_str() {
                Some("Container") => {
                    bounds.min = bounds.min.max(amount("min").unwrap_or(0));
                    bounds.max = tighter(bounds.max, amount("max"));
                    bounds.defaults.request = bounds.defaults.request.or(amount("defaultRequest"));
                    bounds.defaults.limit = bounds.defaults.limit.or(amount("default"));
                }
                Some("Pod") => {
                    bounds.pod_min = bounds.pod_min.max(amount("min").unwrap_or(0));
                    bounds.pod_max.limit = tighter(bounds.pod_max.limit, amount("max"));
                }
                _ => continue,
            }
            // A pod keeps a ratio that each of its containers keeps.
            bounds.ratio = tighter(bounds.ratio, amount("maxLimitRequestRatio").map(|ratio| ratio.max(1000)));
        }
        for quota in items(quotas).map(|quota| &quota["spec"]).filter(|quota| covers(quota, pod)) {
            let hard = |prefix: &str| millis(&quota["hard"][format!("{prefix}{resource}")]);
            bounds.pod_max.request = tighter(bounds.pod_max.request, tighter(hard(""), hard("requests.")));
            bounds.pod_max.limit = tighter(bounds.pod_max.limit, hard("limits."));
        }
        bounds
    }

    /// What a container has once it has been admitted.
    pub fn admitted(&self, container: &Value, resource: &str) -> Amounts {
        let Amounts { request, limit } = Amounts::stated(container, resource);
        Amounts { request: request.or(self.defaults.request), limit: limit.or(self.defaults.limit) }
    }

    /// The nearest amounts that the LimitRanges allow a container.
    pub fn clamp(&self, wanted: Amounts) -> Amounts {
        let limit = wanted.limit.map(|limit| limit.min(self.max.unwrap_or(limit)).max(self.min));
        let by_ratio =
            limit.zip(self.ratio).map_or(0, |(limit, ratio)| limit.saturating_mul(1000).div_ceil(ratio));
        // The API server divides in floating point, so a ratio such as 1.1 is given some room.
        let by_ratio =
            by_ratio + u128::from(by_ratio > 0 && self.ratio.is_some_and(|ratio| ratio % 500 != 0));
        let request = wanted.request.map(|request| request.max(self.min).max(by_ratio));
        Amounts { request: request.and(tighter(request, limit)), limit }
    }
}

/// Whether a quota counts this pod, which states resources and so is not BestEffort.
fn covers(quota: &Value, pod: &Value) -> bool {
    let class = &pod["priorityClassName"];
    let holds = |scope: &Value, term: &Value| match (scope.as_str(), term["operator"].as_str()) {
        (Some("NotBestEffort"), _) => true,
        (Some("Terminating"), _) => !pod["activeDeadlineSeconds"].is_null(),
        (Some("NotTerminating"), _) => pod["activeDeadlineSeconds"].is_null(),
        (Some("PriorityClass"), Some("In")) => items(&term["values"]).any(|value| value == class),
        (Some("PriorityClass"), Some("NotIn")) => items(&term["values"]).all(|value| value != class),
        (Some("PriorityClass"), Some("DoesNotExist")) => class.is_null(),
        (Some("PriorityClass"), _) => !class.is_null(),
        _ => false,
    };
    items(&quota["scopes"]).all(|scope| holds(scope, &Value::Null))
        && items(&quota["scopeSelector"]["matchExpressions"]).all(|term| holds(&term["scopeName"], term))
}
