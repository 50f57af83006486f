//! Decides when each request may go: at a bounded rate, a bounded number at once, and fairly among senders.

use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::Mutex;

use super::namespace_semaphore::{NamespaceSemaphore, Permit};
use super::rate_limiter::RateLimiter;
use super::{Status, StatusReason};

/// The most requests in flight at once.
const MAX_REQUESTS: u32 = 96;
/// A namespace's webhook can make each of its requests hang, and that must leave room for other namespaces.
const MAX_REQUESTS_PER_NAMESPACE: usize = 32;

/// One sender's handle on the queue. Its clones count as the same sender.
#[derive(Clone)]
pub struct RequestQueue {
    shared: Arc<Shared>,
    /// Lets only one request of this sender wait in the shared queue at a time.
    sender: Arc<Mutex<()>>,
}

struct Shared {
    /// Held by the request that is next for the rate limit. Tokio's mutex is fair, so its waiters form the queue.
    head: Mutex<()>,
    rate_limiter: std::sync::Mutex<RateLimiter>,
    in_flight: NamespaceSemaphore,
}

impl RequestQueue {
    pub fn new(rate_limiter: RateLimiter) -> Self {
        let in_flight = NamespaceSemaphore::new(MAX_REQUESTS, MAX_REQUESTS_PER_NAMESPACE);
        let shared = Shared { head: Mutex::default(), rate_limiter: rate_limiter.into(), in_flight };
        Self { shared: shared.into(), sender: Arc::default() }
    }

    /// A handle on the same queue for another sender. Senders take turns, however many requests each has waiting.
    pub fn new_sender(&self) -> Self {
        Self { shared: self.shared.clone(), sender: Arc::default() }
    }

    /// Waits until a request may go. Hold the permit until its response has come.
    pub async fn acquire(&self, namespace: &str) -> Permit {
        let _sender = self.sender.lock().await;
        let permit = self.shared.in_flight.acquire(namespace).await;
        let _head = self.shared.head.lock().await;
        let take = || self.rate_limiter().take(Instant::now());
        while let Err(later) = take() {
            tokio::time::sleep_until(later.into()).await;
        }
        permit
    }

    /// Pauses the whole queue after a 429 with a `Retry-After`, which is how the API server sheds load. A 429
    /// without one may come from a single namespace's webhook, and must not slow down the other namespaces.
    pub fn back_off_after(&self, status: &Status) {
        if let (StatusReason::TooManyRequests, Some(pause)) = (status.reason(), status.retry_after) {
            self.rate_limiter().pause(Instant::now(), pause);
        }
    }

    /// Waits for the requests in flight, and lets no more start.
    pub async fn drain(&self) {
        self.shared.in_flight.drain().await;
    }

    fn rate_limiter(&self) -> MutexGuard<'_, RateLimiter> {
        self.shared.rate_limiter.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
