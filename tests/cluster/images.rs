//! A container with no `command` runs the image that was looked up, and a look-up stays off loopback.

use crate::harness::*;

/// Publishes an image that says `word`, and returns its descriptor.
fn publish(shell: &Shell, name: &str, tag: &str, word: &str) -> Value {
    let config = json!({"Entrypoint": ["/busybox", "echo", word], "Env": [format!("WORD={word}")]});
    shell.run(&format!("mkdir -p root; cp /bin/busybox root/; {PROJECT}/tests/cluster/cluster push root library/{name}:{tag} '{config}'"));
    let head = shell
        .run(&format!("curl -fsI --noproxy '*' -H 'Accept: {MANIFEST}' {}", manifest_url(name, tag)))
        .to_lowercase();
    let header =
        |name: &str| head.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().to_owned();
    json!({"mediaType": MANIFEST, "digest": header("docker-content-digest:"), "size": header("content-length:").parse::<u64>().unwrap()})
}

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";

fn manifest_url(name: &str, tag: &str) -> String {
    format!("http://127.0.0.1:15000/v2/library/{name}/manifests/{tag}")
}

#[test]
fn a_node_that_has_an_older_image_of_that_tag_runs_the_one_that_was_looked_up() {
    let ns = Namespace::new();
    let shell = Shell::new(&ns);
    let spec = format!(
        "{{nodeSelector: {{kubernetes.io/hostname: node1}}, templates: [{{name: work, container: {{image: '{}:1'}}}}]}}",
        ns.name
    );
    for word in ["old", "new"] {
        let digest = publish(&shell, &ns.name, "1", word)["digest"].take();
        let workflow = ns.submit(&spec);
        workflow.succeeds();
        assert_eq!(workflow.log(""), format!("{word}\n"));
        assert_contains(text(&workflow.pod("")["status"]["containerStatuses"][0]["imageID"]), text(&digest));
    }
}

#[test]
fn a_pod_runs_on_the_platform_whose_entrypoint_it_has() {
    let ns = Namespace::new();
    let shell = Shell::new(&ns);
    let manifests = ["arm64", "amd64"].map(|architecture| {
        let mut entry = publish(&shell, &ns.name, architecture, architecture);
        entry["platform"] = json!({"os": "linux", "architecture": architecture});
        entry
    });
    let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests});
    shell.run(&format!(
        "curl -fs --noproxy '*' -X PUT -H 'Content-Type: {INDEX}' -d '{index}' {}",
        manifest_url(&ns.name, "1")
    ));

    let arm = "{matchExpressions: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]}";
    for (settings, architecture, selector) in [
        (String::new(), "amd64", json!("amd64")),
        ("nodeSelector: {kubernetes.io/arch: arm64},".into(), "arm64", json!("arm64")),
        (
            format!(
                "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{arm}]}}}}}},"
            ),
            "arm64",
            Value::Null,
        ),
    ] {
        let workflow = ns.submit(&format!(
            "{{{settings} templates: [{{name: work, container: {{image: '{}:1'}}}}]}}",
            ns.name
        ));
        let pod = workflow.pod("")["spec"].take();
        assert_eq!(items(&pod["containers"][0]["command"]).last().unwrap(), architecture);
        assert_eq!(pod["nodeSelector"]["kubernetes.io/arch"], selector);
    }
}
