//! Leader election through a Lease.
//!
//! Only durations are compared, each on one clock, so the replicas' clocks need not agree.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use super::api::{self, Api};
use super::warden::{Failure, REQUEST_TIMEOUT};

/// A standby takes over a Lease that it has seen unchanged for this long.
const DURATION: Duration = Duration::from_secs(15);
/// A leader that has not renewed for this long stops, well before that can happen.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_secs(1);

pub struct Lease {
    api: Api,
    namespace: String,
    name: String,
    pod: String,
    identity: String,
    /// When the request that last renewed it was sent.
    renewed: Instant,
}

impl Lease {
    pub fn new(api: &Api, namespace: &str, name: String, pod: &str) -> Self {
        let identity = format!("{pod}_{:08x}", fastrand::u32(..));
        Self {
            api: api.apart(),
            namespace: namespace.into(),
            name,
            pod: pod.into(),
            identity,
            renewed: Instant::now(),
        }
    }

    /// Waits until we lead. Returns when the last request of the leader before will have timed out.
    pub async fn acquire(&mut self) -> Timestamp {
        let mut seen: Option<(Value, Instant)> = None;
        loop {
            match self.try_acquire(&mut seen).await {
                Ok(Some(doubt)) => return Timestamp::now() + doubt,
                Ok(None) | Err(Failure::Conflict | Failure::AlreadyExists) => {}
                Err(failure) => tracing::warn!(%failure, "cannot take the Lease"),
            }
            sleep(POLL_EVERY).await;
        }
    }

    async fn try_acquire(
        &mut self,
        seen: &mut Option<(Value, Instant)>,
    ) -> Result<Option<Duration>, Failure> {
        let leases = self.api.of(api::LEASES, &self.namespace);
        self.renewed = Instant::now();
        let mut lease = match leases.get(&self.name).await {
            Err(Failure::NotFound) if seen.as_ref().is_none_or(|(_, since)| since.elapsed() >= DURATION) => {
                let lease = json!({"metadata": {"name": self.name}, "spec": self.claim()});
                return leases.create(&lease).await.map(|_| Some(Duration::ZERO));
            }
            found => found?,
        };
        let (_, since) =
            seen.take().filter(|(spec, _)| *spec == lease["spec"]).unwrap_or((Value::Null, Instant::now()));
        *seen = Some((lease["spec"].clone(), since));
        let timeout = REQUEST_TIMEOUT.unsigned_abs();
        let doubt = match lease["spec"]["holderIdentity"].as_str().unwrap_or_default() {
            "" => Duration::ZERO,
            // Our own container has been restarted, so that holder is certainly dead.
            holder if holder.rsplit_once('_').is_some_and(|(pod, _)| pod == self.pod) => timeout,
            _ if since.elapsed() >= DURATION => (RENEW_DEADLINE + timeout).saturating_sub(DURATION),
            _ => return Ok(None),
        };
        lease["spec"] = self.claim();
        leases.replace(&self.name, &lease).await.map(|_| Some(doubt))
    }

    fn claim(&self) -> Value {
        let now = format!("{:.6}", Timestamp::now());
        json!({"holderIdentity": self.identity, "leaseDurationSeconds": DURATION.as_secs(), "acquireTime": now, "renewTime": now})
    }

    /// Renews the Lease until that fails, and says why it did.
    pub async fn hold(&mut self) -> String {
        let mut trouble = "the API server did not answer".to_owned();
        loop {
            let deadline = self.renewed + RENEW_DEADLINE;
            let renewal = async {
                sleep(RENEW_EVERY).await;
                (Instant::now(), self.edit("renewTime", format!("{:.6}", Timestamp::now())).await)
            };
            match timeout_at(deadline, renewal).await {
                Ok((sent, Ok(true))) => self.renewed = sent,
                Ok((_, Ok(false))) => return "another replica holds it".into(),
                Ok((_, Err(failure))) => trouble = failure.to_string(),
                Err(_) => return trouble,
            }
        }
    }

    /// Lets a standby take over at once.
    pub async fn release(&self) {
        // A renewal that was cut short may land between our read and our write.
        for _ in 0..2 {
            match self.edit("holderIdentity", String::new()).await {
                Ok(_) => return,
                Err(failure) => tracing::warn!(%failure, "cannot release the Lease"),
            }
        }
    }

    /// Sets a field if the Lease is still ours, and says whether it was.
    async fn edit(&self, field: &str, value: String) -> Result<bool, Failure> {
        let leases = self.api.of(api::LEASES, &self.namespace);
        let mut lease = leases.get(&self.name).await?;
        if lease["spec"]["holderIdentity"] != *self.identity {
            return Ok(false);
        }
        lease["spec"][field] = value.into();
        leases.replace(&self.name, &lease).await.map(|_| true)
    }
}
