//! Reads one archived workflow, and the labels that the archived workflows have.

use podreeve_model::manifest::API_VERSION;
use podreeve_model::status::names;
use serde_json::{Value, json};

use super::statement::{Statement, json, text};
use super::{Archive, Error};

/// A label such as a commit's hash has as many values as there are workflows.
const MAX_LABELS: i64 = 10_000;

impl Archive {
    pub async fn get(&self, uid: &str) -> Result<Option<Value>, Error> {
        self.first(self.select_workflow().sql(" AND uid = ").text(uid)).await
    }

    /// The one of this name that started last.
    pub async fn find(&self, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        // With ORDER BY and LIMIT, a database may walk the whole namespace by time instead of using the name's index.
        let named = self.in_scope(self.dialect().pick(
            "SELECT startedat::text, uid, namespace FROM argo_archived_workflows WHERE",
            "SELECT CAST(startedat AS CHAR), uid, namespace FROM argo_archived_workflows WHERE",
            "SELECT CAST(startedat AS TEXT), uid, namespace FROM argo_archived_workflows WHERE",
        ));
        let rows = named.sql(" AND name = ").text(name).read(&mut *self.connection().await?).await?;
        let all = rows.iter().map(|row| Ok([text(row, 0)?, text(row, 1)?, text(row, 2)?]));
        let all = all.collect::<Result<Vec<_>, Error>>()?;
        match all.into_iter().filter(|[_, _, own]| own == namespace).max() {
            Some([_, uid, _]) => self.get(&uid).await,
            None => Ok(None),
        }
    }

    /// The keys of the labels in a namespace, or in all if that is empty. Given a `key`, its values instead.
    pub async fn labels(&self, namespace: &str, key: Option<&str>) -> Result<Vec<String>, Error> {
        let column = if key.is_some() { "l.value" } else { "l.name" };
        let mut select = (self.statement("SELECT DISTINCT ").sql(column))
            .sql(" FROM argo_archived_workflows_labels l JOIN argo_archived_workflows w")
            .sql(" ON w.clustername = l.clustername AND w.uid = l.uid WHERE w.clustername = ")
            .text(&self.0.scope.cluster_name)
            .sql(" AND w.instanceid = ")
            .text(&self.0.scope.instance_id);
        if !namespace.is_empty() {
            select = select.sql(" AND w.namespace = ").text(namespace);
        }
        if let Some(key) = key {
            select = select.sql(" AND l.name = ").text(key);
        }
        let rows =
            select.sql(" ORDER BY 1 LIMIT ").number(MAX_LABELS).read(&mut *self.connection().await?).await?;
        rows.iter().map(|row| text(row, 0)).collect()
    }

    fn select_workflow(&self) -> Statement {
        self.in_scope(self.dialect().pick(
            "SELECT workflow::text FROM argo_archived_workflows WHERE",
            "SELECT CAST(workflow AS CHAR) FROM argo_archived_workflows WHERE",
            "SELECT workflow FROM argo_archived_workflows WHERE",
        ))
    }

    async fn first(&self, select: Statement) -> Result<Option<Value>, Error> {
        let rows = select.read(&mut *self.connection().await?).await?;
        rows.first().map(|row| json(row, 0).map(as_persisted)).transpose()
    }
}

/// Rows that older versions of Argo wrote lack the kind, or the label.
pub(super) fn as_persisted(mut object: Value) -> Value {
    let labels = json!({names::ARCHIVING_STATUS: names::PERSISTED});
    json_patch::merge(
        &mut object,
        &json!({"apiVersion": API_VERSION, "kind": "Workflow", "metadata": {"labels": labels}}),
    );
    object
}
