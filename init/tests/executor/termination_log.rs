//! What a failed command says of its failure.

use podreeve_protocol::Cause;

use crate::pod::Pod;

fn message(script: &str, code: i32, from_log: bool) -> Option<String> {
    let pod = Pod::new();
    let container = pod.main().with(|spec| spec.message_from_log = from_log);
    let ended = container.shell(&format!("{script}; exit {code}")).end().expect(Cause::Exited, code as _);
    ended.record().message.clone()
}

#[test]
fn the_end_of_the_termination_log_is_a_failed_commands_message() {
    assert_eq!(message("echo 'no quota' >main.message", 4, false).unwrap(), "no quota");
    let long = message("seq 5000 >main.message", 4, false).unwrap();
    assert!(long.len() == 4095 && long.ends_with("\n5000"), "{long}");
    assert_eq!(message("echo fine >main.message", 0, false), None);
    assert_eq!(message("echo logged", 4, false), None);
}

#[test]
fn the_end_of_the_log_stands_in_for_an_empty_termination_log_if_that_is_asked_for() {
    assert_eq!(message("echo broken >&2", 1, true).unwrap(), "broken");
    assert_eq!(message("echo logged; echo written >main.message", 1, true).unwrap(), "written");
    let lines = message("seq 100", 1, true).unwrap();
    assert!(lines.starts_with("21\n") && lines.ends_with("\n100"), "{lines}");
    assert_eq!(message("printf %09000d 0", 1, true).unwrap().len(), 2048);
}
