//! The executor under a real container runtime.

use crate::harness::*;

#[test]
fn it_demands_nothing_of_the_image_the_user_or_the_namespace() {
    let ns = Namespace::new();
    ns.label("pod-security.kubernetes.io/enforce", "restricted");
    let workflow = ns.submit(
        r#"
        automountServiceAccountToken: false
        securityContext: {runAsUser: 31337, runAsGroup: 4242, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
        templates:
          - name: main
            steps:
              - - {name: count, template: count}
            outputs: {parameters: [{name: numbers, valueFrom: {parameter: "{{steps.count.outputs.result}}"}}]}
          - name: count
            container:
              image: lone:test
              command: [/busybox, seq, "5000"]
              resources: {limits: {memory: 16Mi}}
              securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        "#,
    );
    workflow.succeeds();
    // Too long for a termination message, so it shows that the channel worked too.
    let numbers: Vec<_> = (1..=5000).map(|number| number.to_string()).collect();
    assert!(workflow.node("count")["outputs"]["result"] == numbers.join("\n"));
}

#[test]
fn a_step_ends_with_its_command_though_a_leftover_holds_its_output() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - name: main
            steps: [[{name: leave, template: leave}]]
            outputs: {parameters: [{name: said, valueFrom: {parameter: "{{steps.leave.outputs.result}}"}}]}
          - {name: leave, container: {sh: "sleep 600 & echo x"}}
        "#,
    );
    workflow.succeeds();
    assert_eq!(workflow.node("leave")["outputs"]["result"], "x");
    assert_eq!(ns.marks.processes(), 0);
}

#[test]
fn a_command_that_is_not_there_is_named() {
    let ns = Namespace::new();
    let workflow =
        ns.submit("templates: [{name: work, container: {image: 'lone:test', command: [/bin/nowhere]}}]");
    workflow.ends("Failed");
    workflow.assert_node("", "Failed", "exit code 127");
    workflow.assert_node("", "Failed", "/bin/nowhere");
}

#[test]
fn in_a_shared_process_namespace_a_stop_reaches_every_descendant_and_no_other_process() {
    let ns = Namespace::new();
    // The bystander is a native sidecar, which the kubelet stops only once main has ended.
    let workflow = ns.submit(
        r#"
        podSpecPatch: '{"shareProcessNamespace": true, "terminationGracePeriodSeconds": 200}'
        templates:
          - name: work
            initContainers:
              - name: bystander
                restartPolicy: Always
                sh: sleep 600 & trap 'mark term bystander; exit' TERM; mark up; await ping; mark pong; wait
            container:
              sh: |
                setsid sh -c "sleep 600 & trap 'mark term session; exit' TERM; mark up; wait" &
                sh -c "trap 'mark term stopped; exit' TERM; mark up; kill -STOP \$$$$; sleep 600 & wait" &
                trap 'mark term main; await go; exit' TERM
                mark up
                sleep 600 & wait
        "#,
    );
    ns.marks.wait("up", 4);
    workflow.reaches("", "Running");
    workflow.edit(json!({"shutdown": "Terminate"}));
    ns.marks.wait("term", 3);
    ns.marks.set("ping");
    ns.marks.wait("pong", 1);
    let mut reached = ns.marks.lines("term");
    reached.sort();
    assert_eq!(reached, ["main", "session", "stopped"]);
    ns.marks.set("go");
    workflow.ends("Failed");
}

#[test]
fn a_child_that_is_killed_for_memory_is_oom_killed() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        "templates: [{name: eat, container: {sh: tail /dev/zero, resources: {limits: {memory: 32Mi}}}}]",
    );
    workflow.ends("Failed");
    workflow.assert_node("", "Failed", "OOMKilled (exit code 137)");
}

#[test]
fn a_container_whose_executor_is_killed_for_memory_is_oom_killed() {
    let ns = Namespace::new();
    // With cgroup v1 the kernel picks one victim, so make it the executor. Equal requests and limits
    // start the others with a low score.
    let workflow = ns.submit(
        r#"
        templates:
          - name: eat
            container:
              sh: echo 1000 >/proc/1/oom_score_adj; head -c 64m /dev/zero >/memory/ballast; sleep 600
              resources: {limits: {memory: 32Mi, cpu: 500m}, requests: {memory: 32Mi, cpu: 500m}}
              volumeMounts: [{name: memory, mountPath: /memory}]
            volumes: [{name: memory, emptyDir: {medium: Memory, sizeLimit: 1Gi}}]
        "#,
    );
    workflow.ends("Failed");
    workflow.assert_node("", "Failed", "OOMKilled");
    let end = &workflow.ended_pod("")["status"]["containerStatuses"][0]["state"]["terminated"];
    assert_eq!(end["message"], Value::Null, "the executor lived to write a record");
}

#[test]
fn a_500_kb_script_runs() {
    let ns = Namespace::new();
    let mut manifest =
        ns.manifest("templates: [{name: count, script: {image: 'busybox:test', command: [sh]}}]");
    let source = "n=$((n + 1)) # and $$\n".repeat(24_000) + "echo $n";
    assert!(source.len() > 500 * 1024);
    manifest["spec"]["templates"][0]["script"]["source"] = source.into();
    let workflow = ns.submit_object(manifest);
    workflow.succeeds();
    assert_eq!(workflow.log(""), "24000\n");
}

#[test]
fn an_argument_that_is_too_long_for_the_kernel_is_refused_by_name_with_no_pod() {
    let ns = Namespace::new();
    let long = "x".repeat(128 * 1024);
    // Validation sees the first, and only the pod's builder the second.
    for (argument, phase) in [(long.as_str(), "Failed"), ("{{workflow.parameters.long}}", "Error")] {
        let mut manifest =
            ns.manifest("templates: [{name: say, container: {image: 'busybox:test', command: [echo]}}]");
        manifest["spec"]["arguments"] = json!({"parameters": [{"name": "long", "value": long}]});
        manifest["spec"]["templates"][0]["container"]["args"] = json!(["short", argument]);
        assert_contains(text(&ns.submit_object(manifest).ends(phase)["message"]), "args[1]");
    }
    assert_eq!(ns.pod_creates().len(), 0);
}

#[test]
fn a_result_past_the_limit_fails_its_step_by_name() {
    let ns = Namespace::new();
    let workflow = ns.submit(
        r#"
        templates:
          - name: make
            container: {sh: "seq 100000 >/tmp/large; echo kept >/tmp/small"}
            outputs:
              parameters:
                - {name: large, valueFrom: {path: /tmp/large}}
                - {name: small, valueFrom: {path: /tmp/small}}
        "#,
    );
    workflow.ends("Error");
    workflow.assert_node("", "Error", "large");
    let node = workflow.node("");
    assert!(items(&node["outputs"]["parameters"]).any(|output| output["value"] == "kept"));
}

#[test]
fn a_container_cannot_change_the_executor_or_the_script_that_a_later_one_runs() {
    let ns = Namespace::new();
    // The variable gets it the pause's folder, and no pause.
    let workflow = ns.submit(
        r#"
        templates:
          - name: work
            initContainers:
              - name: early
                env: [{name: ARGO_DEBUG_PAUSE_BEFORE, value: "false"}]
                sh: |
                  for file in $(readlink /proc/1/exe) $(find /var/run/ -name podreeve-init); do
                    mv $file $file.old && mv $file.old $file && mark replaced $file
                  done
                  mark tried
            sidecars:
              - name: beside
                sh: |
                  await started
                  for folder in /var/run/*/; do touch $folder/planted; echo mark added >>$folder/script; done
                  mark tried; mark written; sleep 600
            script:
              image: busybox:test
              command: [sh]
              volumeMounts: [{name: marks, mountPath: /marks}]
              source: |
                mark started; await written
                ls $(dirname $0)
        "#,
    );
    workflow.succeeds();
    assert_eq!(
        (ns.marks.count("tried"), ns.marks.lines("replaced"), ns.marks.count("added")),
        (2, vec![], 0)
    );
    assert_eq!(workflow.log(""), "script\n");
}
