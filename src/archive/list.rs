//! Lists archived workflows a page at a time, the latest started first.
//!
//! A page goes on from the last row of the one before, so a late page costs what the first does. Its rows are chosen
//! by their keys alone, and only then is the JSON of those rows read, without its large parts.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use podreeve_model::status::Phase;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::{AnyConnection, Row};

use super::read::as_persisted;
use super::statement::{Statement, json, text};
use super::{Archive, Error, LabelSelector};

const ROWS_AT_A_TIME: usize = 500;

/// All of these must hold. The default selects every workflow.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Query {
    /// Empty for all.
    pub namespace: String,
    pub names: Vec<(NameFilter, String)>,
    pub labels: LabelSelector,
    /// Empty for any.
    pub phases: Vec<Phase>,
    pub started_from: Option<Timestamp>,
    pub started_until: Option<Timestamp>,
    pub finished_before: Option<Timestamp>,
}

/// Argo's ways to match a name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum NameFilter {
    #[default]
    #[serde(alias = "")]
    Exact,
    Prefix,
    Contains,
    NotEquals,
}

/// Where a page begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Cursor {
    /// After this many rows, as Argo's clients may ask.
    Offset(usize),
    /// After the row with this start time, as the database writes it, and this UID.
    After(String, String),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Page {
    /// Workflows without their nodes and templates.
    pub items: Vec<Value>,
    /// Why each of those that Podreeve archived has failed, by UID.
    pub reasons: HashMap<String, String>,
    pub next: Option<Cursor>,
}

type Key = (Reverse<String>, String);

impl Archive {
    pub async fn list(&self, query: &Query, from: &Cursor, limit: usize) -> Result<Page, Error> {
        let connection = &mut *self.connection().await?;
        let skipped = if let Cursor::Offset(count) = from { *count } else { 0 };
        let wanted = skipped.saturating_add(limit).saturating_add(1);
        let mut keys = self.keys(connection, query, from, wanted).await?;
        keys.drain(..skipped.min(keys.len()));
        let has_more = keys.len() > limit;
        keys.truncate(limit);

        let mut page = Page::default();
        for keys in keys.chunks(ROWS_AT_A_TIME) {
            self.add_summaries(connection, keys, &mut page).await?;
        }
        page.next = keys.pop().filter(|_| has_more).map(|(Reverse(time), uid)| Cursor::After(time, uid));
        Ok(page)
    }

    /// How many workflows there are from the cursor on.
    pub async fn count(&self, query: &Query, from: &Cursor) -> Result<usize, Error> {
        let select = self.matching(self.statement("SELECT count(*)"), query, from);
        let rows = select.read(&mut *self.connection().await?).await?;
        let count = rows.first().map_or(Ok(0), |row| row.try_get::<i64, _>(0))?.unsigned_abs() as usize;
        Ok(if let Cursor::Offset(skipped) = from { count.saturating_sub(*skipped) } else { count })
    }

    /// At least the first `count`, in order. Argo's indexes order rows by time alone, and asking the database to
    /// order them by UID too would make it sort the whole table. So the rows of the last second are read apart.
    async fn keys(
        &self,
        connection: &mut AnyConnection,
        query: &Query,
        from: &Cursor,
        count: usize,
    ) -> Result<Vec<Key>, Error> {
        let time =
            self.dialect().pick("startedat::text", "CAST(startedat AS CHAR)", "CAST(startedat AS TEXT)");
        let select = self.matching(self.statement("SELECT ").sql(time).sql(" AS started, uid"), query, from);
        let mut read = async |select: Statement| {
            let rows = select.read(connection).await?;
            rows.iter()
                .map(|row| Ok((Reverse(text(row, 0)?), text(row, 1)?)))
                .collect::<Result<Vec<_>, Error>>()
        };
        let limit = i64::try_from(count).unwrap_or(i64::MAX);
        let mut keys = read(select.clone().sql(" ORDER BY startedat DESC LIMIT ").number(limit)).await?;
        if let [.., (before, _), (last, _)] = &keys[..]
            && keys.len() == count
            && before == last
        {
            let (last, ties) = (last.clone(), select.sql(" AND startedat = ").time_text(&last.0));
            keys.retain(|(time, _)| *time != last);
            keys.extend(read(ties).await?);
        }
        keys.sort();
        Ok(keys)
    }

    fn matching(&self, select: Statement, query: &Query, from: &Cursor) -> Statement {
        let (scope, dialect) = (&self.0.scope, self.dialect());
        let mut it =
            select.sql(" FROM argo_archived_workflows w WHERE clustername = ").text(&scope.cluster_name);
        it = it.sql(" AND instanceid = ").text(&scope.instance_id);
        if !query.namespace.is_empty() {
            it = it.sql(" AND namespace = ").text(&query.namespace);
        }
        for (filter, name) in &query.names {
            let literal = name.replace('!', "!!").replace('%', "!%").replace('_', "!_");
            it = match filter {
                NameFilter::Exact => it.sql(" AND name = ").text(name),
                NameFilter::NotEquals => it.sql(" AND name <> ").text(name),
                NameFilter::Prefix => {
                    it.sql(" AND name LIKE ").text(&format!("{literal}%")).sql(" ESCAPE '!'")
                }
                NameFilter::Contains => {
                    it.sql(" AND name LIKE ").text(&format!("%{literal}%")).sql(" ESCAPE '!'")
                }
            };
        }
        if !query.phases.is_empty() {
            it = it.sql(" AND phase").among(&query.phases.iter().map(Phase::to_string).collect::<Vec<_>>());
        }
        for (condition, time) in [
            (" AND startedat >= ", query.started_from),
            (" AND startedat <= ", query.started_until),
            (" AND finishedat < ", query.finished_before),
        ] {
            it = time.into_iter().fold(it, |it, time| it.sql(condition).time(time));
        }
        if let Cursor::After(time, uid) = from {
            // Bytes are compared, as the keys are sorted here.
            let later = dialect.pick(" OR uid COLLATE \"C\" > ", " OR CAST(uid AS BINARY) > ", " OR uid > ");
            it = it.sql(" AND startedat <= ").time_text(time).sql(" AND (startedat < ").time_text(time);
            it = it.sql(later).text(uid).sql(")");
        }
        query.labels.restrict(it, dialect, &scope.cluster_name)
    }

    async fn add_summaries(
        &self,
        connection: &mut AnyConnection,
        keys: &[Key],
        page: &mut Page,
    ) -> Result<(), Error> {
        let uids = || keys.iter().map(|(_, uid)| uid);
        let select = self.in_cluster(self.dialect().pick(
            "SELECT uid, (workflow::jsonb #- '{status,nodes}' #- '{status,storedTemplates}' #- '{spec,templates}' \
                #- '{status,storedWorkflowTemplateSpec}' #- '{metadata,managedFields}')::text \
                FROM argo_archived_workflows WHERE",
            "SELECT uid, CAST(JSON_REMOVE(workflow, '$.status.nodes', '$.status.storedTemplates', '$.spec.templates', \
                '$.status.storedWorkflowTemplateSpec', '$.metadata.managedFields') AS CHAR) \
                FROM argo_archived_workflows WHERE",
            "SELECT uid, json_remove(workflow, '$.status.nodes', '$.status.storedTemplates', '$.spec.templates', \
                '$.status.storedWorkflowTemplateSpec', '$.metadata.managedFields') FROM argo_archived_workflows WHERE",
        ));
        let rows = select.sql(" AND uid").among(uids()).read(connection).await?;
        let mut found = rows
            .iter()
            .map(|row| Ok((text(row, 0)?, json(row, 1)?)))
            .collect::<Result<HashMap<_, _>, Error>>()?;
        let failed: Vec<_> = uids()
            .filter(|uid| found.get(*uid).is_some_and(|it| it["status"]["phase"] != "Succeeded"))
            .collect();
        if !failed.is_empty() {
            let select = self
                .in_cluster("SELECT uid, reason FROM podreeve_workflows WHERE")
                .sql(" AND uid")
                .among(failed);
            for row in select.read(connection).await? {
                page.reasons.insert(text(&row, 0)?, text(&row, 1)?);
            }
        }
        page.items.extend(uids().filter_map(|uid| found.remove(uid)).map(as_persisted));
        Ok(())
    }
}

impl NameFilter {
    pub fn matches(self, name: &str, text: &str) -> bool {
        match self {
            Self::Exact => name == text,
            Self::Prefix => name.starts_with(text),
            Self::Contains => name.contains(text),
            Self::NotEquals => name != text,
        }
    }
}

impl Default for Cursor {
    fn default() -> Self {
        Self::Offset(0)
    }
}

/// A token that needs no escaping in a URL.
impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Offset(count) => count.fmt(formatter),
            Self::After(time, uid) => write!(formatter, "{}_{uid}", time.replace(' ', "T").replace(':', "~")),
        }
    }
}

impl From<Cursor> for String {
    fn from(cursor: Cursor) -> Self {
        cursor.to_string()
    }
}

impl TryFrom<String> for Cursor {
    type Error = &'static str;

    fn try_from(token: String) -> Result<Self, Self::Error> {
        token.parse()
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(token: &str) -> Result<Self, Self::Err> {
        let after = || {
            let (time, uid) = token.split_once('_')?;
            let time = time.replace('T', " ").replace('~', ":");
            time.parse::<jiff::civil::DateTime>().is_ok().then(|| Self::After(time, uid.into()))
        };
        let offset = if token.is_empty() { Some(0) } else { token.parse().ok() };
        offset
            .map(Self::Offset)
            .or_else(after)
            .ok_or("it is neither an offset nor the token of an earlier page")
    }
}
