//! Builds a container's file system: an image or this machine's programs, and the volumes.

use std::fs::{self, File, Permissions};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, io};

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::{Mode, SFlag, fstat, mkdirat};
use nix::unistd::{chdir, pivot_root};

use super::sys::{self, Tree};
use super::{Confinement, Mount, SetupError, SetupStep, overlay};

/// What a step sees of this machine, where it exists, all read-only.
const SYSTEM: [&str; 11] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix", "/gnu", "/sys"];
const RESOLVER: &str = "/etc/resolv.conf";
const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const FOLDERS: [&str; 7] = ["dev/pts", "home", "mnt", "proc", "root", "run", "var"];
const SCRATCH_FOLDERS: [&str; 3] = ["tmp", "var/tmp", "dev/shm"];
const LINKS: [(&str, &str); 6] = [
    ("var/run", "../run"),
    ("dev/fd", "/proc/self/fd"),
    ("dev/stdin", "/proc/self/fd/0"),
    ("dev/stdout", "/proc/self/fd/1"),
    ("dev/stderr", "/proc/self/fd/2"),
    ("dev/ptmx", "pts/ptmx"),
];
/// The kernel guards these by user id alone. When root starts the run, a step is the machine's own root, so
/// they are made read-only.
const KERNEL_CONTROLS: [&str; 4] = ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"];
pub const STANDARD_PATH: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

/// A step's `PATH`: the usual folders, then those of the user's that a step can see.
pub fn search_path() -> String {
    let mut folders = STANDARD_PATH.map(String::from).to_vec();
    for folder in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
        if let Ok(folder) = folder.canonicalize()
            && is_system(&folder)
            && let Some(folder) = folder.to_str()
            && !folders.iter().any(|known| known == folder)
        {
            folders.push(folder.into());
        }
    }
    folders.join(":")
}

fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|folder| path.starts_with(folder))
}

/// Makes the confinement's root this process's own. Nothing else of the machine stays within reach.
pub fn enter(
    confinement: &Confinement,
    working_directory: &Path,
    ran_as_root: bool,
) -> Result<(), SetupError> {
    let root = &confinement.root;
    lay_out(root).map_err(SetupError::at(SetupStep::Root))?;

    let wanted = confinement.mounts.iter().map(|mount| mount.target.as_path()).chain([working_directory]);
    let missing: Vec<PathBuf> = wanted.filter_map(missing_from_system).collect();
    let system = if confinement.image.is_some() { &["/sys"] } else { &SYSTEM[..] };
    // With systemd, the resolver's settings are a link into /run.
    let resolver = fs::canonicalize(RESOLVER).ok().filter(|file| !is_system(file));
    for path in system.iter().chain(&DEVICES).map(Path::new).chain(resolver.as_deref()) {
        expose(path, root, &missing).map_err(SetupError::at(SetupStep::Bind(path.display().to_string())))?;
    }
    // The kernel allows a new /proc only while the old one is still mounted.
    let plain = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("proc"), &root.join("proc"), Some("proc"), plain, None::<&str>)
        .map_err(SetupError::at(SetupStep::Proc))?;
    // Few steps open a terminal, so a kernel without devpts does not stop the others.
    let _ =
        mount(Some("devpts"), &root.join("dev/pts"), Some("devpts"), MsFlags::empty(), Some("ptmxmode=0666"));

    // An image can have a symbolic link anywhere, so it gets /dev, /proc and /sys in the same safe way as volumes.
    let (root, from_host) = match &confinement.image {
        Some(image) => {
            (&overlay::mount_over(image, root).map_err(SetupError::at(SetupStep::Image))?, host_mounts(root))
        }
        None => (root, Vec::new()),
    };

    // Volumes are opened before the old root goes and attached after, so that no link in a volume
    // can lead a mount point out of the sandbox. Outer ones come first.
    let mut mounts: Vec<&Mount> = from_host.iter().chain(&confinement.mounts).collect();
    mounts.sort_by_key(|mount| mount.target.components().count());
    let step =
        |mount: &Mount| SetupError::at::<io::Error>(SetupStep::Volume(mount.target.display().to_string()));
    let volumes = mounts.iter().map(|mount| open_source(mount).map_err(step(mount)));
    let volumes = volumes.collect::<Result<Vec<_>, _>>()?;
    leave_old_root(root).map_err(SetupError::at(SetupStep::Root))?;
    let mut read_only = Vec::new();
    for (mount, (tree, is_folder)) in mounts.iter().zip(volumes) {
        let attached =
            make_mount_point(&mount.target, is_folder).and_then(|()| Ok(tree.attach(&mount.target)?));
        attached.map_err(step(mount))?;
        read_only.extend(mount.read_only.then_some(mount.target.as_path()));
    }

    let step = SetupStep::WorkingDirectory(working_directory.display().to_string());
    fs::create_dir_all(working_directory).map_err(SetupError::at(step))?;
    // Last, since a read-only volume may hold the mount point of another.
    for path in read_only.into_iter().chain(confinement.read_only_root.then_some(Path::new("/"))) {
        let step = SetupStep::Bind(path.display().to_string());
        locate(path).and_then(sys::make_read_only).map_err(SetupError::at(step))?;
    }
    for path in KERNEL_CONTROLS.iter().map(Path::new).filter(|path| ran_as_root && path.exists()) {
        bind_read_only(path, path).map_err(SetupError::at(SetupStep::Bind(path.display().to_string())))?;
    }
    Ok(())
}

fn lay_out(root: &Path) -> io::Result<()> {
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)?;
    mount(Some(root), root, None::<&str>, MsFlags::MS_BIND, None::<&str>)?;
    // In memory, as in a container. On disk it would hold a third of a trivial step's files.
    fs::create_dir(root.join("dev"))?;
    mount(Some("tmpfs"), &root.join("dev"), Some("tmpfs"), MsFlags::MS_NOSUID, Some("mode=755"))?;
    for folder in FOLDERS {
        fs::create_dir(root.join(folder))?;
    }
    for folder in SCRATCH_FOLDERS.map(|folder| root.join(folder)) {
        fs::create_dir(&folder)?;
        fs::set_permissions(&folder, Permissions::from_mode(0o1777))?;
    }
    LINKS.iter().try_for_each(|(link, target)| symlink(target, root.join(link)))
}

/// What an image lacks: the kernel's folders, as they are laid out under `root`, and this machine's resolver.
fn host_mounts(root: &Path) -> Vec<Mount> {
    let folders = ["dev", "proc", "sys"].map(|name| (root.join(name), Path::new("/").join(name), false));
    let all = folders.into_iter().chain([(RESOLVER.into(), RESOLVER.into(), true)]);
    let mount = |(source, target, read_only)| Mount { source, sub_path: PathBuf::new(), target, read_only };
    all.map(mount).filter(|mount| mount.source.exists()).collect()
}

/// Where `path` would be within this machine's read-only folders, if it is not there already.
fn missing_from_system(path: &Path) -> Option<PathBuf> {
    if !is_system(path) || path.exists() {
        return None;
    }
    path.ancestors().find_map(|known| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?)))
}

/// Shows this machine's `path` under `root`. A folder in which something `missing` must be made,
/// such as /etc for a volume at /etc/config, is shown entry by entry, in a folder of the step's own.
fn expose(path: &Path, root: &Path, missing: &[PathBuf]) -> io::Result<()> {
    let inside = root.join(path.strip_prefix("/").unwrap_or(path));
    let kind = match path.symlink_metadata() {
        Ok(metadata) => metadata.file_type(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(error) => return Err(error),
    };
    if missing.iter().any(|wanted| wanted == path) {
        Ok(())
    } else if kind.is_symlink() {
        symlink(fs::read_link(path)?, inside)
    } else if kind.is_dir() && missing.iter().any(|wanted| wanted.starts_with(path)) {
        fs::create_dir(inside)?;
        fs::read_dir(path)?.try_for_each(|entry| expose(&entry?.path(), root, missing))
    } else {
        make_mount_point(&inside, kind.is_dir())?;
        Ok(bind_read_only(path, &inside)?)
    }
}

fn locate(path: &Path) -> nix::Result<OwnedFd> {
    open(path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())
}

fn bind_read_only(source: &Path, target: &Path) -> nix::Result<()> {
    let tree = Tree::copy(locate(source)?)?;
    tree.make_read_only()?;
    tree.attach(target)
}

fn make_mount_point(path: &Path, is_folder: bool) -> io::Result<()> {
    if is_folder {
        return fs::create_dir_all(path);
    }
    if !path.exists() {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        // An image may have a link there that leads nowhere.
        let _ = fs::remove_file(path);
        File::create_new(path)?;
    }
    Ok(())
}

/// The mount's source, and whether it is a folder. As with a kubelet, a missing `subPath` is made
/// as a folder, and one that leaves its volume is refused.
fn open_source(mount: &Mount) -> io::Result<(Tree, bool)> {
    let volume = locate(&mount.source)?;
    let beneath =
        OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_BENEATH);
    let (mut source, mut walked) = (volume.try_clone()?, PathBuf::new());
    for name in &mount.sub_path {
        match mkdirat(&source, name, Mode::from_bits_truncate(0o777)) {
            Ok(()) | Err(Errno::EEXIST) => walked.push(name),
            Err(error) => return Err(error.into()),
        }
        source = openat2(&volume, &walked, beneath).map_err(|error| match error {
            Errno::EXDEV => io::Error::other("its subPath leads out of the volume"),
            other => other.into(),
        })?;
    }
    let is_folder = SFlag::from_bits_truncate(fstat(&source)?.st_mode) & SFlag::S_IFMT == SFlag::S_IFDIR;
    Ok((Tree::copy(source)?, is_folder))
}

fn leave_old_root(root: &Path) -> nix::Result<()> {
    chdir(root)?;
    // The old root ends up stacked on the new one, so it needs no folder of its own.
    pivot_root(".", ".")?;
    umount2(".", MntFlags::MNT_DETACH)?;
    chdir("/")
}
