//! The resources that a pod reserves until it has ended.

use std::collections::BTreeMap;

use podreeve_model::manifest::quantity_millis;
use podreeve_model::text::bytes;
use serde_json::Value;

/// Thousandths of each resource, as the scheduler and quotas count them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reserved {
    amounts: BTreeMap<String, u128>,
    volume_claims: Vec<String>,
}

impl Reserved {
    /// A container that has ended gives nothing back: its requests count until the whole pod has.
    pub fn of(spec: &Value) -> Self {
        let list = |field: &str| spec[field].as_array().into_iter().flatten();
        let requests = |owner: &Value| Self::read(&owner["resources"]["requests"]);
        let (mut sidecars, mut starting) = (Self::default(), Self::default());
        for init in list("initContainers") {
            let mut beside = requests(init);
            beside.add(&sidecars);
            starting.combine(&beside, u128::max);
            if init["restartPolicy"] == "Always" {
                sidecars = beside;
            }
        }
        let mut all = sidecars;
        list("containers").for_each(|container| all.add(&requests(container)));
        all.combine(&starting, u128::max);
        all.amounts.extend(requests(spec).amounts);
        all.add(&Self::read(&spec["overhead"]));
        let volume_claims =
            list("volumes").filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
        all.volume_claims = volume_claims.map(String::from).collect();
        all
    }

    fn read(requests: &Value) -> Self {
        let amounts = requests.as_object().into_iter().flatten();
        let amounts =
            amounts.filter_map(|(name, amount)| Some((name.clone(), quantity_millis(amount.as_str()?)?)));
        Self { amounts: amounts.filter(|(_, amount)| *amount > 0).collect(), volume_claims: Vec::new() }
    }

    /// Adds the other's amounts. Its PersistentVolumeClaims are not added.
    pub fn add(&mut self, other: &Self) {
        self.combine(other, u128::saturating_add);
    }

    fn combine(&mut self, other: &Self, by: fn(u128, u128) -> u128) {
        for (name, amount) in &other.amounts {
            let own = self.amounts.entry(name.clone()).or_default();
            *own = by(*own, *amount);
        }
    }

    /// Such as `1.5 cpu`, `64 MiB memory` and `claim data`.
    pub fn parts(&self) -> Vec<String> {
        let amounts = self.amounts.iter().map(|(name, millis)| match name.as_str() {
            "memory" | "ephemeral-storage" => format!("{} {name}", bytes(millis / 1000)),
            _ if name.starts_with("hugepages-") => format!("{} {name}", bytes(millis / 1000)),
            _ => format!("{} {name}", *millis as f64 / 1000.0),
        });
        amounts.chain(self.volume_claims.iter().map(|claim| format!("claim {claim}"))).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_reserves_the_most_that_it_needs_at_any_one_time() {
        let asks =
            |cpu: &str, memory: &str| json!({"resources": {"requests": {"cpu": cpu, "memory": memory}}});
        let mut sidecar = asks("100m", "64Mi");
        sidecar["restartPolicy"] = "Always".into();
        let spec = json!({
            "initContainers": [sidecar, asks("2", "1Mi")],
            "containers": [asks("500m", "1Gi"), {"resources": {"requests": {"example.com/gpu": "1"}}}],
            "overhead": {"cpu": "50m"},
            "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}, {"emptyDir": {}}],
        });
        assert_eq!(
            Reserved::of(&spec).parts(),
            ["2.15 cpu", "1 example.com/gpu", "1.1 GiB memory", "claim data"]
        );
    }
}
