//! Local runs whose artifacts are in a test's server, and the deletion that only a cluster would start.

use podreeve_engine::pod::transfer::{Transfer, TransferSpec};
use serde_json::{Value, json};

use crate::harness::{Outcome, Running, Scratch, program};

/// The keys of the Secret `store`, and the variables of the containers that carry artifacts.
#[derive(Default)]
pub struct Steps {
    pub secret: Value,
    pub env: Value,
    /// Keys of that Secret, by the path at which `init` has each.
    pub files: Value,
    pub user: Option<u32>,
}

pub fn secret(key: &str) -> Value {
    json!({"name": "store", "key": key})
}

fn pairs(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

/// `fields` with those of `more` added.
pub fn with(mut fields: Value, more: Value) -> Value {
    json_patch::merge(&mut fields, &more);
    fields
}

impl Steps {
    /// Runs a script that has the artifact at `/in`.
    pub fn read(&self, artifact: Value, script: &str) -> Outcome {
        self.run("inputs", with(artifact, json!({"name": "a", "path": "/in"})), script)
    }

    /// Runs a script, and stores what it leaves at `/out` with no archive unless the artifact names one.
    pub fn write(&self, artifact: Value, script: &str) -> Outcome {
        self.run(
            "outputs",
            with(json!({"name": "a", "path": "/out", "archive": {"none": {}}}), artifact),
            script,
        )
    }

    /// Stores a folder with a file of `bytes`, fetches it by its key, deletes it, and finds it gone.
    pub fn round_trip(&self, location: &Value, bytes: u32) {
        let make = format!(
            "mkdir -p /out/sub; cd /out; echo small >'sub/a b+c'; head -c {bytes} /dev/urandom >large; cat sub/* large | md5sum"
        );
        let written = self.write(location.clone(), &make).exits(0);
        let read = self.read(location.clone(), "cd /in; cat sub/* large | md5sum").exits(0);
        assert_eq!(read.log("w"), written.log("w"));
        self.delete(&written);
        self.read(location.clone(), "true").exits(1).says("does not exist");
    }

    fn delete(&self, run: &Outcome) {
        let artifact = serde_json::from_value(run.node("w")["outputs"]["artifacts"][0].clone()).unwrap();
        let uid = run.workflow["metadata"]["uid"].as_str().unwrap();
        let job = TransferSpec::new(vec![Transfer { artifact, ..Transfer::default() }], false).by(uid, 0);
        let scratch = Scratch::new();
        let mut command = scratch.command(&program());
        command.env_clear().envs(pairs(&self.env).map(|(name, value)| (name, value.as_str().unwrap())));
        for variable in job.variables() {
            let key = variable["valueFrom"]["secretKeyRef"]["key"].as_str();
            let value = key.map_or(&variable["value"], |key| &self.secret[key]);
            command.env(variable["name"].as_str().unwrap(), value.as_str().unwrap());
        }
        Running::start(command.args(["artifacts", "delete"])).finish().exits(0);
    }

    fn run(&self, side: &str, artifact: Value, script: &str) -> Outcome {
        let env: Vec<_> =
            pairs(&self.env).map(|(name, value)| json!({"name": name, "value": value})).collect();
        let mounts: Vec<_> = pairs(&self.files)
            .map(|(path, key)| json!({"name": "files", "mountPath": path, "subPath": key}))
            .collect();
        let patch = json!({
            "initContainers": [{"name": "init", "env": env, "volumeMounts": mounts}],
            "containers": [{"name": "wait", "env": env}],
        });
        let template = json!({
            "name": "main",
            side: {"artifacts": [artifact]},
            "container": {"image": "busybox", "command": ["sh", "-ec", script]},
            "securityContext": {"runAsUser": self.user.unwrap_or(0)},
            "volumes": [{"name": "files", "secret": {"secretName": "store"}}],
            "podSpecPatch": patch.to_string(),
        });
        let spec = json!({"entrypoint": "main", "templates": [template]});
        let workflow = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": {"name": "w"}, "spec": spec});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "store"}, "stringData": self.secret});
        Scratch::new().start(&format!("---\n{secret}\n---\n{workflow}\n"), &["-o", "json"]).finish()
    }
}
