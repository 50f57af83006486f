//! Turns a Pod into a plan for each of its containers, so that a faulty pod is refused before any starts.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use podreeve_engine::pod::transfer::JOB_VARIABLE;
use podreeve_engine::pod::{DEFAULT_GRACE_SECONDS, EXECUTOR_PATH, MAIN};
use podreeve_protocol::SPEC_VARIABLE;
use serde_json::Value;

use super::container::Container;
use super::environment::Environment;
use super::error::PodError;
use super::image::Base;
use super::spec::{self, Pod};
use super::volumes::{Volume, Volumes, within};
use super::{ADDRESS, PodWorker, SOCKET, task, unconfined};
use crate::local::sandbox::{Confinement, ContainerPlan, Mount};

pub const SOCKET_FILE: &str = "socket";
const HOSTS_FILE: &str = "hosts";

const DEFAULT_MESSAGE_PATH: &str = "/dev/termination-log";
const MAX_HOSTNAME_LENGTH: usize = 63;

pub struct Prepared {
    pub init_containers: Vec<Container>,
    pub containers: Vec<Container>,
}

impl Prepared {
    pub fn container(&self, name: &str) -> Option<&Container> {
        self.init_containers.iter().chain(&self.containers).find(|container| container.name == name)
    }
}

pub fn prepare(worker: &PodWorker, pod: Value) -> Result<Prepared, PodError> {
    let pod: Pod = serde_path_to_error::deserialize(pod)
        .map_err(|error| PodError::invalid(error.path().to_string(), error.inner().to_string()))?;
    for field in ignored(&pod)? {
        worker.machine.console.note_once(format!("{field} has no effect in a local run"));
    }
    fs::create_dir(&worker.folder)?;
    let hostname = if pod.spec.hostname.is_empty() { &pod.metadata.name } else { &pod.spec.hostname };
    let hostname = hostname[..hostname.floor_char_boundary(MAX_HOSTNAME_LENGTH)].trim_end_matches(['-', '.']);
    fs::write(worker.folder.join(HOSTS_FILE), hosts(&pod, hostname))?;

    let mut planner = Planner { worker, pod: &pod, hostname, volumes: BTreeMap::new() };
    let planned = pod.spec.all_containers().enumerate().map(|(index, spec)| planner.container(index, spec));
    let mut init_containers = planned.collect::<Result<Vec<_>, _>>()?;
    let containers = init_containers.split_off(pod.spec.init_containers.len());
    Ok(Prepared { init_containers, containers })
}

/// The fields that the pod sets and a local run ignores. A field that the step cannot do without is an error.
fn ignored(pod: &Pod) -> Result<Vec<&'static str>, PodError> {
    let mut fields = vec![("shareProcessNamespace", pod.spec.share_process_namespace)];
    for container in pod.spec.all_containers() {
        let needed = [
            ("lifecycle.postStart", container.lifecycle.contains_key("postStart")),
            ("volumeDevices", !container.volume_devices.is_empty()),
        ];
        if let Some((field, _)) = needed.iter().find(|(_, used)| *used) {
            return Err(PodError::Unsupported(format!("the {field} of {}", container.name)));
        }
        fields.extend([
            ("lifecycle.preStop", container.lifecycle.contains_key("preStop")),
            ("livenessProbe", container.liveness_probe.is_some()),
            ("startupProbe", container.startup_probe.is_some()),
            ("resources.limits", !container.resources.limits.is_empty()),
        ]);
    }
    Ok(fields.into_iter().filter_map(|(field, used)| used.then_some(field)).collect())
}

/// The pod's own names come first, since a resolver takes the first that it finds.
fn hosts(pod: &Pod, hostname: &str) -> String {
    let aliases =
        pod.spec.host_aliases.iter().map(|alias| format!("{}\t{}\n", alias.ip, alias.hostnames.join(" ")));
    let machine = fs::read_to_string("/etc/hosts").unwrap_or_default();
    format!("{ADDRESS}\tlocalhost\n{ADDRESS}\t{hostname}\n{}{machine}", aliases.collect::<String>())
}

struct Planner<'a> {
    worker: &'a PodWorker,
    pod: &'a Pod,
    hostname: &'a str,
    volumes: BTreeMap<&'a str, Volume>,
}

impl<'a> Planner<'a> {
    fn container(&mut self, index: usize, spec: &'a spec::Container) -> Result<Container, PodError> {
        let PodWorker { machine, folder, label, .. } = self.worker;
        let grace = self.pod.spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
        let grace = u32::try_from(grace.max(0)).unwrap_or(u32::MAX);
        let mut environment = Environment::of(self.pod, spec, &machine.objects)?;
        let base = Base::of(spec, self.pod, machine)?;
        let mut arguments = arguments(spec, &base, &environment, grace)?;
        let own_folder = folder.join(format!("root-{index}"));
        let message_file = folder.join(format!("message-{index}"));

        let mut mounts = self.volume_mounts(spec, &environment)?;
        let is_helper = environment.0.contains_key(&format!("{JOB_VARIABLE}0"));
        if is_helper {
            super::artifacts::adapt(machine, &mut arguments, &mut mounts)?;
        }
        let message_path = or(&spec.termination_message_path, DEFAULT_MESSAGE_PATH);
        for (source, target) in [(message_file.clone(), message_path), (folder.join(SOCKET_FILE), SOCKET)] {
            mounts.push(Mount {
                source,
                sub_path: PathBuf::new(),
                target: absolute(target),
                read_only: false,
            });
        }

        // These variables stand for the image's own, so they are added after `$(NAME)` has been expanded.
        let home = (!machine.confined).then(|| ("HOME".into(), own_folder.to_string_lossy().into()));
        let defaults = home.into_iter().chain(base.variables.clone());
        for (name, value) in defaults.chain([("HOSTNAME".into(), self.hostname.into())]) {
            environment.0.entry(name).or_insert(value);
        }
        let has_channel = environment.0.contains_key(&format!("{SPEC_VARIABLE}0"));
        let mut plan = ContainerPlan {
            arguments: Some(arguments),
            environment: environment.0,
            working_directory: absolute(or(&spec.working_dir, &base.working_dir)),
            run_folder: machine.folder.clone(),
            confinement: None,
        };
        let acts_as_user = task::adapt(&mut plan, &spec.image, machine.kube_context.as_deref())?;
        if machine.confined && !acts_as_user {
            plan.confinement = Some(self.confinement(spec, base, own_folder.clone(), mounts));
        } else {
            unconfined::relocate(&mut plan, &mounts, &own_folder)?;
        }
        Ok(Container {
            name: spec.name.clone(),
            label: if spec.name == MAIN { label.clone() } else { format!("{label}/{}", spec.name) },
            plan,
            own_folder,
            message_file,
            is_sidecar: spec.is_sidecar(),
            has_channel,
            shows_output: !is_helper,
            grace: Duration::from_secs(grace.into()),
        })
    }

    fn volume_mounts(
        &mut self,
        spec: &'a spec::Container,
        variables: &Environment,
    ) -> Result<Vec<Mount>, PodError> {
        let PodWorker { machine, folder, .. } = self.worker;
        let maker =
            Volumes { pod: self.pod, objects: &machine.objects, pod_folder: folder, claims: &machine.claims };
        let mut mounts = Vec::new();
        for mount in &spec.volume_mounts {
            if !self.volumes.contains_key(mount.name.as_str()) {
                self.volumes.insert(&mount.name, maker.make(&mount.name)?);
            }
            let volume = &self.volumes[mount.name.as_str()];
            let target = absolute(&mount.mount_path);
            if target.parent().is_none() {
                return Err(PodError::invalid(format!("mountPath of {:?}", mount.name), "it is empty or /"));
            }
            mounts.push(Mount {
                source: volume.path.clone(),
                sub_path: within(or(&mount.sub_path, &variables.expand(&mount.sub_path_expr)), "subPath")?,
                target,
                read_only: mount.read_only || volume.read_only,
            });
        }
        Ok(mounts)
    }

    fn confinement(
        &self,
        spec: &spec::Container,
        base: Base,
        root: PathBuf,
        mut mounts: Vec<Mount>,
    ) -> Confinement {
        let source = self.worker.folder.join(HOSTS_FILE);
        // First, so that a volume of the user's at that path covers it.
        mounts.insert(
            0,
            Mount { source, sub_path: PathBuf::new(), target: "/etc/hosts".into(), read_only: false },
        );
        Confinement {
            root,
            image: base.root,
            read_only_root: spec.security_context.read_only_root_filesystem,
            hostname: self.hostname.into(),
            user: base.user,
            group: base.group,
            mounts,
        }
    }
}

/// The executor's arguments. A container that is not wrapped gets the executor all the same, as its PID 1.
fn arguments(
    spec: &spec::Container,
    base: &Base,
    variables: &Environment,
    grace: u32,
) -> Result<Vec<String>, PodError> {
    let words = spec.command.iter().chain(&spec.args).map(|word| variables.expand(word));
    let from_image = match spec.command.first() {
        Some(program) if program.0 == EXECUTOR_PATH => return Ok(words.skip(1).collect()),
        Some(_) => Vec::new(),
        None if base.root.is_none() => {
            return Err(PodError::Unsupported(format!(
                "without --pull, {}, which has no command but its image's,",
                spec.name
            )));
        }
        None if spec.args.is_empty() => [&base.entrypoint[..], &base.cmd].concat(),
        None => base.entrypoint.clone(),
    };
    Ok(["--grace".into(), grace.to_string(), "--".into()]
        .into_iter()
        .chain(from_image)
        .chain(words)
        .collect())
}

fn or<'a>(text: &'a str, default: &'a str) -> &'a str {
    if text.is_empty() { default } else { text }
}

/// A path within a container, with no `.` or `..`.
fn absolute(path: &str) -> PathBuf {
    let mut plain = PathBuf::from("/");
    for part in Path::new(path).components() {
        match part {
            Component::Normal(name) => plain.push(name),
            Component::ParentDir => drop(plain.pop()),
            Component::Prefix(_) | Component::RootDir | Component::CurDir => {}
        }
    }
    plain
}
