//! Reads the values of a Secret.

use data_encoding::BASE64;
use serde_json::Value;

/// `None` if the Secret lacks the key, or its value is not UTF-8.
pub fn text(secret: &Value, key: &str) -> Option<String> {
    String::from_utf8(BASE64.decode(secret["data"][key].as_str()?.as_bytes()).ok()?).ok()
}
