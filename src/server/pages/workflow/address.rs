//! A workflow page's URL, which says all that the page shows, and the links from one such URL to the next.

use axum::extract::{self, FromRequestParts, Path};
use axum::http::request::Parts;
use serde::Deserialize;

use crate::server::error::{ApiError, Code};

#[derive(Clone)]
pub struct Address {
    pub namespace: String,
    pub name: String,
    pub query: Query,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Query {
    /// Tells an archived workflow from others of its name.
    pub uid: String,
    pub view: View,
    /// The step that the panel, and the log, is about.
    pub node: String,
    /// The template, loop or retry that the graph or the tree shows, if not the whole workflow.
    pub scope: String,
    /// From 1.
    pub page: usize,
    pub container: String,
    pub search: String,
    /// Whether logs are read from their first line.
    pub whole: bool,
    /// The UID of the workflow that a stream's page has shown, so that the stream never turns to a later namesake.
    pub shown: String,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum View {
    #[default]
    Graph,
    Tree,
    Timeline,
    Logs,
}

impl View {
    pub const ALL: [Self; 4] = [Self::Graph, Self::Tree, Self::Timeline, Self::Logs];

    pub fn title(self) -> &'static str {
        match self {
            Self::Graph => "Graph",
            Self::Tree => "Tree",
            Self::Timeline => "Timeline",
            Self::Logs => "Logs",
        }
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Address {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Named {
            namespace: String,
            name: String,
        }
        let invalid =
            |reason| ApiError::new(Code::InvalidArgument, format!("this URL is not valid: {reason}"));
        let path = Path::<Named>::from_request_parts(parts, state).await;
        let Named { namespace, name } = path.map_err(|error| invalid(error.body_text()))?.0;
        let query = extract::Query::try_from_uri(&parts.uri).map_err(|error| invalid(error.body_text()))?.0;
        Ok(Self { namespace, name, query })
    }
}

impl Address {
    /// Selects a step, or none if `key` is empty.
    pub fn with_node(&self, key: &str) -> String {
        Query { node: key.into(), container: String::new(), ..self.query.clone() }.link()
    }

    pub fn with_view(&self, view: View) -> String {
        Query { view, page: 0, ..self.query.clone() }.link()
    }

    pub fn with_scope(&self, view: View, key: &str) -> String {
        Query { view, scope: key.into(), page: 0, ..self.query.clone() }.link()
    }

    pub fn with_log(&self, key: &str, container: &str) -> String {
        Query { view: View::Logs, node: key.into(), container: container.into(), ..self.query.clone() }.link()
    }

    /// From 0.
    pub fn page_index(&self) -> usize {
        self.query.page.saturating_sub(1)
    }
}

impl Query {
    /// A link within the page. It is only a query, which keeps a page of many links small.
    pub fn link(&self) -> String {
        let Self { uid, view, node, scope, page, container, search, whole, shown } = self;
        let (view, page) =
            (view.title().to_lowercase(), if *page > 1 { page.to_string() } else { String::new() });
        let pairs: [(_, &str); 9] = [
            ("uid", uid),
            ("view", &view),
            ("scope", scope),
            ("page", &page),
            ("node", node),
            ("container", container),
            ("search", search),
            ("whole", if *whole { "true" } else { "" }),
            ("shown", shown),
        ];
        let given = pairs.into_iter().filter(|(_, value)| !value.is_empty());
        format!("?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish())
    }
}
