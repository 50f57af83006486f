//! `synchronization`: a workflow or a node stores a lock request, and goes on once the driver has granted it.

use std::collections::BTreeSet;

use podreeve_model::manifest::Synchronization;
use podreeve_model::status::{
    Lock, LockRequest, LockWait, NodeType, Outcome, StatedWait, TIMEOUT, WHOLE_WORKFLOW, Wait, lock_summary,
    whole_seconds,
};

use crate::workflow::budget::size_as_json;
use crate::workflow::call::{BoundCall, Call};
use crate::workflow::error::WaitOrError;
use crate::workflow::interface::clock::{Clock, after};
use crate::workflow::interface::world::{Grant, World};
use crate::workflow::nodes::NodeStore;
use crate::workflow::pods::wait_for_containers;
use crate::workflow::templates::Library;
use crate::workflow::variables::{Renderer, Resolver};

/// The most requests that a workflow has waiting for the same locks. Its other nodes queue behind
/// those, which keeps a wide fan-out's requests from outgrowing the state annotation.
const MAX_WAITING_REQUESTS: usize = 32;

pub struct Locks<'p, 'a> {
    pub nodes: &'p mut NodeStore<'a>,
    pub library: &'p Library<'a>,
    pub world: &'a World<'a>,
}

/// Whether the node `id` has yet to acquire its template's locks. So has a node that `argo retry` has
/// reopened, since its locks were released.
pub fn must_acquire(nodes: &NodeStore, id: &str, call: Call, bound: &BoundCall) -> bool {
    let is_held = || {
        nodes.get(id).synchronization_status.is_none()
            && nodes.workflow.state.lock_requests.get(id).is_some_and(|request| request.held)
    };
    call.is_whole()
        && bound.template.synchronization.as_ref().is_some_and(Synchronization::has_locks)
        && !is_held()
}

impl Locks<'_, '_> {
    pub fn acquire_for_workflow(&mut self) -> Result<(), WaitOrError> {
        let Some(written) = &self.library.spec.synchronization else { return Ok(()) };
        let renderer = Renderer::new(Resolver::new(self.nodes, self.library), None, WHOLE_WORKFLOW);
        self.request(WHOLE_WORKFLOW, self.render(written, &renderer)?)
    }

    /// Returns true once the node has its locks, and false if it has been stopped or has timed out without them.
    /// `hold` is why the node could not start even with its locks.
    pub fn acquire_for_node(
        &mut self,
        id: &str,
        call: Call,
        bound: &BoundCall,
        hold: Option<StatedWait>,
        clock: &mut Clock,
    ) -> Result<bool, WaitOrError> {
        let (env, node) = (call.body_env(bound), self.nodes.get(id));
        let renderer = Renderer::new(Resolver::new(self.nodes, self.library), Some(&env), call.name);
        let locks = self.render(&bound.template.synchronization.clone().unwrap_or_default(), &renderer)?;
        let timeout = renderer
            .duration("timeout", Some(&bound.template.timeout))?
            .filter(|_| node.kind == NodeType::Pod);
        let timed_out = timeout.is_some_and(|timeout| clock.has_come(after(node.started_at, timeout)));
        let stopped = call.control.stop_reason.map(|stop_reason| stop_reason.outcome());
        if let Some(outcome) = stopped.or(timed_out.then(|| Outcome::timed_out(TIMEOUT))) {
            self.nodes.finish(id, outcome);
            return Ok(false);
        }
        self.nodes.get_mut(id).synchronization_status =
            Some(LockWait { waiting: locks.first().map(Lock::to_string).unwrap_or_default() });
        // A node holds no slot while it waits for a lock, and no lock while it waits for a slot.
        // Otherwise two nodes could each hold what the other needs.
        if let Some(reason) = hold {
            if self.nodes.workflow.state.lock_requests.contains_key(id) {
                self.request(id, locks)?;
                self.nodes.workflow.state.lock_requests.remove(id);
                self.nodes.workflow.state.turns += 1;
            }
            return Err(WaitOrError::Wait(reason));
        }
        self.request(id, locks)?;
        Ok(true)
    }

    /// Releases the locks of nodes that have ended, and lists the other locks in the status. A node can end before
    /// its sidecars do, or on a report that its step has forged, so it keeps its locks until its containers have ended.
    /// It also keeps them until its outputs are cached, so that the next holder finds them.
    pub fn release_finished(&mut self) {
        let workflow = &mut *self.nodes.workflow;
        let (nodes, before) = (&workflow.status.nodes, workflow.state.lock_requests.len());
        let uncached = &workflow.state.uncached;
        workflow.state.lock_requests.retain(|holder, request| match nodes.get(holder) {
            Some(node) => {
                !node.phase.is_finished()
                    || uncached.contains(holder)
                    || (request.held && wait_for_containers(self.world, nodes, &node.name).is_some())
            }
            None => holder == WHOLE_WORKFLOW,
        });
        workflow.status.synchronization = lock_summary(
            &workflow.metadata.namespace,
            &workflow.metadata.name,
            &workflow.state.lock_requests,
        );
        if workflow.state.lock_requests.len() < before {
            self.nodes.mark_changed();
        }
    }

    fn render(&self, written: &Synchronization, renderer: &Renderer) -> Result<BTreeSet<Lock>, WaitOrError> {
        let wanted = renderer.render_all(written).map_err(|error| error.within("synchronization"))?;
        let own = &self.nodes.workflow.metadata.namespace;
        let allowed = |namespace: String| match namespace {
            _ if namespace.is_empty() => Ok(own.clone()),
            _ if self.world.config.allows_lock(own, &namespace) => Ok(namespace),
            _ => Err(WaitOrError::Error(format!(
                "synchronization: the lock is in namespace {namespace}, which is neither the workflow's own \
                 nor listed under sharedLockNamespaces in the controller's ConfigMap"
            ))),
        };
        let mut locks = BTreeSet::new();
        for mutex in wanted.mutexes.into_iter().chain(wanted.mutex) {
            locks.insert(Lock::Mutex { namespace: allowed(mutex.namespace)?, name: mutex.name });
        }
        for semaphore in wanted.semaphores.into_iter().chain(wanted.semaphore) {
            let size = semaphore.config_map_key_ref.unwrap_or_default();
            locks.insert(Lock::Semaphore {
                namespace: allowed(semaphore.namespace)?,
                name: size.name,
                key: size.key,
            });
        }
        Ok(locks)
    }

    /// `Ok` once `holder` has the locks.
    fn request(&mut self, holder: &str, locks: BTreeSet<Lock>) -> Result<(), WaitOrError> {
        let Some(first) = locks.first() else { return Ok(()) };
        let queued = Wait::LockClaimed { lock: first.to_string() }.into();
        let (since, priority) =
            (Some(whole_seconds(self.world.now)), self.library.spec.priority.unwrap_or(0));
        let state = &mut self.nodes.workflow.state;
        let turn = state.lock_requests.get(holder).map_or(state.turns, |request| request.turn);
        let grant = self.world.grants.get(&(state.epoch, holder.to_owned(), turn));
        match (state.lock_requests.get_mut(holder), grant) {
            (Some(request), _) if request.held => Ok(()),
            (Some(request), Some(Grant::Granted)) => {
                request.held = true;
                self.nodes.mark_changed();
                Ok(())
            }
            (Some(_), Some(Grant::Refused(reason))) => Err(WaitOrError::Error(reason.clone())),
            (Some(_), Some(Grant::Waiting(reason))) => Err(WaitOrError::Wait(reason.clone())),
            (Some(_), None) => Err(WaitOrError::Wait(queued)),
            (None, _) => {
                if state
                    .lock_requests
                    .values()
                    .filter(|request| !request.held && request.locks == locks)
                    .count()
                    < MAX_WAITING_REQUESTS
                {
                    self.nodes.budget.prepare(size_as_json(&locks));
                    state
                        .lock_requests
                        .insert(holder.to_owned(), LockRequest { locks, priority, since, held: false, turn });
                    self.nodes.mark_urgent();
                }
                Err(WaitOrError::Wait(queued))
            }
        }
    }
}
