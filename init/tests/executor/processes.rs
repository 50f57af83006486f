//! Starting the command, its exit status, and what it leaves running.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use nix::pty::openpty;
use nix::sys::signal::Signal;
use podreeve_protocol::{Cause, Script};

use crate::pod::{IDLE, Pod, ROLES, Role, children, value, wait_for};

#[test]
fn exit_codes_pass_through() {
    for role in ROLES {
        for code in [0, 1, 2, 64, 125, 126, 127, 128, 137, 143, 255] {
            let ended =
                Pod::new().main().role(role).shell(&format!("exit {code}")).end().expect(Cause::Exited, code);
            assert_eq!((ended.log(), &*ended.stderr, ended.note()), ("", "", ""));
        }
    }
}

#[test]
fn death_by_a_signal_is_128_more_than_its_number() {
    for role in ROLES {
        for signal in [1, 9, 13, 15, 40] {
            let script = format!("kill -{signal} $$");
            let ended = Pod::new().main().role(role).shell(&script).end().expect(Cause::Exited, 128 + signal);
            assert!(ended.record().signals.is_empty());
        }
    }
}

#[test]
fn a_command_that_cannot_run_is_127_or_126_and_is_named() {
    for (command, code, message) in [
        ("absent", 127, r#""absent": executable file not found in $PATH"#),
        ("", 127, r#""": executable file not found in $PATH"#),
        ("./absent", 127, r#""./absent": no such file"#),
        ("./orphan", 127, r#""./orphan": the interpreter or the dynamic loader that it names was not found"#),
        ("./text", 126, r#""./text": not executable: Permission denied"#),
        ("text", 126, r#""./text": not executable: Permission denied"#),
        ("./bare", 126, r#""./bare": not executable: Exec format error"#),
        ("/", 126, r#""/": not executable: Permission denied"#),
    ] {
        let pod = Pod::new();
        let prepare =
            "echo '#!/absent' >orphan; echo true >bare; echo true >text; chmod +x orphan bare; PATH=.";
        let ended = pod.main().prepared(prepare).start(&[command]).end().expect(Cause::Exited, code);
        assert_eq!(ended.note(), message);
        assert_eq!(ended.stderr, format!("podreeve-init: {message}\n"));
    }
}

#[test]
fn a_command_is_found_as_a_runtime_finds_it() {
    let prepare = r#"mkdir a b bin a/sh; echo 'echo no' >b/sh; ln -s /bin/echo bin/sh"#;
    for (setting, command) in [("", "bin/sh"), ("PATH=a:b:bin", "sh"), ("unset PATH", "echo")] {
        let pod = Pod::new();
        let ended = pod.main().prepared(&format!("{prepare}; {setting}")).start(&[command, "found"]).end();
        assert_eq!(ended.expect(Cause::Exited, 0).log(), "found\n", "{command}");
    }
}

#[test]
fn the_command_starts_with_default_dispositions_and_an_empty_mask() {
    for role in ROLES {
        let pod = Pod::new();
        let hostile = ["env", "--ignore-signal=HUP,INT,CHLD,RTMIN", "--block-signal=USR1"];
        let running = pod.main().role(role).under(&hostile).start(&["grep", "^Sig[BI]", "/proc/self/status"]);
        let ended = running.end().expect(Cause::Exited, 0);
        assert_eq!(ended.log(), "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
    }
}

#[test]
fn the_command_inherits_its_input_environment_and_umask_and_nothing_of_the_executors() {
    for role in ROLES {
        let pod = Pod::new();
        pod.write("input", "typed\n");
        let container = pod
            .main()
            .role(role)
            .stdin(File::open(pod.path("input")).unwrap())
            .with(|spec| spec.result = true);
        let script = r#"cat; umask; echo "$KEPT"; env | grep -c ^PODREEVE_SPEC; ls /proc/$$/fd
            read -r pid _ _ _ group _ </proc/$$/stat; test "$pid" = "$group""#;
        let ended = container.prepared("umask 027; export KEPT='a=b $$'; exec 7<input").shell(script).end();
        assert_eq!(ended.expect(Cause::Exited, 0).log(), "typed\n0027\na=b $$\n0\n0\n1\n2\n");
    }
}

#[test]
fn the_command_gets_the_terminal_and_the_caller_gets_it_back() {
    for role in ROLES {
        let (pod, terminal) = (Pod::new(), openpty(None, None).unwrap());
        let mut keyboard = File::from(terminal.master);
        keyboard.write_all(b"first\nsecond\n").unwrap();
        let caller = ["setsid", "--ctty", "sh", "-c", r#""$@" && read -r line && echo "$line""#, "sh"];
        let (wrapper, log) =
            if role == Role::Pid1 { (&caller[..2], "first\n") } else { (&caller[..], "first\nsecond\n") };
        let running = pod
            .main()
            .role(role)
            .stdin(terminal.slave)
            .under(wrapper)
            .shell(r#"read -r line </dev/tty; echo "$line""#);
        assert_eq!(running.end().expect(Cause::Exited, 0).log(), log);
    }
}

#[test]
fn none_of_a_thousand_orphans_remains() {
    for role in ROLES {
        let pod = Pod::new();
        let script = "for i in $(seq 1000); do (: &); done; : >made; exec sleep 600";
        let running = pod.main().role(role).shell(script);
        pod.wait_for("made");
        let executor = running.pid();
        wait_for("only the command to be left", || (children(executor).len() == 1).then_some(()));
    }
}

#[test]
fn the_step_ends_with_the_command_and_not_with_its_output() {
    for role in ROLES {
        let pod = Pod::new();
        let running = pod.main().role(role).with(|spec| spec.result = true).shell("sleep 600 & echo x");
        assert_eq!(running.end().expect(Cause::Exited, 0).record().result, Some(value("x")));
        assert_eq!(pod.processes(), []);
    }
}

#[test]
fn leftovers_get_term_and_then_kill() {
    let pod = Pod::new();
    let script = format!(
        "mkfifo up; setsid sh -c 'trap \": >termed\" TERM; echo >up; {IDLE}' & read -r _ <up; exit 3"
    );
    pod.main().role(Role::Subreaper).shell(&script).end().expect(Cause::Exited, 3);
    assert!(pod.has("termed"));
    assert_eq!(pod.processes(), []);
}

#[test]
fn other_signals_are_forwarded_and_listed() {
    for role in ROLES {
        let pod = Pod::new();
        let running =
            pod.main().role(role).shell(&format!("trap ': >hup' HUP; trap 'exit 7' USR1; : >up; {IDLE}"));
        pod.wait_for("up");
        for _ in 0..2 {
            running.signal(Signal::SIGHUP);
            pod.wait_for("hup");
            fs::remove_file(pod.path("hup")).unwrap();
        }
        running.signal(Signal::SIGUSR1);
        let ended = running.end().expect(Cause::Exited, 7);
        assert_eq!(ended.record().signals, [libc::SIGHUP, libc::SIGUSR1]);
    }
}

#[test]
fn a_signal_from_before_the_spawn_is_not_lost() {
    for role in ROLES {
        let with_pending = |signal: &str| {
            let pod = Pod::new();
            let container = pod.main().role(role).under(&["env", &format!("--block-signal={signal}")]);
            container.prepared(&format!("kill -{signal} $$")).start(&["sleep", "600"]).end()
        };
        with_pending("USR1").expect(Cause::Exited, 128 + libc::SIGUSR1);
        assert_eq!(
            with_pending("TERM").expect_untried(Cause::Signalled, 143).record().signals,
            [libc::SIGTERM]
        );
    }
}

#[test]
fn a_500_kb_script_runs_from_a_file_that_anyone_can_run() {
    let pod = Pod::new();
    let source = format!("#!/bin/sh\n{}echo '$$ $(HOME)'\n", "# padding\n".repeat(50_000));
    let script = Script { path: pod.path("new/script"), source };
    let container = pod.main().prepared("umask 077").with(|spec| spec.script = Some(script));
    assert_eq!(container.start(&["new/script"]).end().expect(Cause::Exited, 0).log(), "$$ $(HOME)\n");
    for (name, mode) in [("new", 0o40777), ("new/script", 0o100755)] {
        assert_eq!(fs::metadata(pod.path(name)).unwrap().permissions(), Permissions::from_mode(mode));
    }
}

/// The counter is played by a file, since a user who is not root cannot make a cgroup of either version.
#[test]
fn a_failure_is_out_of_memory_only_if_the_cgroup_counted_a_kill() {
    let layouts = [
        ("4:memory:/pods/a", "memory/memory.oom_control"),
        ("4:memory:/pods/a", "memory/pods/a/memory.oom_control"),
        ("0::/", "memory.events"),
        ("0::/pods/a", "pods/a/memory.events"),
    ];
    for (group, counter) in layouts {
        let prepare = format!(
            r#"echo {group} >group; mount --bind group /proc/1/cgroup; mount -t tmpfs none /sys/fs/cgroup
            export FILE=/sys/fs/cgroup/{counter}; mkdir -p "$(dirname $FILE)"
            printf 'oom_kill_disable 0\noom_kill 4\n' >$FILE"#
        );
        for (script, cause, code) in [
            ("echo oom_kill 5 >$FILE; kill -9 $$", Cause::OutOfMemory, 137),
            ("echo oom_kill 5 >$FILE; exit 1", Cause::OutOfMemory, 1),
            ("echo oom_kill 5 >$FILE", Cause::Exited, 0),
            ("kill -9 $$", Cause::Exited, 137),
        ] {
            Pod::new().main().prepared(&prepare).shell(script).end().expect(cause, code);
        }
    }
}

#[test]
fn the_record_has_the_times_and_the_usage() {
    let pod = Pod::new();
    let ended =
        pod.main().shell("dd if=/dev/zero of=/dev/null bs=64M count=2; :").end().expect(Cause::Exited, 0);
    let record = ended.record();
    assert!((64 << 20..128 << 20).contains(&record.peak_memory_bytes), "{record:?}");
    assert!(record.cpu_millis > 0);
    assert!(record.started_at < Some(record.finished_at));
}
