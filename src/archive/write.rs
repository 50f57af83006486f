//! Writes and deletes archived workflows, each in one transaction.

use jiff::{SignedDuration, Timestamp};
use podreeve_model::status::{Workflow, names};
use sqlx::{AnyConnection, Connection, Row};

use super::schema::WITH_CREATION_TIME;
use super::statement::text;
use super::{Archive, ArchivedAttempt, Error};

/// A long transaction would hold up other writers.
const DELETIONS_AT_A_TIME: i64 = 500;
/// Attempts that were recorded this long ago, and whose workflow was never archived, are deleted.
const ORPHAN_AGE: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Archive {
    /// Stores a finished workflow in place of any earlier row of its UID, unless that row is of a later run of it.
    /// `reason` says in one line why it failed.
    pub async fn put(
        &self,
        workflow: &Workflow,
        reason: &str,
        attempts: &[ArchivedAttempt],
    ) -> Result<(), Error> {
        let has_creation_time = self.prepare().await? >= WITH_CREATION_TIME;
        let (metadata, status, scope) = (&workflow.metadata, &workflow.status, &self.0.scope);
        let (uid, epoch) = (&metadata.uid, i64::from(workflow.state.epoch));
        let finished_at = status.finished_at.or(status.started_at).unwrap_or_else(Timestamp::now);
        let created_at = metadata.creation_timestamp.unwrap_or(finished_at);
        let mut connection = self.connection().await?;
        let mut transaction = connection.begin().await?;

        // This row's lock keeps two servers from writing one workflow at once.
        let own = self.statement("INSERT INTO podreeve_workflows VALUES (");
        let own = own.each([&scope.cluster_name, uid, &scope.instance_id], |it, text| it.text(text));
        let on_conflict = "ON CONFLICT (clustername, uid) DO UPDATE SET epoch = podreeve_workflows.epoch";
        let on_conflict =
            self.dialect().pick(on_conflict, "ON DUPLICATE KEY UPDATE epoch = epoch", on_conflict);
        own.sql(", 0, 0, '') ").sql(on_conflict).execute(&mut transaction).await?;
        let stored =
            self.in_cluster("SELECT epoch FROM podreeve_workflows WHERE").sql(" AND uid = ").text(uid);
        if stored
            .rows(&mut transaction)
            .await?
            .iter()
            .any(|row| row.try_get(0).is_ok_and(|it: i64| it > epoch))
        {
            return Ok(());
        }
        let own = self.statement("UPDATE podreeve_workflows SET epoch = ").number(epoch);
        let own = own.sql(", finishedat = ").number(finished_at.as_second()).sql(", reason = ").text(reason);
        let own = own.sql(" WHERE clustername = ").text(&scope.cluster_name).sql(" AND uid = ").text(uid);
        own.execute(&mut transaction).await?;

        let mut labels = metadata.labels.clone();
        labels.insert(names::ARCHIVING_STATUS.into(), names::PERSISTED.into());
        let json = workflow.to_json_labelled(&labels).map_err(|error| sqlx::Error::Encode(error.into()))?;
        let earlier =
            self.in_cluster("DELETE FROM argo_archived_workflows WHERE").sql(" AND uid = ").text(uid);
        earlier.execute(&mut transaction).await?;
        let phase = status.phase.unwrap_or_default().to_string();
        let times = [status.started_at.unwrap_or(created_at), finished_at].into_iter();
        self.statement(
            "INSERT INTO argo_archived_workflows (clustername, instanceid, uid, name, namespace, phase, ",
        )
        .sql("workflow, startedat, finishedat")
        .sql(if has_creation_time { ", creationtimestamp) VALUES (" } else { ") VALUES (" })
        .each(
            [&scope.cluster_name, &scope.instance_id, uid, &metadata.name, &metadata.namespace, &phase],
            |it, text| it.text(text),
        )
        .sql(", ")
        .json(json)
        .sql(", ")
        .each(times.chain(has_creation_time.then_some(created_at)), |it, time| it.time(time))
        .sql(")")
        .execute(&mut transaction)
        .await?;
        self.statement("INSERT INTO argo_archived_workflows_labels (clustername, uid, name, value) VALUES ")
            .each(&labels, |it, (key, value)| {
                it.sql("(").each([&scope.cluster_name, uid, key, value], |it, text| it.text(text)).sql(")")
            })
            // In a table that ignores case, two labels can have one key.
            .sql(self.dialect().pick("", " ON DUPLICATE KEY UPDATE name = name", ""))
            .execute(&mut transaction)
            .await?;
        self.write_attempts(&mut transaction, uid, attempts).await?;
        Ok(transaction.commit().await?)
    }

    /// The caller has read the workflow, so it is known to be in this scope.
    pub async fn delete(&self, uid: &str) -> Result<(), Error> {
        self.prepare().await?;
        self.delete_all(&mut *self.connection().await?, &[uid.into()]).await
    }

    /// `archiveTTL`. Returns how many workflows were deleted.
    pub async fn delete_finished_before(&self, time: Timestamp) -> Result<usize, Error> {
        self.prepare().await?;
        let argos = self
            .in_scope("SELECT uid FROM argo_archived_workflows WHERE")
            .sql(" AND finishedat < ")
            .time(time);
        // Argo deletes only its own rows, so ours may have outlasted them.
        let ours = self.in_scope("SELECT uid FROM podreeve_workflows WHERE");
        let (mut connection, mut deleted) = (self.connection().await?, 0);
        for (expired, counts) in
            [(argos, true), (ours.sql(" AND finishedat < ").number(time.as_second()), false)]
        {
            loop {
                let rows =
                    expired.clone().sql(" LIMIT ").number(DELETIONS_AT_A_TIME).rows(&mut connection).await?;
                let uids = rows.iter().map(|row| text(row, 0)).collect::<Result<Vec<_>, _>>()?;
                if uids.is_empty() {
                    break;
                }
                match counts {
                    true => self.delete_all(&mut connection, &uids).await?,
                    false => self.delete_own(&mut connection, &uids).await?,
                }
                deleted += if counts { uids.len() } else { 0 };
            }
        }
        Ok(deleted)
    }

    /// Deletes the attempts of workflows that were deleted before they ended. Looking at one week bounds the cost.
    pub async fn delete_orphans(&self, now: Timestamp) -> Result<(), Error> {
        self.prepare().await?;
        let (from, to) = (now - ORPHAN_AGE - SignedDuration::from_hours(7 * 24), now - ORPHAN_AGE);
        self.in_cluster("DELETE FROM podreeve_attempts WHERE")
            .sql(" AND recordedat BETWEEN ")
            .number(from.as_second())
            .sql(" AND ")
            .number(to.as_second())
            .sql(" AND NOT EXISTS (SELECT 1 FROM podreeve_workflows w")
            .sql(" WHERE w.clustername = podreeve_attempts.clustername AND w.uid = podreeve_attempts.uid)")
            .execute(&mut *self.connection().await?)
            .await
            .map(drop)
    }

    /// Ours go first, so that what is cut short leaves no log lines behind that nothing lists.
    async fn delete_all(&self, connection: &mut AnyConnection, uids: &[String]) -> Result<(), Error> {
        self.delete_own(connection, uids).await?;
        let argos = self.in_scope("DELETE FROM argo_archived_workflows WHERE");
        argos.sql(" AND uid").among(uids).execute(connection).await.map(drop)
    }

    async fn delete_own(&self, connection: &mut AnyConnection, uids: &[String]) -> Result<(), Error> {
        for table in ["DELETE FROM podreeve_attempts WHERE", "DELETE FROM podreeve_workflows WHERE"] {
            self.in_cluster(table).sql(" AND uid").among(uids).execute(connection).await?;
        }
        Ok(())
    }
}
