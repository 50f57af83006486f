//! What a user can do to a workflow from its page: the buttons, the questions that they ask first, and the requests.

use axum::extract::{Path, State};
use axum::{Extension, Form};
use maud::{Markup, html};
use podreeve_engine::edit::NodeSelector;
use podreeve_model::status::{Node, Workflow, short_name};
use serde::Deserialize;

use super::address::Address;
use super::parts::Shown;
use crate::server::caller::Caller;
use crate::server::error::{ApiError, Code};
use crate::server::pages::error::PageError;
use crate::server::pages::layout::href;
use crate::server::pages::list::actions as list;
use crate::server::state::Server;
use crate::service::snapshots::Snapshots;
use crate::service::{restart, resume, stop};

/// Comes before a parameter's name in the name of its field.
pub const VALUE_PREFIX: &str = "value.";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Suspend,
    Resume,
    Stop,
    Terminate,
    Retry,
    Resubmit,
    Delete,
    Restart,
    Approve,
    Reject,
}

impl Action {
    /// `step` is the one to restart or reject.
    pub fn button(self, shown: &Shown, step: Option<&Node>) -> Markup {
        let is_dangerous = matches!(self, Self::Terminate | Self::Delete | Self::Reject);
        let button = html! { button.button.danger[is_dangerous] { (format!("{self:?}")) } };
        self.form(shown, step, button)
    }

    /// It names the workflow's UID, so that a page that has been left open cannot act on a later namesake.
    pub fn form(self, shown: &Shown, step: Option<&Node>, content: Markup) -> Markup {
        let word = format!("{self:?}").to_lowercase();
        let target = step.map_or_else(|| shown.workflow.name().into(), short_name);
        let question = self.consequence(shown.workflow).map(|then| format!("{self:?} {target}? {then}"));
        html! {
            form method="post" action=(shown.url(&["actions", &word])) data-action data-confirm=[question] {
                input type="hidden" name="uid" value=(shown.workflow.metadata.uid);
                @if let Some(step) = step { input type="hidden" name="node" value=(step.id); }
                (content)
            }
        }
    }

    /// `None` for an action that destroys nothing, and so asks nothing.
    fn consequence(self, workflow: &Workflow) -> Option<&'static str> {
        Some(match self {
            Self::Stop => "Its running steps are ended, and its exit handlers then run.",
            Self::Terminate => "Its running steps are ended, and no exit handler runs.",
            Self::Retry => "Its failed steps run again, and their pods and logs are deleted.",
            Self::Delete if workflow.is_from_archive() => "It is removed from the archive for good.",
            Self::Delete => "Its pods and their logs are deleted with it.",
            Self::Restart => "Its pod is ended, and another starts in its place.",
            Self::Reject => "The step fails.",
            Self::Suspend | Self::Resume | Self::Resubmit | Self::Approve => return None,
        })
    }
}

#[derive(Deserialize)]
pub struct Chosen {
    action: Action,
}

/// Answers with a sentence that says what happened.
pub async fn act(
    State(server): State<Server>,
    Extension(snapshots): Extension<Snapshots>,
    caller: Result<Caller, ApiError>,
    address: Address,
    Path(Chosen { action }): Path<Chosen>,
    Form(fields): Form<Vec<(String, String)>>,
) -> Result<Markup, PageError> {
    let caller = caller?;
    let field = |name: &str| fields.iter().find(|(given, _)| given == name).map_or("", |(_, value)| value);
    let source = caller.source(&address.namespace)?;
    let workflow = &snapshots.get(&source, &address.name, field("uid"), None).await?.workflow;
    let step = || {
        let missing =
            || ApiError::new(Code::NotFound, format!("the workflow has no step {:?}", field("node")));
        workflow.status.nodes.get(field("node")).ok_or_else(missing)
    };
    let (name, cluster) = (workflow.name(), || caller.cluster(&address.namespace));
    let as_in_list = match action {
        Action::Suspend => list::Action::Suspend,
        Action::Stop => list::Action::Stop,
        Action::Terminate => list::Action::Terminate,
        Action::Retry => list::Action::Retry,
        Action::Resubmit => list::Action::Resubmit,
        Action::Delete => list::Action::Delete,
        _ if workflow.status.is_finished() => return Ok(html! { (name) " has already finished." }),
        Action::Restart => {
            let (_, step) = restart::restart(&source, name, &step()?.id).await?;
            return Ok(html! { "Step " (step) " is being restarted." });
        }
        // The page has a form for each suspended step, so this approves none of them.
        Action::Resume => {
            resume::resume_workflow(&cluster()?, workflow).await?;
            caller.label_actor(&cluster()?, workflow, "Resume").await;
            return Ok(html! { (name) " was resumed." });
        }
        Action::Approve => {
            let value = |(field, value): &(String, String)| {
                Some((field.strip_prefix(VALUE_PREFIX)?.into(), value.clone()))
            };
            let values: Vec<_> = fields.iter().filter_map(value).collect();
            resume::resume(&cluster()?, workflow.clone(), Some(&NodeSelector::by_id(&step()?.id)), &values)
                .await?;
            caller.label_actor(&cluster()?, workflow, "Resume").await;
            return Ok(html! { "Step " (short_name(step()?)) " is approved." });
        }
        Action::Reject => {
            stop::fail_steps(&cluster()?, workflow, &NodeSelector::by_id(&step()?.id), "rejected").await?;
            caller.label_actor(&cluster()?, workflow, "Stop").await;
            return Ok(html! { "Step " (short_name(step()?)) " is rejected." });
        }
    };
    let outcome = list::perform(&server, &caller, &cluster()?, as_in_list, workflow).await?;
    // A retry from the archive has a new UID, which this page does not follow.
    let is_new = action == Action::Retry && workflow.is_from_archive();
    let url = href(&server, &["workflows", &address.namespace, name], &[]);
    Ok(html! { @if is_new { a href=(url) { (name) } } @else { (name) } " " (outcome) "." })
}
