//! The messages of OTLP that an export of spans needs, with the field numbers of its `.proto` files.
//!
//! The protocol is stable. The crate that has all of it would bring the whole OpenTelemetry SDK.

use jiff::Timestamp;
use podreeve_engine::trace;
use prost::Message;

const KIND_INTERNAL: i32 = 1;
const STATUS_ERROR: i32 = 2;

#[derive(Message)]
pub struct ExportRequest {
    #[prost(message, repeated, tag = "1")]
    pub resource_spans: Vec<ResourceSpans>,
}

#[derive(Message)]
pub struct ResourceSpans {
    #[prost(message, required, tag = "1")]
    pub resource: Resource,
    #[prost(message, repeated, tag = "2")]
    pub scope_spans: Vec<ScopeSpans>,
}

#[derive(Message)]
pub struct Resource {
    #[prost(message, repeated, tag = "1")]
    pub attributes: Vec<KeyValue>,
}

#[derive(Message)]
pub struct ScopeSpans {
    #[prost(message, required, tag = "1")]
    pub scope: Scope,
    /// Each is an encoded [`Span`]. On the wire, a message is the same as its bytes.
    #[prost(bytes = "vec", repeated, tag = "2")]
    pub spans: Vec<Vec<u8>>,
}

#[derive(Message)]
pub struct Scope {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Message)]
pub struct Span {
    #[prost(bytes = "vec", tag = "1")]
    pub trace_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub span_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    pub parent_span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    pub name: String,
    #[prost(int32, tag = "6")]
    pub kind: i32,
    #[prost(fixed64, tag = "7")]
    pub start_time_unix_nano: u64,
    #[prost(fixed64, tag = "8")]
    pub end_time_unix_nano: u64,
    #[prost(message, repeated, tag = "9")]
    pub attributes: Vec<KeyValue>,
    #[prost(message, optional, tag = "15")]
    pub status: Option<Status>,
}

#[derive(Message)]
pub struct Status {
    #[prost(string, tag = "2")]
    pub message: String,
    #[prost(int32, tag = "3")]
    pub code: i32,
}

#[derive(Message)]
pub struct KeyValue {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(message, required, tag = "2")]
    pub value: AnyValue,
}

#[derive(Message)]
pub struct AnyValue {
    #[prost(string, required, tag = "1")]
    pub string_value: String,
}

impl ExportRequest {
    pub(super) fn new(resource: impl IntoIterator<Item = (String, String)>, spans: Vec<Vec<u8>>) -> Self {
        let resource = Resource { attributes: attributes(resource) };
        let scope_spans = vec![ScopeSpans { scope: Scope { name: "podreeve".into() }, spans }];
        Self { resource_spans: vec![ResourceSpans { resource, scope_spans }] }
    }
}

impl From<trace::Span> for Span {
    fn from(span: trace::Span) -> Self {
        let nanoseconds = |time: Timestamp| time.as_nanosecond().try_into().unwrap_or_default();
        Self {
            trace_id: span.trace.into(),
            span_id: span.id.into(),
            parent_span_id: span.parent.map(Vec::from).unwrap_or_default(),
            name: span.name,
            kind: KIND_INTERNAL,
            start_time_unix_nano: nanoseconds(span.start),
            end_time_unix_nano: nanoseconds(span.end),
            attributes: attributes(span.attributes),
            status: span.error.map(|message| Status { message, code: STATUS_ERROR }),
        }
    }
}

fn attributes(pairs: impl IntoIterator<Item = (impl Into<String>, String)>) -> Vec<KeyValue> {
    let pairs = pairs.into_iter();
    pairs.map(|(key, string_value)| KeyValue { key: key.into(), value: AnyValue { string_value } }).collect()
}
