//! The log, `result` and output files.

use std::fs::{self, File};

use podreeve_protocol::{Captured, Cause, Directive, Script};

use crate::controller::Socket;
use crate::pod::{Pod, ROLES, output, value};

fn unavailable(reason: &str) -> Captured {
    Captured::Unavailable(reason.into())
}

#[test]
fn the_log_is_unchanged_and_complete_while_it_is_captured() {
    for role in ROLES {
        let pod = Pod::new();
        let bytes: Vec<u8> =
            (0..3_000_000_u32).map(|index| (index.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
        pod.write("bytes", &bytes);
        let running =
            pod.main().role(role).with(|spec| spec.result = true).shell("cat bytes; printf warning >&2");
        let ended = running.end().expect(Cause::Exited, 0);
        assert!(ended.stdout == bytes);
        assert_eq!(ended.stderr, "warning");
        assert_eq!(
            ended.record().result,
            Some(unavailable("standard output is larger than the limit of 262144 bytes"))
        );
    }
}

#[test]
fn with_nothing_to_capture_the_command_has_the_log_itself() {
    let pod = Pod::new();
    let ended =
        pod.main().shell("test /proc/$$/fd/1 -ef main.stdout && test /proc/$$/fd/2 -ef main.stderr").end();
    assert_eq!(ended.expect(Cause::Exited, 0).record().result, None);
}

#[test]
fn a_value_is_text_within_the_limit_less_one_newline() {
    for (printed, expected) in [
        ("", Ok("")),
        (r" a\n\n", Ok(" a\n")),
        (r"a\0\303\251", Ok("a\0é")),
        (r"12345\n", Ok("12345")),
        (r"123456", Err("is larger than the limit of 5 bytes")),
        (r"12345\n\n", Err("is larger than the limit of 5 bytes")),
        (r"12345\n6", Err("is larger than the limit of 5 bytes")),
        (r"ab\377", Err("is not UTF-8 text, from byte 2")),
    ] {
        let pod = Pod::new();
        let container = pod.main().with(|spec| {
            (spec.result, spec.value_limit, spec.outputs) = (true, 5, vec![output("file", Some("unused"))]);
        });
        let ended = container.shell(&format!("printf '{printed}' | tee file")).end().expect(Cause::Exited, 0);
        let from = |source| expected.map_or_else(|reason| unavailable(&format!("{source} {reason}")), value);
        assert_eq!(ended.record().result, Some(from("standard output")));
        assert_eq!(ended.record().outputs["file"], from("file"));
    }
}

#[test]
fn each_output_has_its_own_fate_and_none_changes_the_status() {
    let expected = [
        (output("good", Some("unused")), value("yes")),
        (output("link", None), value("yes")),
        (output("missing", None), unavailable("missing does not exist")),
        (output("defaulted", Some("one cut\n\n")), value("one cut\n")),
        (output("good/below", Some("")), value("")),
        (output("folder", Some("unused")), unavailable("folder is a directory, not a file")),
        (output("fifo", None), unavailable("fifo is a pipe, a socket or a device, not a file")),
        (output("/dev/zero", None), unavailable("/dev/zero is a pipe, a socket or a device, not a file")),
        (output("secret", None), unavailable("secret cannot be read: Permission denied (os error 13)")),
        (output("vast", None), unavailable("vast is larger than the limit of 262144 bytes")),
    ];
    let pod = Pod::new();
    let container =
        pod.main().with(|spec| spec.outputs = expected.iter().map(|(output, _)| output.clone()).collect());
    let script = "echo yes >good; ln -s good link; mkdir folder; mkfifo fifo; : >secret; chmod 0 secret
        truncate -s 100G vast; cd /";
    let ended =
        container.under(&["setpriv", "--bounding-set=-all"]).shell(script).end().expect(Cause::Exited, 0);
    assert_eq!(ended.record().outputs, expected.map(|(output, captured)| (output.name, captured)).into());
}

#[test]
fn a_stranger_that_holds_the_output_open_does_not_hold_up_the_step() {
    let pod = Pod::new();
    let script = ": >up; until test -e held; do sleep 0.01; done; echo x";
    let running = pod.main().with(|spec| spec.result = true).shell(script);
    pod.wait_for("up");
    let command = crate::pod::children(running.pid())[0];
    let _held = File::options().write(true).open(format!("/proc/{command}/fd/1")).unwrap();
    pod.write("held", "");
    assert_eq!(running.end().expect(Cause::Exited, 0).record().result, Some(value("x")));
}

#[test]
fn a_log_that_cannot_be_written_loses_no_result() {
    let (closed, broken) = std::io::pipe().unwrap();
    drop(closed);
    let full = File::options().write(true).open("/dev/full").unwrap();
    for (log, reason) in
        [(full, "No space left on device"), (File::from(std::os::fd::OwnedFd::from(broken)), "Broken pipe")]
    {
        // Another test's fork may hold the closed end for a moment, so this writes more than a pipe holds.
        let ended =
            Pod::new().main().stdout(log).with(|spec| spec.result = true).shell("printf %0100000d 0").end();
        let ended = ended.expect(Cause::Exited, 0);
        assert!(ended.record().result == Some(value(&"0".repeat(100_000))));
        assert_eq!(ended.note(), format!("the log is incomplete: {reason}"));
        assert!(ended.record().signals.is_empty());
    }
}

const FULL_DISK: &str =
    "mkdir shared; mount -t tmpfs -o size=4k none shared; head -c 4096 /dev/zero >shared/filler";

#[test]
fn a_script_that_does_not_fit_on_the_disk_is_the_executors_failure() {
    let pod = Pod::new();
    let script = Script { path: "shared/script".into(), source: "true".into() };
    let ended = pod.main().prepared(FULL_DISK).with(|spec| spec.script = Some(script)).start(&["true"]).end();
    let ended = ended.expect_untried(Cause::Failed, 125);
    assert!(
        ended.note().starts_with(r#"cannot write the script "shared/script": No space left"#),
        "{}",
        ended.note()
    );
}

#[test]
fn on_a_full_disk_the_record_still_goes_over_the_channel() {
    let pod = Pod::new();
    let socket = Socket::new(&pod);
    let container = pod.main().prepared(FULL_DISK).with(|spec| {
        (spec.result, spec.message_path, spec.channel) =
            (true, Some("shared/message".into()), socket.channel.clone());
    });
    let running = container.shell("echo x");
    let record = socket.accept().record();
    assert_eq!((record.cause, record.exit_code, &record.result), (Cause::Exited, Some(0), &Some(value("x"))));
    assert!(record.message.unwrap().contains("No space left"));
    socket.accept().direct(Directive::Stored);
    assert_eq!(running.end().status, Some(0));
}

#[test]
fn values_never_make_a_line_too_long_for_the_channel() {
    let pod = Pod::new();
    let socket = Socket::new(&pod);
    // Each NUL takes six bytes in JSON.
    let names = ["a", "b", "c"];
    names.iter().for_each(|name| fs::write(pod.path(name), vec![0; 256 << 10]).unwrap());
    pod.write("d", "small");
    let container = pod.main().with(|spec| {
        (spec.channel, spec.message_limit) = (socket.channel.clone(), 4096);
        spec.outputs = ["a", "b", "c", "d"].map(|name| output(name, None)).into();
    });
    let _running = container.start(&["true"]);
    let outputs = socket.accept().record().outputs;
    assert!(outputs["b"] == value(&"\0".repeat(256 << 10)));
    assert_eq!(
        outputs["c"],
        unavailable("c takes the step's values past their limit of 3670016 bytes in all")
    );
    assert_eq!(outputs["d"], value("small"));
}
