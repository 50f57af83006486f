//! The size limit of a message. Messages quote manifests and steps' output, which must not fill the status.

/// In bytes, including the note that says how much was left out.
const MESSAGE_LIMIT: usize = 16 * 1024;
const ROOM_FOR_COUNT: usize = 64;

/// `message`, cut to the limit if it is longer.
pub fn abridged(message: String) -> String {
    if message.len() <= MESSAGE_LIMIT {
        return message;
    }
    let (kept, rest) = message.split_at(message.floor_char_boundary(MESSAGE_LIMIT - ROOM_FOR_COUNT));
    format!("{kept} ... and {} more bytes", rest.len())
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::status::{Node, Outcome, Status, Wait};

    #[test]
    fn a_long_message_says_how_much_of_it_is_left_out() {
        assert_eq!(abridged("x".repeat(MESSAGE_LIMIT)), "x".repeat(MESSAGE_LIMIT));
        let kept = "x".repeat(MESSAGE_LIMIT - ROOM_FOR_COUNT - 1);
        let short = abridged(format!("{kept}{}", "é".repeat(50)));
        assert_eq!(short, format!("{kept} ... and 100 more bytes"));
        assert_eq!(abridged(short.clone()), short);
    }

    #[test]
    fn each_way_to_set_a_message_keeps_the_bound() {
        let long = || "x".repeat(100_000);
        let (mut nodes, mut statuses) = <([Node; 2], [Status; 2])>::default();
        nodes[0].set_wait(Some(Wait::Stopping.with(long())));
        nodes[1].end(Outcome::error(long()), Timestamp::UNIX_EPOCH);
        statuses[0].set_wait(Some(Wait::Stopping.with(long())));
        statuses[1].end(Outcome::error(long()), Timestamp::UNIX_EPOCH);
        statuses[1].set_condition("SpecWarning", long());
        let messages = nodes.iter().map(|it| &it.message).chain(statuses.iter().map(|it| &it.message));
        for message in messages.chain([&statuses[1].conditions[0].message]) {
            assert!(message.len() <= MESSAGE_LIMIT && message.ends_with("more bytes"));
        }
    }
}
