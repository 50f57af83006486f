//! The user that the artifact containers run as. They name no user id that the step does not name.

use serde_json::{Value, json};

use super::build::Delivery;
use super::containers::restricted;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum User {
    /// The step's own, which its container or its pod names.
    Same(u64),
    /// The user that the pod, the cluster or our image sets. The step's executor then copies the files between the two users.
    Other,
}

impl User {
    pub fn of(pod: &Value, step: &Value, delivery: &Delivery) -> Self {
        let named = |owner: &Value| owner["securityContext"]["runAsUser"].as_u64();
        match (named(step).or(named(pod)), delivery) {
            // In a local run's sandbox, every id stands for the person who runs it.
            (user, Delivery::Provided) => Self::Same(user.unwrap_or(0)),
            // If the pod asks for root, only an id of our own choice could override that, and a policy may forbid it.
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
