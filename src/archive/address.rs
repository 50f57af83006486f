//! Where a database is and how to sign in to it: from a URL, or from Argo's `persistence` settings.

use std::fmt;

use podreeve_model::config::Persistence;
use sqlx::ConnectOptions;
use sqlx::any::AnyConnectOptions;
use url::Url;

use super::{Dialect, Error};

const FORMS: &str =
    "write postgres://USER:PASSWORD@HOST/DATABASE, mysql://USER:PASSWORD@HOST/DATABASE or sqlite:FILE";

/// It is shown without its credentials and its options.
#[derive(Clone, PartialEq)]
pub struct Address {
    url: Url,
    dialect: Dialect,
}

impl Address {
    /// No error quotes the text, since a URL that does not parse may have its password anywhere.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let invalid = |reason: &str| Error::Address(format!("{reason}; {FORMS}"));
        let mut url = Url::parse(text.trim()).map_err(|error| invalid(&error.to_string()))?;
        let dialect = match url.scheme() {
            "postgres" | "postgresql" => Dialect::Postgres,
            "mysql" | "mariadb" => Dialect::MySql,
            "sqlite" => Dialect::Sqlite,
            _ => return Err(invalid("its scheme is not known")),
        };
        if dialect == Dialect::Sqlite {
            let is_in_memory =
                url.path().contains(":memory:") || url.query_pairs().any(|(_, it)| it == "memory");
            if is_in_memory || (url.path().is_empty() && !url.has_host()) {
                return Err(invalid("SQLite needs a file, or the archive would go with the process"));
            }
        } else if url.cannot_be_a_base()
            || url.fragment().is_some()
            || url[url::Position::BeforePath..].contains('@')
        {
            return Err(invalid(
                "it lacks `//`, or its password has a `/`, `?` or `#` that must be percent-encoded",
            ));
        }
        if dialect == Dialect::Sqlite && !url.query_pairs().any(|(key, _)| key == "mode") {
            url.query_pairs_mut().append_pair("mode", "rw");
        }
        Ok(Self { url, dialect })
    }

    /// Lets an SQLite file be created. Only a server does that, so a mistyped name in a command is an error.
    pub fn creating(mut self) -> Self {
        if let Some(query) = self.url.query().filter(|_| self.dialect == Dialect::Sqlite) {
            let pairs: Vec<_> =
                query.split('&').map(|it| if it == "mode=rw" { "mode=rwc" } else { it }).collect();
            self.url.set_query(Some(&pairs.join("&")));
        }
        self
    }

    /// `None` if the settings name no database.
    pub fn of_settings(settings: &Persistence, user: &str, password: &str) -> Result<Option<Self>, Error> {
        let (scheme, database, tls) = match (&settings.postgresql, &settings.mysql) {
            (Some(it), _) => {
                let mode = Some(it.ssl_mode.as_str()).filter(|mode| !mode.is_empty()).unwrap_or("prefer");
                ("postgres", it, ("sslmode", if it.ssl { mode } else { "disable" }))
            }
            (None, Some(it)) => {
                ("mysql", it, ("ssl-mode", mysql_tls(it.options.get("tls").map(|it| &*it.0))?))
            }
            (None, None) => return Ok(None),
        };
        let is_ipv6 = database.host.parse::<std::net::Ipv6Addr>().is_ok();
        let host = if is_ipv6 { format!("[{}]", database.host) } else { database.host.clone() };
        let mut address = Self::parse(&format!("{scheme}://{host}"))?;
        // The URL's setters leave a `%` as it is.
        let [user, password, name] =
            [user, password, &database.database].map(|text| text.replace('%', "%25"));
        let url = &mut address.url;
        let set = url.set_username(&user).and(url.set_password(Some(&password)));
        set.and(database.port.map_or(Ok(()), |port| url.set_port(Some(port))))
            .map_err(|()| Error::Address("persistence names no host".into()))?;
        url.set_path(&name);
        url.query_pairs_mut().append_pair(tls.0, tls.1);
        Ok(Some(address))
    }

    pub(super) fn dialect(&self) -> Dialect {
        self.dialect
    }

    pub(super) fn options(&self) -> Result<AnyConnectOptions, Error> {
        let options =
            AnyConnectOptions::from_url(&self.url).map_err(|error| Error::Address(error.to_string()))?;
        Ok(options.disable_statement_logging())
    }
}

/// The values of the Go driver's `tls` option.
fn mysql_tls(option: Option<&str>) -> Result<&'static str, Error> {
    match option.unwrap_or("false") {
        "false" => Ok("disabled"),
        "preferred" => Ok("preferred"),
        "skip-verify" => Ok("required"),
        "true" => Ok("verify_identity"),
        other => Err(Error::Address(format!(
            "mysql.options.tls is {other:?}; use true, skip-verify, preferred or false"
        ))),
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slashes = if self.url.has_host() { "//" } else { "" };
        let place = &self.url[url::Position::BeforeHost..url::Position::AfterPath];
        write!(formatter, "{}:{slashes}{place}", self.url.scheme())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_never_shown() {
        let address = Address::parse("postgres://argo:hunter2@db:5433/argo?password=hunter2").unwrap();
        assert_eq!(address.to_string(), "postgres://db:5433/argo");
        for text in [
            "postgres://argo:hunter2@db:port/argo",
            "postgres://argo:1/hunter2@db/argo",
            "mysql://argo:1#hunter2@db/argo",
            "argo:hunter2@tcp(db)/argo",
            "postgres:argo:hunter2@db",
            "sqlite:",
            "sqlite::memory:",
        ] {
            let error = Address::parse(text).err().unwrap_or_else(|| panic!("{text} is taken")).to_string();
            assert!(!error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn argos_settings_keep_every_character_of_a_password() {
        let settings =
            serde_json::json!({"postgresql": {"host": "::1", "port": 7, "database": "a b", "ssl": true}});
        let address =
            Address::of_settings(&serde_json::from_value(settings).unwrap(), "u@h", "p%41/#:").unwrap();
        assert_eq!(
            address.unwrap().url.as_str(),
            "postgres://u%40h:p%2541%2F%23%3A@[::1]:7/a%20b?sslmode=prefer"
        );
    }
}
