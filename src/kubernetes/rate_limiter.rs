//! A rate limit: a steady rate with a burst, and a pause after a 429. No I/O.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

/// Caps the pause that a server can ask for.
const MAX_PAUSE: Duration = Duration::from_secs(10);

pub struct RateLimiter {
    interval: Duration,
    /// How far ahead of the steady rate requests may run.
    lead: Duration,
    /// When the next request is due at the steady rate.
    due: Option<Instant>,
    paused_until: Option<Instant>,
}

impl RateLimiter {
    pub fn new(per_second: NonZeroU32, burst: NonZeroU32) -> Self {
        let interval = Duration::from_secs(1) / per_second.get();
        Self { interval, lead: interval * (burst.get() - 1), due: None, paused_until: None }
    }

    pub fn unlimited() -> Self {
        Self::new(NonZeroU32::MAX, NonZeroU32::MIN)
    }

    /// Lets one request go, or says when to ask again.
    pub fn take(&mut self, now: Instant) -> Result<(), Instant> {
        let allowed = self.due.and_then(|due| due.checked_sub(self.lead)).max(self.paused_until);
        if let Some(later) = allowed.filter(|allowed| *allowed > now) {
            return Err(later);
        }
        self.due = Some(self.due.map_or(now, |due| due.max(now)) + self.interval);
        Ok(())
    }

    /// Holds every request back, as a 429's `Retry-After` asks.
    pub fn pause(&mut self, now: Instant, length: Duration) {
        self.paused_until = self.paused_until.max(Some(now + length.min(MAX_PAUSE)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When each of `count` requests that come at `began` may go, in milliseconds after that.
    fn times(rate_limiter: &mut RateLimiter, began: Instant, count: usize) -> Vec<u128> {
        let mut now = began;
        let mut next = || {
            while let Err(later) = rate_limiter.take(now) {
                now = later;
            }
            (now - began).as_millis()
        };
        (0..count).map(|_| next()).collect()
    }

    #[test]
    fn a_burst_goes_at_once_and_the_rest_at_the_steady_rate() {
        let (mut rate_limiter, now) =
            (RateLimiter::new(10.try_into().unwrap(), 3.try_into().unwrap()), Instant::now());
        assert_eq!(times(&mut rate_limiter, now, 5), [0, 0, 0, 100, 200]);
        assert_eq!(times(&mut rate_limiter, now + Duration::from_secs(60), 4), [0, 0, 0, 100]);
    }

    #[test]
    fn a_pause_holds_back_even_a_burst_but_not_without_bound() {
        let (mut rate_limiter, now) = (RateLimiter::unlimited(), Instant::now());
        rate_limiter.pause(now, Duration::from_secs(2));
        assert_eq!(times(&mut rate_limiter, now, 2), [2000, 2000]);
        rate_limiter.pause(now, Duration::from_secs(3600));
        assert_eq!(times(&mut rate_limiter, now, 1), [MAX_PAUSE.as_millis()]);
    }
}
