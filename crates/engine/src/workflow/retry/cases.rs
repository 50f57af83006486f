//! Tables of cases for whether another attempt is made, and when.

use jiff::SignedDuration;
use podreeve_model::status::Phase::{Error, Failed, Succeeded};
use podreeve_model::status::{Node, Outcome, Phase};
use serde_json::{Value, json};

use super::decision::Decision::{DaemonStopped, Retry};
use super::decision::{Attempts, Decision, decide};
use super::variables::variables;
use crate::workflow::error::WaitOrError;
use crate::workflow::variables::testing::{NOW, with_renderer};

/// An attempt that has started and ended just now, with no pod.
fn ended(phase: Phase, message: &str) -> Node {
    let mut node = Node { started_at: Some(NOW), ..Node::default() };
    node.end(Outcome::new(phase, message), NOW);
    node
}

fn attempts(last: &Node, count: usize) -> Attempts<'_> {
    Attempts { last, count, is_disrupted: false, deadline: None, is_stopping: false, has_served: false }
}

fn decision(strategy: &Value, attempts: Attempts) -> Result<Decision, WaitOrError> {
    let strategy = serde_json::from_value(strategy.clone()).unwrap();
    with_renderer(&variables(attempts.count - 1, Some(attempts.last)), |renderer| {
        decide(&strategy, attempts, renderer)
    })
}

fn finish(phase: Phase, message: &str) -> Decision {
    Decision::Finish(Outcome::new(phase, message))
}

/// A stored time has no fraction of a second, so the pause is counted from the next second.
fn backoff(seconds: i64) -> Decision {
    Decision::Backoff {
        pause: SignedDuration::from_secs(seconds),
        until: NOW + SignedDuration::from_secs(seconds + 1),
    }
}

#[test]
fn the_policy_chooses_the_failures_to_retry_and_always_covers_a_disruption() {
    let cases = [
        ("", Failed, "", true),
        ("", Error, "", false),
        ("OnFailure", Error, "", false),
        ("OnError", Error, "", true),
        ("OnError", Failed, "", false),
        ("Always", Error, "", true),
        ("OnTransientError", Error, "dial: Connection Refused", true),
        ("OnTransientError", Error, "no such image", false),
    ];
    for (policy, phase, message, is_covered) in cases {
        let (strategy, last) = (json!({"retryPolicy": policy}), ended(phase, message));
        let expected = if is_covered { Retry } else { finish(phase, message) };
        assert_eq!(decision(&strategy, attempts(&last, 1)), Ok(expected), "{policy}, {phase}");
        assert_eq!(decision(&strategy, Attempts { is_disrupted: true, ..attempts(&last, 1) }), Ok(Retry));
    }
}

#[test]
fn a_success_the_limit_or_the_expression_ends_the_retries() {
    let expression = json!({"expression": "asInt(retries) < 2"});
    let cases = [
        (json!({"retryPolicy": "Always"}), Succeeded, 1, finish(Succeeded, "")),
        (json!({"limit": "0"}), Failed, 1, finish(Failed, "No more retries left")),
        (json!({"limit": "2"}), Failed, 2, Retry),
        (json!({"limit": "{{= 1 + 1 }}"}), Failed, 3, finish(Failed, "No more retries left")),
        (expression.clone(), Error, 2, Retry),
        (expression, Error, 3, finish(Error, "retryStrategy.expression evaluated to false")),
    ];
    for (strategy, phase, count, expected) in cases {
        assert_eq!(decision(&strategy, attempts(&ended(phase, ""), count)), Ok(expected), "{strategy}");
    }
}

#[test]
fn the_backoff_grows_by_its_factor_up_to_its_cap() {
    let cases = [
        (json!({"duration": "10"}), 3, backoff(10)),
        (json!({"duration": "10s", "factor": "2"}), 1, backoff(10)),
        (json!({"duration": "10s", "factor": "2"}), 4, backoff(80)),
        (json!({"duration": "10s", "factor": "2", "cap": "1m"}), 4, backoff(60)),
        (json!({"duration": "10s", "factor": "2", "cap": "1m"}), 5000, backoff(60)),
        (json!({"duration": "10s", "factor": "0"}), 4, backoff(10)),
        (json!({"factor": "2"}), 99, Retry),
        // Attempts that fail at once must not keep a pass from ending.
        (json!({}), 100, backoff(1)),
    ];
    for (written, count, expected) in cases {
        let strategy = json!({"backoff": written});
        assert_eq!(
            decision(&strategy, attempts(&ended(Failed, ""), count)),
            Ok(expected),
            "{written}, {count}"
        );
    }
}

#[test]
fn no_attempt_starts_after_the_max_duration() {
    let (strategy, last) = (json!({"backoff": {"duration": "10s"}}), ended(Failed, ""));
    let cases = [
        (0, finish(Failed, "Max duration limit exceeded")),
        (10, finish(Failed, "Backoff would exceed max duration limit")),
        (11, backoff(10)),
    ];
    for (seconds_left, expected) in cases {
        let deadline = Some(NOW + SignedDuration::from_secs(seconds_left));
        assert_eq!(decision(&strategy, Attempts { deadline, ..attempts(&last, 1) }), Ok(expected));
    }
}

#[test]
fn a_stop_ends_the_retries_and_is_no_failure_of_a_daemon() {
    let last = ended(Failed, "why");
    for (has_served, expected) in [(false, finish(Failed, "why")), (true, DaemonStopped)] {
        let attempts = Attempts { is_stopping: true, has_served, ..attempts(&last, 1) };
        assert_eq!(decision(&json!({}), attempts), Ok(expected));
    }
}

#[test]
fn an_invalid_field_is_named() {
    let cases = [
        (json!({"retryPolicy": "Never"}), "retryPolicy: "),
        (json!({"limit": "many"}), "limit: "),
        (json!({"backoff": {"duration": "soon"}}), "backoff.duration: "),
    ];
    for (strategy, start) in cases {
        let message = decision(&strategy, attempts(&ended(Failed, ""), 1)).unwrap_err().into_message();
        assert!(message.starts_with(start), "{message}");
    }
}
