//! Watching an object until it meets a condition, or has gone.

use std::time::Duration;

use podreeve_model::manifest::Resource;
use podreeve_template::{Requirement, requirements};
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};

use super::Error;
use super::targets::{Target, metadata};
use crate::kubernetes::Client;
use crate::kubernetes::watch_stream::WatchStream;

/// The watch is restarted this often, since a connection can die without being closed.
const WATCH_TIME: Duration = Duration::from_secs(120);
/// The minimum time between two reads. It is also the polling interval, if the pod may not watch.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

pub struct Conditions {
    success: Vec<Requirement>,
    failure: Vec<Requirement>,
}

impl Conditions {
    pub fn of(resource: &Resource) -> Result<Self, Error> {
        let read =
            |field, text| requirements(text).map_err(|error| Error::Invalid(format!("{field}: {error}")));
        Ok(Self {
            success: read("successCondition", &resource.success_condition)?,
            failure: read("failureCondition", &resource.failure_condition)?,
        })
    }

    pub fn has_success_condition(&self) -> bool {
        !self.success.is_empty()
    }

    /// As in Argo, any one requirement is a failure, and success takes all of them.
    fn are_met(&self, target: &Target, object: &Value) -> Result<bool, Error> {
        match self.failure.iter().find(|requirement| requirement.holds(object)) {
            Some(Requirement { written, .. }) => {
                Err(Error::Failed(format!("failure condition '{written}' evaluated true for {target}")))
            }
            None => Ok(self.success.iter().all(|requirement| requirement.holds(object))),
        }
    }

    /// The object as it was when it met the conditions.
    pub async fn wait(&self, client: &Client, target: &Target, object: Value) -> Result<Value, Error> {
        if self.are_met(target, &object)? {
            return Ok(object);
        }
        let awaited: Vec<_> = self.success.iter().map(|requirement| requirement.written.as_str()).collect();
        eprintln!("waiting for {target} to have {}", awaited.join(", "));
        follow(client, target, metadata(&object, "uid"), |seen| match seen {
            Some(object) => Ok(self.are_met(target, &object)?.then_some(object)),
            None => Err(Error::Failed(format!("{target} was deleted before it met its successCondition"))),
        })
        .await
    }
}

pub async fn until_gone(client: &Client, target: &Target, uid: &str) -> Result<(), Error> {
    follow(client, target, uid, |seen| Ok(seen.is_none().then_some(()))).await
}

/// Calls `check` with each version of the object that has this UID, and with `None` once it has gone, until that
/// returns a value. An outage of the API server is waited out, since the step's own deadline is the limit.
async fn follow<T>(
    client: &Client,
    target: &Target,
    uid: &str,
    check: impl Fn(Option<Value>) -> Result<Option<T>, Error>,
) -> Result<T, Error> {
    let (collection, name) = (target.collection(), target.required_name()?);
    let show = |seen: Option<Value>| check(seen.filter(|object| metadata(object, "uid") == uid));
    let mut may_watch = true;
    loop {
        let began = Instant::now();
        let round = async {
            // The watch is opened before the read, so that a deletion between the two is not missed.
            let mut events = None;
            if may_watch {
                match WatchStream::open(client, &collection, name).await.map_err(Error::from) {
                    Err(Error::Refused { message, .. }) => {
                        eprintln!("{message}; looking every {} s instead", POLL_INTERVAL.as_secs());
                        may_watch = false;
                    }
                    opened => events = Some(opened?),
                }
            }
            let mut outcome = show(target.find(client).await?)?;
            while outcome.is_none()
                && let Some(events) = &mut events
                && let Some(mut event) = events.next().await
                && event["type"] != "ERROR"
            {
                outcome = show(Some(event["object"].take()))?;
                if outcome.is_none() && event["type"] == "DELETED" {
                    outcome = show(None)?;
                }
            }
            Ok(outcome)
        };
        match timeout(WATCH_TIME, round).await {
            Ok(Ok(Some(outcome))) => return Ok(outcome),
            Ok(Ok(None)) | Err(_) => {}
            Ok(Err(Error::Transient(reason))) => eprintln!("{reason}; trying again"),
            Ok(Err(error)) => return Err(error),
        }
        sleep_until(began + POLL_INTERVAL).await;
    }
}
