//! Builds a statement for any of the three kinds of database. Its text can only be made of constants.

use jiff::Timestamp;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{AnyConnection, Arguments, AssertSqlSafe, Row};

use super::Error;

/// PostgreSQL's jsonb cannot hold a NUL, so Argo writes this in place of its escape.
const NUL: &str = "ARGO_POSTGRES_NULL_REPLACEMENT";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dialect {
    Postgres,
    /// And MariaDB.
    MySql,
    Sqlite,
}

impl Dialect {
    /// What each new connection runs. MySQL's default isolation locks the gaps between rows, so that writers of
    /// different workflows would deadlock.
    pub fn session_setup(self) -> &'static str {
        match self {
            // A plan that is kept for any label would scan for a rare one as it does for a common one.
            Self::Postgres => "SET plan_cache_mode = force_custom_plan",
            Self::MySql => "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
            Self::Sqlite => "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL",
        }
    }

    pub fn pick(self, postgres: &'static str, mysql: &'static str, sqlite: &'static str) -> &'static str {
        match self {
            Self::Postgres => postgres,
            Self::MySql => mysql,
            Self::Sqlite => sqlite,
        }
    }
}

#[derive(Clone)]
enum Parameter {
    Text(Option<String>),
    Number(Option<i64>),
}

#[derive(Clone)]
pub(super) struct Statement {
    dialect: Dialect,
    sql: String,
    parameters: Vec<Parameter>,
}

impl Statement {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, sql: String::new(), parameters: Vec::new() }
    }

    pub fn sql(mut self, sql: &'static str) -> Self {
        self.sql.push_str(sql);
        self
    }

    pub fn text(self, text: &str) -> Self {
        self.optional_text(Some(text))
    }

    /// PostgreSQL's text cannot hold a NUL.
    pub fn optional_text(self, text: Option<&str>) -> Self {
        self.bind(Parameter::Text(text.map(|text| text.replace('\0', "\u{fffd}"))))
    }

    pub fn number(self, number: impl Into<Option<i64>>) -> Self {
        self.bind(Parameter::Number(number.into()))
    }

    /// Argo's columns hold UTC, with no zone.
    pub fn time(self, time: Timestamp) -> Self {
        self.time_text(&time.strftime("%F %T").to_string())
    }

    pub fn time_text(self, time: &str) -> Self {
        let cast = self.dialect.pick("::text::timestamp", "", "");
        self.text(time).sql(cast)
    }

    /// For the `workflow` column, which is json or jsonb.
    pub fn json(self, json: String) -> Self {
        if self.dialect != Dialect::Postgres {
            return self.bind(Parameter::Text(Some(json)));
        }
        // An escaped backslash may be followed by `u0000` too.
        let parts: Vec<_> = json.split(r"\\").map(|part| part.replace(r"\u0000", NUL)).collect();
        self.bind(Parameter::Text(Some(parts.join(r"\\")))).sql("::text::json")
    }

    /// Adds each item in turn, with commas between them.
    pub fn each<T>(self, items: impl IntoIterator<Item = T>, add: impl Fn(Self, T) -> Self) -> Self {
        items
            .into_iter()
            .enumerate()
            .fold(self, |it, (at, item)| add(it.sql(if at > 0 { ", " } else { "" }), item))
    }

    /// Adds ` IN (…)`.
    pub fn among<'a>(self, texts: impl IntoIterator<Item = &'a String>) -> Self {
        self.sql(" IN (").each(texts, |it, text| it.text(text)).sql(")")
    }

    pub async fn execute(self, connection: &mut AnyConnection) -> Result<u64, Error> {
        Ok(self.query()?.execute(connection).await?.rows_affected())
    }

    pub async fn rows(self, connection: &mut AnyConnection) -> Result<Vec<AnyRow>, Error> {
        Ok(self.query()?.fetch_all(connection).await?)
    }

    /// As [`Self::rows`], but a table that does not exist has none. In PostgreSQL that would end a transaction.
    pub async fn read(self, connection: &mut AnyConnection) -> Result<Vec<AnyRow>, Error> {
        self.rows(connection)
            .await
            .or_else(|error| if error.is_missing_table() { Ok(Vec::new()) } else { Err(error) })
    }

    fn bind(mut self, parameter: Parameter) -> Self {
        self.parameters.push(parameter);
        match self.dialect {
            Dialect::Postgres => self.sql += &format!("${}", self.parameters.len()),
            Dialect::MySql | Dialect::Sqlite => self.sql.push('?'),
        }
        self
    }

    fn query(self) -> Result<sqlx::query::Query<'static, sqlx::Any, AnyArguments>, sqlx::Error> {
        let mut arguments = AnyArguments::default();
        for parameter in self.parameters {
            match parameter {
                Parameter::Text(text) => arguments.add(text),
                Parameter::Number(number) => arguments.add(number),
            }
            .map_err(sqlx::Error::Encode)?;
        }
        Ok(sqlx::query_with(AssertSqlSafe(self.sql), arguments))
    }
}

/// A column of text, which is empty if it is NULL. MySQL gives long and binary-collated text as bytes.
pub(super) fn text(row: &AnyRow, column: usize) -> Result<String, Error> {
    let bytes =
        || row.try_get::<Vec<u8>, _>(column).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(row.try_get::<Option<String>, _>(column).map(Option::unwrap_or_default).or_else(|_| bytes())?)
}

/// The JSON of a workflow, or of a part of one.
pub(super) fn json(row: &AnyRow, column: usize) -> Result<serde_json::Value, Error> {
    let text = text(row, column)?;
    Ok(serde_json::from_str(&if text.contains(NUL) { text.replace(NUL, r"\u0000") } else { text })?)
}
