//! When the leader crashes, steps go on, and locks and schedules are rebuilt from what is stored.

use super::controller::check_survives;
use crate::cron::every_two_seconds;
use crate::harness::*;
use crate::sharing::{holder, waits};
use crate::warm::start_both_kinds;

#[test]
fn a_standby_takes_over_within_20_seconds_keeps_locks_and_neither_skips_nor_doubles_a_scheduled_run() {
    let (cluster, mutex) = (Cluster::alone(), "{mutexes: [{name: m}]}");
    let first = holder(&cluster, mutex, 0);
    first.reaches("", "Running");
    let second = holder(&cluster, mutex, 9);
    waits(&second, "0/1");
    every_two_seconds(&cluster, "successfulJobsHistoryLimit: 1000");
    let seconds = || {
        let runs = cluster.all("Workflow").labelled("team=a");
        runs.iter()
            .map(|run| {
                time(&run["metadata"]["annotations"]["workflows.argoproj.io/scheduled-time"]).as_second()
            })
            .collect::<Vec<_>>()
    };
    let warm = cluster.another_namespace();
    let check_warm_pods = start_both_kinds(&warm);
    wait_until("a run", || !seconds().is_empty());

    check_survives(&cluster.another_namespace(), || {
        let leader = cluster.leader();
        leader.signal(Signal::SIGKILL);
        let killed = Timestamp::now();
        warm.marks.set("go");
        assert_within(20, killed, time(&leader.successor().lease["acquireTime"]), "the takeover");
    });
    let back = Timestamp::now().as_second();
    let all =
        wait_for("a run that was due after that", || Some(seconds()).filter(|all| all.last() > Some(&back)));
    assert!(all.windows(2).all(|pair| pair[1] - pair[0] == 2), "{all:?}");
    cluster.all("CronWorkflow").delete("tick");
    check_warm_pods();

    let third = holder(&cluster, mutex, 0);
    waits(&third, "0/1");
    assert_eq!(second.status()["phase"], "Pending");
    first.edit(json!({"shutdown": "Terminate"}));
    second.reaches("", "Running");
}
