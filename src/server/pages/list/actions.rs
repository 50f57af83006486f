//! Acts on the workflows that are selected in a list, and says what happened to each.

use axum::Form;
use axum::extract::{Path, State};
use futures::{StreamExt, stream};
use maud::{Markup, html};
use podreeve_model::manifest::Shutdown;
use podreeve_model::status::{Workflow, names};

use super::PAGE_SIZE;
use crate::server::caller::Caller;
use crate::server::error::ApiError;
use crate::server::pages::error::PageError;
use crate::server::pages::layout::href;
use crate::server::state::Server;
use crate::service::resubmit::{ResubmitOptions, resubmit};
use crate::service::stop::{ShutdownOutcome, shut_down};
use crate::service::suspend::{SuspendOutcome, suspend};
use crate::service::{Cluster, Error, archive, delete, resume, retry};

const MAX_CONCURRENT_ACTIONS: usize = 8;
const ALREADY_FINISHED: &str = "has already finished";

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Retry,
    Resubmit,
    Suspend,
    Resume,
    Stop,
    Terminate,
    Delete,
}

impl Action {
    const ALL: [Self; 7] =
        [Self::Retry, Self::Resubmit, Self::Suspend, Self::Resume, Self::Stop, Self::Terminate, Self::Delete];

    fn name(self) -> String {
        format!("{self:?}")
    }

    /// What the user is told before they confirm it. Only a suspension can be taken back, so it alone does not ask.
    fn consequence(self) -> Option<&'static str> {
        match self {
            Self::Retry => Some("Failed steps run again, and their old pods and logs are deleted."),
            Self::Resubmit => Some("Each starts again as a new workflow, with the same parameters."),
            Self::Suspend => None,
            Self::Resume => Some("This also approves any step that waits for approval."),
            Self::Stop => Some("Running steps are stopped, and then exit handlers run."),
            Self::Terminate => Some("Running steps are stopped, and no exit handler runs."),
            Self::Delete => {
                Some("Its pods and their logs go too. One that only the archive has is deleted from there.")
            }
        }
    }
}

/// Wraps a list, and adds the buttons that the script shows while any row is selected.
pub fn form(server: &Server, list: Markup) -> Markup {
    if server.is_local() {
        return list;
    }
    html! {
        form method="post" data-action {
            // Enter in a form presses its first button, and none of the actions should be started by accident.
            button disabled hidden {}
            (list)
            div #selection .toolbar role="group" aria-label="Act on the selected workflows" hidden {
                span #selected {}
                @for action in Action::ALL {
                    @let name = action.name();
                    button.button.danger[matches!(action, Action::Stop | Action::Terminate | Action::Delete)]
                        formaction=(href(server, &["selection", &name.to_lowercase()], &[]))
                        data-confirm=[action.consequence().map(|it| format!("{name} {{selection}}? {it}"))] { (name) }
                }
            }
        }
    }
}

/// Each field's value is `NAMESPACE/NAME/UID`. A failure for one workflow does not keep the others from their turn.
pub async fn act(
    State(server): State<Server>,
    caller: Result<Caller, ApiError>,
    Path(action): Path<Action>,
    Form(fields): Form<Vec<(String, String)>>,
) -> Result<Markup, PageError> {
    let caller = caller?;
    if !(1..=PAGE_SIZE).contains(&fields.len()) {
        return Err(ApiError::invalid(format!("select from 1 to {PAGE_SIZE} workflows")).into());
    }
    let mut actions = Vec::new();
    for (_, key) in &fields {
        let [namespace, name, uid] = key.split('/').collect::<Vec<_>>()[..] else {
            return Err(ApiError::invalid(format!("{key:?} is not NAMESPACE/NAME/UID")).into());
        };
        actions.push(report(&server, &caller, action, [namespace, name, uid]));
    }
    let mut lines: Vec<_> = stream::iter(actions).buffered(MAX_CONCURRENT_ACTIONS).collect().await;
    lines.sort_by_key(Result::is_ok);
    Ok(html! {
        @for line in lines {
            @match line {
                Ok(line) => p { (line) },
                Err(line) => p.failure { (line) },
            }
        }
    })
}

async fn report(server: &Server, caller: &Caller, action: Action, key: [&str; 3]) -> Result<Markup, Markup> {
    let [namespace, name, uid] = key;
    let acted = async {
        let cluster = caller.cluster(namespace)?;
        let workflow = find(&cluster, name, uid).await?;
        perform(server, caller, &cluster, action, &workflow).await
    };
    match acted.await {
        Ok(outcome) => Ok(html! { (name) " " (outcome) "." }),
        Err(error) => {
            Err(html! { "Cannot " (action.name().to_lowercase()) " " (name) ": " (error.message) "." })
        }
    }
}

/// The workflow that the user saw, and never a newer one of the same name.
async fn find(cluster: &Cluster, name: &str, uid: &str) -> Result<Workflow, Error> {
    match cluster.salvaged_workflow(name).await {
        Ok(live) if live.metadata.uid == uid => return Ok(live),
        Ok(_) | Err(Error::NotFound { .. }) => {}
        Err(error) => return Err(error),
    }
    let gone =
        || Error::NotFound { kind: "workflow", name: name.into(), namespace: cluster.namespace().into() };
    let archived = cluster.archive().ok_or_else(gone)?.by_uid(uid).await?;
    if archived.metadata.namespace == cluster.namespace() { Ok(archived) } else { Err(gone()) }
}

/// Returns what happened, as the rest of a sentence that begins with the workflow's name.
pub async fn perform(
    server: &Server,
    caller: &Caller,
    cluster: &Cluster,
    action: Action,
    workflow: &Workflow,
) -> Result<Markup, ApiError> {
    let only_say = |words: &str| Ok(html! { (words) });
    let archive = cluster.archive().filter(|_| workflow.is_from_archive());
    let outcome = match (action, archive) {
        (Action::Delete, Some(archive)) => {
            archive.delete(&workflow.metadata).await?;
            return only_say("was deleted from the archive");
        }
        (Action::Delete, None) => {
            delete::delete(cluster, workflow).await?;
            let label = workflow.metadata.labels.get(names::ARCHIVING_STATUS);
            return only_say(match label.is_some_and(|it| it == names::ARCHIVED) {
                true => "was deleted from the cluster. Delete it again to remove it from the archive too",
                false => "was deleted",
            });
        }
        (Action::Resubmit, _) => {
            let new = resubmit(cluster, workflow, ResubmitOptions::default()).await?;
            let new = caller.relabel_creator(cluster, new).await;
            let link = href(server, &["workflows", &new.metadata.namespace, new.name()], &[]);
            return Ok(html! { "was resubmitted as " a href=(link) { (new.name()) } });
        }
        (Action::Retry, Some(_)) => {
            let new = archive::retry(cluster, workflow, None, &[]).await?;
            caller.label_actor(cluster, &new, &action.name()).await;
            return only_say("runs its failed steps again");
        }
        (Action::Retry, None) => {
            retry::retry(cluster, workflow, None, &[]).await?;
            "runs its failed steps again"
        }
        (Action::Suspend, _) => match suspend(cluster, workflow).await? {
            SuspendOutcome::Suspended => "was suspended",
            SuspendOutcome::AlreadyFinished => return only_say(ALREADY_FINISHED),
        },
        (Action::Resume, _) if workflow.status.is_finished() => return only_say(ALREADY_FINISHED),
        (Action::Resume, _) => match resume::resume(cluster, workflow.clone(), None, &[]).await? {
            resumed if resumed.whole_workflow || !resumed.steps.is_empty() => "was resumed",
            _ => return only_say("was not suspended"),
        },
        (Action::Stop | Action::Terminate, _) => {
            let (strategy, requested) = match action {
                Action::Stop => (Shutdown::Stop, "is being stopped"),
                _ => (Shutdown::Terminate, "is being terminated"),
            };
            match shut_down(cluster, workflow, strategy, false).await? {
                ShutdownOutcome::Requested => requested,
                ShutdownOutcome::AlreadyFinished => return only_say(ALREADY_FINISHED),
                ShutdownOutcome::AlreadyTerminating => return only_say("is already being terminated"),
            }
        }
    };
    caller.label_actor(cluster, workflow, &action.name()).await;
    Ok(html! { (outcome) })
}
