//! What only a pod knows of its attempt, kept for after the pod has gone.

use std::collections::HashMap;

use jiff::Timestamp;
use podreeve_engine::timeline::{AttemptRecord, Usage};
use podreeve_model::status::NodeId;
use sqlx::{AnyConnection, Row};

use super::statement::text;
use super::{Archive, Error};

/// Keeps a statement's size, and its number of parameters, well within every database's limits.
const ROWS_AT_A_TIME: usize = 200;

pub struct ArchivedAttempt {
    pub node: NodeId,
    /// Its label.
    pub cause: &'static str,
    pub record: AttemptRecord,
    pub log: Option<LogTail>,
}

/// The last lines of the container that failed.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct LogTail {
    pub container: String,
    pub text: String,
}

impl Archive {
    /// For a pod that will be gone before its workflow ends.
    pub async fn put_attempts(&self, uid: &str, attempts: &[ArchivedAttempt]) -> Result<(), Error> {
        self.prepare().await?;
        self.write_attempts(&mut *self.connection().await?, uid, attempts).await
    }

    pub(super) async fn write_attempts(
        &self,
        connection: &mut AnyConnection,
        uid: &str,
        attempts: &[ArchivedAttempt],
    ) -> Result<(), Error> {
        // A pod that is being deleted has lost its log, which an earlier look at the same pod may have kept. A pod
        // alone tells no cause, and may be recorded again after its workflow.
        let by_excluded = " ON CONFLICT (clustername, uid, node) DO UPDATE SET \
            container = CASE WHEN excluded.log IS NULL AND excluded.stages = podreeve_attempts.stages \
                THEN podreeve_attempts.container ELSE excluded.container END, \
            log = CASE WHEN excluded.log IS NULL AND excluded.stages = podreeve_attempts.stages \
                THEN podreeve_attempts.log ELSE excluded.log END, \
            cause = COALESCE(NULLIF(excluded.cause, ''), podreeve_attempts.cause), \
            recordedat = excluded.recordedat, stages = excluded.stages, \
            peakmemorybytes = excluded.peakmemorybytes, cpumillis = excluded.cpumillis, \
            memoryrequestbytes = excluded.memoryrequestbytes";
        let by_values = " ON DUPLICATE KEY UPDATE \
            container = IF(VALUES(log) IS NULL AND VALUES(stages) = stages, container, VALUES(container)), \
            log = IF(VALUES(log) IS NULL AND VALUES(stages) = stages, log, VALUES(log)), \
            cause = COALESCE(NULLIF(VALUES(cause), ''), cause), \
            recordedat = VALUES(recordedat), stages = VALUES(stages), \
            peakmemorybytes = VALUES(peakmemorybytes), cpumillis = VALUES(cpumillis), \
            memoryrequestbytes = VALUES(memoryrequestbytes)";
        let now = Timestamp::now().as_second();
        for rows in attempts.chunks(ROWS_AT_A_TIME) {
            let insert = self.statement("INSERT INTO podreeve_attempts VALUES ").each(rows, |it, row| {
                let ArchivedAttempt { node, cause, record, log } = row;
                let usage =
                    record.usage.map(|it| (it.peak_memory_bytes, it.cpu.as_millis().unsigned_abs() as u64));
                let numbers = [usage.unzip().0, usage.unzip().1, record.memory_request_bytes];
                let log = log.as_ref().map(|log| (&*log.container, &*log.text)).unzip();
                (it.sql("(").each([&*self.0.scope.cluster_name, uid, node], |it, text| it.text(text)))
                    .sql(", ")
                    .number(now)
                    .sql(", ")
                    .each([cause, &*serde_json::json!(record.stages).to_string()], |it, text| it.text(text))
                    .sql(", ")
                    .each(numbers, |it, number| it.number(number.and_then(|it| i64::try_from(it).ok())))
                    .sql(", ")
                    .each([log.0, log.1], |it, text| it.optional_text(text))
                    .sql(")")
            });
            insert.sql(self.dialect().pick(by_excluded, by_values, by_excluded)).execute(connection).await?;
        }
        Ok(())
    }

    /// There are none for a workflow that Argo archived.
    pub async fn attempts(&self, uid: &str) -> Result<HashMap<NodeId, AttemptRecord>, Error> {
        let select = "SELECT node, stages, peakmemorybytes, cpumillis, memoryrequestbytes FROM podreeve_attempts WHERE";
        let rows =
            self.in_cluster(select).sql(" AND uid = ").text(uid).read(&mut *self.connection().await?).await?;
        let mut records = HashMap::new();
        for row in rows {
            let number = |column| row.try_get::<Option<i64>, _>(column);
            let usage = number(2)?.zip(number(3)?).map(|(bytes, millis)| Usage {
                peak_memory_bytes: bytes.unsigned_abs(),
                cpu: jiff::SignedDuration::from_millis(millis),
            });
            let (stages, memory_request_bytes) =
                (serde_json::from_str(&text(&row, 1)?)?, number(4)?.map(i64::unsigned_abs));
            records.insert(text(&row, 0)?, AttemptRecord { stages, usage, memory_request_bytes });
        }
        Ok(records)
    }

    pub async fn log_tail(&self, uid: &str, node: &str) -> Result<Option<LogTail>, Error> {
        let select =
            self.in_cluster("SELECT container, log FROM podreeve_attempts WHERE log IS NOT NULL AND");
        let select = select.sql(" AND uid = ").text(uid).sql(" AND node = ").text(node);
        let rows = select.read(&mut *self.connection().await?).await?;
        rows.first().map(|row| Ok(LogTail { container: text(row, 0)?, text: text(row, 1)? })).transpose()
    }
}
