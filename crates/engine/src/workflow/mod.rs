//! Decides what a workflow does next, with no I/O, clock or randomness.
//!
//! [`advance`] makes one *pass*: it *walks* the unfinished part of the node tree from the root, brings each
//! node up to date with the [`World`], and walks again until nothing changes. It returns a [`Plan`].
//! Only the [`Workflow`] has to be kept between passes, so a driver that has crashed continues from what it stored.
//!
//! A module never uses one from a higher row of this table, and no two files use each other.
//!
//! | Module | Job |
//! |---|---|
//! | `foresee` | The attempts that come next, for warm pods |
//! | `pass` | The recursive walk. It asks the modules below what to do, and applies their answers |
//! | `lifecycle`, `reopen` | A workflow's start and end, and its second start after `argo retry` |
//! | `binding` | A call's template, inputs and outputs |
//! | `locks`, `memoize`, `metrics` | The manifest fields `synchronization`, `memoize` and `metrics` |
//! | `pods`, `suspend` | The nodes that call no other template |
//! | `daemon`, `artifacts` | A daemon's address and replicas; where artifacts are stored |
//! | `steps`, `dag`, `retry`, `loops` | What runs next. They only decide, and change nothing in the workflow |
//! | `call` | The types that describe one call of a template, and its progress |
//! | `variables` | What tags and expressions can read |
//! | `templates` | Finding a template by its name |
//! | `nodes` | Finding, adding and finishing nodes |
//! | `interface` | What the engine and its driver tell each other |
//! | `budget`, `error` | What a pass may cost; why something cannot be done |

mod artifacts;
mod binding;
mod budget;
mod call;
mod daemon;
mod dag;
mod error;
mod foresee;
mod interface;
mod lifecycle;
mod locks;
mod loops;
mod memoize;
mod metrics;
mod nodes;
mod pass;
mod pods;
mod reopen;
mod retry;
mod steps;
mod suspend;
mod templates;
mod variables;

use podreeve_model::status::Workflow;

use self::budget::Budget;
pub use self::budget::check_waiting;
pub use self::foresee::foresee;
pub use self::interface::plan::*;
pub use self::interface::requests::{Answer, ObjectKind, ObjectRequest, Verb};
pub use self::interface::world::*;
pub use self::lifecycle::{abort, pvc_names};
pub use self::pass::Cache;
use self::pass::Pass;
pub use self::pods::{ASSUMED_VALUE, warm_pods};

/// The stack that a thread needs to call [`advance`]. A walk recurses once for each nested template, and in a
/// debug build the deepest needs more than the 2 MiB that a thread has by default.
pub const STACK_SIZE: usize = 16 << 20;

/// Brings `workflow` up to date with `world`, and says what to do once it is stored.
pub fn advance(workflow: &mut Workflow, world: &World) -> Plan {
    advance_cached(workflow, world, &mut Cache::default(), &|| false)
}

/// As [`advance`], for a driver that keeps one workflow in memory between passes. The only change that such a
/// driver may make to a node is to end one that is suspended.
///
/// Nothing starts while `is_interrupted` returns true, so a long pass soon returns.
pub fn advance_cached(
    workflow: &mut Workflow,
    world: &World,
    cache: &mut Cache,
    is_interrupted: &dyn Fn() -> bool,
) -> Plan {
    if workflow.status.is_finished() {
        return Plan::default();
    }
    let budget = Budget::default();
    let mut pass = Pass::new(workflow, world, &budget, std::mem::take(cache), is_interrupted);
    pass.run();
    pass.into_plan(cache)
}
