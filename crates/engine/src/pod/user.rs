//! Who the containers that carry artifacts run as. They name no user id that the step does not name.

use serde_json::{Value, json};

use super::build::Delivery;
use super::containers::restricted;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum User {
    /// The step's own, which its container or its pod names.
    Same(u64),
    /// Whoever the pod, the cluster or our image says. The step's executor passes the files to and fro.
    Other,
}

impl User {
    pub fn of(pod: &Value, step: &Value, delivery: &Delivery) -> Self {
        let named = |owner: &Value| owner["securityContext"]["runAsUser"].as_u64();
        match (named(step).or(named(pod)), delivery) {
            // In a local run's sandbox, every id stands for the person who runs it.
            (user, Delivery::Provided) => Self::Same(user.unwrap_or(0)),
            // A pod's root could be overruled only by an id of our choice, which a policy may forbid.
            (Some(user), _) if user != 0 || named(pod) == Some(0) => Self::Same(user),
            _ => Self::Other,
        }
    }

    pub fn context(self, step: &Value) -> Value {
        let (mut context, own) = (restricted(self != Self::Same(0)), &step["securityContext"]);
        if let Self::Same(user) = self {
            context["runAsUser"] = user.into();
        }
        if self == Self::Same(0) && own["capabilities"]["drop"].is_null() {
            context["capabilities"]["add"] = json!(["DAC_OVERRIDE"]);
        }
        if let Some(group) = own.get("runAsGroup") {
            context["runAsGroup"] = group.clone();
        }
        context
    }
}
