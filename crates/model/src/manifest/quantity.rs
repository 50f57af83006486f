//! Kubernetes' amounts of a resource, such as `500m` or `2Gi`.

/// A Kubernetes quantity in thousandths, rounded up. Whole numbers keep `0.1` exact.
pub fn quantity_millis(quantity: &str) -> Option<u128> {
    let end = quantity.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(quantity.len());
    let (number, suffix) = quantity.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let position = |names: [&str; 6]| (1u8..).zip(names).find_map(|(n, name)| (name == suffix).then_some(n));
    let (factor, exponent) = if let Some(power) = position(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        (1024u128.pow(power.into()), 0)
    } else if let Some(power) = position(["k", "M", "G", "T", "P", "E"]) {
        (1, 3 * i64::from(power))
    } else {
        match suffix {
            "" => (1, 0),
            "m" => (1, -3),
            _ => (1, suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?.into()),
        }
    };
    let exponent = exponent + 3 - i64::try_from(fraction.len()).ok()?;
    let scale = 10u128.checked_pow(exponent.unsigned_abs().try_into().ok()?)?;
    let value = digits.checked_mul(factor)?;
    if exponent < 0 { Some(value.div_ceil(scale)) } else { value.checked_mul(scale) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_each_of_their_forms() {
        let cases = [("2", 2000), ("0.1", 100), ("250m", 250), ("1.5Ki", 1_536_000), ("1M", 1_000_000_000)];
        for (text, expected) in cases.into_iter().chain([("1e3", 1_000_000), ("0.0001", 1)]) {
            assert_eq!(quantity_millis(text), Some(expected), "{text}");
        }
        for text in ["", "Mi", "1MB", "1.2.3", "-1", "1e99"] {
            assert_eq!(quantity_millis(text), None, "{text}");
        }
    }
}
