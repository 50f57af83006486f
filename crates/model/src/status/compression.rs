//! JSON as compressed base64 text, with bounds on what an edited text can make us hold.

use std::io::{self, Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use ruzstd::decoding::StreamingDecoder;
use serde::de::DeserializeOwned;

use super::codec::{DecodeError, EncodeError, malformed};

/// Three bytes of JSON can stand for hundreds in memory, so values are counted before they are read.
/// These are above what the engine makes: the outermost object's fields, all objects, and all values.
const INFLATED_COUNTS: [(usize, &str); 3] = [(100_000, "nodes"), (750_000, "objects"), (5_000_000, "values")];

pub(super) fn deflate(part: &'static str, json: &[u8], limit: usize) -> Result<String, EncodeError> {
    if json.len() > limit {
        return Err(EncodeError::TooBulky { part, size: json.len(), limit });
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(json)?;
    Ok(STANDARD.encode(encoder.finish()?))
}

pub(super) fn inflate<T: DeserializeOwned>(
    part: &'static str,
    text: &str,
    limit: usize,
) -> Result<T, DecodeError> {
    let packed = STANDARD.decode(text).map_err(|error| malformed(part, error))?;
    let mut json = Vec::new();
    decoder(&packed)
        .and_then(|decoder| decoder.take(limit as u64 + 1).read_to_end(&mut json))
        .map_err(|error| malformed(part, error))?;
    if json.len() > limit {
        return Err(malformed(part, format!("it holds more than {limit} bytes")));
    }
    for (count, (limit, what)) in count_values(&json).into_iter().zip(INFLATED_COUNTS) {
        if count > limit {
            return Err(malformed(part, format!("it holds {count} {what}, past the limit of {limit}")));
        }
    }
    serde_json::from_slice(&json).map_err(|error| malformed(part, error))
}

/// Argo's controller can be set to write any of three formats. Only brotli has no magic number.
fn decoder(packed: &[u8]) -> io::Result<Box<dyn Read + '_>> {
    Ok(match packed {
        [0x1f, 0x8b, ..] => Box::new(GzDecoder::new(packed)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(StreamingDecoder::new(packed).map_err(io::Error::other)?),
        _ => Box::new(brotli_decompressor::Decompressor::new(packed, 4096)),
    })
}

/// In the order of [`INFLATED_COUNTS`].
fn count_values(json: &[u8]) -> [usize; 3] {
    let (mut fields, mut objects, mut values) = (0, 0, 0);
    let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
    for &byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' => (depth, objects) = (depth + 1, objects + 1),
            b'}' => depth = depth.saturating_sub(1),
            b':' if depth == 1 => fields += 1,
            b',' | b'[' => values += 1,
            _ => {}
        }
    }
    [fields, objects, values]
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn gzip_zstd_and_brotli_are_read_up_to_the_limit() {
        let nodes =
            json!({"w": {"id": "w", "name": "w", "displayName": "w", "type": "Pod", "phase": "Succeeded"}});
        let gzip = deflate("", nodes.to_string().as_bytes(), usize::MAX).unwrap();
        // From the reference encoders of the two formats.
        let zstd = "KLUv/SBOHQIAVAN7InciOnsiaWQiOiJ3IiwibmFtZWRpc3BsYXlOdHlwUG9kIiwicGhhc1N1Y2NlZWRlZCJ9fQQAMQO5hFFzc84KEw==";
        let brotli =
            "G00A4J0Htq0lu2EGA6+dJ6EW2StzmndpUKnD0ldkb45xwH5d8z7RIDPvMZblXIvBd4MMJIKgYybopVGyTfANp9MP";
        for text in [&gzip, zstd, brotli] {
            assert_eq!(inflate::<Value>("", text, 100).unwrap(), nodes);
            assert!(inflate::<Value>("", text, 50).unwrap_err().to_string().ends_with("more than 50 bytes"));
            assert!(inflate::<Value>("", &text[..24], 100).is_err());
        }
    }
}
