//! `--verbose`: writes the executor's `tracing` events to standard error.
//!
//! `tracing-subscriber` would not fit the executor's budget, and the executor has no spans.

use std::fmt::{Debug, Write};
use std::time::Instant;

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use super::complain;

pub fn enable() {
    let _ = tracing::subscriber::set_global_default(StandardError { began: Instant::now() });
}

struct StandardError {
    began: Instant,
}

struct Line(String);

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        let _ = match field.name() {
            "message" => write!(self.0, " {value:?}"),
            name => write!(self.0, " {name}={value:?}"),
        };
    }
}

impl Subscriber for StandardError {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn event(&self, event: &Event) {
        let millis = self.began.elapsed().as_millis();
        let mut line = Line(format!("[{}.{:03}s]", millis / 1000, millis % 1000));
        event.record(&mut line);
        complain(line.0);
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
