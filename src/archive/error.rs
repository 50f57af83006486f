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
        let (address, reason) = (address.to_string(), reason(error));
        if is_outage(error) {
            Self::Unreachable { address, reason }
        } else {
            Self::Refused { address, reason }
        }
    }

    /// Whether the database is away, or went away in the middle of a statement, and so may come back.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. }) || matches!(self, Self::Statement(error) if is_outage(error))
    }

    /// Whether a table does not exist, as none does until a server has first connected.
    pub(super) fn is_missing_table(&self) -> bool {
        let Self::Statement(sqlx::Error::Database(error)) = self else { return false };
        // SQLite has one code for most errors.
        matches!(error.code().as_deref(), Some("42P01" | "42S02"))
            || error.message().starts_with("no such table")
    }
}

fn is_outage(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::PoolTimedOut => true,
        sqlx::Error::Io(error) => matches!(
            error.kind(),
            ErrorKind::BrokenPipe
                | ErrorKind::ConnectionAborted
                | ErrorKind::ConnectionRefused
                | ErrorKind::ConnectionReset
                | ErrorKind::HostUnreachable
                | ErrorKind::NetworkUnreachable
                | ErrorKind::TimedOut
                | ErrorKind::UnexpectedEof
        ),
        // It is shutting down, has crashed, is starting up, or has too many connections.
        sqlx::Error::Database(error) => {
            matches!(error.code().as_deref(), Some("57P01" | "57P02" | "57P03" | "53300" | "08004"))
        }
        _ => false,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_that_breaks_during_a_statement_may_come_back() {
        let of = |kind: ErrorKind| Error::Statement(sqlx::Error::Io(kind.into()));
        assert!(of(ErrorKind::UnexpectedEof).is_transient() && of(ErrorKind::BrokenPipe).is_transient());
        assert!(!of(ErrorKind::InvalidData).is_transient());
    }
}
