//! The parts of the page that are kept fresh, each of which is one element with an id.

use maud::{Markup, html};
use podreeve_engine::folding::{Entry, Folded};
use podreeve_model::status::{Node, NodeType, Workflow, has_pod, with_step_names};

use super::address::{Address, Query, View};
use super::{approvals, findings, graph, heading, panel, pod, timeline, tree};
use crate::server::pages::layout::href;
use crate::server::state::Server;
use crate::service::details::{self, TimelinePage};
use crate::service::snapshots::Snapshot;
use crate::service::top::Sampler;
use crate::service::{Error, Source};

/// One version of a workflow, and what the URL picks from it.
pub struct Shown<'a> {
    pub server: &'a Server,
    pub address: &'a Address,
    pub workflow: &'a Workflow,
    pub folded: &'a Folded,
    /// `None` until the workflow has a node.
    pub scope: Option<&'a Entry>,
    pub selected: Option<&'a Entry>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Heading,
    Approvals,
    /// The graph or the tree.
    Steps,
    Panel,
    Findings,
    Timeline,
    Pod,
}

impl<'a> Shown<'a> {
    pub fn new(
        server: &'a Server,
        address: &'a Address,
        Snapshot { workflow, folded }: &'a Snapshot,
    ) -> Self {
        let scope = folded.find(&address.query.scope).or(folded.root());
        Self { server, address, workflow, folded, scope, selected: folded.find(&address.query.node) }
    }

    /// `None` for a loop among steps.
    pub fn node(&self, entry: &Entry) -> Option<&'a Node> {
        self.workflow.status.nodes.get(&entry.key)
    }

    /// The node that does the selected step's work, which for a retried step is its latest attempt.
    pub fn selected_attempt(&self) -> Option<&'a Node> {
        let node = self.node(self.selected?)?;
        match node.kind {
            NodeType::Retry => self.workflow.tree().attempts(node).last().or(Some(node)),
            _ => Some(node),
        }
    }

    /// The Pod node of the selected step.
    pub fn selected_pod(&self) -> Option<&'a Node> {
        let node = self.selected_attempt()?;
        let pod = if node.kind == NodeType::Container {
            self.workflow.status.nodes.get(&node.boundary)?
        } else {
            node
        };
        has_pod(pod).then_some(pod)
    }

    pub fn message(&self, text: &str) -> String {
        with_step_names(&self.workflow.status.nodes, text)
    }

    /// The URL of something under this workflow's page.
    pub fn url(&self, segments: &[&str]) -> String {
        href(
            self.server,
            &[&["workflows", &self.address.namespace, &self.address.name], segments].concat(),
            &[],
        )
    }

    pub fn stream_url(&self, stream: &str) -> String {
        let query = Query { shown: self.workflow.metadata.uid.clone(), ..self.address.query.clone() };
        self.url(&[stream]) + &query.link()
    }
}

impl Part {
    pub fn id(self) -> &'static str {
        match self {
            Self::Heading => "heading",
            Self::Approvals => "approvals",
            Self::Steps | Self::Timeline => "view",
            Self::Panel => "panel",
            Self::Findings => "findings",
            Self::Pod => "pod",
        }
    }

    pub async fn render(self, shown: &Shown<'_>, source: &Source, sampler: &mut Sampler) -> Markup {
        let content = self.content(shown, source, sampler).await;
        self.around(content.unwrap_or_else(|error| html! { p.failure { "This cannot be shown: " (error) } }))
    }

    /// What stands in its place until it has been read.
    pub fn placeholder(self, shown: &Shown) -> Markup {
        self.around(match self {
            Self::Findings => findings::placeholder(shown),
            Self::Timeline => timeline::render(
                shown,
                &TimelinePage::from_status(shown.workflow, shown.address.page_index()),
            ),
            _ => html! { p.muted { "Reading…" } },
        })
    }

    pub fn around(self, content: Markup) -> Markup {
        html! { section id=(self.id()) { (content) } }
    }

    async fn content(
        self,
        shown: &Shown<'_>,
        source: &Source,
        sampler: &mut Sampler,
    ) -> Result<Markup, Error> {
        let Shown { workflow, address, .. } = *shown;
        Ok(match self {
            Self::Heading => heading::render(shown),
            Self::Approvals => approvals::render(shown),
            Self::Steps => match (shown.scope, address.query.view) {
                (None, _) => html! { p.muted { "No step has started." } },
                (Some(scope), View::Tree) => tree::render(shown, scope),
                (Some(scope), _) => graph::render(shown, scope),
            },
            Self::Panel => panel::render(shown),
            Self::Findings => findings::render(shown, &details::findings(source, workflow).await?),
            Self::Timeline => {
                timeline::render(shown, &TimelinePage::read(source, workflow, address.page_index()).await?)
            }
            Self::Pod => match shown.selected_pod() {
                Some(node) => pod::render(shown, node, &details::step(source, workflow, node, sampler).await),
                None => Markup::default(),
            },
        })
    }
}
