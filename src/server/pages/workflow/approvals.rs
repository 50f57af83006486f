//! A form for each suspended step, with the values that it asks for.

use maud::{Markup, html};
use podreeve_engine::edit;
use podreeve_model::manifest::{Parameter, parameter};
use podreeve_model::status::{Node, Wait, short_name};
use podreeve_model::text::natural_sort_key;

use super::actions::{Action, VALUE_PREFIX};
use super::parts::Shown;

const MAX_FORMS: usize = 3;

pub fn render(shown: &Shown) -> Markup {
    // A local run asks at its own terminal.
    let mut steps: Vec<_> = edit::suspended(shown.workflow).filter(|_| !shown.server.is_local()).collect();
    let selected = shown.selected_attempt().map(|node| &node.id);
    // A step with a `duration` needs nobody, but can be ended early.
    steps.retain(|step| Some(&step.id) == selected || !matches!(step.wait, Some(Wait::Timer { .. })));
    steps.sort_by_cached_key(|step| {
        (Some(&step.id) != selected, step.started_at, natural_sort_key(&step.name))
    });
    html! {
        @for step in steps.iter().take(MAX_FORMS) {
            div.approval.card id={ "approval-" (step.id) } {
                (Action::Approve.form(shown, Some(step), html! {
                    h2 { (short_name(step)) " waits for approval" }
                    @for output in step.outputs.iter().flat_map(|outputs| &outputs.parameters) {
                        (input(step, output))
                    }
                    button.button.primary { "Approve" }
                }))
                (Action::Reject.button(shown, Some(step)))
            }
        }
        @if steps.len() > MAX_FORMS {
            p.muted { (steps.len() - MAX_FORMS) " more steps are suspended. Select one to approve it." }
        }
    }
}

/// As in Argo, an input of the same name may give the choices, the description and the default.
fn input(step: &Node, output: &Parameter) -> Markup {
    let input = step.inputs.as_ref().and_then(|inputs| parameter(&inputs.parameters, &output.name));
    let both = || std::iter::once(output).chain(input);
    let choices = both().map(|it| &it.choices).find(|choices| !choices.is_empty());
    let description = both().find_map(|it| it.description.as_deref());
    let supplied_default = output.value_from.as_ref().and_then(|source| source.default.as_deref());
    let value = (output.value.as_deref().or(supplied_default))
        .or_else(|| both().find_map(|it| it.value.as_deref().or(it.default.as_deref())));
    let (name, id) = (format!("{VALUE_PREFIX}{}", output.name), format!("{}-{}", step.id, output.name));
    html! {
        div.input {
            label for=(id) { (output.name) }
            @if let Some(choices) = choices {
                select id=(id) name=(name) required[value.is_none()] {
                    @if value.is_none() { option value="" { "Choose…" } }
                    @for choice in choices {
                        option value=(&**choice) selected[value == Some(choice)] { (&**choice) }
                    }
                }
            } @else {
                input id=(id) name=(name) value=[value] required[value.is_none()];
            }
            @if let Some(description) = description { small.muted { (description) } }
        }
    }
}
