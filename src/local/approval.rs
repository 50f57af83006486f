//! Asks the person at the terminal whether to resume what is suspended, as `argo resume` would.

use std::io::{self, IsTerminal};

use jiff::Timestamp;
use podreeve_engine::workflow;
use podreeve_model::manifest::{Parameter, Text};
use podreeve_model::status::{NodeId, Outcome, Workflow, short_name};
use podreeve_model::text::printable;

use super::console::Console;
use crate::terminal::input::Keyboard;

/// What waits to be resumed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Suspended {
    /// By `spec.suspend`.
    Workflow,
    Node(NodeId),
}

/// The node's outputs with their values, or why it is not resumed.
pub type Reply = Result<Vec<Parameter>, NotResumed>;

#[derive(Debug, thiserror::Error)]
pub enum NotResumed {
    #[error("it waits to be resumed, and nobody can be asked, as standard input is not a terminal")]
    NoTerminal,
    #[error("it was not resumed")]
    Declined,
}

#[derive(Clone)]
pub struct Approver {
    console: Console,
}

impl Approver {
    pub fn new(console: Console) -> Self {
        Self { console }
    }

    pub fn ask(&self, subject: &Suspended, workflow: &Workflow) -> impl Future<Output = Reply> + use<> {
        let node = match subject {
            Suspended::Workflow => None,
            Suspended::Node(id) => workflow.status.nodes.get(id),
        };
        let name = node.map_or_else(|| "the workflow".into(), short_name);
        let outputs = node.and_then(|node| node.outputs.as_ref()).map(|outputs| outputs.parameters.clone());
        self.clone().ask_with_outputs(name, outputs.unwrap_or_default())
    }

    async fn ask_with_outputs(self, name: String, mut outputs: Vec<Parameter>) -> Reply {
        if !io::stdin().is_terminal() {
            return Err(NotResumed::NoTerminal);
        }
        loop {
            match self
                .read(&format!("{name} is suspended. Resume it? [y/n]"))
                .await?
                .trim()
                .to_lowercase()
                .as_str()
            {
                "y" | "yes" => break,
                "n" | "no" => return Err(NotResumed::Declined),
                _ => {}
            }
        }
        for output in outputs.iter_mut().filter(|output| output.value.is_none()) {
            let default =
                output.value_from.take().and_then(|source| source.default).or(output.default.clone());
            output.value = Some(self.supply(output, default).await?);
        }
        Ok(outputs)
    }

    async fn supply(&self, output: &Parameter, default: Option<Text>) -> Result<Text, NotResumed> {
        let choices: Vec<&str> = output.choices.iter().map(|choice| &**choice).collect();
        let listed = if choices.is_empty() { String::new() } else { format!(" ({})", choices.join(", ")) };
        let offered = default.as_ref().map(|default| format!(" [{default}]")).unwrap_or_default();
        loop {
            let typed = self.read(&format!("{}{listed}{offered}:", output.name)).await?;
            match &default {
                Some(default) if typed.is_empty() => return Ok(default.clone()),
                _ if choices.is_empty() || choices.contains(&typed.as_str()) => return Ok(typed.into()),
                _ => {}
            }
        }
    }

    /// The end of standard input counts as a refusal to resume.
    async fn read(&self, prompt: &str) -> Result<String, NotResumed> {
        let mut keyboard = Keyboard::take().await;
        self.console.prompt(format!("podreeve: {} ", printable(prompt)));
        keyboard.line().await.ok_or(NotResumed::Declined)
    }
}

/// Changes the workflow as `podreeve resume` would, or fails what was not resumed.
pub fn apply(workflow: &mut Workflow, subject: &Suspended, reply: Reply) {
    match (subject, reply) {
        (Suspended::Workflow, Ok(_)) => workflow.edit_spec("suspend", false.into()),
        (Suspended::Workflow, Err(reason)) => {
            workflow::abort(workflow, format!("spec.suspend is set: {reason}"))
        }
        (Suspended::Node(id), reply) => {
            let Some(node) = workflow.status.nodes.get_mut(id) else { return };
            node.end(
                reply
                    .as_ref()
                    .map_or_else(|reason| Outcome::failed(reason.to_string()), |_| Outcome::SUCCESS),
                Timestamp::now(),
            );
            if let (Some(outputs), Ok(values)) = (&mut node.outputs, reply) {
                outputs.parameters = values;
            }
        }
    }
}
