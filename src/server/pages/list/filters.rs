//! What a list of workflows is narrowed by: the query of its URL, and the form that sets that.

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use podreeve_model::status::Phase;
use serde::Deserialize;

use crate::archive::{NameFilter, Query};
use crate::server::error::{ApiError, Code};
use crate::service::{Selector, list};

/// Each choice's value in the URL, its words, and what it selects.
const PHASES: [(&str, &str, &[Phase]); 8] = [
    ("", "Any phase", &[]),
    ("unfinished", "Pending or Running", &[Phase::Pending, Phase::Running]),
    ("unsuccessful", "Failed or Error", &[Phase::Failed, Phase::Error]),
    ("Pending", "Pending", &[Phase::Pending]),
    ("Running", "Running", &[Phase::Running]),
    ("Succeeded", "Succeeded", &[Phase::Succeeded]),
    ("Failed", "Failed", &[Phase::Failed]),
    ("Error", "Error", &[Phase::Error]),
];
const PERIODS: [(&str, &str, Option<i64>); 5] = [
    ("", "Any time", None),
    ("1h", "Last hour", Some(1)),
    ("1d", "Last 24 hours", Some(24)),
    ("7d", "Last 7 days", Some(7 * 24)),
    ("30d", "Last 30 days", Some(30 * 24)),
];

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Filters {
    /// A part of the name.
    pub search: String,
    pub phase: String,
    /// A label selector.
    pub label: String,
    pub since: String,
    /// The token of a later page.
    pub from: String,
}

impl Filters {
    /// The URL's query for the page that begins at `from`.
    pub fn pairs<'a>(&'a self, from: &'a str) -> Vec<(&'a str, &'a str)> {
        let Self { search, phase, label, since, .. } = self;
        vec![("search", search), ("phase", phase), ("label", label), ("since", since), ("from", from)]
    }

    pub fn is_empty(&self) -> bool {
        self.pairs(&self.from).iter().all(|(_, value)| value.is_empty())
    }

    pub fn query(&self, now: Timestamp) -> Result<Query, ApiError> {
        let mut query = list::query(&Selector::labels(&self.label), NameFilter::Exact)?;
        // Kubernetes has no capitals in a name.
        let search = self.search.trim().to_lowercase();
        query.names.extend((!search.is_empty()).then_some((NameFilter::Contains, search)));
        query.phases = chosen("phase", &PHASES, &self.phase)?.to_vec();
        query.started_from =
            chosen("since", &PERIODS, &self.since)?.map(|hours| now - SignedDuration::from_hours(hours));
        Ok(query)
    }

    pub fn form(&self, action: &str) -> Markup {
        html! {
            form.toolbar.filters action=(action) role="search" data-filter {
                input type="search" name="search" value=(self.search) placeholder="Search names"
                    aria-label="Search names"
                    autocomplete="off" autocapitalize="off" spellcheck="false";
                input name="label" value=(self.label) placeholder="Labels: team=data" aria-label="Labels"
                    autocapitalize="off" spellcheck="false";
                (select("phase", "Phase", &PHASES, &self.phase))
                (select("since", "Started", &PERIODS, &self.since))
                button.unseen tabindex="-1" { "Filter" }
            }
        }
    }
}

fn chosen<T: Copy>(name: &str, choices: &[(&str, &str, T)], value: &str) -> Result<T, ApiError> {
    let found = choices.iter().find(|(known, ..)| *known == value);
    found.map(|(.., meaning)| *meaning).ok_or_else(|| {
        let known: Vec<_> = choices.iter().skip(1).map(|(known, ..)| *known).collect();
        ApiError::new(
            Code::InvalidArgument,
            format!("{name} is {value:?}, and not one of {}", known.join(", ")),
        )
    })
}

fn select<T>(name: &str, label: &str, choices: &[(&str, &str, T)], current: &str) -> Markup {
    html! {
        select name=(name) aria-label=(label) {
            @for (value, words, _) in choices { option value=(value) selected[*value == current] { (words) } }
        }
    }
}
