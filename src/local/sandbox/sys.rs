//! The system calls that have no safe wrapper. This is the sandbox's only `unsafe` code.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::ForkResult;
use nix::{NixPath, Result};

/// Proof that the process has one thread. A shim makes it first, and starts no thread.
pub struct SingleThreaded(());

impl SingleThreaded {
    pub fn check() -> std::io::Result<Self> {
        match std::fs::read_dir("/proc/self/task")?.count() {
            1 => Ok(Self(())),
            _ => Err(std::io::Error::other("a shim must start before any thread")),
        }
    }

    pub fn fork(&self) -> Result<ForkResult> {
        // SAFETY: no other thread can hold a lock that the child would need.
        unsafe { nix::unistd::fork() }
    }

    /// Names must not be empty or hold `=`, and nothing may hold a NUL.
    pub fn set_variables(&self, variables: &BTreeMap<String, String>) {
        for (name, value) in variables {
            // SAFETY: no other thread can be reading the environment.
            unsafe { std::env::set_var(name, value) };
        }
    }
}

/// Closes what the user's shell left open without close-on-exec, which would lead out of the sandbox.
/// It takes the proof because it must come first, before anything owns a descriptor.
pub fn close_inherited(_: &SingleThreaded) {
    // SAFETY: nothing in the process owns a descriptor above the standard three yet.
    unsafe { libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, 0) };
}

/// A copy of the mounts at and below an open path, attached nowhere. It outlives the old root.
pub struct Tree(OwnedFd);

impl Tree {
    pub fn copy(source: impl AsFd) -> Result<Self> {
        let flags = libc::OPEN_TREE_CLONE
            | libc::OPEN_TREE_CLOEXEC
            | (libc::AT_RECURSIVE | libc::AT_EMPTY_PATH).cast_unsigned();
        // SAFETY: the descriptor is open and the path is a C string.
        let tree =
            unsafe { libc::syscall(libc::SYS_open_tree, source.as_fd().as_raw_fd(), c"".as_ptr(), flags) };
        let tree = Errno::result(tree)? as libc::c_int;
        // SAFETY: the call returned a new descriptor, which nothing else owns.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(tree) }))
    }

    /// Unlike a remount, this also reaches the mounts below.
    pub fn make_read_only(&self) -> Result<()> {
        set_read_only(&self.0, libc::AT_RECURSIVE)
    }

    pub fn attach(self, target: &Path) -> Result<()> {
        let flags = libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_SYMLINKS;
        let (tree, here) = (self.0.as_raw_fd(), libc::AT_FDCWD);
        // SAFETY: the descriptor is open and both paths are C strings.
        let call = |path: &std::ffi::CStr| unsafe {
            libc::syscall(libc::SYS_move_mount, tree, c"".as_ptr(), here, path.as_ptr(), flags)
        };
        Errno::result(target.with_nix_path(call)?).map(drop)
    }
}

/// Makes one mount read-only, and leaves those below it as they are.
pub fn make_read_only(mount: impl AsFd) -> Result<()> {
    set_read_only(mount, 0)
}

fn set_read_only(mount: impl AsFd, flags: libc::c_int) -> Result<()> {
    let change =
        libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (mount, flags, size) = (mount.as_fd().as_raw_fd(), flags | libc::AT_EMPTY_PATH, size_of_val(&change));
    // SAFETY: the descriptor is open, the path is a C string, and `change` has the size given.
    let result = unsafe { libc::syscall(libc::SYS_mount_setattr, mount, c"".as_ptr(), flags, &change, size) };
    Errno::result(result).map(drop)
}

/// Gives up, for this process and all that it starts, each capability whose bit is not in `kept`.
pub fn limit_capabilities(kept: u32) -> Result<()> {
    for capability in (0..64).filter(|bit| u64::from(kept) >> bit & 1 == 0) {
        // SAFETY: the call takes numbers only.
        match Errno::result(unsafe {
            libc::prctl(libc::PR_CAPBSET_DROP, capability as libc::c_ulong, 0, 0, 0)
        }) {
            Ok(_) => {}
            // Past the last capability that this kernel has.
            Err(Errno::EINVAL) => break,
            Err(error) => return Err(error),
        }
    }
    const VERSION_3: u32 = 0x2008_0522;
    let mut header = [VERSION_3, 0];
    // Effective, permitted and inheritable, for the low and then the high 32 capabilities.
    let sets = [kept, kept, 0, 0, 0, 0];
    // SAFETY: both arrays have the layout of version 3 of the call.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) }).map(drop)
}
