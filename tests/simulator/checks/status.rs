//! The promises about what the controller writes in the workflow's status.

use podreeve_model::manifest::STALL_TIMEOUT;
use podreeve_model::status::StateAnnotation;
use serde_json::Value;

use super::{Promise, is_allowed, is_finished, nodes, text};
use crate::weather::Upset;
use crate::world::World;

impl World {
    /// The API server is accepting the controller's write.
    pub fn check_write(&mut self, before: &Value, after: &Value) {
        self.require(!is_finished(&before["status"]), Promise::AFinishedNodeStays, || {
            "the workflow's own".into()
        });
        self.check_locks(after);
        // What comes after a node is linked from it later.
        let settled = |node: &Value| {
            let fields = ["phase", "message", "startedAt", "finishedAt", "inputs", "outputs", "hostNodeName"];
            fields.map(|field| node[field].clone())
        };
        // A retry runs again what `artifactGC` has taken, since any step may name these artifacts' keys.
        let is_collected = |node: &Value| {
            node["outputs"]["artifacts"][0]["artifactGC"]["strategy"] == "OnWorkflowCompletion"
        };
        let starts_over =
            before["status"]["phase"] != "Running" && nodes(before).any(|(_, node)| is_collected(node));
        for (id, old) in nodes(before).filter(|_| !starts_over) {
            let new = &after["status"]["nodes"][id];
            let stays = match is_finished(old) {
                true => old == new || settled(old) == settled(new),
                // What a retry has left open may be dropped, and is made anew if its turn comes.
                false => !new.is_null() || before["status"]["phase"] != "Running",
            };
            self.require(stays, Promise::AFinishedNodeStays, || format!("{old} becomes {new}"));
        }
        for (id, node) in nodes(after) {
            let old = &before["status"]["nodes"][id];
            if (&old["phase"], &old["message"]) != (&node["phase"], &node["message"]) {
                self.note("status", || {
                    format!("{} ({id}) {} {}", node["name"], node["phase"], node["message"])
                });
            }
            if node["type"] == "Pod" && !is_finished(old) {
                let (name, shutdown) = (text(&node["name"]), text(&before["spec"]["shutdown"]));
                self.require(!old.is_null() || is_allowed(name, shutdown), Promise::NoPodAfterAStop, || {
                    format!("{name} is added after {shutdown}")
                });
                self.check_pod_node(id, node);
                if is_finished(node) && !old.is_null() {
                    self.check_ending(id, before, after);
                }
            }
            if node["type"] == "Retry"
                && !is_finished(old)
                && matches!(text(&node["phase"]), "Failed" | "Error")
            {
                self.check_giving_up(after, node);
            }
        }
        let status = &after["status"];
        self.note("status", || format!("the workflow is {} {}", status["phase"], status["message"]));
        if is_finished(status) {
            self.check_completion(after);
        }
    }

    fn check_pod_node(&mut self, id: &str, node: &Value) {
        let (name, phase) = (text(&node["name"]), text(&node["phase"]));
        if self.template_of(node)["daemon"] == true && phase == "Succeeded" {
            return self.count("daemons stopped");
        }
        let success = self.history.successes.get(&(id.to_owned(), self.history.epoch));
        let broken = match (phase, success) {
            ("Pending", _) => text(&node["message"]).is_empty().then_some(Promise::EveryWaitHasAReason),
            ("Succeeded", None) if node["memoizationStatus"]["hit"] == true => None,
            ("Succeeded", None) => Some(Promise::OnlyAWholeRunSucceeds),
            ("Succeeded", Some(success)) => {
                let stored = node["outputs"]["parameters"][0]["value"].as_str();
                let has_artifact = node["outputs"]["artifacts"][0]["s3"]["key"] == name;
                ((stored, has_artifact) != (success.output.as_deref(), success.has_artifact))
                    .then_some(Promise::ASuccessHasItsOutputs)
            }
            ("Failed" | "Error", Some(success)) => {
                self.is_provable(success).then_some(Promise::NoSuccessIsLost)
            }
            _ => None,
        };
        if let Some(promise) = broken {
            self.breach(promise, format!("{name} is {phase}: {}", node["message"]));
        }
    }

    /// The write ends a Pod node.
    fn check_ending(&mut self, id: &str, before: &Value, after: &Value) {
        let (state, node) = (StateAnnotation::of(before), &after["status"]["nodes"][id]);
        let attempt = state.attempt(id);
        let step = self.cluster.sandboxes.iter().rev().find_map(|it| it.main().step_of(&attempt));
        let real = step.and_then(|step| step.report.record.as_ref()?.exit_code).map(|code| code.to_string());
        let codes = node["outputs"]["exitCode"].as_str().zip(real);
        self.require(
            codes.as_ref().is_none_or(|(stored, real)| stored == real),
            Promise::AnExitCodeIsTheCommands,
            || format!("{} has the first of {codes:?}", node["name"]),
        );
        if matches!(text(&node["phase"]), "Failed" | "Error") {
            self.check_unstarted(&attempt, &state, after);
        }
    }

    fn check_giving_up(&mut self, workflow: &Value, retry: &Value) {
        let (spec, name) = (&workflow["spec"], text(&retry["name"]));
        // A daemon's failure halts the steps beside it.
        let has_daemon = spec["templates"].as_array().into_iter().flatten().any(|it| it["daemon"] == true);
        let may_be_halted =
            !spec["shutdown"].is_null() || !spec["activeDeadlineSeconds"].is_null() || has_daemon;
        let named = |name: &String| nodes(workflow).find(|(_, node)| node["name"] == *name);
        let last = (0..).map_while(|number| named(&format!("{name}({number})"))).last();
        let Some((last, _)) = last.filter(|_| !may_be_halted && retry["message"] != "No more retries left")
        else {
            return;
        };
        // By what really happened to its last pod. A time limit of its own comes before a disruption.
        let was_disrupted = |id: &String, node: &Value| {
            let steps = self.cluster.sandboxes.iter().flat_map(|it| &it.main().steps);
            let attempts = steps.map(|step| &step.attempt);
            let last = attempts.filter(|it| it.node == *id && it.epoch == self.history.epoch).max();
            let template = self.template_of(node);
            let is_timed = ["timeout", "pendingTimeout", "activeDeadlineSeconds"]
                .iter()
                .any(|it| !template[it].is_null());
            let is_timed = is_timed || !template["annotations"][STALL_TIMEOUT].is_null();
            !is_timed && last.is_some_and(|it| self.history.disrupted.contains(it))
        };
        let disrupted = nodes(workflow).any(|(id, node)| {
            (id == last || (node["boundaryID"] == *last && node["nodeFlag"].is_null()))
                && was_disrupted(id, node)
        });
        self.require(!disrupted, Promise::ADisruptionIsRetried, || format!("{name}: {}", retry["message"]));
    }

    fn check_completion(&mut self, workflow: &Value) {
        let (phase, message) = (text(&workflow["status"]["phase"]), text(&workflow["status"]["message"]));
        self.count(if phase == "Succeeded" { "ends in success" } else { "ends in failure" });
        self.history.epoch += 1;
        self.require_ended(Promise::NothingRunsAfterTheEnd, "when the workflow completes", |it| {
            !it.is_stray()
        });
        self.check_warm_pods_ended();
        let open = nodes(workflow).find(|(_, node)| !is_finished(node));
        self.require(open.is_none(), Promise::EveryWorkflowEnds, || format!("{open:?} is left open"));
        let said = |words: &str| nodes(workflow).any(|(_, node)| text(&node["message"]).contains(words));
        let is_excused = self.weather.may_change_outcome() || self.history.has_invalid_object;
        let is_undelivered = !self.weather.is_fair() && said("too large for the termination message");
        let is_expected = match phase {
            "Succeeded" => self.sample.succeeds,
            // A step is pending while it waits for a warm pod whose executor cannot reach the controller.
            "Failed"
                if self.weather.channel_blocked && self.sample.warm_pods > 0 && said("pendingTimeout") =>
            {
                true
            }
            // Only an output that cannot be delivered is an Error. A restart or a deadline can end the pod before a
            // broken connection is back.
            "Error" if is_undelivered && self.weather.all_upsets().any(|it| it == Upset::Restart) => true,
            _ if self.sample.succeeds => false,
            _ if is_undelivered => true,
            _ => !nodes(workflow).any(|(_, node)| node["phase"] == "Error") || self.weather.channel_blocked,
        };
        let ran = !message.starts_with("invalid spec") && !message.contains("a fault of its own");
        self.require(ran && (is_expected || is_excused), Promise::TheExpectedPhase, || {
            format!("{phase}: {message}")
        });
    }
}
