//! Leader election through a Lease.
//!
//! Only durations are compared, each on one clock, so the replicas' clocks need not agree.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use podreeve_engine::reconciler::{REQUEST_TIMEOUT, RequestError};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::controller::api::Api;
use crate::kubernetes::connections::Connections;
use crate::kubernetes::kinds;

/// A standby takes over a Lease that it has seen unchanged for this long.
const DURATION: Duration = Duration::from_secs(15);
/// A leader that has not renewed for this long stops, well before a standby can take over.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Lease {
    api: Api,
    connections: Connections,
    unpooled: Api,
    namespace: String,
    name: String,
    pod: String,
    identity: String,
    /// When the request that last renewed it was sent.
    renewed: Instant,
}

impl Lease {
    pub fn new(api: &Api, connections: Connections, namespace: &str, name: String, pod: &str) -> Self {
        let identity = format!("{pod}_{:08x}", fastrand::u32(..));
        Self {
            api: api.with_own_queue(),
            unpooled: Api::new(connections.unpooled()),
            connections,
            namespace: namespace.into(),
            name,
            pod: pod.into(),
            identity,
            renewed: Instant::now(),
        }
    }

    /// Waits until this replica leads. Returns the time by which the previous leader's last request will have timed
    /// out.
    pub async fn acquire(&mut self) -> Timestamp {
        let mut seen: Option<(Value, Instant)> = None;
        loop {
            // A Lease that took longer than this to acquire would already count as lost.
            match timeout(RENEW_DEADLINE, self.try_acquire(&mut seen)).await {
                Ok(Ok(Some(in_flight_for))) => return Timestamp::now() + in_flight_for,
                Ok(Ok(None) | Err(RequestError::Conflict | RequestError::AlreadyExists)) => {}
                Ok(Err(failure)) => tracing::warn!(%failure, "cannot take the Lease"),
                Err(_) => self.reconnect(),
            }
            sleep(POLL_EVERY).await;
        }
    }

    async fn try_acquire(
        &mut self,
        seen: &mut Option<(Value, Instant)>,
    ) -> Result<Option<Duration>, RequestError> {
        let leases = self.api.of(kinds::LEASES, &self.namespace);
        self.renewed = Instant::now();
        let mut lease = match leases.get(&self.name).await {
            Err(RequestError::NotFound)
                if seen.as_ref().is_none_or(|(_, since)| since.elapsed() >= DURATION) =>
            {
                let lease = json!({"metadata": {"name": self.name}, "spec": self.held_spec()});
                return leases.create(&lease).await.map(|_| Some(Duration::ZERO));
            }
            found => found?,
        };
        let (_, since) =
            seen.take().filter(|(spec, _)| *spec == lease["spec"]).unwrap_or((Value::Null, Instant::now()));
        *seen = Some((lease["spec"].clone(), since));
        let timeout = REQUEST_TIMEOUT.unsigned_abs();
        let in_flight_for = match lease["spec"]["holderIdentity"].as_str().unwrap_or_default() {
            "" => Duration::ZERO,
            // Our own container has been restarted, so that holder is certainly dead.
            holder if holder.rsplit_once('_').is_some_and(|(pod, _)| pod == self.pod) => timeout,
            _ if since.elapsed() >= DURATION => (RENEW_DEADLINE + timeout).saturating_sub(DURATION),
            _ => return Ok(None),
        };
        lease["spec"] = self.held_spec();
        leases.replace(&self.name, &lease).await.map(|_| Some(in_flight_for))
    }

    fn held_spec(&self) -> Value {
        let now = format!("{:.6}", Timestamp::now());
        json!({"holderIdentity": self.identity, "leaseDurationSeconds": DURATION.as_secs(), "acquireTime": now, "renewTime": now})
    }

    /// Renews the Lease until that fails, and says why it did.
    pub async fn hold(mut self) -> String {
        loop {
            match self.renew().await {
                Ok(sent) => self.renewed = sent,
                Err(reason) => return reason,
            }
        }
    }

    /// Returns the time at which the successful renewal was sent. A request with no response is not cancelled, since
    /// the server may only be slow. The next one is sent alongside it, on a new connection.
    async fn renew(&self) -> Result<Instant, String> {
        let mut last_error = "the API server did not answer".to_owned();
        let (mut tries, mut next) = (FuturesUnordered::new(), Instant::now() + RENEW_EVERY);
        loop {
            tokio::select! {
                biased;
                () = sleep_until(self.renewed + RENEW_DEADLINE) => return Err(last_error),
                Some((sent, is_pooled, result)) = tries.next() => match result {
                    Ok(true) => {
                        let is_pooled: bool = is_pooled;
                        if !is_pooled && !tries.is_empty() {
                            self.reconnect();
                        }
                        return Ok(sent);
                    }
                    Ok(false) => return Err("another replica holds it".into()),
                    Err(failure) => last_error = RequestError::to_string(&failure),
                },
                () = sleep_until(next) => {
                    let (sent, is_pooled) = (Instant::now(), tries.is_empty());
                    let api = if is_pooled { &self.api } else { &self.unpooled };
                    let renewal = self.edit(api, "renewTime", format!("{:.6}", Timestamp::now()));
                    tries.push(async move { (sent, is_pooled, renewal.await) });
                    next = sent + RENEW_EVERY;
                }
            }
        }
    }

    fn reconnect(&self) {
        tracing::warn!("a connection to the API server has gone silent; opening new ones");
        self.connections.reset();
    }

    /// Lets a standby take over at once.
    pub async fn release(&self) {
        // A cancelled renewal may land between the read and the write, so this tries twice.
        for _ in 0..2 {
            match self.edit(&self.unpooled, "holderIdentity", String::new()).await {
                Ok(_) => return,
                Err(failure) => tracing::warn!(%failure, "cannot release the Lease"),
            }
        }
    }

    /// Sets a field if the Lease is still ours, and says whether it was.
    async fn edit(&self, api: &Api, field: &str, value: String) -> Result<bool, RequestError> {
        let leases = api.of(kinds::LEASES, &self.namespace);
        let mut lease = leases.get(&self.name).await?;
        if lease["spec"]["holderIdentity"] != *self.identity {
            return Ok(false);
        }
        lease["spec"][field] = value.into();
        leases.replace(&self.name, &lease).await.map(|_| true)
    }
}
