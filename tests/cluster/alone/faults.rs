//! Lets several checks go through the same faults, since a fault takes far longer than a check does.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use crate::harness::*;

/// What is done to the cluster. The node is node2.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    BlockChannel,
    Crash,
    Cut,
    StopKubelet,
    /// Nothing is done, until the control plane has given up on the node.
    NotReady,
    /// Undoes all of the above.
    Mend,
    StopController,
    StartController,
}

impl Fault {
    fn cause(self, cluster: &Cluster) -> Timestamp {
        match self {
            Self::BlockChannel => cluster.block_channel(),
            Self::Crash => cluster.crash(2),
            Self::Cut => cluster.cut(2),
            Self::StopKubelet => cluster.stop_kubelet(2),
            Self::NotReady => return cluster.node_not_ready(2),
            Self::Mend => cluster.mend(),
            Self::StopController => cluster.stop_controller(),
            Self::StartController => cluster.start_controller(),
        }
        Timestamp::now()
    }
}

/// One check's view of the faults. The next one happens only when every check waits for it or has ended.
pub struct Faults {
    waiting: Sender<()>,
    happened: Receiver<(Fault, Timestamp)>,
}

impl Faults {
    /// Lets the faults up to this one happen, and says when it did.
    #[track_caller]
    pub fn until(&self, wanted: Fault) -> Timestamp {
        loop {
            _ = self.waiting.send(());
            match self.happened.recv() {
                Ok((fault, time)) if fault == wanted => return time,
                Ok(_) => {}
                Err(_) => panic!("{wanted:?} never happened"),
            }
        }
    }
}

/// Runs the checks side by side, each in a namespace of its own, and causes the faults in order.
pub fn check_through(cluster: &Cluster, faults: &[Fault], checks: &[fn(&Namespace, &Faults)]) {
    thread::scope(|scope| {
        let mut running = Vec::new();
        for check in checks {
            let ((waiting, waits), (tell, happened)) = (mpsc::channel(), mpsc::channel());
            let namespace = cluster.another_namespace();
            scope.spawn(move || {
                // Dropped in this order, so that a failure is described before the next fault.
                let held = (namespace, Faults { waiting, happened });
                check(&held.0, &held.1);
            });
            running.push((waits, tell));
        }
        for &fault in faults {
            running.iter().for_each(|(waits, _)| _ = waits.recv());
            let time = fault.cause(cluster);
            running.iter().for_each(|(_, tell)| _ = tell.send((fault, time)));
        }
    });
}
