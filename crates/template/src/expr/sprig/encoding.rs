//! sprig's JSON, encodings and checksums.

use data_encoding::{BASE32, HEXLOWER};
use ring::digest::{self, Algorithm};

use super::lenient;
use crate::error::{Evaluated, fail};
use crate::expr::builtin::convert::{from_base64, indented_json, to_base64};
use crate::expr::function::{Arguments, Function, function};
use crate::expr::value::Value;
use crate::go::json::Html;

pub const FUNCTIONS: &[Function] = &[
    function("fromJson", 1..=1, |a| {
        // Invalid input gives no result to charge for, so the cost of parsing it is charged here.
        let text = a.text(0)?;
        lenient(Value::from_json(text), || a.resources.meter.step(text.len()).map(|()| Value::Nil))
    }),
    function("mustFromJson", 1..=1, |a| Value::from_json(a.text(0)?)),
    function("toJson mustToJson", 1..=1, |a| Ok(a.any(0).to_json()?.into())),
    function("toRawJson mustToRawJson", 1..=1, |a| Ok(a.any(0).to_json_with(Html::Raw)?.into())),
    function("toPrettyJson mustToPrettyJson", 1..=1, indented_json),
    function("b64enc", 1..=1, to_base64),
    // sprig returns the error's message as if it were the decoded text; these two fail.
    function("b64dec", 1..=1, from_base64),
    function("b32dec", 1..=1, |a| match BASE32.decode(a.text(0)?.replace(['\r', '\n'], "").as_bytes()) {
        Ok(bytes) => Ok(Value::from_bytes(&bytes)),
        Err(error) => fail(format!("not base32: {error}")),
    }),
    function("b32enc", 1..=1, |a| Ok(BASE32.encode(a.text(0)?.as_bytes()).into())),
    function("sha1sum", 1..=1, |a| checksum(a, &digest::SHA1_FOR_LEGACY_USE_ONLY)),
    function("sha256sum", 1..=1, |a| checksum(a, &digest::SHA256)),
    function("sha512sum", 1..=1, |a| checksum(a, &digest::SHA512)),
    function("adler32sum", 1..=1, |a| Ok(adler32(a.text(0)?).to_string().into())),
];

fn checksum(arguments: &Arguments, algorithm: &'static Algorithm) -> Evaluated<Value> {
    Ok(HEXLOWER.encode(digest::digest(algorithm, arguments.text(0)?.as_bytes()).as_ref()).into())
}

fn adler32(text: &str) -> u32 {
    const MODULUS: u32 = 65521;
    let (low, high) = text.bytes().fold((1, 0), |(low, high), byte| {
        let low = (low + u32::from(byte)) % MODULUS;
        (low, (high + low) % MODULUS)
    });
    high << 16 | low
}
