//! The fields of a status that dashboards and other clients show.

use crate::harness::*;

#[test]
fn a_second_run_of_a_template_has_progress_resources_and_estimates() {
    let ns = Namespace::new();
    let spec = r#"
        templates:
          - {name: main, steps: [[{name: work, template: work}]]}
          - name: work
            metadata: {annotations: {workflows.argoproj.io/progress: 1/4}}
            container: {sh: 'sleep 2; await go', resources: {requests: {memory: 200Mi}}}
        "#;
    ns.all("WorkflowTemplate").create(json!({"metadata": {"name": "t"}, "spec": ns.manifest(spec)["spec"]}));
    let first = ns.submit("workflowTemplateRef: {name: t}");
    first.reaches("work", "Running");
    assert_eq!(first.status()["progress"], "1/4");
    ns.marks.set("go");
    let earlier = first.succeeds();
    assert_eq!((&earlier["progress"], &earlier["estimatedDuration"]), (&json!("4/4"), &Value::Null));
    // Two seconds of two units, and whatever the init container adds.
    assert!(earlier["resourcesDuration"]["memory"].as_i64() >= Some(4), "{earlier}");
    assert_eq!(earlier["nodes"][&first.name]["resourcesDuration"], earlier["resourcesDuration"]);

    let second = ns.submit("workflowTemplateRef: {name: t}");
    let later = second.succeeds();
    let took = |it: &Value| time(&it["finishedAt"]).duration_since(time(&it["startedAt"])).as_secs();
    assert_eq!(later["estimatedDuration"], took(&earlier));
    assert_eq!(later["nodes"][&second.name]["estimatedDuration"], took(&earlier["nodes"][&first.name]));
}
