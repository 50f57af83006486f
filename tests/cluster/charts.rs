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
fn the_chart_gives_what_the_base_and_the_overlay_give_with_and_without_their_components() {
    let shell = Shell::new(&Namespace::new());
    let same = |folder: &str, flags: &str| {
        let helm = shell.run(&format!("helm template podreeve deploy/helm {flags}"));
        assert_same(&shell.run(&format!("kubectl kustomize deploy/{folder}")), &helm);
    };
    same("base", "-n podreeve");
    same("single-namespace", "-n workflows --set managedNamespace=workflows");

    shell.run("sed -i 's/^# components/components/' deploy/single-namespace/kustomization.yaml");
    same(
        "single-namespace",
        "-n workflows --set managedNamespace=workflows,readPullSecrets=true,server.enabled=true",
    );
    shell.run("echo 'components: [../pull-secrets]' >>deploy/base/kustomization.yaml");
    same("base", "-n podreeve --set readPullSecrets=true");
    shell.run("mkdir deploy/mine; echo '{resources: [../base], components: [../server]}' >deploy/mine/kustomization.yaml");
    same("mine", "-n podreeve --set readPullSecrets=true,server.enabled=true");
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

/// The chart's objects with the server on, and these values.
fn with_server(shell: &Shell, namespace: &str, values: Value) -> BTreeMap<String, Value> {
    std::fs::write(shell.path().join("mine.yaml"), values.to_string()).unwrap();
    objects(&shell.run(&format!(
        "helm template podreeve deploy/helm -n {namespace} --set server.enabled=true -f mine.yaml"
    )))
}

#[test]
fn the_server_changes_nothing_of_the_controllers_and_does_not_pass_for_it() {
    let shell = Shell::new(&Namespace::new());
    let without = objects(&shell.run("helm template podreeve deploy/helm -n podreeve"));
    let server = json!({
        "databaseSecret": {"name": "db"}, "authModes": ["server"], "editWorkflows": true,
        "webhookClients": {"ci": ["github"]}, "podLabels": {"app.kubernetes.io/name": "podreeve"},
    });
    let mut added = with_server(&shell, "podreeve", json!({"server": server}));
    for (name, object) in without {
        assert_eq!(added.remove(&name), Some(object));
    }
    // The controller's PodDisruptionBudget, the NetworkPolicy and `why` all go by this label.
    let pod = &added["Deployment/podreeve/podreeve-server"]["spec"]["template"];
    for object in added.values().chain([pod]) {
        assert_eq!(object["metadata"]["labels"]["app.kubernetes.io/name"], "podreeve-server");
        assert!(items(&object["subjects"]).all(|subject| subject["name"] == "podreeve-server"));
    }
    assert_eq!(added["ClusterRoleBinding//podreeve-server-edit-role"]["roleRef"]["name"], "podreeve-edit");
    assert_eq!(
        pod["spec"]["containers"][0]["env"][2]["valueFrom"]["secretKeyRef"],
        json!({"name": "db", "key": "url", "optional": false})
    );
}

#[test]
fn the_server_gets_only_the_rights_that_its_values_call_for() {
    let ns = Namespace::new();
    let shell = Shell::new(&ns);
    let may = |what: &str| {
        let user = format!("system:serviceaccount:{}:podreeve-server", ns.name);
        shell.attempt(&format!("kubectl auth can-i {what} --as {user}")).code == Some(0)
    };
    let grant = |mut values: Value, allowed: &[&str], refused: &[&str]| {
        values["managedNamespace"] = ns.name.as_str().into();
        with_server(&shell, &ns.name, values);
        shell.run(&format!(
            "helm template podreeve deploy/helm -n {} --set server.enabled=true -f mine.yaml \
             -s templates/server-rbac.yaml | kubectl apply -f -",
            ns.name
        ));
        allowed.iter().for_each(|what| wait_until(what, || may(what)));
        refused.iter().for_each(|what| assert!(!may(what), "it may {what}"));
    };
    let optional = [
        "get secret/login",
        "get secret/certificate",
        "get pods --subresource=log",
        "create workflows.argoproj.io",
        "get secret/argo-workflows-webhook-clients",
        "create serviceaccounts/github --subresource=token",
    ];
    grant(json!({}), &["patch workflows.argoproj.io", "watch configmap/podreeve"], &optional);
    let values = json!({
        "config": {"persistence": "mysql: {passwordSecret: {name: login, key: password}}"},
        "server": {
            "tlsSecretName": "certificate", "authModes": ["server"], "editWorkflows": true,
            "webhookClients": {&ns.name: ["github"]},
        },
    });
    grant(
        values,
        &optional,
        &["get secret/podreeve-ca", "create serviceaccounts/podreeve --subresource=token"],
    );
}

#[test]
fn the_chart_gives_the_server_its_flags_and_a_volume_for_sqlite() {
    let ns = Namespace::new();
    let server = json!({
        "sqlite": {"enabled": true}, "keepLogLines": 20, "authModes": ["client", "server"],
        "secure": false, "baseHref": "/a: b/",
        "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
        "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    });
    let all = with_server(&Shell::new(&ns), &ns.name, json!({"server": server}));
    let accepted = |kind: &str| {
        ns.all(kind).rehearse(all[&format!("{kind}/{}/podreeve-server", ns.name)].clone()).unwrap()
    };
    assert_eq!(
        accepted("PersistentVolumeClaim")["metadata"]["annotations"]["helm.sh/resource-policy"],
        "keep"
    );
    let deployment = accepted("Deployment");
    assert_eq!(deployment["spec"]["strategy"]["type"], "Recreate");
    let flags = "--listen=0.0.0.0:2746,--auth-mode=client,--auth-mode=server,--secure=false,--base-href=/a: b/,--keep-log-lines=20";
    for (path, expected) in [
        ("/securityContext/fsGroup", json!(65532)),
        ("/volumes/1/persistentVolumeClaim/claimName", json!("podreeve-server")),
        ("/containers/0/args", flags.split(',').collect()),
        ("/containers/0/env/2/value", json!("sqlite:/archive/podreeve.db")),
        ("/containers/0/readinessProbe/httpGet/scheme", json!("HTTP")),
        ("/containers/0/volumeMounts/0/mountPath", json!("/ca")),
    ] {
        assert_eq!(deployment["spec"]["template"]["spec"].pointer(path), Some(&expected), "{path}");
    }
    let role = &all[&format!("ClusterRole//podreeve-{}-server-workflows", ns.name)];
    assert!(items(&role["rules"]).any(|rule| rule["resources"] == json!(["pods/log"])));
}

#[test]
fn the_chart_refuses_server_values_that_are_unsafe_or_contradict_each_other() {
    let shell = Shell::new(&Namespace::new());
    for (values, reason) in [
        ("server.sqlite.enabled=true,server.replicas=2", "needs server.replicas=1"),
        ("server.sqlite.enabled=true,server.databaseSecret.name=a", "set only one"),
        ("server.env[0].name=PODREEVE_DATABASE", "put the URL in a Secret"),
        ("server.serviceAccount.name=podreeve", "must differ from the controller's"),
        ("server.editWorkflows=true", "in server.authModes"),
        ("server.secure=false,server.tlsSecretName=a", "needs server.secure=true"),
    ] {
        let command = format!("helm template podreeve deploy/helm --set 'server.enabled=true,{values}'");
        assert_contains(&shell.attempt(&command).exits(1).errors, reason);
    }
}
