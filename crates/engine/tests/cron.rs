//! A CronWorkflow's real decisions, against a small store, on a virtual clock, with crashes.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use podreeve_engine::cron::{CronAction, CronProgress, decide};
use serde_json::{Value, json};

const START: &str = "2026-01-01T00:00:30Z";

struct World {
    now: Timestamp,
    cron: Value,
    workflows: Vec<Value>,
    /// The minute of each run that was ever created.
    created: Vec<i64>,
}

impl World {
    fn new(mut spec: Value) -> Self {
        spec["workflowSpec"] = json!({"entrypoint": "main"});
        spec.as_object_mut().unwrap().entry("schedules").or_insert(json!(["* * * * *"]));
        let cron =
            json!({"metadata": {"name": "c", "uid": "cron", "creationTimestamp": START}, "spec": spec});
        Self { now: START.parse().unwrap(), cron, workflows: Vec::new(), created: Vec::new() }
    }

    /// One reconcile, which crashes after `steps` writes.
    fn reconcile(&mut self, steps: usize) {
        let mut done = CronProgress::default();
        for _ in 0..steps {
            match decide(&self.cron, &self.workflows, &done, self.now, &TimeZone::UTC) {
                CronAction::Wait(wake) => return assert!(wake.is_none_or(|wake| wake > self.now)),
                CronAction::Save(patch) => json_patch::merge(&mut self.cron, &patch),
                CronAction::Delete(name) => self.workflows.retain(|run| run["metadata"]["name"] != name),
                CronAction::Terminate(name) => {
                    let run = self.workflows.iter_mut().find(|run| run["metadata"]["name"] == name).unwrap();
                    run["spec"]["shutdown"] = "Terminate".into();
                    done.terminated.push(name);
                }
                CronAction::Create(mut run) => {
                    let second: i64 = run["metadata"]["name"].as_str().unwrap()[2..].parse().unwrap();
                    self.created.push(second % 86_400 / 60);
                    run["metadata"]["uid"] = second.to_string().into();
                    self.workflows.push(run);
                }
            }
        }
        assert!(steps < 100, "it never comes to rest");
    }

    fn pass(&mut self, seconds: i64) -> &mut Self {
        self.now += SignedDuration::from_secs(seconds);
        self.reconcile(100);
        self
    }

    fn finish(&mut self, phase: &str) -> &mut Self {
        for labels in self.workflows.iter_mut().map(|run| &mut run["metadata"]["labels"]) {
            if labels["workflows.argoproj.io/completed"].is_null() {
                labels["workflows.argoproj.io/completed"] = "true".into();
                labels["workflows.argoproj.io/phase"] = phase.into();
            }
        }
        self
    }
}

#[test]
fn crashes_and_outages_neither_skip_nor_double_a_run() {
    for seed in 0..50 {
        let (mut random, mut world) =
            (fastrand::Rng::with_seed(seed), World::new(json!({"successfulJobsHistoryLimit": 0})));
        for round in 0..40 {
            world.now += SignedDuration::from_secs(random.i64(1..90));
            if random.bool() {
                world.finish("Succeeded");
            }
            world.reconcile(if round % 3 == 0 { 100 } else { random.usize(0..4) });
        }
        world.pass(0).finish("Succeeded").pass(0);
        let minutes = world.now.as_second() % 86_400 / 60;
        assert_eq!(world.created, (1..=minutes).collect::<Vec<_>>(), "seed {seed}");
        assert_eq!(
            (&world.cron["status"]["succeeded"], world.workflows.len()),
            (&json!(minutes), 0),
            "seed {seed}"
        );
    }
}

#[test]
fn forbid_passes_a_run_over_and_replace_terminates_the_one_before() {
    let mut forbid = World::new(json!({"concurrencyPolicy": "Forbid"}));
    forbid.pass(30).pass(60).finish("Succeeded").pass(10).pass(50);
    assert_eq!(forbid.created, [1, 3]);
    let mut replace = World::new(json!({"concurrencyPolicy": "Replace"}));
    replace.pass(30).pass(60);
    let shutdowns: Vec<_> = replace.workflows.iter().map(|run| run["spec"]["shutdown"].as_str()).collect();
    assert_eq!(shutdowns, [Some("Terminate"), None]);
}

#[test]
fn a_starting_deadline_makes_up_for_the_latest_run_only_within_it() {
    let mut world = World::new(json!({"schedules": ["*/10 * * * *"], "startingDeadlineSeconds": 120}));
    world.pass(21 * 60).pass(12 * 60);
    assert_eq!(world.created, [20]);
}

#[test]
fn times_that_pass_while_it_is_suspended_are_not_made_up_for() {
    let mut world = World::new(json!({"suspend": true, "schedules": [], "schedule": "* * * * *"}));
    world.pass(120).cron["spec"]["suspend"] = false.into();
    world.pass(0).pass(30);
    assert_eq!(world.created, [3]);
}

#[test]
fn when_reads_the_last_scheduled_time() {
    let when = "{{= cronworkflow.lastScheduledTime == nil || (now() - cronworkflow.lastScheduledTime).Seconds() > 90 }}";
    let mut world = World::new(json!({"when": when}));
    world.pass(30).pass(60).pass(60);
    assert_eq!(world.created, [1, 3], "{}", world.cron["status"]);
}

#[test]
fn a_stop_strategy_ends_the_schedule_and_history_keeps_the_newest() {
    let mut world = World::new(json!({"stopStrategy": {"expression": "cronworkflow.failed >= 2"}}));
    world.pass(30).finish("Failed").pass(60).finish("Error").pass(60);
    assert_eq!((&world.created[..], &world.cron["status"]["phase"]), (&[1, 2][..], &json!("Stopped")));
    let kept: Vec<_> = world
        .workflows
        .iter()
        .map(|run| &run["metadata"]["annotations"]["workflows.argoproj.io/scheduled-time"])
        .collect();
    assert_eq!(kept, ["2026-01-01T00:02:00Z"]);
}

#[test]
fn a_bad_schedule_is_a_condition_until_it_is_mended() {
    let mut world = World::new(json!({"schedules": ["61 * * * *"]}));
    assert_eq!(world.pass(0).cron["status"]["conditions"][0]["type"], "SpecError");
    world.cron["spec"]["schedules"] = json!(["* * * * *"]);
    assert_eq!(world.pass(0).pass(30).cron["status"]["conditions"], json!([]));
    assert_eq!(world.created, [1]);
}

#[test]
fn a_when_that_fails_is_tried_again_at_the_next_scheduled_time() {
    let mut world = World::new(json!({"when": "{{= 60 % (now().Minute() - 1) == 0 }}"}));
    assert_eq!(world.pass(30).cron["status"]["conditions"][0]["type"], "SpecError");
    let CronAction::Wait(wake) =
        decide(&world.cron, &[], &CronProgress::default(), world.now, &TimeZone::UTC)
    else {
        panic!("it does not rest")
    };
    assert_eq!(wake, Some(world.now + SignedDuration::from_secs(60)));
}
