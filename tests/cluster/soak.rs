//! Many workflows under random faults, judged by what their steps really did.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::harness::*;

/// How many workflows are unfinished at a time.
const IN_FLIGHT: usize = 12;

/// Each attempt leaves its node's name when it starts, and again when it has done its work.
const WORKFLOW: &str = r#"
    podGC: {strategy: OnWorkflowSuccess}
    podSpecPatch: '{"terminationGracePeriodSeconds": 2}'
    templates:
      - name: main
        dag:
          tasks:
            - {name: a, template: work, arguments: {parameters: [{name: path, value: a}]}}
            - name: b
              template: work
              depends: a
              arguments: {parameters: [{name: path, value: "{{tasks.a.outputs.parameters.path}}b"}]}
      - name: work
        retryStrategy: {limit: 30}
        inputs: {parameters: [{name: path}]}
        container:
          sh: |
            mark started "{{node.name}}"
            sleep 2
            echo {{inputs.parameters.path}} >/tmp/path
            mark worked "{{node.name}}"
        outputs: {parameters: [{name: path, valueFrom: {path: /tmp/path}}]}
"#;

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

#[test]
#[ignore = "tests/cluster/soak runs it"]
fn no_step_is_stuck_repeated_or_left_running() {
    let total = setting("SOAK_WORKFLOWS").unwrap_or(200) as usize;
    let seed = setting("SOAK_SEED").unwrap_or_else(|| fastrand::u64(..1_000_000));
    let mut random = fastrand::Rng::with_seed(seed);
    println!("{total} workflows, SOAK_SEED={seed}");
    let cluster = Cluster::alone();
    cluster.configure(json!({"nodeLostSeconds": "5"}));

    let (began, mut workflows, mut faults) = (Instant::now(), Vec::new(), 0);
    let (mut last_progress, mut policy) = (began, None);
    let unfinished = || cluster.all("Workflow").labelled("workflows.argoproj.io/completed!=true").len();
    while workflows.len() < total {
        for _ in 0..IN_FLIGHT.saturating_sub(unfinished()).min(total - workflows.len()) {
            workflows.push(cluster.submit(WORKFLOW));
            last_progress = Instant::now();
        }
        assert!(last_progress.elapsed() < Duration::from_secs(600), "no workflow has ended for ten minutes");
        thread::sleep(Duration::from_millis(random.u64(1000..5000)));
        let fault = match random.u8(..3) {
            0 => push_back(&cluster, &mut policy, &mut random),
            _ => cause_fault(&cluster, &mut random),
        };
        faults += 1;
        println!("{:4} s, {:3} submitted: {fault}", began.elapsed().as_secs(), workflows.len());
    }
    drop(policy);
    cluster.all("ResourceQuota").delete("quota");
    wait_until("every workflow to end", || unfinished() == 0);

    let attempts = judge(&cluster, &workflows);
    wait_until("every process to end", || cluster.marks.processes() == 0);
    wait_until("every pod to go", || cluster.all("Pod").list().is_empty());
    println!(
        "{total} workflows succeeded in {} s under {faults} faults: {} steps, {attempts} attempts, {} executions",
        began.elapsed().as_secs(),
        2 * total,
        cluster.marks.count("started")
    );
}

/// Lifts the policy if there is one. Otherwise imposes one, or imposes or lifts a quota.
fn push_back(cluster: &Cluster, policy: &mut Option<Policy>, random: &mut fastrand::Rng) -> &'static str {
    if policy.take().is_some() {
        return "lifted the policy";
    }
    let (operation, resource, done) = match random.u8(..6) {
        0 => ("UPDATE", "workflows", "forbade writes of workflows"),
        1 => ("CREATE", "pods", "forbade new pods"),
        2 => ("UPDATE", "pods", "forbade changes to pods"),
        3 => ("DELETE", "pods", "forbade deletions of pods"),
        _ if cluster.all("ResourceQuota").list().is_empty() => {
            cluster.limit(json!({"pods": random.u8(2..8).to_string()}));
            return "imposed a quota";
        }
        _ => {
            cluster.all("ResourceQuota").delete("quota");
            return "lifted the quota";
        }
    };
    *policy = Some(cluster.forbid(&[operation], &[resource], "true"));
    done
}

fn cause_fault(cluster: &Cluster, random: &mut fastrand::Rng) -> &'static str {
    let pods = cluster.all("Pod");
    let live: Vec<_> = pods.labelled("workflows.argoproj.io/completed=false");
    let victim = random.choice(&live).map_or("none", |pod| text(&pod["metadata"]["name"]));
    match random.u8(..40) {
        0 => {
            cluster.crash(2);
            // Half of the time it is back before anyone has missed it.
            if random.bool() {
                cluster.node_not_ready(2);
                thread::sleep(Duration::from_secs(10));
            }
            cluster.mend();
            "crashed node2"
        }
        1 => {
            cluster.cut(2);
            thread::sleep(Duration::from_secs(random.u64(5..40)));
            cluster.mend();
            "cut node2 off"
        }
        2..=4 => {
            let leader = cluster.leader();
            leader.signal(Signal::SIGKILL);
            // A new pod has no restart back-off to wait out.
            cluster.controller_objects("Pod").delete(&leader.pod);
            "killed the leader"
        }
        5..=6 => {
            cluster.controller_objects("Pod").delete(&cluster.leader().pod);
            "deleted the leader's pod"
        }
        7..=16 => {
            pods.force_delete(victim);
            "force-deleted a pod"
        }
        17..=23 => cluster.evict(victim).map_or("found no pod to evict", |_| "evicted a pod"),
        _ => {
            pods.delete(victim);
            "deleted a pod"
        }
    }
}

/// Compares each workflow's status with the marks. Returns the number of attempts.
fn judge(cluster: &Cluster, workflows: &[Workflow]) -> usize {
    let mut started = BTreeSet::new();
    for attempt in cluster.marks.lines("started") {
        assert!(started.insert(attempt.clone()), "{attempt} started twice");
    }
    let worked = cluster.marks.lines("worked");
    let mut known = BTreeSet::new();
    for workflow in workflows {
        let attempts: Vec<_> =
            nodes(&workflow.succeeds()).into_iter().filter(|node| node["type"] == "Pod").collect();
        let succeeded: Vec<_> = attempts.iter().filter(|node| node["phase"] == "Succeeded").collect();
        assert_eq!(succeeded.len(), 2, "each step of {} must succeed exactly once", workflow.name);
        for attempt in succeeded {
            assert!(
                worked.iter().any(|name| attempt["name"] == **name),
                "{} did not do its work",
                attempt["name"]
            );
        }
        assert_eq!(workflow.node("b")["outputs"]["parameters"][0]["value"], "ab");
        known.extend(attempts.iter().map(|attempt| text(&attempt["name"]).to_owned()));
    }
    let unknown: Vec<_> = started.difference(&known).collect();
    assert!(unknown.is_empty(), "{unknown:?} ran, and no status tells of it");
    known.len()
}
