//! Accepts TCP connections with limits for each peer address, so that one that floods or stalls delays only itself.

use std::collections::HashMap;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus::IntCounter;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;

use crate::kubernetes::rate_limiter::RateLimiter;

/// How many permits one address may hold. Its further connections are closed at once.
const MAX_PER_ADDRESS: usize = 16;
/// The rate, and the burst, at which one address's connections are served.
const PER_SECOND: NonZeroU32 = NonZeroU32::new(50).unwrap();
const FORGET_EVERY: Duration = Duration::from_secs(10);

pub struct ConnectionLimiter {
    listener: TcpListener,
    addresses: HashMap<IpAddr, Arc<Mutex<RateLimiter>>>,
    forget_at: Instant,
    rejected: Option<IntCounter>,
}

/// Counts against its address's limit until it is dropped.
pub struct ConnectionPermit(Arc<Mutex<RateLimiter>>);

impl ConnectionLimiter {
    pub fn new(listener: TcpListener, rejected: Option<IntCounter>) -> Self {
        Self { listener, addresses: HashMap::new(), forget_at: Instant::now(), rejected }
    }

    /// Returns the next connection that is within its address's limit. If file descriptors run out, it waits.
    pub async fn accept(&mut self) -> (TcpStream, ConnectionPermit) {
        loop {
            match self.listener.accept().await {
                Ok((stream, peer)) => match self.try_acquire(peer.ip(), Instant::now()) {
                    Some(permit) => return (stream, permit),
                    None => self.rejected.iter().for_each(IntCounter::inc),
                },
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    fn try_acquire(&mut self, address: IpAddr, now: Instant) -> Option<ConnectionPermit> {
        let permits = |limiter: &Arc<_>| Arc::strong_count(limiter) - 1;
        if now >= self.forget_at {
            self.addresses.retain(|_, limiter| permits(limiter) > 0);
            self.forget_at = now + FORGET_EVERY;
        }
        let fresh = || Arc::new(RateLimiter::new(PER_SECOND, PER_SECOND).into());
        let limiter = self.addresses.entry(address).or_insert_with(fresh);
        (permits(limiter) < MAX_PER_ADDRESS).then(|| ConnectionPermit(limiter.clone()))
    }
}

impl ConnectionPermit {
    /// Waits until the address's rate allows one more. Its connections go in order, so that none waits until it times out.
    pub async fn rate_limit(&self) {
        let mut limiter = self.0.lock().await;
        while let Err(later) = limiter.take(Instant::now()) {
            tokio::time::sleep_until(later.into()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_connections_of_one_address_are_served_in_the_order_in_which_they_came() {
        let limiter = Arc::new(Mutex::new(RateLimiter::new(PER_SECOND, NonZeroU32::MIN)));
        let served = std::cell::RefCell::new(Vec::new());
        let connect = async |client, times| {
            for _ in 0..times {
                ConnectionPermit(limiter.clone()).rate_limit().await;
                served.borrow_mut().push(client);
            }
        };
        // Both wait before either is served. The first is then polled first, and must not win every time.
        let earlier = limiter.lock().await;
        tokio::join!(biased; connect("busy", 3), connect("other", 1), async { drop(earlier) });
        assert_eq!(served.into_inner(), ["busy", "other", "busy", "busy"]);
    }

    #[tokio::test]
    async fn an_address_that_has_its_share_keeps_no_other_out_and_is_forgotten_when_it_has_gone() {
        let mut connection_limiter =
            ConnectionLimiter::new(TcpListener::bind("127.0.0.1:0").await.unwrap(), None);
        let ([flooder, other], now) = ([1, 2].map(|last| IpAddr::from([127, 0, 0, last])), Instant::now());
        let mut held: Vec<_> =
            std::iter::from_fn(|| connection_limiter.try_acquire(flooder, now)).take(100).collect();
        assert_eq!(held.len(), MAX_PER_ADDRESS);
        assert!(connection_limiter.try_acquire(other, now).is_some());

        assert!(connection_limiter.try_acquire(flooder, now + FORGET_EVERY).is_none());
        assert_eq!(connection_limiter.addresses.keys().collect::<Vec<_>>(), [&flooder]);
        held.pop();
        assert!(connection_limiter.try_acquire(flooder, now + FORGET_EVERY).is_some());
    }
}
