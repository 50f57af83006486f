//! The Helm chart and the kustomize folders install the same objects.

use std::collections::BTreeMap;

use crate::harness::*;

/// By kind, namespace and name.
fn objects(yaml: &str) -> BTreeMap<String, Value> {
    let name = |object: &Value| {
        [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]].map(text).join("/")
    };
    let all = serde_saphyr::from_multiple::<Value>(yaml).unwrap().into_iter();
    let mut all: BTreeMap<_, _> =
        all.filter(Value::is_object).map(|object| (name(&object), object)).collect();
    // Helm makes that itself. And Kubernetes replaces this variable.
    all.remove("Namespace//podreeve");
    serde_json::from_str(&json!(all).to_string().replace("$(POD_NAMESPACE)", "workflows")).unwrap()
}

#[track_caller]
fn assert_same(kustomize: &str, helm: &str) {
    let (kustomized, charted) = (objects(kustomize), objects(helm));
    assert_eq!(kustomized.keys().collect::<Vec<_>>(), charted.keys().collect::<Vec<_>>());
    assert!(kustomized.keys().all(|name| !name.starts_with("CustomResourceDefinition")));
    kustomized.values().zip(charted.values()).for_each(|(one, other)| assert_eq!(one, other));
    assert_contains(kustomize, concat!("podreeve-init:", env!("CARGO_PKG_VERSION")));
}

#[test]
fn the_chart_gives_what_the_base_and_the_overlay_give_with_and_without_pull_secrets() {
    let shell = Shell::new(&Namespace::new());
    let same = |folder: &str, flags: &str| {
        let helm = shell.run(&format!("helm template podreeve deploy/helm {flags}"));
        assert_same(&shell.run(&format!("kubectl kustomize deploy/{folder}")), &helm);
    };
    same("base", "-n podreeve");
    same("single-namespace", "-n workflows --set managedNamespace=workflows");

    shell.run("sed -i 's/^# components/components/' deploy/single-namespace/kustomization.yaml");
    same("single-namespace", "-n workflows --set managedNamespace=workflows,readPullSecrets=true");
    shell.run("echo 'components: [../pull-secrets]' >>deploy/base/kustomization.yaml");
    same("base", "-n podreeve --set readPullSecrets=true");
}

#[test]
fn the_chart_writes_settings_that_the_controller_reads_and_refuses_a_value_that_it_does_not_know() {
    let shell = Shell::new(&Namespace::new());
    let settings =
        r#"{"instanceID": "007", "parallelism": 2000000, "images": {"a": {"cmd": ["it's: {{ b }}"]}}}"#;
    std::fs::write(shell.path().join("mine.yaml"), format!("config: {settings}")).unwrap();
    let all = objects(&shell.run("helm template podreeve deploy/helm -n podreeve -f mine.yaml"));
    let (config, warnings) =
        podreeve_model::config::Config::from_config_map(&all["ConfigMap/podreeve/podreeve"]).unwrap();
    assert_eq!((config, warnings), (serde_json::from_str(settings).unwrap(), Vec::new()));

    let refused = shell.attempt("helm template podreeve deploy/helm --set managedNamspace=a").exits(1);
    assert_contains(&refused.errors, "'managedNamspace' not allowed");
}

#[test]
fn the_chart_fixes_no_user_and_passes_on_what_a_clusters_policies_ask_of_a_pod() {
    let ns = Namespace::new();
    let shell = Shell::new(&ns);
    let template = format!("helm template podreeve deploy/helm -n {}", ns.name);
    assert!(!shell.run(&template).contains("runAsUser"));

    let values = json!({
        "serviceAccount": {"name": "007", "annotations": {"cloud": "role"}},
        "podLabels": {"team": "a", "app.kubernetes.io/name": "other"},
        "podSecurityContext": {"fsGroup": 7},
        "securityContext": {"runAsUser": 1_000_680_000},
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}},
        "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
        "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    });
    std::fs::write(shell.path().join("mine.yaml"), values.to_string()).unwrap();
    let all = objects(&shell.run(&format!("{template} -f mine.yaml")));
    let own = |kind: &str, name: &str| all[&format!("{kind}/{}/{name}", ns.name)].clone();
    assert_eq!(own("ServiceAccount", "007")["metadata"]["annotations"]["cloud"], "role");
    assert!(all.values().flat_map(|it| items(&it["subjects"])).all(|subject| subject["name"] == "007"));
    let pod =
        ns.all("Deployment").rehearse(own("Deployment", "podreeve")).unwrap()["spec"]["template"].take();
    assert_eq!(pod["metadata"]["labels"], json!({"team": "a", "app.kubernetes.io/name": "podreeve"}));
    for (path, expected) in [
        ("/serviceAccountName", json!("007")),
        ("/securityContext/fsGroup", json!(7)),
        ("/securityContext/runAsNonRoot", json!(true)),
        ("/affinity", values["affinity"].clone()),
        ("/volumes/0/configMap/name", json!("ca")),
        ("/containers/0/securityContext/runAsUser", json!(1_000_680_000)),
        ("/containers/0/volumeMounts", values["extraVolumeMounts"].clone()),
    ] {
        assert_eq!(pod["spec"].pointer(path), Some(&expected), "{path}");
    }
    assert!(
        !shell
            .run(&format!("{template} --set serviceAccount.create=false"))
            .contains("\nkind: ServiceAccount")
    );
}

#[test]
fn the_api_server_takes_the_network_policies() {
    let ns = Namespace::new();
    let script = format!("sed 's/namespace: workflows/namespace: {}/' deploy/network-policy.yaml", ns.name);
    let made =
        Shell::new(&ns).run(&format!("{script} | kubectl create --dry-run=server --validate=strict -f -"));
    assert_eq!(made.lines().count(), 2);
}
