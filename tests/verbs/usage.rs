//! The program itself, with no cluster to talk to: what it refuses, and what it does all the same.

use std::fs;
use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

const WORKFLOW: &str = "\
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {generateName: hello-}
spec:
  entrypoint: main
  arguments: {parameters: [{name: who, value: world}]}
  templates:
    - name: main
      steps: [[{name: first, template: say}], [{name: each, template: say, withItems: [x, z]}]]
    - {name: say, container: {image: busybox, command: [printf, 'one\\nhello {{workflow.parameters.who}}\\n']}}
";

/// A user's home, which holds that workflow as `w.yaml`.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(TempDir::new().unwrap());
        home.write("w.yaml", WORKFLOW);
        home
    }

    /// With a kubeconfig for a cluster that is down.
    fn with_cluster() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let config = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "c", "namespace": "ours"}}],
            "clusters": [{"name": "c", "cluster": {"server": format!("http://127.0.0.1:{port}")}}],
        });
        let home = Self::new();
        fs::create_dir(home.0.path().join(".kube")).unwrap();
        home.write(".kube/config", &config.to_string());
        home
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_podreeve"));
        command.args(line.split(' ')).current_dir(&self.0).env_clear().env("HOME", self.0.path());
        command.env("PATH", "/usr/bin:/bin");
        command
    }

    #[track_caller]
    fn output(&self, line: &str) -> String {
        let ran = self.command(line).output().unwrap();
        assert!(ran.status.success(), "{line}: {}", String::from_utf8_lossy(&ran.stderr));
        String::from_utf8(ran.stdout).unwrap()
    }

    /// Returns standard error.
    #[track_caller]
    fn refuses(&self, line: &str, words: &str) -> String {
        let ran = self.command(line).output().unwrap();
        let errors = String::from_utf8(ran.stderr).unwrap();
        assert!(ran.status.code() == Some(2) && ran.stdout.is_empty(), "{line}: {}: {errors}", ran.status);
        assert!(errors.contains(words), "{line}: {words:?} is not in {errors:?}");
        errors
    }
}

#[test]
fn with_no_cluster_every_verb_says_so_in_one_line() {
    let (bare, down) = (Home::new(), Home::with_cluster());
    let verbs = "get logs watch wait stop terminate suspend resume retry resubmit delete".split(' ');
    let others = [
        "list",
        "submit w.yaml",
        "template list",
        "cluster-template get a",
        "cron suspend a",
        "node set a --node-field-selector=id=a --phase=Failed",
    ];
    for line in verbs.map(|verb| format!("{verb} @latest")).chain(others.map(String::from)) {
        let line = line + " --instanceid blue";
        assert_eq!(bare.refuses(&line, "no cluster is configured").lines().count(), 1);
        assert_eq!(down.refuses(&line, "cannot be reached: Connection refused").lines().count(), 1);
    }
}

#[test]
fn a_fault_in_a_kubeconfig_is_named_and_its_content_is_not_shown() {
    let home = Home::with_cluster();
    home.refuses("list --context prod", "it has no context \"prod\"; choose one with --context: test");
    home.refuses("list --kubeconfig absent", "there is no absent");
    home.write("broken", "users:\n  - name: me\n    user: {token: hunter2\n");
    let errors = home.refuses("list --kubeconfig broken", "the kubeconfig broken cannot be used");
    assert!(!errors.contains("hunter2"), "{errors}");

    // As with kubectl, a file in the list may be absent.
    let ran = home.command("list").env("KUBECONFIG", "absent:.kube/config").output().unwrap();
    assert!(String::from_utf8_lossy(&ran.stderr).contains("cannot be reached"), "{ran:?}");
}

#[test]
fn nothing_is_selected_by_accident() {
    let home = Home::with_cluster();
    for line in ["delete", "delete -A", "delete --dry-run", "stop", "retry", "template delete", "cron delete"]
    {
        home.refuses(line, "required arguments were not provided");
    }
    for line in ["delete --selector=", "terminate --selector=", "delete --prefix="] {
        home.refuses(line, "a value is required");
    }
    for line in ["delete w --all", "delete w --completed", "delete --all --older=7d", "stop w -l a=b"] {
        home.refuses(line, "cannot be used with");
    }
    home.refuses("delete --older 7", "such as 45s");
    home.refuses("get ../pods/p", "cannot be a name");
}

#[test]
fn flags_and_a_parameter_file_shape_what_is_submitted() {
    let home = Home::with_cluster();
    home.write("p.yaml", "\u{feff}who: file\r\nitems: [1, a]\r\ncount: 3\r\n");
    let flags = "-f p.yaml -p who=a=b --entrypoint say --name mine -l a=1,b=2 --serviceaccount robot --instanceid blue";
    let object: Value =
        serde_json::from_str(&home.output(&format!("submit w.yaml --dry-run -o json {flags}"))).unwrap();
    let labels = json!({"a": "1", "b": "2", "workflows.argoproj.io/controller-instanceid": "blue"});
    assert_eq!(object["metadata"], json!({"name": "mine", "namespace": "ours", "labels": labels}));
    let values = [("who", "a=b"), ("count", "3"), ("items", r#"[1,"a"]"#)];
    let (spec, values) = (&object["spec"], values.map(|(name, value)| json!({"name": name, "value": value})));
    assert_eq!(spec["arguments"]["parameters"], json!(values));
    assert_eq!([&spec["entrypoint"], &spec["serviceAccountName"]], ["say", "robot"]);
}

#[test]
fn a_faulty_submission_is_refused_with_its_place() {
    let home = Home::with_cluster();
    home.write("slip.yaml", &WORKFLOW.replace("first, template: say", "first, template: sya"));
    home.refuses("submit w.yaml slip.yaml", "slip.yaml:9:");
    assert!(home.output("submit slip.yaml --no-lint --dry-run").contains("template: sya"));
    home.write(
        "lib.yaml",
        &WORKFLOW.replace("Workflow", "WorkflowTemplate").replace("generateName: hello-", "name: lib"),
    );
    home.refuses("submit lib.yaml", "submit --from workflowtemplate/lib");
    home.write("there.yaml", &WORKFLOW.replace("{generateName", "{namespace: there, generateName"));
    home.refuses("submit there.yaml -n here", "names the namespace there, and -n says here");
    home.write("list.yaml", "[1]");
    home.refuses("submit w.yaml -f list.yaml", "must be a mapping");
    home.refuses("submit --from lib", "workflowtemplate/NAME");
}

#[test]
fn completions_offer_the_verbs_and_their_flags() {
    let home = Home::new();
    home.write("completion", &home.output("completion bash"));
    let offered = |words: &str| {
        let script = format!(
            "source completion; COMP_WORDS=(podreeve {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _podreeve podreeve ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[@]}}"
        );
        String::from_utf8(
            Command::new("bash").args(["-c", &script]).current_dir(&home.0).output().unwrap().stdout,
        )
        .unwrap()
    };
    assert_eq!(offered("resu"), "resume resubmit\n");
    assert_eq!(offered("retry --rest"), "--restart-successful\n");
    assert_eq!(offered("perf"), "\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_local_run_can_be_looked_at_afterwards() {
    let home = Home::new();
    home.refuses("get --local @latest", "no local run has been recorded");
    home.output("run w.yaml");
    home.output("run w.yaml -p who=again");
    let names = home.output("list --local -o name");
    let [newer, older] = names.lines().collect::<Vec<_>>()[..] else { panic!("{names}") };

    let page = home.output("get --local @latest");
    assert!(page.contains(newer) && page.contains("who=again") && page.contains("└─✔ each(1:z)"), "{page}");
    assert_eq!(home.output(&format!("logs --local {older} first")), "one\nhello world\n");
    assert_eq!(
        home.output("logs --local @latest each --tail 1"),
        "each(0:x): hello again\neach(1:z): hello again\n"
    );
    assert_eq!(home.output("logs --local @latest --grep ^one$").lines().count(), 3);
    home.refuses("logs --local @latest second", "has no step or pod \"second\"");
    home.refuses("logs --local @latest -c wait", "choose one with -c: main");

    let coloured = |variables: &[&str]| {
        let mut command = home.command("get --local @latest");
        command.envs(variables.iter().map(|name| (name, "1"))).output().unwrap().stdout.contains(&0x1b)
    };
    assert_eq!(
        [&[][..], &["CLICOLOR_FORCE"], &["CLICOLOR_FORCE", "NO_COLOR"]].map(coloured),
        [false, true, false]
    );

    let plain = home.command("get --local @latest --no-color").env("CLICOLOR_FORCE", "1").output().unwrap();
    assert!(plain.status.success() && !plain.stdout.contains(&0x1b));

    for line in ["list --local", "get --local @latest -o yaml", "logs --local @latest", "completion zsh"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = home.command(line).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(ran.status.success() && ran.stderr.is_empty(), "{line}: {ran:?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_cron_workflow_that_a_user_starts_has_a_scheduled_time() {
    let home = Home::new();
    home.write(
        "cron.yaml",
        "\
apiVersion: argoproj.io/v1alpha1
kind: CronWorkflow
metadata: {name: nightly}
spec:
  schedules: ['0 3 * * *']
  workflowSpec:
    entrypoint: main
    templates: [{name: main, container: {image: busybox, command: [echo, '{{workflow.scheduledTime}}']}}]
",
    );
    home.output("run cron.yaml");
    let logged = home.output("logs --local @latest");
    let time: jiff::Timestamp = logged.split_whitespace().last().unwrap().parse().unwrap();
    assert!(jiff::Timestamp::now().duration_since(time).as_secs() < 600, "{logged}");
}

#[test]
fn templates_and_cron_workflows_are_checked_before_the_cluster_is_asked() {
    let home = Home::with_cluster();
    home.refuses("template create w.yaml", "the files hold no WorkflowTemplate");
    let template = WORKFLOW.replace("Workflow", "WorkflowTemplate");
    home.write("slip.yaml", &template.replace("first, template: say", "first, template: sya"));
    home.refuses("template create slip.yaml", "slip.yaml:9:");
    home.write("good.yaml", &template);
    assert_eq!(home.output("template lint good.yaml --strict -n any"), "Checked 1 manifest: no problems.\n");
    home.refuses("cron backfill c --start yesterday", "is not a time");
    home.refuses("node set w --node-field-selector id=a", "required arguments were not provided");
    home.refuses("node set w --node-field-selector id=a --phase Pending", "Succeeded, Failed or Error");
}

#[test]
fn the_instance_id_comes_from_its_flag_in_any_place_or_else_from_argos_variable() {
    let home = Home::with_cluster();
    for (flag, expected) in
        [("", json!("green")), ("--instanceid=blue ", json!("blue")), ("--instanceid= ", Value::Null)]
    {
        let mut command = home.command(&format!("{flag}submit w.yaml --dry-run -o json"));
        let object: Value =
            serde_json::from_slice(&command.env("ARGO_INSTANCEID", "green").output().unwrap().stdout)
                .unwrap();
        assert_eq!(object["metadata"]["labels"]["workflows.argoproj.io/controller-instanceid"], expected);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn why_and_timeline_print_json() {
    let home = Home::new();
    home.write("w.yaml", &WORKFLOW.replace("command: [printf,", "command: [sh, -c, 'echo broken; exit 3',"));
    assert_eq!(home.command("run w.yaml").output().unwrap().status.code(), Some(1));
    let [why, timeline] = ["why", "timeline"].map(|verb| {
        serde_json::from_str::<Value>(&home.output(&format!("{verb} --local @latest -o json"))).unwrap()
    });

    let finding = &why["findings"][0];
    assert_eq!([&why["phase"], &finding["cause"], &finding["subjects"][0]], ["Failed", "exited", "first"]);
    assert_eq!(finding["containers"], json!([{"name": "main", "log": "broken\n"}]));
    let attempt = &timeline["attempts"][0];
    assert_eq!([&attempt["name"], &attempt["cause"]], ["first", "exited"]);
    assert!(
        attempt["stages"].as_array().unwrap().iter().any(|stage| stage["stage"] == "running"),
        "{attempt}"
    );
    let shares: f64 =
        timeline["criticalPathSeconds"].as_object().unwrap().values().filter_map(Value::as_f64).sum();
    assert!((shares - timeline["seconds"].as_f64().unwrap()).abs() < 0.001, "{timeline}");
}
