//! A semaphore of which no namespace can hold all permits, so that one slow tenant leaves room for the others.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct NamespaceSemaphore {
    total: Arc<Semaphore>,
    size: u32,
    per_namespace: usize,
    /// One for each namespace that holds a permit or waits for one.
    namespaces: Mutex<HashMap<String, Weak<Semaphore>>>,
}

pub struct Permit {
    _held: [Option<OwnedSemaphorePermit>; 2],
}

impl NamespaceSemaphore {
    pub fn new(size: u32, per_namespace: usize) -> Self {
        Self {
            total: Semaphore::new(size as usize).into(),
            size,
            per_namespace,
            namespaces: Mutex::default(),
        }
    }

    /// Callers are served in order. One that waits for its namespace's limit does not hold up other namespaces.
    pub async fn acquire(&self, namespace: &str) -> Permit {
        let own = self.of(namespace).acquire_owned().await.ok();
        Permit { _held: [own, self.total.clone().acquire_owned().await.ok()] }
    }

    /// Waits until every permit is back, and gives out no more.
    pub async fn drain(&self) {
        if let Ok(permits) = self.total.acquire_many(self.size).await {
            permits.forget();
        }
    }

    fn of(&self, namespace: &str) -> Arc<Semaphore> {
        let mut namespaces = self.namespaces.lock().unwrap_or_else(PoisonError::into_inner);
        namespaces.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let semaphore = Arc::new(Semaphore::new(self.per_namespace));
            namespaces.retain(|_, semaphore| semaphore.strong_count() > 0);
            namespaces.insert(namespace.into(), Arc::downgrade(&semaphore));
            semaphore
        })
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_namespace_that_waits_is_in_no_others_way() {
        let semaphore = NamespaceSemaphore::new(2, 1);
        let first = semaphore.acquire("slow").await;
        let mut second = Box::pin(semaphore.acquire("slow"));
        assert!((&mut second).now_or_never().is_none());
        let other = semaphore.acquire("other").now_or_never();
        assert!(other.is_some() && semaphore.acquire("third").now_or_never().is_none());
        drop(first);
        assert!(second.now_or_never().is_some());
    }
}
