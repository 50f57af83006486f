//! Keeps a response readable when an object in it is nested too deep.
//!
//! The API server stores JSON that is 10,000 levels deep, and `serde_json` refuses a whole list if one item has
//! 128. So responses are truncated before they are parsed. A truncated manifest still fails `depth::check`.
//!
//! This scans the bytes itself. `RawValue` needs a whole document, and a watch's body is a stream with no end.

use bytes::Bytes;
use http_body_util::{BodyExt, Either};
use hyper::Response;
use hyper::body::Body;
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE};
use kube::client::DynBody;

/// Far enough past a manifest's limit for the levels that a list or a CronWorkflow puts around a spec.
const CUT_DEPTH: usize = 120;

/// Leaves a response alone unless it is JSON.
pub fn truncate(
    mut response: Response<Box<DynBody>>,
) -> Response<impl Body<Data = Bytes, Error = tower::BoxError> + Send + 'static> {
    let content_type = response.headers().get(CONTENT_TYPE);
    if !content_type.is_some_and(|it| it.as_bytes().starts_with(b"application/json")) {
        return response.map(Either::Left);
    }
    response.headers_mut().remove(CONTENT_LENGTH);
    let mut cutter = Cutter::default();
    response.map(|body| {
        Either::Right(body.map_frame(move |frame| frame.map_data(|data| Bytes::from(cutter.cut(&data)))))
    })
}

/// Puts `null` in place of each array or object past [`CUT_DEPTH`], in JSON that arrives in chunks.
#[derive(Default)]
struct Cutter {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Cutter {
    fn cut(&mut self, piece: &[u8]) -> Vec<u8> {
        let (mut kept, mut from) = (Vec::with_capacity(piece.len()), 0);
        for (at, byte) in piece.iter().enumerate() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = self.in_string,
                b'"' => self.in_string = !self.in_string,
                b'[' | b'{' if !self.in_string => {
                    if self.depth == CUT_DEPTH {
                        kept.extend_from_slice(&piece[from..at]);
                        kept.extend_from_slice(b"null");
                    }
                    self.depth += 1;
                }
                b']' | b'}' if !self.in_string => {
                    self.depth = self.depth.saturating_sub(1);
                    if self.depth == CUT_DEPTH {
                        from = at + 1;
                    }
                }
                _ => {}
            }
        }
        if self.depth <= CUT_DEPTH {
            kept.extend_from_slice(&piece[from..]);
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use podreeve_model::manifest::depth::check;
    use serde_json::Value;

    use super::*;

    fn nested(depth: usize, inner: &str) -> String {
        format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth))
    }

    #[test]
    fn only_what_is_too_deep_is_cut_wherever_the_pieces_end() {
        let text = format!(r#""\\\"{}\\""#, "{".repeat(200));
        let listing = |deep: &str| format!("[{text},{deep},{text}]\n");
        let (given, wanted) = (listing(&nested(9000, &text)), listing(&nested(CUT_DEPTH - 1, "null")));
        for size in [1, 2, 7, 4096, given.len()] {
            let mut cutter = Cutter::default();
            let cut: Vec<_> = given.as_bytes().chunks(size).flat_map(|piece| cutter.cut(piece)).collect();
            assert_eq!(String::from_utf8(cut).unwrap(), wanted, "in pieces of {size}");
        }
        assert!(check(&serde_json::from_str::<Value>(&wanted).unwrap()[1]).is_err());
    }
}
