//! An input from a git repository, by the `git` program.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use backon::BlockingRetryable;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nix::unistd::{User, getegid, geteuid};
use podreeve_model::manifest::Git;
use reqwest::Url;
use tempfile::NamedTempFile;

use super::{ArtifactTransfer, Error};
use crate::network::errors::hide;

/// The delay before each retry, in seconds.
const BACKOFF: [u64; 3] = [1, 4, 15];
/// git has one exit status for every failure, so only its message tells whether a retry can help.
const TRANSIENT_MESSAGES: [&str; 10] = [
    "could not resolve",
    "connection refused",
    "connection reset",
    "failed to connect",
    "timed out",
    "early eof",
    "rpc failed",
    "returned error: 5",
    "returned error: 408",
    "returned error: 429",
];

/// Git's credential helper, which reads the login from its environment.
const CREDENTIAL_HELPER: &str =
    r#"!tell() { printf 'username=%s\npassword=%s\n' "$PODREEVE_GIT_USER" "$PODREEVE_GIT_PASSWORD"; }; tell"#;

/// How git is run for one repository.
struct Session {
    folder: PathBuf,
    settings: Vec<(String, String)>,
    user: String,
    password: String,
    _key: Option<NamedTempFile>,
    passwd: Option<NamedTempFile>,
}

impl ArtifactTransfer {
    pub(super) fn clone_repository(&self, git: &Git, folder: &Path) -> Result<(), Error> {
        if let Some(word) = git.fetch.iter().chain([&git.revision]).find(|word| word.starts_with('-')) {
            return Err(Error::Invalid(format!("{word:?} is not a revision")));
        }
        if git.single_branch && git.branch.is_empty() {
            return Err(Error::Invalid("singleBranch needs a branch".into()));
        }
        // git does not inherit the descriptor that the path goes through.
        let real = folder.parent().map(Path::canonicalize).transpose()?.unwrap_or_default();
        let session = self.session(git, real.join(folder.file_name().unwrap_or_default()))?;
        let mut is_retry = false;
        let attempt = || {
            if std::mem::replace(&mut is_retry, true) {
                fs::remove_dir_all(folder)?;
            }
            fs::create_dir(folder)?;
            session.check_out(git)
        };
        attempt.retry(BACKOFF.map(Duration::from_secs).into_iter()).when(is_transient).call()
    }

    fn session(&self, git: &Git, folder: PathBuf) -> Result<Session, Error> {
        let checking =
            if git.insecure_ignore_host_key { "no -o UserKnownHostsFile=/dev/null" } else { "yes" };
        let mut ssh = format!(
            "ssh -o BatchMode=yes -o ConnectTimeout=20 -o ServerAliveInterval=30 -o StrictHostKeyChecking={checking}"
        );
        let mut key = None;
        if let Some(text) = self.secret(git.ssh_private_key_secret.as_ref())? {
            // Not under $TMPDIR, since the path goes to a shell.
            let file = key.insert(NamedTempFile::new_in("/tmp")?);
            writeln!(file, "{text}")?;
            ssh += &format!(" -o IdentitiesOnly=yes -i {}", file.path().display());
        }
        let fixed = [
            ("core.sshCommand", ssh.as_str()),
            ("http.sslVerify", if git.insecure_skip_tls { "false" } else { "true" }),
            ("http.lowSpeedLimit", "1"),
            ("http.lowSpeedTime", "120"),
            ("safe.directory", "*"),
            ("advice.detachedHead", "false"),
        ];
        let mut settings: Vec<_> =
            fixed.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
        let (user, password) =
            (self.secret(git.username_secret.as_ref())?, self.secret(git.password_secret.as_ref())?);
        if let (true, Ok(url)) = (user.is_some() || password.is_some(), Url::parse(&git.repo))
            && url.scheme().starts_with("http")
        {
            // The login is scoped to this server, since a submodule or a redirect may lead to any other. An
            // `extraHeader` would be sent to those too. The setting is not saved in the clone.
            let key = format!("credential.{}.helper", url.origin().ascii_serialization());
            settings.push((key, CREDENTIAL_HELPER.into()));
        }
        Ok(Session {
            folder,
            settings,
            user: user.unwrap_or_default(),
            password: password.unwrap_or_default(),
            _key: key,
            passwd: passwd_entry()?,
        })
    }
}

fn is_transient(error: &Error) -> bool {
    let Error::Remote(message) = error else { return false };
    let message = message.to_lowercase();
    TRANSIENT_MESSAGES.iter().any(|phrase| message.contains(phrase))
}

/// ssh refuses to run as a user who has no name, such as one that OpenShift has assigned.
fn passwd_entry() -> io::Result<Option<NamedTempFile>> {
    let (user, group) = (geteuid(), getegid());
    if matches!(User::from_uid(user), Ok(Some(_))) {
        return Ok(None);
    }
    let mut file = NamedTempFile::new_in("/tmp")?;
    writeln!(file, "podreeve:x:{user}:{group}::/tmp:/bin/sh")?;
    Ok(Some(file))
}

impl Session {
    fn check_out(&self, git: &Git) -> Result<(), Error> {
        let depth = git.depth.filter(|depth| *depth > 0).map(|depth| format!("--depth={depth}"));
        let branch = git.branch.trim_start_matches("refs/heads/");
        let branch = (!branch.is_empty()).then(|| format!("--branch={branch}"));
        let breadth = if git.single_branch { "--single-branch" } else { "--no-single-branch" };
        let options = depth.iter().chain(&branch).map(String::as_str);
        self.run(["clone", "--quiet", breadth].into_iter().chain(options).chain(["--", &git.repo, "."]))?;
        let fetch =
            ["fetch", "--quiet", "--update-head-ok"].into_iter().chain(depth.as_deref()).chain(["origin"]);
        if !git.fetch.is_empty() {
            self.run(fetch.clone().chain(git.fetch.iter().map(String::as_str)))?;
        }
        if !git.revision.is_empty() && self.run(["checkout", "--quiet", &git.revision, "--"]).is_err() {
            // The revision may be beyond the clone's depth, or on no branch.
            self.run(fetch.chain([git.revision.as_str()]))?;
            self.run(["checkout", "--quiet", "FETCH_HEAD", "--"])?;
        }
        if !git.disable_submodules && self.folder.join(".gitmodules").exists() {
            self.run(["submodule", "--quiet", "update", "--init", "--recursive"])?;
        }
        Ok(())
    }

    fn run<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Result<(), Error> {
        let mut command = Command::new("git");
        command.args(arguments).current_dir(&self.folder).stdin(Stdio::null());
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PODREEVE_"))
        {
            command.env_remove(name);
        }
        command.env("GIT_TERMINAL_PROMPT", "0").env("GIT_ALLOW_PROTOCOL", "https:http:ssh:git");
        command.env("PODREEVE_GIT_USER", &self.user).env("PODREEVE_GIT_PASSWORD", &self.password);
        if let Some(passwd) = &self.passwd {
            command.env("LD_PRELOAD", "libnss_wrapper.so");
            command.env("NSS_WRAPPER_PASSWD", passwd.path()).env("NSS_WRAPPER_GROUP", "/dev/null");
        }
        command.env("GIT_CONFIG_COUNT", self.settings.len().to_string());
        for (index, (key, value)) in self.settings.iter().enumerate() {
            command
                .env(format!("GIT_CONFIG_KEY_{index}"), key)
                .env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        let output = command.output().map_err(|error| Error::Invalid(format!("cannot run git: {error}")))?;
        // A server may quote the header that it was sent.
        let logins = [&STANDARD.encode(format!("{}:{}", self.user, self.password))];
        match output.status.success() {
            true => Ok(()),
            false => {
                Err(Error::Remote(format!("git: {}", hide(&String::from_utf8_lossy(&output.stderr), logins))))
            }
        }
    }
}
