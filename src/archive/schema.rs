//! Creates the tables in an empty database, and checks the version of those that are there. Nothing is migrated.

use std::ops::RangeInclusive;

use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor, Row};

use super::{Archive, Dialect, Error};

/// From Argo 3.4 to 4.1.
pub(super) const ARGO_VERSIONS: RangeInclusive<i64> = 59..=68;
/// The first with the column `creationtimestamp`.
pub(super) const WITH_CREATION_TIME: i64 = 63;
const OWN_VERSION: i64 = 1;

struct Table {
    name: &'static str,
    /// `{json}`, `{jsonb}` and `{text}` stand for each database's own type.
    columns: &'static str,
    /// Argo's later migrations drop them by name, which is the table's name, `_i` and their number.
    indexes: &'static [&'static str],
}

/// As Argo's migrations leave them at the last of [`ARGO_VERSIONS`]. The version's table comes first.
const ARGO_TABLES: [Table; 4] = [
    Table {
        name: "schema_history",
        columns: "schema_version int NOT NULL, PRIMARY KEY (schema_version)",
        indexes: &[],
    },
    Table {
        name: "argo_archived_workflows",
        columns: "uid varchar(128) NOT NULL, name varchar(256) NOT NULL, phase varchar(25) NOT NULL, \
            namespace varchar(256) NOT NULL, workflow {jsonb} NOT NULL, \
            startedat timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP, \
            finishedat timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP, \
            clustername varchar(64) NOT NULL, instanceid varchar(64) NOT NULL, \
            creationtimestamp timestamp DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (clustername, uid)",
        indexes: &[
            "clustername, instanceid, namespace, startedat DESC",
            "clustername, instanceid, finishedat",
            "clustername, instanceid, name",
            "clustername, startedat",
            "creationtimestamp",
        ],
    },
    Table {
        name: "argo_archived_workflows_labels",
        columns: "clustername varchar(64) NOT NULL, uid varchar(128) NOT NULL, name varchar(317) NOT NULL, \
            value varchar(63) NOT NULL, PRIMARY KEY (clustername, uid, name), \
            FOREIGN KEY (clustername, uid) REFERENCES argo_archived_workflows (clustername, uid) ON DELETE CASCADE",
        indexes: &["name, value"],
    },
    // Podreeve offloads nothing, but Argo's controller would not create this later.
    Table {
        name: "argo_workflows",
        columns: "uid varchar(128) NOT NULL, namespace varchar(256) NOT NULL, \
            creationtimestamp timestamp NULL DEFAULT CURRENT_TIMESTAMP, clustername varchar(64) NOT NULL, \
            version varchar(64) NOT NULL, nodes {json} NOT NULL, \
            updatedat timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (clustername, uid, version)",
        indexes: &["clustername, namespace, updatedat"],
    },
];

/// They have no foreign key to Argo's, which could stand in the way of its migrations. Times are Unix seconds.
const OWN_TABLES: [Table; 3] = [
    Table {
        name: "podreeve_schema_history",
        columns: "schema_version int NOT NULL, PRIMARY KEY (schema_version)",
        indexes: &[],
    },
    Table {
        name: "podreeve_workflows",
        columns: "clustername varchar(64) NOT NULL, uid varchar(128) NOT NULL, instanceid varchar(64) NOT NULL, \
            epoch bigint NOT NULL, finishedat bigint NOT NULL, reason {text} NOT NULL, PRIMARY KEY (clustername, uid)",
        indexes: &["clustername, instanceid, finishedat"],
    },
    Table {
        name: "podreeve_attempts",
        columns: "clustername varchar(64) NOT NULL, uid varchar(128) NOT NULL, node varchar(320) NOT NULL, \
            recordedat bigint NOT NULL, cause varchar(32) NOT NULL, stages {text} NOT NULL, peakmemorybytes bigint, \
            cpumillis bigint, memoryrequestbytes bigint, container varchar(64), log {text}, \
            PRIMARY KEY (clustername, uid, node)",
        indexes: &["clustername, recordedat"],
    },
];

impl Archive {
    /// Makes sure that the archive can be written, and returns the version of Argo's tables. That is read each
    /// time, since Argo's controller may migrate them at any time.
    pub async fn prepare(&self) -> Result<i64, Error> {
        self.0.is_prepared.get_or_try_init(|| self.create_missing()).await?;
        let version = self.version(&mut *self.connection().await?, "schema_history").await?;
        supported(version)
    }

    async fn create_missing(&self) -> Result<(), Error> {
        // A connection of its own, whose end releases the lock that keeps two servers apart.
        let mut connection = self.connection().await?.detach();
        let lock = self.dialect().pick(
            "DO 'BEGIN PERFORM pg_advisory_lock(hashtext(''podreeve'')); END'",
            "DO GET_LOCK('podreeve', 60)",
            "BEGIN IMMEDIATE",
        );
        connection.execute(lock).await?;
        let created = self.create_locked(&mut connection).await;
        connection.execute(self.dialect().pick("SELECT 1", "SELECT 1", "COMMIT")).await?;
        drop(connection.close().await);
        created
    }

    async fn create_locked(&self, connection: &mut AnyConnection) -> Result<(), Error> {
        let mut version = self.version(connection, "schema_history").await?;
        if version.is_none() {
            // With no rows either, the tables can only be from an earlier try of ours that was cut short.
            if !self
                .statement("SELECT 1 FROM argo_archived_workflows LIMIT 1")
                .read(connection)
                .await?
                .is_empty()
            {
                return supported(None).map(drop);
            }
            version = Some(self.create(connection, &ARGO_TABLES, *ARGO_VERSIONS.end()).await?);
        }
        supported(version)?;
        match self.version(connection, "podreeve_schema_history").await? {
            Some(..=OWN_VERSION) => Ok(()),
            Some(later) => Err(Error::OwnVersion(later)),
            None => self.create(connection, &OWN_TABLES, OWN_VERSION).await.map(drop),
        }
    }

    /// The version is written last, so that a try that is cut short is taken up again.
    async fn create(
        &self,
        connection: &mut AnyConnection,
        tables: &[Table],
        version: i64,
    ) -> Result<i64, Error> {
        for statement in tables.iter().flat_map(|table| table.definition(self.dialect())) {
            connection.execute(AssertSqlSafe(statement)).await?;
        }
        let insert =
            self.statement("INSERT INTO ").sql(tables[0].name).sql(" VALUES (").number(version).sql(")");
        insert.execute(connection).await.and(Ok(version))
    }

    async fn version(
        &self,
        connection: &mut AnyConnection,
        table: &'static str,
    ) -> Result<Option<i64>, Error> {
        let rows = self.statement("SELECT schema_version FROM ").sql(table).read(connection).await?;
        Ok(rows.iter().map(|row| row.try_get(0)).collect::<Result<Vec<i64>, _>>()?.into_iter().max())
    }
}

fn supported(version: Option<i64>) -> Result<i64, Error> {
    let found = || Error::ArgoVersion(version.map_or("none".into(), |version| version.to_string()));
    version.filter(|version| ARGO_VERSIONS.contains(version)).ok_or_else(found)
}

impl Table {
    fn definition(&self, dialect: Dialect) -> Vec<String> {
        let Self { name, columns, indexes } = self;
        let mut columns = (columns.replace("{jsonb}", dialect.pick("jsonb", "json", "text")))
            .replace("{json}", dialect.pick("json", "json", "text"))
            .replace("{text}", dialect.pick("text", "mediumtext", "text"));
        let indexes = indexes.iter().zip(1..).map(|(keys, number)| (format!("{name}_i{number}"), keys));
        if dialect == Dialect::MySql {
            // It has no `CREATE INDEX IF NOT EXISTS`.
            columns.extend(indexes.map(|(index, keys)| format!(", INDEX {index} ({keys})")));
            return vec![format!(
                "CREATE TABLE IF NOT EXISTS {name} ({columns}) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"
            )];
        }
        let indexes =
            indexes.map(|(index, keys)| format!("CREATE INDEX IF NOT EXISTS {index} ON {name} ({keys})"));
        std::iter::once(format!("CREATE TABLE IF NOT EXISTS {name} ({columns})")).chain(indexes).collect()
    }
}
