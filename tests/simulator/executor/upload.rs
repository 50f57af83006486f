//! The helper, which stores what `main` has left.

use podreeve_engine::pod::transfer::{Transfer, TransferSpec};
use podreeve_engine::pod::{HELPER, MAIN};
use podreeve_protocol::Record;
use serde_json::json;

use super::{Life, Place, Step};
use crate::artifacts;
use crate::workflows::{OnStop, Script};
use crate::world::World;

pub(super) const SCRIPT: Script =
    Script { millis: Some(900), failures: 0, output_bytes: 0, on_stop: OnStop::Ignores, mebibytes: 0 };

#[derive(Clone)]
pub(super) struct Checkpoint {
    key: String,
    /// Whether it is saved after a success too.
    is_kept: bool,
}

impl Checkpoint {
    pub fn of(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let checkpoint = |Transfer { artifact, checkpoint, .. }: &Transfer| {
            Some(Self { is_kept: checkpoint.as_ref()?.has_pre_stop, key: artifact.location().key().into() })
        };
        TransferSpec::from_variables(variable).ok()?.transfers.iter().find_map(checkpoint)
    }
}

impl World {
    /// The helper starts its command when `main` has ended, or will never start.
    pub(super) fn review_upload(&mut self, at: usize) {
        let containers = &self.cluster.sandboxes[at].containers;
        let Some(index) = containers.iter().position(|it| it.name == HELPER) else { return };
        let place = self.latest(at, index);
        let Some(step) = self.command(place).filter(|step| step.report.started_at.is_none()) else { return };
        let (attempt, is_stopping) = (step.attempt.clone(), step.stop.is_some());
        let main = self.cluster.sandboxes[at].main();
        let main_runs = main.life == Life::Running && main.step_of(&attempt).is_some();
        if main.has_ended(&attempt) || (!main_runs && is_stopping) {
            self.start_command(place);
        } else {
            self.after(5..60, move |world| world.report(at, index));
        }
    }

    /// Stores what `main` has left, if it has, and returns the receipts.
    pub(super) fn upload(&mut self, Place { at, index, turn }: Place) -> String {
        let sandbox = &mut self.cluster.sandboxes[at];
        let helper = &sandbox.containers[index].steps[turn];
        let (attempt, checkpoint) = (helper.attempt.clone(), helper.checkpoint.clone());
        let has_run = |step: &&mut Step| {
            step.attempt == attempt && step.report.record.as_ref().is_some_and(|it| it.started_at.is_some())
        };
        let mains = sandbox.containers.iter_mut().filter(|it| it.name == MAIN);
        let Some(main) = mains.flat_map(|it| &mut it.steps).find(has_run) else { return String::new() };
        main.success.take().into_iter().for_each(|success| self.history.succeeded(&attempt, success));
        let mut receipts = String::new();
        if !main.spec.stages.is_empty() {
            self.store.keys.insert(main.node_name.clone());
            receipts += &format!("{}\n", json!({"stored": {"name": artifacts::NAME}}));
        }
        if let Some(Checkpoint { key, is_kept }) = checkpoint {
            let is_saved = is_kept || !main.report.record.as_ref().is_some_and(Record::has_succeeded);
            // Nothing can tell when a lost node has stopped writing, or that a pod is yet to come.
            if is_saved && !sandbox.lost && !sandbox.is_orphan {
                self.store.checkpoints.insert(key)
            } else {
                self.store.checkpoints.remove(&key)
            };
            receipts += &json!({"checkpoint": if is_saved { "saved" } else { "deleted" }}).to_string();
            self.count(if is_saved { "checkpoints saved" } else { "checkpoints deleted" });
        }
        receipts
    }
}
