//! `synchronization`: a workflow or a node stores its claim, and goes on once that is granted.

use std::collections::BTreeSet;

use podreeve_model::manifest::Synchronization;
use podreeve_model::status::{
    Lock, LockRequest, LockWait, NodeType, Outcome, Phase, TIMEOUT, WHOLE_WORKFLOW, Wait, lock_summary,
};

use super::call::{BoundCall, Call, Progress};
use super::variables::Scope;
use super::{Grant, Pass, WaitOrError, after};

/// The most claims that a workflow has waiting for the same locks. Its other nodes queue behind
/// those, which keeps a wide fan-out's claims from outgrowing their annotation.
const WAITING_LIMIT: usize = 32;

impl Pass<'_> {
    pub(super) fn take_workflow_locks(&mut self) -> Result<(), WaitOrError> {
        let Some(written) = self.spec.synchronization.clone() else { return Ok(()) };
        let locks = self.locks(&written, &self.variables(None, WHOLE_WORKFLOW))?;
        self.claim(WHOLE_WORKFLOW, locks)
    }

    pub(super) fn has_locks(&self, id: &str) -> bool {
        self.node(id).synchronization_status.is_none()
            && self.workflow.state.claims.get(id).is_some_and(|claim| claim.held)
    }

    /// Lets a node that waits for its template's locks go on, if it now may. Returns whether it did.
    pub(super) fn take_locks(
        &mut self,
        id: &str,
        call: Call,
        bound: &BoundCall,
    ) -> Result<bool, WaitOrError> {
        let env = call.body_env(bound);
        let scope = self.variables(Some(&env), call.name);
        let locks = self.locks(&bound.template.synchronization.clone().unwrap_or_default(), &scope)?;
        let timeout = scope
            .duration("timeout", Some(&bound.template.timeout))?
            .filter(|_| self.node(id).kind == NodeType::Pod);
        let timed_out =
            timeout.is_some_and(|timeout| self.has_come(after(self.node(id).started_at, timeout)));
        if let Some(verdict) = call
            .control
            .stop_reason
            .map(|stop_reason| stop_reason.verdict())
            .or(timed_out.then(|| Outcome::timed_out(TIMEOUT)))
        {
            self.finish(id, verdict);
            return Ok(false);
        }
        self.node_mut(id).synchronization_status =
            Some(LockWait { waiting: locks.first().map(Lock::to_string).unwrap_or_default() });
        // It holds no slot while it waits for a lock, and no lock while it waits for a slot. Either
        // could be what the holder of the other needs.
        if let Some(Progress::Held(reason)) = self.hindrance(call.frame(), call.control) {
            if self.workflow.state.claims.contains_key(id) {
                self.claim(id, locks)?;
                self.workflow.state.claims.remove(id);
                self.workflow.state.turns += 1;
            }
            return Err(WaitOrError::Wait(reason));
        }
        self.claim(id, locks)?;
        let node = self.node_mut(id);
        node.synchronization_status = None;
        node.set_wait(None);
        node.phase = if node.kind == NodeType::Pod { Phase::Pending } else { Phase::Running };
        self.counts.count(&self.workflow.status.nodes[id]);
        self.mark_moved();
        Ok(true)
    }

    fn locks(&self, written: &Synchronization, scope: &Scope) -> Result<BTreeSet<Lock>, WaitOrError> {
        let wanted = scope.render_all(written).map_err(|snag| snag.within("synchronization"))?;
        let own = &self.workflow.metadata.namespace;
        let allowed = |namespace: String| match namespace {
            _ if namespace.is_empty() => Ok(own.clone()),
            _ if self.world.config.allows_lock(own, &namespace) => Ok(namespace),
            _ => Err(WaitOrError::Fault(format!(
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
    fn claim(&mut self, holder: &str, locks: BTreeSet<Lock>) -> Result<(), WaitOrError> {
        let Some(first) = locks.first() else { return Ok(()) };
        let queued = Wait::LockClaimed { lock: first.to_string() }.into();
        let (since, priority) = (Some(self.now_in_seconds()), self.spec.priority.unwrap_or(0));
        let state = &mut self.workflow.state;
        let turn = state.claims.get(holder).map_or(state.turns, |claim| claim.turn);
        let grant = self.world.grants.get(&(state.epoch, holder.to_owned(), turn));
        match (state.claims.get_mut(holder), grant) {
            (Some(claim), _) if claim.held => Ok(()),
            (Some(claim), Some(Grant::Granted)) => {
                claim.held = true;
                self.mark_moved();
                Ok(())
            }
            (Some(_), Some(Grant::Refused(reason))) => Err(WaitOrError::Fault(reason.clone())),
            (Some(_), Some(Grant::Waiting(reason))) => Err(WaitOrError::Wait(reason.clone())),
            (Some(_), None) => Err(WaitOrError::Wait(queued)),
            (None, _) => {
                if state.claims.values().filter(|claim| !claim.held && claim.locks == locks).count()
                    < WAITING_LIMIT
                {
                    self.budget.prepare(super::budget::size_as_json(&locks));
                    state
                        .claims
                        .insert(holder.to_owned(), LockRequest { locks, priority, since, held: false, turn });
                    self.plan.urgent = true;
                }
                Err(WaitOrError::Wait(queued))
            }
        }
    }

    /// Gives up the locks of nodes that have ended, whoever ended them, and shows the rest. A node can end
    /// before its sidecars do, or on a record that its step has forged, so a holder waits for its containers.
    pub(super) fn release_locks(&mut self) {
        let is_spent =
            |(holder, claim): &(&String, &LockRequest)| match self.workflow.status.nodes.get(*holder) {
                Some(node) => {
                    node.phase.is_finished() && !(claim.held && self.lingering(&node.name).is_some())
                }
                None => *holder != WHOLE_WORKFLOW,
            };
        let claims = self.workflow.state.claims.iter();
        let spent: Vec<_> = claims.filter(is_spent).map(|(holder, _)| holder.clone()).collect();
        let workflow = &mut *self.workflow;
        spent.iter().for_each(|holder| drop(workflow.state.claims.remove(holder)));
        workflow.status.synchronization =
            lock_summary(&workflow.metadata.namespace, &workflow.metadata.name, &workflow.state.claims);
        if !spent.is_empty() {
            self.mark_moved();
        }
    }
}
