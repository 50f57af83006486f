//! The limit on how deep an object from the API server may be nested.

use serde_json::Value;

/// The same as for a manifest's file.
const MAX_DEPTH: usize = 100;

#[derive(Debug, thiserror::Error)]
#[error("is nested more than {MAX_DEPTH} levels deep, which is the limit")]
pub struct TooDeep;

pub fn check(value: &Value) -> Result<(), TooDeep> {
    fn fits(value: &Value, room: usize) -> bool {
        match value {
            Value::Array(items) => room > 0 && items.iter().all(|item| fits(item, room - 1)),
            Value::Object(fields) => room > 0 && fields.values().all(|field| fits(field, room - 1)),
            _ => true,
        }
    }
    if fits(value, MAX_DEPTH) { Ok(()) } else { Err(TooDeep) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_itself_is_allowed() {
        let fits = |depth| check(&(0..depth).fold(Value::from(1), |inner, _| vec![inner].into())).is_ok();
        assert_eq!((fits(MAX_DEPTH), fits(MAX_DEPTH + 1)), (true, false));
    }
}
