//! A database of a test's own: Debian's PostgreSQL or MariaDB on loopback, or an SQLite file.

use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row};
use tempfile::TempDir;

use crate::harness::*;

pub const USER: &str = "archivist";
/// It has what a URL must escape.
pub const PASSWORD: &str = "hunter2%41/@:#";
/// PostgreSQL does not run as root.
const NOBODY: u32 = 65534;
const POSTGRES: &str = "/usr/lib/postgresql/15/bin";
/// Names MySQL's own `mysqld`, to run in place of MariaDB.
const MYSQLD: &str = "TEST_MYSQLD";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Postgres,
    MySql,
    Sqlite,
}

pub struct Database {
    // Fields are dropped in this order.
    process: Option<Process>,
    folder: TempDir,
    pub kind: Kind,
    port: u16,
    requires_tls: bool,
}

impl Database {
    pub fn start(kind: Kind) -> Self {
        Self::create(kind, false)
    }

    /// It takes only TLS connections, with a certificate for 127.0.0.1 from [`Self::ca_file`].
    pub fn start_with_tls(kind: Kind) -> Self {
        Self::create(kind, true)
    }

    fn create(kind: Kind, requires_tls: bool) -> Self {
        let folder = TempDir::new().unwrap();
        chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        let mut database = Self { process: None, folder, kind, port: free_port(), requires_tls };
        if kind != Kind::Sqlite {
            database.write_certificates();
            let mut initialise = database.initialise_command();
            let ran =
                initialise.output().unwrap_or_else(|error| panic!("{initialise:?} cannot be run: {error}"));
            Ran::from(ran).succeeds();
        }
        database.restart();
        database
    }

    fn initialise_command(&self) -> Command {
        if self.kind == Kind::Postgres {
            self.write("password", PASSWORD);
            let connections = if self.requires_tls { "hostssl" } else { "host" };
            self.write("hba.conf", &format!("{connections} all all 127.0.0.1/32 scram-sha-256"));
            let flags = format!("-D data -U {USER} --pwfile=password --encoding=UTF8 --no-locale --no-sync");
            return self.command(&format!("{POSTGRES}/initdb"), &flags);
        }
        let (user, tls) = (format!("{USER}@'127.0.0.1'"), if self.requires_tls { "SSL" } else { "NONE" });
        let statements = [
            "CREATE DATABASE IF NOT EXISTS argo CHARACTER SET utf8mb4;".into(),
            format!("CREATE USER IF NOT EXISTS {user} IDENTIFIED BY '{PASSWORD}' REQUIRE {tls};"),
            format!("GRANT ALL ON argo.* TO {user};\n"),
        ];
        self.write("init.sql", &statements.join("\n"));
        match env::var(MYSQLD) {
            Ok(mysqld) => self.command(&mysqld, "--no-defaults --datadir=@/data --initialize-insecure"),
            Err(_) => self.command(
                "/usr/bin/mariadb-install-db",
                "--no-defaults --datadir=@/data --skip-test-db --innodb-log-file-size=32M --debug-no-sync",
            ),
        }
    }

    /// Starts it again after [`Self::crash`]. A commit reaches the kernel and not the disk, which is enough here.
    pub fn restart(&mut self) {
        let mut command = match self.kind {
            Kind::Sqlite => return,
            Kind::Postgres => self.command(
                &format!("{POSTGRES}/postgres"),
                "-D data -h 127.0.0.1 --unix_socket_directories= --hba_file=@/hba.conf --fsync=off \
                 --timezone=Asia/Tokyo --ssl=on --ssl_cert_file=@/server.crt --ssl_key_file=@/server.key",
            ),
            Kind::MySql => self.command(
                &env::var(MYSQLD).unwrap_or("/usr/sbin/mariadbd".into()),
                "--no-defaults --datadir=@/data --bind-address=127.0.0.1 --socket=@/socket --skip-name-resolve \
                 --init-file=@/init.sql --innodb-flush-log-at-trx-commit=2 --loose-innodb-log-file-size=32M \
                 --loose-mysqlx=off --ssl-cert=@/server.crt --ssl-key=@/server.key",
            ),
        };
        let mut process = Process::start(command.arg(format!("--port={}", self.port)));
        if self.kind == Kind::Postgres {
            // It then kills its children too, and saves nothing.
            process.kill_signal = Signal::SIGQUIT;
        }
        process.wait_until("the database to answer", || self.try_sql("SELECT 'up'").is_ok());
        self.process = Some(process);
    }

    pub fn crash(&mut self) {
        self.process = None;
    }

    pub fn url(&self) -> String {
        let password = utf8_percent_encode(PASSWORD, NON_ALPHANUMERIC);
        match self.kind {
            Kind::Postgres => format!("postgres://{USER}:{password}@127.0.0.1:{}/postgres", self.port),
            Kind::MySql => format!("mysql://{USER}:{password}@127.0.0.1:{}/argo", self.port),
            Kind::Sqlite => format!("sqlite:{}/archive.db", self.folder.path().display()),
        }
    }

    /// Argo's `persistence` for this database, with `more` merged into the database's own block.
    pub fn persistence(&self, more: Value) -> String {
        let (key, name) =
            if self.kind == Kind::Postgres { ("postgresql", "postgres") } else { ("mysql", "argo") };
        let mut block = json!({
            "host": "127.0.0.1", "port": self.port, "database": name, "tableName": "argo_workflows",
            "userNameSecret": {"name": "database", "key": "user"},
            "passwordSecret": {"name": "database", "key": "password"},
        });
        json_patch::merge(&mut block, &more);
        json!({"archive": true, "connectionPool": {"maxOpenConns": 4, "connMaxLifetime": "5m"}, key: block})
            .to_string()
    }

    pub fn is_mariadb(&self) -> bool {
        self.kind == Kind::MySql && env::var(MYSQLD).is_err()
    }

    pub fn ca_file(&self) -> PathBuf {
        self.folder.path().join("ca.crt")
    }

    /// Runs statements, and returns the first column of their rows, which must be text.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> Vec<String> {
        self.try_sql(statements).unwrap_or_else(|error| panic!("{statements:.200}: {error}"))
    }

    /// `from` is a table, and any conditions.
    #[track_caller]
    pub fn count(&self, from: &str) -> usize {
        self.sql(&format!("SELECT 'row' FROM {from}")).len()
    }

    fn try_sql(&self, statements: &str) -> Result<Vec<String>, sqlx::Error> {
        sqlx::any::install_default_drivers();
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let mut connection = AnyConnection::connect(&self.url()).await?;
            let rows = sqlx::raw_sql(AssertSqlSafe(statements)).fetch_all(&mut connection).await?;
            connection.close().await?;
            // MySQL gives text with a binary collation as bytes.
            let bytes = |row: &sqlx::any::AnyRow| Ok(String::from_utf8(row.try_get(0)?).unwrap());
            rows.iter().map(|row| row.try_get(0).or_else(|_| bytes(row))).collect()
        })
    }

    fn write_certificates(&self) {
        let mut ca = rcgen::CertificateParams::default();
        ca.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        ca.distinguished_name.push(rcgen::DnType::CommonName, "the test's CA");
        let ca = rcgen::CertifiedIssuer::self_signed(ca, rcgen::KeyPair::generate().unwrap()).unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let server =
            rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &ca).unwrap();
        self.write("ca.crt", &ca.pem());
        self.write("server.crt", &server.pem());
        self.write("server.key", &key.serialize_pem());
    }

    fn write(&self, name: &str, content: &str) {
        let path = self.folder.path().join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        chown(&path, Some(NOBODY), Some(NOBODY)).unwrap();
    }

    /// In `flags`, `@` stands for the database's folder.
    fn command(&self, program: &str, flags: &str) -> Command {
        let (mut command, folder) = (Command::new(program), self.folder.path());
        command.args(flags.split_whitespace().map(|flag| flag.replace('@', folder.to_str().unwrap())));
        command.env_clear().env("PATH", "/usr/bin:/bin").env("TMPDIR", folder);
        command.current_dir(folder).uid(NOBODY).gid(NOBODY);
        command
    }
}
