//! A user's shell, with this build's programs, `kubectl` and `helm`, and a test's namespace as its default.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use tempfile::TempDir;

use super::{Namespace, Ran};

pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

/// It works in a folder that has copies of `deploy/`, `examples/` and the files that the docs speak of.
pub struct Shell {
    folder: TempDir,
    /// `$REGISTRY`.
    pub registry: String,
}

impl Shell {
    pub fn new(namespace: &Namespace) -> Self {
        let shell = Self { folder: TempDir::new().unwrap(), registry: super::registry() };
        let kubeconfig = fs::read_to_string(super::state().join("kubeconfig")).unwrap();
        let kubeconfig = kubeconfig.replace("namespace: default", &format!("namespace: {}", namespace.name));
        fs::write(shell.path().join("kubeconfig"), kubeconfig).unwrap();
        shell.run(r#"cp -r "$PROJECT"/{deploy,examples,tests/cluster/docs/files/*} ."#);
        shell
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Standard output, of a script whose every command must succeed.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.attempt(script).succeeds()
    }

    pub fn attempt(&self, script: &str) -> Ran {
        let mut bash = command(&["timeout", "300", "bash", "-xeuo", "pipefail", "-c", script]);
        bash.current_dir(self.path())
            .env("HOME", self.path())
            .env("KUBECONFIG", self.path().join("kubeconfig"));
        bash.env("REGISTRY", &self.registry).env("PROJECT", PROJECT).output().unwrap().into()
    }
}

/// Runs one program against the test cluster.
pub fn tool(words: &[&str]) -> Ran {
    command(words).output().unwrap().into()
}

/// Starts one, whose standard input stays open until it is waited for.
pub fn start_tool(words: &[&str]) -> Child {
    command(words).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn command(words: &[&str]) -> Command {
    let folders = [
        Path::new(env!("CARGO_BIN_EXE_podreeve")).parent().unwrap().to_owned(),
        Path::new(PROJECT).join("target/images/podreeve-init"),
        env::var_os("CLUSTER_TOOLS").map_or("/var/cache/test-cluster".into(), PathBuf::from).join("bin"),
        "/usr/bin".into(),
        "/bin".into(),
    ];
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).env_clear().env("PATH", env::join_paths(folders).unwrap());
    // For the caches of kubectl and helm.
    command.env("HOME", super::state()).env("KUBECONFIG", super::state().join("kubeconfig"));
    command
}
