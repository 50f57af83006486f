//! Submits a template, with a form that is made from its parameters.

use std::collections::HashMap;

use axum::response::Response;
use maud::{Markup, html};
use podreeve_model::json::items;
use podreeve_model::manifest::{Kind, Parameter};

use super::{Choice, FROM_MANIFEST, Visit, refusal, template_url, text_area_content};
use crate::server::pages::definition::{self, description, preset};
use crate::server::pages::error::{PageError, sentence};
use crate::server::pages::layout::placeholder;
use crate::server::pages::templates;
use crate::service::definitions::{self, Definition};
use crate::service::submit::{self, SubmitOptions};
use crate::service::{Error, Selector};

const KINDS: [Kind; 2] = [Kind::WorkflowTemplate, Kind::ClusterWorkflowTemplate];

/// A template with the entrypoint that the user has chosen.
struct TemplateForm {
    kind: Kind,
    template: Definition,
    entrypoint: String,
}

/// The templates that can be submitted here. Many users may list a namespace's templates and not the cluster's.
pub async fn choices(visit: &Visit) -> Result<Markup, PageError> {
    let (mut all, mut refusals) = (Vec::new(), Vec::new());
    for kind in KINDS {
        match definitions::list(&visit.cluster, kind, &Selector::default()).await {
            Ok(found) => all.extend(found.into_iter().map(|template| (kind, template))),
            Err(Error::Forbidden(_)) if kind == Kind::ClusterWorkflowTemplate => {}
            Err(refusal @ Error::Forbidden(_)) => refusals.push(refusal),
            Err(error) => return Err(error.into()),
        }
    }
    let body = html! {
        @for refusal in refusals { p.notice.warn { (sentence(&refusal.to_string())) } }
        @if all.is_empty() {
            div.sheet {
                (placeholder("No template to choose", html! {
                    p {
                        a href=(visit.url(&[("from", FROM_MANIFEST)])) { "Paste a manifest" } ", or choose another namespace above."
                    }
                }))
            }
        } @else {
            (definition::search_box())
            div.sheet {
                table.rows {
                    thead { tr { th { "Template" } th { "Description" } } }
                    tbody {
                        @for (kind, template) in &all {
                            @let name = &template.metadata.name;
                            tr data-row {
                                td.name {
                                    a href=(template_url(&visit.server, *kind, visit.cluster.namespace(), name)) {
                                        (name)
                                    }
                                    @if *kind == Kind::ClusterWorkflowTemplate { " " span.tag { "cluster" } }
                                }
                                td.remark.muted { (description(template)) }
                            }
                        }
                    }
                }
            }
        }
    };
    Ok(visit.page(false, body))
}

pub async fn show(visit: &Visit, choice: &Choice) -> Result<Markup, PageError> {
    Ok(TemplateForm::read(visit, choice).await?.page(visit, choice, &HashMap::new(), html! {}))
}

pub async fn receive(
    visit: &Visit,
    choice: &Choice,
    fields: &HashMap<String, String>,
) -> Result<Response, PageError> {
    let form = TemplateForm::read(visit, choice).await?;
    let again = |problems| form.page(visit, choice, fields, problems);
    let workflow = submit::from_cluster(&visit.cluster, form.kind, &form.template.metadata.name).await?;
    Ok(match form.options(fields) {
        Ok(options) => visit.submit(workflow, options, again).await,
        Err(error) => refusal(error.into(), again),
    })
}

impl TemplateForm {
    async fn read(visit: &Visit, choice: &Choice) -> Result<Self, Error> {
        let parsed =
            choice.from.split_once('/').and_then(|(kind, name)| Some((submit::parse_kind(kind)?, name)));
        let (kind, name) = parsed.filter(|(kind, _)| KINDS.contains(kind)).ok_or_else(|| {
            Error::Invalid(format!(
                "{:?} is not workflowtemplate/NAME or clusterworkflowtemplate/NAME",
                choice.from
            ))
        })?;
        let template = definitions::get(&visit.cluster, kind, name).await?;
        let spec = &template.object["spec"];
        // A library of templates has no entrypoint of its own.
        let candidates =
            [Some(&*choice.entrypoint), spec["entrypoint"].as_str(), spec["templates"][0]["name"].as_str()];
        let entrypoint =
            candidates.into_iter().flatten().find(|it| !it.is_empty()).unwrap_or_default().into();
        Ok(Self { kind, template, entrypoint })
    }

    /// The workflow's arguments, and those inputs of the entrypoint that no argument supplies.
    fn parameters(&self) -> Vec<Parameter> {
        let spec = &self.template.object["spec"];
        let mut all = definition::parameters(&spec["arguments"]);
        let entrypoint = items(&spec["templates"]).find(|it| it["name"] == *self.entrypoint);
        for input in entrypoint.map(|it| definition::parameters(&it["inputs"])).unwrap_or_default() {
            if all.iter().all(|known| known.name != input.name) {
                all.push(input);
            }
        }
        all
    }

    fn options(&self, fields: &HashMap<String, String>) -> Result<SubmitOptions, Error> {
        let typed =
            |name: &str| fields.get(name).map(|text| text.trim().to_owned()).filter(|it| !it.is_empty());
        let arguments = definition::parameters(&self.template.object["spec"]["arguments"]);
        let mut parameters = Vec::new();
        for parameter in self.parameters() {
            let Some(value) = fields.get(&field_name(&parameter)) else { continue };
            // What the user has left alone stays the template's own, with its tags and its exact line breaks.
            let is_untouched = match preset(&parameter) {
                Some(preset) => preset.replace("\r\n", "\n") == *value,
                None => parameter.value_from.is_some() && value.is_empty(),
            };
            let lacks_value = parameter.value.is_none() && parameter.value_from.is_none();
            if !is_untouched || lacks_value && arguments.contains(&parameter) {
                parameters.push((parameter.name, value.clone()));
            }
        }
        let label = |pair: &str| match pair.split_once('=') {
            Some((key, value)) => Ok((key.trim().to_owned(), value.trim().to_owned())),
            None => Err(Error::Invalid(format!("the label {:?} is not KEY=VALUE", pair.trim()))),
        };
        let labels =
            typed("labels").iter().flat_map(|all| all.split(',')).map(label).collect::<Result<_, _>>()?;
        let entrypoint =
            Some(self.entrypoint.clone()).filter(|it| self.template.object["spec"]["entrypoint"] != **it);
        Ok(SubmitOptions { name: typed("name"), labels, entrypoint, parameters, ..SubmitOptions::default() })
    }

    /// `typed` has the fields of a submission that failed.
    fn page(
        &self,
        visit: &Visit,
        choice: &Choice,
        typed: &HashMap<String, String>,
        problems: Markup,
    ) -> Markup {
        let (name, spec) = (&self.template.metadata.name, &self.template.object["spec"]);
        let entrypoints: Vec<_> = items(&spec["templates"]).filter_map(|it| it["name"].as_str()).collect();
        let action = visit.url(&[("from", &choice.from), ("entrypoint", &self.entrypoint)]);
        let optional = [
            ("name", "Name", format!("{name}-, and five random letters")),
            ("labels", "Labels", "team=data,env=test".into()),
        ];
        let body = html! {
            div.card.form {
                h2 { a href=(templates::url(&visit.server, self.kind, visit.cluster.namespace(), name)) { (name) } }
                @if !description(&self.template).is_empty() { p.muted { (description(&self.template)) } }
                @if entrypoints.len() > 1 {
                    form.field action=(visit.url(&[])) data-filter {
                        input type="hidden" name="from" value=(choice.from);
                        label for="entrypoint" { "Entrypoint" }
                        select #entrypoint name="entrypoint" {
                            @for it in entrypoints { option value=(it) selected[it == self.entrypoint] { (it) } }
                        }
                    }
                }
                form #results method="post" action=(action) {
                    div #problems .problems role="alert" { (problems) }
                    @for parameter in self.parameters() { (field(&parameter, typed)) }
                    details #optional
                        open[optional.iter().any(|(key, ..)| typed.get(*key).is_some_and(|it| !it.is_empty()))] {
                        summary.muted { "Name and labels" }
                        @for (key, words, example) in &optional {
                            div.field {
                                label for=(key) { (words) }
                                input id=(key) name=(key) value=[typed.get(*key)] placeholder=(example)
                                    autocapitalize="off";
                            }
                        }
                    }
                    button #submit .button.primary { "Submit" }
                }
            }
        };
        visit.page(false, body)
    }
}

/// The prefix keeps a parameter apart from the form's own fields and the page's own ids.
fn field_name(parameter: &Parameter) -> String {
    format!("parameter.{}", parameter.name)
}

fn field(parameter: &Parameter, typed: &HashMap<String, String>) -> Markup {
    let (name, preset) = (field_name(parameter), preset(parameter));
    let value = typed.get(&name).map(String::as_str).or(preset);
    let is_required = preset.is_none() && parameter.value_from.is_none();
    let hint = (preset.is_none() && !is_required).then_some("Read when the workflow starts");
    let (help, text) =
        (parameter.description.as_ref().map(|_| format!("help.{name}")), value.unwrap_or_default());
    html! {
        div.field id={ "field." (name) } {
            label for=(name) { (parameter.name) @if is_required { " " span.tag { "required" } } }
            @if !parameter.choices.is_empty() {
                select id=(name) name=(name) required[is_required] aria-describedby=[&help] {
                    @if parameter.choices.iter().all(|choice| Some(&*choice.0) != value) {
                        option value=(text) { (hint.unwrap_or(text)) }
                    }
                    @for choice in &parameter.choices {
                        option value=(choice.0) selected[Some(&*choice.0) == value] { (choice.0) }
                    }
                }
            } @else if text.contains('\n') {
                textarea id=(name) name=(name) rows=(text.lines().count().clamp(2, 12)) aria-describedby=[&help]
                    spellcheck="false" { (text_area_content(text)) }
            } @else {
                input id=(name) name=(name) value=(text) required[is_required] placeholder=[hint]
                    aria-describedby=[&help]
                    autocapitalize="off" spellcheck="false";
            }
            @if let Some(words) = parameter.description.as_deref() { p.muted id=[&help] { (words) } }
        }
    }
}
