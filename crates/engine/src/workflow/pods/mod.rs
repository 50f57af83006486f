//! A template that runs in a pod: its node follows what the driver observes of its one attempt.

mod actions;
mod assume;
mod attempt;
mod container_set;
mod deadlines;
mod ending;
mod outputs;
mod replace;
mod running_containers;
mod sync;
mod warm;

pub use self::actions::PodActions;
pub use self::assume::ASSUMED_VALUE;
pub use self::running_containers::wait_for_containers;
pub use self::sync::PodNode;
pub use self::warm::warm_pods;
