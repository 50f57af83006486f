//! Lets connections in, and keeps each address to a share: one that floods or stalls delays only itself.

use std::collections::HashMap;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use prometheus::IntCounter;
use tokio::net::{TcpListener, TcpStream};

use crate::kubernetes::rate_limiter::RateLimiter;

/// How many passes an address may hold. Its further connections are closed at once.
const AT_ONCE: usize = 16;
/// How many of an address's connections go on in a second, and in a burst.
const PER_SECOND: NonZeroU32 = NonZeroU32::new(50).unwrap();
const FORGET_EVERY: Duration = Duration::from_secs(10);

pub struct ConnectionLimiter {
    listener: TcpListener,
    shares: HashMap<IpAddr, Arc<Mutex<RateLimiter>>>,
    forget_at: Instant,
    turned_away: Option<IntCounter>,
}

/// Part of an address's share, until it is dropped.
pub struct ConnectionPermit(Arc<Mutex<RateLimiter>>);

impl ConnectionLimiter {
    pub fn new(listener: TcpListener, turned_away: Option<IntCounter>) -> Self {
        Self { listener, shares: HashMap::new(), forget_at: Instant::now(), turned_away }
    }

    /// The next connection that is within its address's share. A lack of file descriptors is waited out.
    pub async fn accept(&mut self) -> (TcpStream, ConnectionPermit) {
        loop {
            match self.listener.accept().await {
                Ok((stream, peer)) => match self.pass(peer.ip(), Instant::now()) {
                    Some(pass) => return (stream, pass),
                    None => self.turned_away.iter().for_each(IntCounter::inc),
                },
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    fn pass(&mut self, address: IpAddr, now: Instant) -> Option<ConnectionPermit> {
        let passes = |share: &Arc<_>| Arc::strong_count(share) - 1;
        if now >= self.forget_at {
            self.shares.retain(|_, share| passes(share) > 0);
            self.forget_at = now + FORGET_EVERY;
        }
        let fresh = || Arc::new(RateLimiter::new(PER_SECOND, PER_SECOND).into());
        let share = self.shares.entry(address).or_insert_with(fresh);
        (passes(share) < AT_ONCE).then(|| ConnectionPermit(share.clone()))
    }
}

impl ConnectionPermit {
    /// Waits until the address's rate allows one more.
    pub async fn turn(&self) {
        let take = || self.0.lock().unwrap_or_else(PoisonError::into_inner).take(Instant::now());
        while let Err(later) = take() {
            tokio::time::sleep_until(later.into()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_address_that_has_its_share_keeps_no_other_out_and_is_forgotten_when_it_has_gone() {
        let mut connection_limiter =
            ConnectionLimiter::new(TcpListener::bind("127.0.0.1:0").await.unwrap(), None);
        let ([greedy, other], now) = ([1, 2].map(|last| IpAddr::from([127, 0, 0, last])), Instant::now());
        let mut held: Vec<_> =
            std::iter::from_fn(|| connection_limiter.pass(greedy, now)).take(100).collect();
        assert_eq!(held.len(), AT_ONCE);
        assert!(connection_limiter.pass(other, now).is_some());

        assert!(connection_limiter.pass(greedy, now + FORGET_EVERY).is_none());
        assert_eq!(connection_limiter.shares.keys().collect::<Vec<_>>(), [&greedy]);
        held.pop();
        assert!(connection_limiter.pass(greedy, now + FORGET_EVERY).is_some());
    }
}
