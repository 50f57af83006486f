//! `podreeve why --local` and `podreeve timeline --local`.

use crate::harness::*;

fn ask(scratch: &Scratch, verb: &str) -> String {
    let ended = scratch.command(&program()).args([verb, "--local", "@latest"]).output().unwrap();
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    String::from_utf8(ended.stdout).unwrap()
}

#[test]
fn the_first_real_cause_is_not_a_failure_that_was_retried_tolerated_or_handled() {
    let scratch = Scratch::new();
    let manifest = workflow(
        r#"
        onExit: bad
        templates:
          - name: main
            dag:
              tasks:
                - {name: retried, template: flaky}
                - {name: handled, template: bad}
                - {name: inner, template: inner, depends: retried && handled.Failed}
          - name: inner
            steps:
              - [{name: tolerated, template: bad, continueOn: {failed: true}}]
              - [{name: culprit, template: culprit}]
          - {name: flaky, retryStrategy: {limit: 1}, container: {image: busybox, command: [test, "{{retries}}", "=", "1"]}}
          - {name: bad, container: {image: busybox, command: ["false"]}}
          - {name: culprit, container: {image: busybox, command: [sh, -c, "printf '\\033[31mdisk is full\\n'; exit 7"]}}
        "#,
    );
    scratch.start(&manifest, &[]).finish();

    let report = ask(&scratch, "why");
    for expected in
        ["\nexited: inner/culprit\n", "exit code 7", "  disk is full\n", "failed later: w.onExit\n"]
    {
        assert!(report.contains(expected), "{expected:?} is not in:\n{report}");
    }
    let chart = ask(&scratch, "timeline");
    let row = |step: &str| chart.lines().find(|line| line.contains(step)).expect(&chart);
    assert!(chart.contains("Failed, 6 attempts"), "{chart}");
    assert!(row("inner/culprit").starts_with('*') && row("w.onExit").starts_with('*'), "{chart}");
    assert!(row("inner/culprit").contains("iB") && row("inner/culprit").ends_with("exited"), "{chart}");
}
