//! Sleeps until a deadline from the engine, which is a wall-clock time and may be absent.

use jiff::Timestamp;

/// Never returns for `None`, so that it can stand in a `select!` whether or not there is a deadline.
pub async fn sleep_until(deadline: Option<Timestamp>) {
    match deadline {
        Some(deadline) => {
            tokio::time::sleep(deadline.duration_since(Timestamp::now()).try_into().unwrap_or_default()).await
        }
        None => std::future::pending().await,
    }
}
