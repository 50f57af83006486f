//! Argo's `persistence` and `retentionPolicy`. The controller reads only whether to archive, and `podreeve server` the rest.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ConfigError;
use crate::argo_types;
use crate::manifest::{SecretKey, Text, parse_duration};

argo_types! {
    pub struct Persistence {
        pub archive: bool,
        pub archive_label_selector: LabelSelector,
        #[serde(rename = "archiveTTL")]
        pub archive_ttl: String,
        pub cluster_name: String,
        pub postgresql: Option<Database>,
        pub mysql: Option<Database>,
        pub connection_pool: ConnectionPool,
        pub connection_timeout_seconds: Option<u32>,
        /// Refused if it is set.
        pub node_status_off_load: bool,
        /// These two need no effect: nothing is ever migrated, and the server tries again for as long as it runs.
        pub skip_migration: bool,
        pub reconnection_config: Option<Value>,
    }

    pub struct Database {
        pub host: String,
        pub port: Option<u16>,
        pub database: String,
        /// It names only the table for offloaded nodes.
        pub table_name: String,
        pub user_name_secret: SecretKey,
        pub password_secret: SecretKey,
        pub ssl: bool,
        pub ssl_mode: String,
        /// Those of MySQL's Go driver, of which only `tls` has an effect.
        pub options: BTreeMap<String, Text>,
        /// These two are refused if they are enabled.
        pub azure_token: Option<Value>,
        #[serde(rename = "awsRDSToken")]
        pub aws_rds_token: Option<Value>,
    }

    pub struct ConnectionPool {
        pub max_idle_conns: Option<u32>,
        pub max_open_conns: Option<u32>,
        pub conn_max_lifetime: String,
    }

    pub struct LabelSelector {
        pub match_labels: BTreeMap<String, Text>,
        pub match_expressions: Vec<LabelRequirement>,
    }

    /// How many finished workflows of each phase stay in the cluster. A count that is left out is 0.
    pub struct RetentionPolicy {
        pub completed: usize,
        pub failed: usize,
        pub errored: usize,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabelRequirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Persistence {
    /// Whether a workflow with these labels is to be archived when it ends.
    pub fn archives(&self, labels: &BTreeMap<String, String>) -> bool {
        let LabelSelector { match_labels, match_expressions } = &self.archive_label_selector;
        let holds = |LabelRequirement { key, operator, values }: &LabelRequirement| {
            let is_among = || labels.get(key).is_some_and(|own| values.iter().any(|value| value.0 == *own));
            match operator {
                Operator::In => is_among(),
                Operator::NotIn => !is_among(),
                Operator::Exists => labels.contains_key(key),
                Operator::DoesNotExist => !labels.contains_key(key),
            }
        };
        self.archive
            && match_labels.iter().all(|(key, value)| labels.get(key) == Some(&value.0))
            && match_expressions.iter().all(holds)
    }

    /// How long a workflow stays in the archive. `None` for ever, which is also what 0 means to Argo.
    pub fn ttl(&self) -> Result<Option<SignedDuration>, ConfigError> {
        duration("persistence.archiveTTL", &self.archive_ttl)
    }

    pub fn connection_lifetime(&self) -> Result<Option<SignedDuration>, ConfigError> {
        duration("persistence.connectionPool.connMaxLifetime", &self.connection_pool.conn_max_lifetime)
    }
}

fn duration(key: &str, text: &str) -> Result<Option<SignedDuration>, ConfigError> {
    let days = text.strip_suffix('d').and_then(|days| days.parse::<u16>().ok());
    let duration = match days {
        Some(days) => Ok(SignedDuration::from_hours(24 * i64::from(days))),
        None if text.is_empty() => return Ok(None),
        // `archiveTTL: "30"` is more likely meant as days than as seconds.
        None if text.parse::<u64>().is_ok_and(|number| number > 0) => {
            Err(format!("{text:?} needs a unit: d, h, m or s"))
        }
        None => parse_duration(text),
    };
    duration.map(|it| Some(it).filter(|it| it.is_positive())).map_err(|reason| ConfigError::new(key, reason))
}
