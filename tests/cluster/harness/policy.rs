//! Admission policies that are bound to one namespace.

use serde_json::{Value, json};

use super::{Collection, Namespace, wait_until};

const CONTROLLER: &str = "system:serviceaccount:podreeve:podreeve";

/// It is in force until it is dropped.
pub struct Policy {
    kind: &'static str,
    name: String,
}

impl Namespace {
    /// Answers the controller's requests for these resources with 403, where the CEL `condition` holds.
    pub fn forbid(&self, operations: &[&str], resources: &[&str], condition: &str) -> Policy {
        self.refuse("Forbidden", operations, resources, condition)
    }

    /// The same with another of a policy's reasons, such as `Invalid` for 422.
    pub fn refuse(&self, reason: &str, operations: &[&str], resources: &[&str], condition: &str) -> Policy {
        let name = format!("{}-{:08x}", self.name, fastrand::u32(..));
        let refused = format!(
            "request.name == '{name}' || (request.userInfo.username == '{CONTROLLER}' && ({condition}))"
        );
        // A Secret of the policy's own name shows when it is in force.
        let rules = [rule(operations, resources), rule(&["CREATE"], &["secrets"])];
        let validation =
            json!({"expression": format!("!({refused})"), "reason": reason, "message": "not in this test"});
        let spec = json!({"matchConstraints": self.constraints(&rules), "validations": [validation]});
        let policy =
            Policy::create("ValidatingAdmissionPolicy", &name, spec, json!({"validationActions": ["Deny"]}));
        wait_until("the policy to be in force", || {
            self.all("Secret").rehearse(json!({"metadata": {"name": name}})).is_err()
        });
        policy
    }

    /// Changes pods by a CEL list of `JSONPatch`. Returns once a new pod shows that to `is_changed`.
    pub fn mutate_pods(
        &self,
        operations: &[&str],
        patch: &str,
        is_changed: impl Fn(&Value) -> bool,
    ) -> Policy {
        let spec = json!({
            "reinvocationPolicy": "Never",
            "matchConstraints": self.constraints(&[rule(operations, &["pods"])]),
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
        });
        let policy = Policy::create("MutatingAdmissionPolicy", &self.name, spec, json!({}));
        wait_until("the policy to be in force", || self.rehearse_pod().is_ok_and(|pod| is_changed(&pod)));
        policy
    }

    fn constraints(&self, rules: &[Value]) -> Value {
        json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.name}}, "resourceRules": rules})
    }
}

fn rule(operations: &[&str], resources: &[&str]) -> Value {
    json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": operations, "resources": resources})
}

impl Policy {
    fn create(kind: &'static str, name: &str, spec: Value, mut binding: Value) -> Self {
        binding["policyName"] = name.into();
        Collection::cluster_wide(kind).create(json!({"metadata": {"name": name}, "spec": spec}));
        Collection::cluster_wide(&format!("{kind}Binding"))
            .create(json!({"metadata": {"name": name}, "spec": binding}));
        Self { kind, name: name.into() }
    }
}

impl Drop for Policy {
    fn drop(&mut self) {
        Collection::cluster_wide(&format!("{}Binding", self.kind)).delete(&self.name);
        Collection::cluster_wide(self.kind).delete(&self.name);
    }
}
