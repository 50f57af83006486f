//! Counts the lines of the controller's log. The log is set up before the metrics are, so the counter is a static.

use std::sync::LazyLock;

use prometheus::{IntCounterVec, Opts};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;

const LEVELS: [(Level, &str); 3] = [(Level::ERROR, "error"), (Level::WARN, "warn"), (Level::INFO, "info")];

static COUNTER: LazyLock<prometheus::Result<IntCounterVec>> = LazyLock::new(|| {
    let counter = IntCounterVec::new(Opts::new("log_messages", "Lines of the controller's log"), &["level"])?;
    LEVELS.iter().for_each(|(_, label)| drop(counter.with_label_values(&[label])));
    Ok(counter)
});

pub(super) fn counter() -> prometheus::Result<IntCounterVec> {
    COUNTER.as_ref().cloned().map_err(|error| prometheus::Error::Msg(error.to_string()))
}

pub struct LogCounter;

impl<S: Subscriber> Layer<S> for LogCounter {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let level = LEVELS.iter().find(|(level, _)| level == event.metadata().level());
        if let (Some((_, label)), Ok(counter)) = (level, &*COUNTER) {
            counter.with_label_values(&[label]).inc();
        }
    }
}
