//! Watching an object until it meets a condition, or has gone.

use std::time::Duration;

use podreeve_model::manifest::Resource;
use podreeve_template::{Requirement, requirements};
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};

use super::Error;
use super::objects::{Target, metadata};
use crate::kubernetes::Client;
use crate::kubernetes::watch_stream::WatchStream;

/// A watch is begun anew this often, since a connection can die in silence.
const WATCH_TIME: Duration = Duration::from_secs(120);
/// The least time between two looks. It is the pace of polling, where a watch is not allowed.
const PACE: Duration = Duration::from_secs(2);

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

    pub fn await_anything(&self) -> bool {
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

/// Shows `judge` each state of the object with this UID, and `None` once it has gone, until it has a
/// verdict. An API server that is away is waited for: the step's own deadlines are the bound.
async fn follow<T>(
    client: &Client,
    target: &Target,
    uid: &str,
    judge: impl Fn(Option<Value>) -> Result<Option<T>, Error>,
) -> Result<T, Error> {
    let (collection, name) = (target.collection(), target.required_name()?);
    let show = |seen: Option<Value>| judge(seen.filter(|object| metadata(object, "uid") == uid));
    let mut may_watch = true;
    loop {
        let began = Instant::now();
        let round = async {
            // The watch comes first, so that no deletion can fall between the two.
            let mut events = None;
            if may_watch {
                match WatchStream::open(client, &collection, name).await.map_err(Error::from) {
                    Err(Error::Refused { message, .. }) => {
                        eprintln!("{message}; looking every {} s instead", PACE.as_secs());
                        may_watch = false;
                    }
                    opened => events = Some(opened?),
                }
            }
            let mut verdict = show(target.find(client).await?)?;
            while verdict.is_none()
                && let Some(events) = &mut events
                && let Some(mut event) = events.next().await
                && event["type"] != "ERROR"
            {
                verdict = show(Some(event["object"].take()))?;
                if verdict.is_none() && event["type"] == "DELETED" {
                    verdict = show(None)?;
                }
            }
            Ok(verdict)
        };
        match timeout(WATCH_TIME, round).await {
            Ok(Ok(Some(verdict))) => return Ok(verdict),
            Ok(Ok(None)) | Err(_) => {}
            Ok(Err(Error::Transient(reason))) => eprintln!("{reason}; trying again"),
            Ok(Err(error)) => return Err(error),
        }
        sleep_until(began + PACE).await;
    }
}
