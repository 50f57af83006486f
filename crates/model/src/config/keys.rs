//! Sorts the keys of the ConfigMap into those that Podreeve honours, ignores with a warning, or refuses.

use k8s_openapi::api::core::v1::Container;
use serde_json::Value;

use super::{Config, ConfigError, is_own_image};
use crate::manifest::{self, Location, Object, Problem};

/// Argo's keys that have no effect here, unless they have a value that [`REFUSED`] names.
const IGNORED: [&str; 19] = [
    "artifactDrivers",
    "columns",
    "disableAgentPodCreation",
    "failedPodRestart",
    "header",
    "initialDelay",
    "initlessPod",
    "kubeConfig",
    "links",
    "metricsConfig",
    "navColor",
    "nodeEvents",
    "podGCGracePeriodSeconds",
    "podSpecLogStrategy",
    "resourceRateLimit",
    "sso",
    "synchronization",
    "telemetryConfig",
    "workflowEvents",
];

/// A key or a field, whether its value asks for something that Podreeve does not do, and what that is.
type RefusedKey = (&'static str, fn(&Value) -> bool, &'static str);

const REFUSED: [RefusedKey; 14] = [
    ("disableAgentPodCreation", is_set, "Podreeve would still run http templates, each in a pod"),
    ("initialDelay", is_set, "Podreeve does not delay a workflow's start"),
    ("kubeConfig", is_set, "a workflow's pods use their own cluster and service account"),
    ("metricsConfig.enabled", is_off, "Podreeve always serves /metrics"),
    ("metricsConfig.secure", is_set, "Podreeve serves /metrics without TLS"),
    ("nodeEvents.enabled", is_off, "Podreeve always writes Events"),
    ("nodeEvents.sendAsPod", is_set, "Podreeve's Events are about the workflow"),
    ("persistence.nodeStatusOffLoad", is_set, "Podreeve keeps a status only in its workflow"),
    ("persistence.postgresql.awsRDSToken.enabled", is_set, "Podreeve signs in to a database with a password"),
    ("persistence.postgresql.azureToken.enabled", is_set, "Podreeve signs in to a database with a password"),
    ("resourceRateLimit", is_set, "Podreeve limits all of its requests together, by PODREEVE_QPS"),
    ("telemetryConfig.enabled", is_off, "Podreeve always serves /metrics"),
    ("telemetryConfig.secure", is_set, "Podreeve serves /metrics without TLS"),
    ("workflowEvents.enabled", is_off, "Podreeve always writes Events"),
];

fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(value) => *value,
        Value::Object(fields) => !fields.is_empty(),
        other => *other != 0 && *other != "0s",
    }
}

fn is_off(value: &Value) -> bool {
    !value.is_null() && *value != true
}

/// Leaves only the keys that are honoured, and returns a warning for each part that has no effect.
pub(super) fn retain_honoured(settings: &mut Object) -> Result<Vec<String>, ConfigError> {
    let all = Value::Object(settings.clone());
    for (key, applies, reason) in REFUSED {
        if applies(key.split('.').fold(&all, |value, field| &value[field])) {
            return Err(ConfigError::new(key, format!("{reason}; remove it")));
        }
    }
    let mut unused: Vec<_> =
        IGNORED.into_iter().filter(|key| settings.remove(*key).is_some()).map(str::to_owned).collect();
    for field in ["name", "command", "args"].into_iter().filter(|field| !all["executor"][field].is_null()) {
        unused.push(format!("executor.{field}"));
    }
    if all["executor"]["image"].as_str().is_some_and(|image| !is_own_image(image)) {
        settings["executor"].as_object_mut().map(|executor| executor.remove("image"));
        unused.push("executor.image".into());
    }
    if let Some(problem) = unknown_fields(settings).first() {
        return Err(refusal(problem));
    }
    Ok(unused.iter().map(|key| format!("the ConfigMap's {key} has no effect in Podreeve")).collect())
}

/// Refuses a bad number of warm pods in `workflowDefaults`, and returns a warning for each that has no effect.
pub(super) fn check_warm_pods(config: &Config) -> Result<Vec<String>, ConfigError> {
    let defaults = config.workflow_defaults.iter();
    let problems = defaults.flat_map(|it| manifest::validate_default_warm_pods(&it.metadata, &it.spec));
    let sort = |problem: Problem| match problem.kind.refuses_run() {
        true => Err(refusal(&problem)),
        false => Ok(format!("the ConfigMap's {problem}")),
    };
    problems.map(sort).collect()
}

fn refusal(problem: &Problem) -> ConfigError {
    let reason = [problem.message.clone()].into_iter().chain(problem.help.clone()).collect::<Vec<_>>();
    ConfigError::new(&problem.path.to_string(), reason.join("; "))
}

fn unknown_fields(settings: &Object) -> Vec<Problem> {
    let mut problems = manifest::unknown_fields::<Config>(&settings.clone().into(), "");
    // `Config` keeps these three as plain JSON, so their fields are checked against their real types here.
    for key in ["mainContainer", "executor"] {
        problems.extend(
            settings.get(key).into_iter().flat_map(|it| manifest::unknown_fields::<Container>(it, key)),
        );
    }
    if let Some(mut repository) = settings.get("artifactRepository").cloned() {
        let formats =
            [("s3", "keyFormat"), ("s3", "keyPrefix"), ("gcs", "keyFormat"), ("azure", "blobNameFormat")];
        for (store, field) in formats {
            repository.get_mut(store).and_then(Value::as_object_mut).map(|store| store.remove(field));
        }
        problems.extend(manifest::unknown_fields::<Location>(&repository, "artifactRepository"));
    }
    problems
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(settings: &str) -> Result<(Config, Vec<String>), ConfigError> {
        Config::from_config_map(&json!({"data": {"config": settings}}))
    }

    #[test]
    fn what_would_not_be_done_is_refused_by_name() {
        for (settings, key) in [
            ("paralelism: 1", "paralelism"),
            ("persistence: {nodeStatusOffLoad: true}", "persistence.nodeStatusOffLoad"),
            ("persistence: {archiveTTL: 30}", "persistence.archiveTTL"),
            ("retentionPolicy: {complete: 0}", "retentionPolicy.complete"),
            ("resourceRateLimit: {limit: 10}", "resourceRateLimit"),
            ("nodeEvents: {enabled: false}", "nodeEvents.enabled"),
            ("initialDelay: 5s", "initialDelay"),
            ("maxPodRequestsInFlight: 0", "maxPodRequestsInFlight"),
            ("maxPodRequestsInFlight: -1", "maxPodRequestsInFlight"),
            ("podGCDeleteDelayDuration: soon", "podGCDeleteDelayDuration"),
            (
                "workflowRestrictions: {templateReferencing: strict}",
                "workflowRestrictions.templateReferencing",
            ),
            ("workflowRestrictions: {templateReference: Strict}", "workflowRestrictions.templateReference"),
            ("workflowDefaults: {spec: {securityContxt: {}}}", "workflowDefaults.spec.securityContxt"),
            ("workflowDefaults: {securityContext: {}}", "workflowDefaults.securityContext"),
            (
                "workflowDefaults: {metadata: {annotations: {podreeve.dev/warm-pods: many}}}",
                "workflowDefaults.metadata.annotations.podreeve.dev/warm-pods",
            ),
            (
                "workflowDefaults: {metadata: {annotations: {podreeve.dev/warm-pods: 2}}}",
                "workflowDefaults.metadata.annotations.podreeve.dev/warm-pods",
            ),
            (
                "workflowDefaults: {spec: {workflowMetadata: {annotations: {podreeve.dev/warm-pods: '101'}}}}",
                "workflowDefaults.spec.workflowMetadata.annotations.podreeve.dev/warm-pods",
            ),
            ("mainContainer: {securityContext: {runAsUsr: 1}}", "mainContainer.securityContext.runAsUsr"),
            ("executor: {resource: {}}", "executor.resource"),
            ("images: {a: {command: [b]}}", "images.a.command"),
            ("artifactRepository: {s3: {bucket: b, encryption: {}}}", "artifactRepository.s3.encryption"),
            ("artifactRepository: {oss: {bucket: b}}", "artifactRepository"),
        ] {
            let error = read(settings).unwrap_err().to_string();
            assert!(error.starts_with(&format!("the ConfigMap's {key} cannot be used")), "{error}");
        }
    }

    #[test]
    fn a_value_that_asks_for_nothing_is_harmless() {
        let settings = "{nodeEvents: {enabled: true}, persistence: {archive: false}, initialDelay: 0s}";
        let (config, warnings) = read(settings).unwrap();
        assert_eq!((config, warnings.len()), (Config::default(), 2));
        assert!(read("artifactRepository: {s3: {bucket: b, keyFormat: k}}").unwrap().1.is_empty());
    }

    #[test]
    fn a_default_for_warm_pods_that_has_no_effect_gets_a_warning() {
        let annotations = "{podreeve.dev/warm-pods: '2', podreeve.dev/warm-pod: '2'}";
        let (_, warnings) =
            read(&format!("workflowDefaults: {{metadata: {{annotations: {annotations}}}}}")).unwrap();
        let expected = "the ConfigMap's workflowDefaults.metadata.annotations.podreeve.dev/warm-pod: Podreeve has no \
                        such annotation; did you mean `podreeve.dev/warm-pods`?";
        assert_eq!(warnings, [expected]);
    }

    #[test]
    fn the_executors_image_is_honoured_only_if_it_is_a_copy_of_ours() {
        for (image, is_kept) in [
            ("example.test/argoproj/argoexec:v4", false),
            ("podreeve.example.test/podreeve/argoexec:podreeve", false),
            ("example.test:5000/mirror/podreeve-init:1@sha256:0", true),
            ("podreeve", true),
        ] {
            let (config, warnings) = read(&format!("executor: {{image: '{image}', env: []}}")).unwrap();
            let executor = config.executor.unwrap();
            assert!(executor.contains_key("env"));
            assert_eq!((executor.contains_key("image"), warnings.is_empty()), (is_kept, is_kept), "{image}");
        }
    }

    #[test]
    fn the_docs_list_every_key_that_is_not_honoured() {
        let page = include_str!("../../../../docs/operating.md");
        for key in IGNORED.into_iter().chain(REFUSED.map(|(key, ..)| key)) {
            assert!(key.split('.').all(|part| page.contains(&format!("`{part}"))), "{key}");
        }
    }
}
