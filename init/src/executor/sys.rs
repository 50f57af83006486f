//! The system calls that have no safe wrapper. All of the executor's `unsafe` is here.
//!
//! Signals are plain numbers throughout, because the wrappers' enums leave out the real-time ones.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::ptr;

use nix::errno::Errno;
use nix::sys::signal::SigSet;
use nix::sys::stat::Mode;
use nix::unistd::Pid;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// The highest signal number.
pub const LAST_SIGNAL: i32 = 64;

/// Blocks every signal, in this thread and those that it starts, so that all wait to be read.
pub fn block_signals() {
    let _ = SigSet::all().thread_set_mask();
    // SAFETY: this installs no handler. If SIGCHLD were left ignored, the kernel would discard exit statuses.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// Signals a process, or a group if `target` is negative. One that has gone needs no signal.
pub fn kill(target: i32, signal: i32) {
    // SAFETY: the call takes only numbers.
    unsafe { libc::kill(target, signal) };
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu_micros: u64,
    /// The most that any one process has held.
    pub largest_resident_bytes: u64,
}

pub enum Waited {
    Ended(Pid, ExitStatus, Usage),
    AllRunning,
    NoChildren,
}

/// Reaps one child, if any has ended.
pub fn wait() -> Waited {
    let mut status = 0;
    // SAFETY: `rusage` holds only numbers, so zeroes are a valid one.
    let mut used: libc::rusage = unsafe { MaybeUninit::zeroed().assume_init() };
    // SAFETY: `status` and `used` outlive the call.
    match unsafe { libc::wait4(-1, &mut status, libc::WNOHANG | libc::__WALL, &mut used) } {
        0 => Waited::AllRunning,
        -1 => Waited::NoChildren,
        pid => {
            let micros = |time: libc::timeval| time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64;
            let usage = Usage {
                cpu_micros: micros(used.ru_utime) + micros(used.ru_stime),
                largest_resident_bytes: used.ru_maxrss as u64 * 1024,
            };
            Waited::Ended(Pid::from_raw(pid), ExitStatus::from_raw(status), usage)
        }
    }
}

/// Keeps what the executor inherited, beyond the standard three descriptors, from its children.
pub fn hide_descriptors() {
    // SAFETY: the call takes only numbers, and with this flag it closes nothing.
    if unsafe { libc::syscall(libc::SYS_close_range, 3, c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC) } == 0 {
        return;
    }
    // Before Linux 5.11, or under a seccomp profile from before then.
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    for descriptor in entries.filter_map(|entry| entry.file_name().to_str()?.parse::<RawFd>().ok()) {
        if descriptor > libc::STDERR_FILENO {
            // SAFETY: setting this flag invalidates no descriptor, whoever owns it.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
}

/// A non-blocking descriptor from which the kernel's events are read.
pub struct EventFd(AsyncFd<File>);

impl EventFd {
    pub fn new(source: OwnedFd) -> io::Result<Self> {
        // SAFETY: the file owns its descriptor, and nothing can reach it to replace or close it.
        Ok(Self(unsafe { AsyncFd::register_with_interest(File::from(source), Interest::READABLE) }?))
    }

    /// What is already there is returned on the first poll, without waiting for the event loop to
    /// notice it, so that it counts as earlier than whatever is polled next.
    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.0.get_ref().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.0.readable().await?.clear_ready(),
                done => return done,
            }
        }
    }
}

pub fn inotify() -> io::Result<EventFd> {
    // SAFETY: the call takes only numbers.
    let descriptor = Errno::result(unsafe { libc::inotify_init1(libc::IN_NONBLOCK | libc::IN_CLOEXEC) })?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    EventFd::new(unsafe { OwnedFd::from_raw_fd(descriptor) })
}

/// Gives `inotify` an event whenever a name appears in `folder`.
pub fn watch_folder(inotify: &EventFd, folder: &Path) -> io::Result<()> {
    let folder = CString::new(folder.as_os_str().as_bytes())?;
    let events = libc::IN_CREATE | libc::IN_MOVED_TO;
    // SAFETY: `folder` is a C string that outlives the call.
    Errno::result(unsafe { libc::inotify_add_watch(inotify.0.as_raw_fd(), folder.as_ptr(), events) })?;
    Ok(())
}

/// Asks for one SIGIO when a file in `folder` is next written or renamed, for as long as `folder` is open.
/// Returns whether the kernel can do that.
pub fn signal_next_change(folder: &File) -> bool {
    const DN_MODIFY: c_int = 0x2;
    const DN_CREATE: c_int = 0x4;
    // SAFETY: the call takes only numbers.
    unsafe { libc::fcntl(folder.as_raw_fd(), libc::F_NOTIFY, DN_MODIFY | DN_CREATE) == 0 }
}

/// Has names looked up only in `/etc/hosts` and DNS. For any other source in the image's `nsswitch.conf`, glibc
/// would load a library that was built for the image's own version of it.
pub fn use_built_in_resolver() {
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
        }
        static ONCE: std::sync::Once = std::sync::Once::new();
        // SAFETY: both are C strings that last for ever, and no lookup has begun.
        ONCE.call_once(|| unsafe {
            __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr());
        });
    }
}

/// A program to start, and the state that it starts in.
pub struct Launch<'a> {
    pub program: &'a CStr,
    pub arguments: &'a [CString],
    pub environment: &'a [CString],
    /// What replaces standard input, output and error. The rest are inherited.
    pub streams: [Option<BorrowedFd<'a>>; 3],
    /// Whether it takes the terminal on standard input.
    pub foreground: bool,
    pub umask: Mode,
}

pub enum LaunchError {
    /// There is no new process.
    Clone(Errno),
    /// The new process could not become the program, and has exited.
    Exec(Errno),
}

/// What the new process reads, and the one thing that it writes.
struct ChildArgs<'a> {
    launch: &'a Launch<'a>,
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    failure: Option<Errno>,
}

/// Starts a process in its own group, with default signal dispositions and an empty mask.
///
/// This is `posix_spawn`'s method, which copies no memory. That function itself can set neither the
/// umask nor the parent-death signal, and `Command` would run a file that the kernel refuses with `sh`.
pub fn launch(launch: &Launch) -> Result<Pid, LaunchError> {
    const STACK_WORDS: usize = 4096;
    let pointers =
        |strings: &[CString]| strings.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect();
    let mut child_args = ChildArgs {
        launch,
        arguments: pointers(launch.arguments),
        environment: pointers(launch.environment),
        failure: None,
    };
    // A stack must be aligned to 16 bytes, as `u128` is.
    let mut stack = Box::<[u128]>::new_uninit_slice(STACK_WORDS);
    let top = stack.as_mut_ptr_range().end.cast();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: CLONE_VFORK suspends this thread until the child has called exec or exited, so `stack` and
    // `child_args` are the child's alone for as long as it uses them. All signals are blocked, so no
    // handler of ours runs in it.
    let pid = unsafe { libc::clone(start, top, flags, (&raw mut child_args).cast()) };
    let pid = Errno::result(pid).map_err(LaunchError::Clone)?;
    child_args.failure.map_or(Ok(Pid::from_raw(pid)), |errno| Err(LaunchError::Exec(errno)))
}

/// The new process. It shares the executor's memory, so it must not allocate, lock or panic.
extern "C" fn start(child_args: *mut c_void) -> c_int {
    // SAFETY: `launch` passes its `ChildArgs`, and is suspended until this process no longer uses it.
    let child_args = unsafe { &mut *child_args.cast::<ChildArgs>() };
    let launch = child_args.launch;
    // SAFETY: these are all plain system calls. The strings belong to `launch`, both lists end in null,
    // the zeroes are a valid `sigaction` (SIG_DFL, no flags) and signal set, and each outlives its call.
    unsafe {
        libc::setpgid(0, 0);
        if launch.foreground {
            // SIGTTOU, which this would otherwise raise, is still blocked.
            libc::tcsetpgrp(libc::STDIN_FILENO, libc::getpid());
        }
        // Outside a PID namespace, nothing else ends the command if the executor is killed.
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        libc::umask(launch.umask.bits());

        // The bare calls, since libc's refuse to touch the two signals that it keeps for itself.
        let zeroes = MaybeUninit::<libc::sigaction>::zeroed();
        let (zeroes, unwanted, set_size) = (zeroes.as_ptr(), ptr::null::<c_void>(), size_of::<u64>());
        for signal in 1..=LAST_SIGNAL {
            libc::syscall(libc::SYS_rt_sigaction, signal, zeroes, unwanted, set_size);
        }
        libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, zeroes, unwanted, set_size);

        let mut streams = launch.streams.iter().zip(0..);
        if streams.all(|(stream, number)| stream.is_none_or(|fd| libc::dup2(fd.as_raw_fd(), number) != -1)) {
            libc::execve(
                launch.program.as_ptr(),
                child_args.arguments.as_ptr(),
                child_args.environment.as_ptr(),
            );
        }
        child_args.failure = Some(Errno::last());
        libc::_exit(127)
    }
}
