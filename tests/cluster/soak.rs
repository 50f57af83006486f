//! Many workflows under random faults, judged by what their steps really did.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use std::{env, thread};

use podreeve_engine::pod::{AttemptInfo, Pod};

use crate::harness::*;

/// How many workflows are unfinished at a time.
const IN_FLIGHT: usize = 12;

/// Each attempt leaves its node's name when it starts, and again when it has done its work. A workflow's
/// [`Kind`] chooses the entrypoint and the annotations.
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
      - name: loop
        dag:
          tasks:
            - name: each
              template: work
              withItems: [a, b, c, d]
              arguments: {parameters: [{name: path, value: "{{item}}"}]}
      - name: work
        retryStrategy: {limit: 30}
        inputs: {parameters: [{name: path}]}
        container:
          sh: |
            mark started "{{node.name}}"
            test ! -e /tmp/path || mark leaked "{{node.name}}"
            test ! -e /tmp/used || mark reused "{{node.name}}"
            touch /tmp/used
            sleep 2
            echo {{inputs.parameters.path}} >/tmp/path
            mark worked "{{node.name}}"
        outputs: {parameters: [{name: path, valueFrom: {path: /tmp/path}}]}
"#;

#[derive(Clone, Copy)]
enum Kind {
    Ordinary,
    MadeAhead,
    Reused,
}

impl Kind {
    fn of(number: usize) -> Self {
        [Self::Ordinary, Self::MadeAhead, Self::Reused][number % 3]
    }

    fn manifest(self, cluster: &Cluster) -> Value {
        let mut workflow = cluster.manifest(WORKFLOW);
        match self {
            Self::Ordinary => {}
            Self::MadeAhead => workflow["metadata"]["annotations"] = json!({"podreeve.dev/warm-pods": "1"}),
            Self::Reused => {
                workflow["spec"]["entrypoint"] = "loop".into();
                workflow["spec"]["templates"][2]["annotations"] = json!({"podreeve.dev/reuse-pods": "2"});
            }
        }
        workflow
    }

    /// The outputs of its steps, in the order of their names.
    fn outputs(self) -> &'static [&'static str] {
        match self {
            Self::Ordinary | Self::MadeAhead => &["a", "ab"],
            Self::Reused => &["a", "b", "c", "d"],
        }
    }
}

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
    let (mut last_progress, mut policy, mut made_ahead) = (began, None, BTreeSet::new());
    let unfinished = || cluster.all("Workflow").labelled("workflows.argoproj.io/completed!=true").len();
    while workflows.len() < total {
        for _ in 0..IN_FLIGHT.saturating_sub(unfinished()).min(total - workflows.len()) {
            workflows.push(cluster.submit_object(Kind::of(workflows.len()).manifest(&cluster)));
            last_progress = Instant::now();
        }
        assert!(last_progress.elapsed() < Duration::from_secs(600), "no workflow has ended for ten minutes");
        thread::sleep(Duration::from_millis(random.u64(1000..5000)));
        made_ahead.extend(pods_made_ahead(&cluster));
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
    let steps: usize = (0..total).map(|number| Kind::of(number).outputs().len()).sum();
    let (executions, reused, made_ahead) =
        (cluster.marks.count("started"), cluster.marks.count("reused"), made_ahead.len());
    println!(
        "{total} workflows succeeded in {} s under {faults} faults: {steps} steps, {attempts} attempts, \
         {executions} executions, {reused} of them in a used pod, and {made_ahead} pods seen to be made ahead",
        began.elapsed().as_secs(),
    );
    assert!(total <= IN_FLIGHT || (reused > 0 && made_ahead > 0), "a kind of warm pod was never used");
}

/// The UIDs of those that exist now.
fn pods_made_ahead(cluster: &Cluster) -> impl Iterator<Item = String> {
    let pods =
        cluster.all("Pod").list().into_iter().filter_map(|pod| serde_json::from_value::<Pod>(pod).ok());
    let is_ahead = |info: AttemptInfo| !info.warm.is_empty() && info.reuse.is_none();
    pods.filter(move |pod| pod.attempt_info().is_some_and(is_ahead)).map(|pod| pod.metadata.uid)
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
    let leaked = cluster.marks.lines("leaked");
    assert!(leaked.is_empty(), "{leaked:?} found an earlier item's output");
    let worked = cluster.marks.lines("worked");
    let mut known = BTreeSet::new();
    for (number, workflow) in workflows.iter().enumerate() {
        let attempts: Vec<_> =
            nodes(&workflow.succeeds()).into_iter().filter(|node| node["type"] == "Pod").collect();
        let mut succeeded: Vec<_> = attempts.iter().filter(|node| node["phase"] == "Succeeded").collect();
        succeeded.sort_by_key(|node| text(&node["name"]));
        let outputs: Vec<_> =
            succeeded.iter().map(|it| text(&it["outputs"]["parameters"][0]["value"])).collect();
        assert_eq!(outputs, Kind::of(number).outputs(), "each step of {} must succeed once", workflow.name);
        for attempt in succeeded {
            assert!(
                worked.iter().any(|name| attempt["name"] == **name),
                "{} did not do its work",
                attempt["name"]
            );
        }
        known.extend(attempts.iter().map(|attempt| text(&attempt["name"]).to_owned()));
    }
    let unknown: Vec<_> = started.difference(&known).collect();
    assert!(unknown.is_empty(), "{unknown:?} ran, and no status tells of it");
    known.len()
}
