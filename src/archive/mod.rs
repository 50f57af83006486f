//! Finished workflows in SQL: in Argo's own tables, and in two of ours for what those have no room for.
//!
//! Every value reaches the database as a bound parameter. The three kinds of database share their statements, and
//! `statement.rs` has the few places where they differ.

mod address;
mod attempts;
mod error;
mod list;
mod read;
mod schema;
mod selector;
mod statement;
mod write;

use std::sync::Arc;
use std::time::Duration;

use podreeve_model::config::ConnectionPool;
use sqlx::any::AnyPoolOptions;
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyConnection, AnyPool, Connection, Executor};
use tokio::sync::OnceCell;

pub use self::address::Address;
pub use self::attempts::{ArchivedAttempt, LogTail};
pub use self::error::Error;
pub use self::list::{Cursor, NameFilter, Page, Query};
pub use self::selector::{InvalidSelector, LabelSelector};
use self::statement::{Dialect, Statement};

/// The default of `persistence.clusterName`.
pub const DEFAULT_CLUSTER_NAME: &str = "default";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CONNECTIONS: u32 = 10;

/// One cluster's and one controller's part of a database. A clone shares the connections.
#[derive(Clone)]
pub struct Archive(Arc<Database>);

struct Database {
    address: Address,
    pool: AnyPool,
    scope: Scope,
    /// Set once the tables are known to be there.
    is_prepared: OnceCell<()>,
}

/// Several clusters, and several controllers of each, may share a database.
#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    pub cluster_name: String,
    pub instance_id: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PoolOptions {
    pub limits: ConnectionPool,
    pub max_lifetime: Option<Duration>,
    pub connect_timeout: Option<Duration>,
}

impl Archive {
    /// Opens no connection yet.
    pub fn new(address: Address, scope: Scope, options: &PoolOptions) -> Result<Self, Error> {
        crate::network::tls::install_provider();
        sqlx::any::install_default_drivers();
        let setup = address.dialect().session_setup();
        let pool = AnyPoolOptions::new()
            .max_connections(
                options.limits.max_open_conns.filter(|most| *most > 0).unwrap_or(MAX_CONNECTIONS),
            )
            .max_lifetime(options.max_lifetime)
            .acquire_timeout(options.connect_timeout.unwrap_or(CONNECT_TIMEOUT))
            .after_connect(move |connection, _| {
                Box::pin(async move { connection.execute(setup).await.map(drop) })
            })
            .connect_lazy_with(address.options()?);
        Ok(Self(Arc::new(Database { address, pool, scope, is_prepared: OnceCell::new() })))
    }

    /// Tries one connection. The pool would try again until its time is up, and then not say why.
    pub async fn check(&self) -> Result<(), Error> {
        let (options, limit) = (self.0.address.options()?, self.0.pool.options().get_acquire_timeout());
        let connected = tokio::time::timeout(limit, AnyConnection::connect_with(&options)).await;
        let connection = connected.unwrap_or(Err(sqlx::Error::PoolTimedOut));
        drop(connection.map_err(|error| Error::of_connection(&self.0.address, &error))?.close().await);
        Ok(())
    }

    async fn connection(&self) -> Result<PoolConnection<Any>, Error> {
        match self.0.pool.acquire().await {
            Ok(connection) => Ok(connection),
            Err(error) => self.check().await.and(Err(Error::of_connection(&self.0.address, &error))),
        }
    }

    fn statement(&self, sql: &'static str) -> Statement {
        Statement::new(self.0.address.dialect()).sql(sql)
    }

    /// `sql` ends with `WHERE`, and this cluster's name becomes the first condition.
    fn in_cluster(&self, sql: &'static str) -> Statement {
        self.statement(sql).sql(" clustername = ").text(&self.0.scope.cluster_name)
    }

    /// As [`Self::in_cluster`], for Argo's table of workflows, which knows the controller too.
    fn in_scope(&self, sql: &'static str) -> Statement {
        self.in_cluster(sql).sql(" AND instanceid = ").text(&self.0.scope.instance_id)
    }

    fn dialect(&self) -> Dialect {
        self.0.address.dialect()
    }
}
