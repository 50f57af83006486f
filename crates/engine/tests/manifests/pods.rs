//! Which of the workflow's, the callers', the template's and the patches' settings a pod ends up with.

use podreeve_model::manifest::parse_text;
use podreeve_model::status::Phase;
use serde_json::{Value, json};

use crate::driver::Run;

/// `RUN` stands for a container's image and command.
fn run(spec: &str) -> Run {
    let mut spec = parse_text(&spec.replace("RUN", "image: i, command: [run]")).unwrap();
    spec["entrypoint"] = "main".into();
    Run::of(&spec)
}

#[track_caller]
fn pods<const N: usize>(spec: &str) -> [Value; N] {
    let Run { workflow, pods, .. } = run(spec);
    assert_eq!(workflow.status.phase, Some(Phase::Succeeded), "{}", workflow.status.message);
    pods.try_into().unwrap()
}

/// The names in a list, but for those of Podreeve's and Argo's own items.
fn names(list: &Value) -> Vec<&str> {
    let all = list.as_array().into_iter().flatten().map(|item| item["name"].as_str().unwrap());
    all.filter(|name| !["podreeve-", "PODREEVE_", "ARGO_"].iter().any(|own| name.starts_with(own))).collect()
}

#[track_caller]
fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| item["name"] == name).unwrap()
}

#[test]
fn scheduling_comes_from_the_template_then_its_nearest_caller_then_the_workflow() {
    let [plain, own, nested] = pods(
        r#"
        nodeSelector: {from: workflow}
        tolerations: [{key: workflow}]
        templates:
          - name: main
            inputs: {parameters: [{name: pool, value: caller}]}
            nodeSelector: {from: "{{inputs.parameters.pool}}"}
            affinity: {podAffinity: {}}
            steps: [[{name: a, template: plain}], [{name: b, template: own}], [{name: c, template: inner}]]
          - {name: inner, tolerations: [{key: inner}], dag: {tasks: [{name: d, template: plain}]}}
          - {name: plain, retryStrategy: {limit: 1}, container: {RUN}}
          - {name: own, nodeSelector: {from: template}, container: {RUN}}
        "#,
    );
    let scheduling = |pod: Value| {
        let spec = &pod["spec"];
        json!([spec["nodeSelector"]["from"], spec["tolerations"][0]["key"], spec["affinity"].is_object()])
    };
    assert_eq!(scheduling(plain), json!(["caller", "workflow", true]));
    assert_eq!(scheduling(own), json!(["template", "workflow", true]));
    assert_eq!(scheduling(nested), json!(["workflow", "inner", false]));
}

#[test]
fn a_librarys_pod_metadata_lies_between_the_workflows_and_the_templates() {
    let [direct, indirect, own] = pods(
        "
        podMetadata: {labels: {owner: workflow, level: workflow, run: workflow}}
        templates:
          - name: main
            steps:
              - [{name: a, templateRef: {name: library, template: pass}}]
              - [{name: b, templateRef: {name: library, template: indirect}}]
              - [{name: c, inline: {container: {RUN}}}]
        ",
    );
    let labels = |pod: &Value| json!(["owner", "level", "run"].map(|key| &pod["metadata"]["labels"][key]));
    for pod in [direct, indirect] {
        assert_eq!(labels(&pod), json!(["library", "template", "workflow"]));
        assert_eq!(pod["metadata"]["annotations"]["note"], "library");
    }
    assert_eq!(labels(&own), json!(["workflow", "workflow", "workflow"]));
}

#[test]
fn a_volume_comes_from_the_template_then_the_workflow_then_a_claim_template() {
    let [pod] = pods(
        "
        volumeClaimTemplates: [{metadata: {name: a}}, {metadata: {name: b}}, {metadata: {name: c}}]
        volumes:
          - {name: a, persistentVolumeClaim: {claimName: workflow}}
          - {name: b, persistentVolumeClaim: {claimName: workflow}}
          - {name: unused, emptyDir: {}}
        templates:
          - name: main
            volumes: [{name: a, persistentVolumeClaim: {claimName: template}}, {name: unmounted, emptyDir: {}}]
            container:
              {RUN, volumeMounts: [{name: a, mountPath: /a}, {name: b, mountPath: /b}, {name: c, mountPath: /c}]}
        ",
    );
    let volumes = &pod["spec"]["volumes"];
    assert_eq!(names(volumes), ["a", "b", "c", "unmounted"]);
    let claims = ["a", "b", "c"].map(|name| &named(volumes, name)["persistentVolumeClaim"]["claimName"]);
    assert_eq!(claims, ["template", "workflow", "w-c"]);
}

#[test]
fn a_workflows_volume_reads_the_steps_and_inputs_of_every_template_around_the_pod() {
    let [_, _, pod] = pods(
        r#"
        volumes:
          - name: v
            secret:
              secretName: "{{steps.far.outputs.parameters.p}}-{{tasks.near.outputs.parameters.p}}-{{inputs.parameters.i}}"
        templates:
          - name: main
            inputs: {parameters: [{name: i, value: input}]}
            steps: [[{name: far, template: give}], [{name: rest, template: middle}]]
          - name: middle
            retryStrategy: {limit: 1}
            dag: {tasks: [{name: near, template: give}, {name: rest, template: inner, depends: near}]}
          - {name: inner, steps: [[{name: use, template: use, withItems: [1]}]]}
          - {name: give, container: {RUN}, outputs: {parameters: [{name: p, valueFrom: {path: /p}}]}}
          - {name: use, container: {RUN, volumeMounts: [{name: v, mountPath: /v}]}}
        "#,
    );
    assert_eq!(named(&pod["spec"]["volumes"], "v")["secret"]["secretName"], "p-p-input");
}

#[test]
fn a_patchs_new_items_come_first() {
    let [pod] = pods(
        "
        podSpecPatch: '{containers: [{name: main, env: [{name: WORKFLOW}]}], initContainers: [{name: new, RUN}]}'
        templates:
          - name: main
            podSpecPatch: 'containers: [{name: proxy, RUN}, {name: main, env: [{name: TEMPLATE}]}]'
            initContainers: [{name: old, RUN}]
            container: {RUN, env: [{name: OWN}], resources: {limits: {memory: 1Gi}}}
        ",
    );
    let (containers, init_containers) = (&pod["spec"]["containers"], &pod["spec"]["initContainers"]);
    assert_eq!(names(&named(containers, "main")["env"]), ["TEMPLATE", "WORKFLOW", "OWN"]);
    assert_eq!([names(containers), names(init_containers)].concat(), ["proxy", "main", "init", "new", "old"]);
    assert_eq!(init_containers[0]["resources"]["limits"]["memory"], "1Gi");
}

#[test]
fn a_patch_changes_a_volume_or_gives_it_another_source() {
    let [pod] = pods(
        "
        volumes: [{name: a, emptyDir: {medium: Memory}}, {name: b, emptyDir: {}}, {name: c, emptyDir: {}}]
        templates:
          - name: main
            podSpecPatch: |
              volumes: [{name: a, emptyDir: {sizeLimit: 1Mi}}, {name: b, secret: {secretName: s}}]
              containers: [{name: main, volumeMounts: [{name: c, mountPath: /c}]}]
            container: {RUN, volumeMounts: [{name: a, mountPath: /a}, {name: b, mountPath: /b}]}
        ",
    );
    let expected = json!([
        {"name": "a", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}},
        {"name": "b", "secret": {"secretName": "s"}},
        {"name": "c", "emptyDir": {}},
    ]);
    assert_eq!(json!(["a", "b", "c"].map(|name| named(&pod["spec"]["volumes"], name))), expected);
}

#[test]
fn a_patch_does_not_put_argos_executor_in_our_init_container() {
    for (image, expected) in [("argoexec:v4", "podreeve:test"), ("mirror/podreeve:1", "mirror/podreeve:1")] {
        let [pod] = pods(&format!(
            "
            podSpecPatch: 'initContainers: [{{name: init, image: \"{image}\", args: [-v], workingDir: /w}}]'
            templates: [{{name: main, container: {{RUN}}}}]
            "
        ));
        let init = &pod["spec"]["initContainers"][0];
        assert_eq!(json!([init["image"], init["args"], init["workingDir"]]), json!([expected, null, "/w"]));
    }
}

#[test]
fn a_patchs_restart_policy_is_refused_by_name_even_if_a_tag_gives_it() {
    let with = |policy: &str| {
        run(&format!(
            r#"
            arguments: {{parameters: [{{name: p, value: Always}}]}}
            templates: [{{name: main, podSpecPatch: 'restartPolicy: "{policy}"', container: {{RUN}}}}]
            "#
        ))
    };
    assert_eq!(with("Never").pods.len(), 1);
    for Run { workflow, pods, .. } in ["OnFailure", "{{workflow.parameters.p}}"].map(with) {
        let message = workflow.status.message;
        assert!(pods.is_empty() && message.contains("podSpecPatch: restartPolicy `"), "{message}");
    }
}

#[test]
fn only_the_containers_that_mirror_mounts_get_the_input_artifacts() {
    let [pod] = pods(
        "
        templates:
          - name: main
            inputs: {artifacts: [{name: a, path: /in/a, raw: {data: text}}]}
            initContainers: [{name: before, RUN, mirrorVolumeMounts: true}, {name: plain, RUN}]
            sidecars: [{name: beside, RUN, mirrorVolumeMounts: true}]
            container: {RUN}
        ",
    );
    let input = |list: &str, name| {
        let mounts = named(&pod["spec"][list], name)["volumeMounts"].as_array().unwrap();
        mounts.iter().find(|mount| mount["mountPath"] == "/in/a")
    };
    let own = input("containers", "main");
    assert!(own.is_some());
    let others =
        [input("initContainers", "before"), input("containers", "beside"), input("initContainers", "plain")];
    assert_eq!(others, [own, own, None]);
}

#[test]
fn a_dag_ends_as_its_first_failed_target_or_without_fail_fast_as_its_last() {
    for (fail_fast, phase) in [(true, Phase::Failed), (false, Phase::Error)] {
        let run = run(&format!(
            "
            templates:
              - name: main
                dag: {{failFast: {fail_fast}, tasks: [{{name: a, template: fail}}, {{name: b, template: err}}]}}
              - {{name: fail, container: {{image: fails, command: [run]}}}}
              - {{name: err, container: {{image: errs, command: [run]}}}}
            "
        ));
        assert_eq!(run.workflow.status.phase, Some(phase));
    }
}
