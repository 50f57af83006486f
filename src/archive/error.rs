//! Why the archive cannot be used, in one line that holds no password.

use std::io::ErrorKind;

use super::Address;
use super::schema::ARGO_VERSIONS;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the database's URL cannot be used: {0}")]
    Address(String),
    /// It may come back.
    #[error("the database at {address} cannot be reached: {reason}")]
    Unreachable { address: String, reason: String },
    /// Its name, its certificate or our credentials are wrong.
    #[error("cannot connect to the database at {address}: {reason}")]
    Refused { address: String, reason: String },
    #[error(
        "the archive's tables have schema version {0}, and Podreeve writes only to versions {first} to {last}",
        first = ARGO_VERSIONS.start(), last = ARGO_VERSIONS.end()
    )]
    ArgoVersion(String),
    #[error(
        "Podreeve's tables in the archive have schema version {0}, which only a later Podreeve can write"
    )]
    OwnVersion(i64),
    #[error("the archived workflow cannot be read or written: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the database answered: {}", reason(.0))]
    Statement(#[from] sqlx::Error),
}

impl Error {
    pub(super) fn of_connection(address: &Address, error: &sqlx::Error) -> Self {
        use ErrorKind::{
            ConnectionRefused, ConnectionReset, HostUnreachable, NetworkUnreachable, TimedOut, UnexpectedEof,
        };
        let may_pass = match error {
            sqlx::Error::PoolTimedOut => true,
            sqlx::Error::Io(error) => {
                let kinds = [
                    ConnectionRefused,
                    ConnectionReset,
                    HostUnreachable,
                    NetworkUnreachable,
                    TimedOut,
                    UnexpectedEof,
                ];
                kinds.contains(&error.kind())
            }
            // It is starting up, or has too many connections.
            sqlx::Error::Database(error) => {
                matches!(error.code().as_deref(), Some("57P03" | "53300" | "08004"))
            }
            _ => false,
        };
        let (address, reason) = (address.to_string(), reason(error));
        if may_pass { Self::Unreachable { address, reason } } else { Self::Refused { address, reason } }
    }

    /// Whether a table does not exist, as none does until a server has first connected.
    pub(super) fn is_missing_table(&self) -> bool {
        let Self::Statement(sqlx::Error::Database(error)) = self else { return false };
        // SQLite has one code for most errors.
        matches!(error.code().as_deref(), Some("42P01" | "42S02"))
            || error.message().starts_with("no such table")
    }
}

fn reason(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::PoolTimedOut => "it did not answer in time".into(),
        sqlx::Error::Io(error) => error.to_string(),
        sqlx::Error::Database(error) => error.message().into(),
        other => other.to_string(),
    }
}
