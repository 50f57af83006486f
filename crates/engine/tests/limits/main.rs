//! Whatever a workflow holds, it runs at a cost that fits the job, or is refused by the name of a limit.
//! Cost is counted, as `Plan::steps`, and never timed.

mod growth;
mod harness;
mod refusals;
mod stored;
