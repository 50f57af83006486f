//! Applies a `withSequence`'s `format` to a number.

use crate::workflow::error::WaitOrError;

/// Go's `Sprintf`, for one whole number.
pub fn format_number(format: &str, number: i64) -> Result<String, WaitOrError> {
    let mut text = String::new();
    let mut rest = format;
    while let Some((before, directive)) = rest.split_once('%') {
        let unsupported = || {
            WaitOrError::Error(format!("format {format:?} needs a verb for a number, such as %d, %03d or %x"))
        };
        let at =
            directive.find(|c: char| !c.is_ascii_digit() && !"+-.".contains(c)).ok_or_else(unsupported)?;
        let (flags, size) = directive[..at].split_at(directive.find(|c| !"+-0".contains(c)).unwrap_or(at));
        let (width, precision) = size.split_once('.').unwrap_or((size, ""));
        let [width, precision] = [width, precision].map(|digits| digits.parse::<u8>().map_or(0, usize::from));
        let magnitude = number.unsigned_abs();
        let digits = match directive.as_bytes()[at] {
            b'%' => None,
            b'd' | b'v' => Some(format!("{magnitude:0precision$}")),
            b'x' => Some(format!("{magnitude:0precision$x}")),
            b'X' => Some(format!("{magnitude:0precision$X}")),
            b'o' => Some(format!("{magnitude:0precision$o}")),
            b'b' => Some(format!("{magnitude:0precision$b}")),
            b'c' => Some(u32::try_from(number).ok().and_then(char::from_u32).ok_or_else(unsupported)?.into()),
            _ => return Err(unsupported()),
        };
        let sign = if number < 0 { "-" } else { &"+"[..usize::from(flags.contains('+'))] };
        text += before;
        text += &match digits {
            None => "%".to_owned(),
            Some(digits) if flags.contains('-') => format!("{:<width$}", format!("{sign}{digits}")),
            Some(digits) if flags.contains('0') => {
                format!("{sign}{digits:0>0$}", width.saturating_sub(sign.len()))
            }
            Some(digits) => format!("{:>width$}", format!("{sign}{digits}")),
        };
        rest = &directive[at + 1..];
    }
    Ok(text + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_are_formatted_as_go_would() {
        let cases = [
            ("u%02X", 10, "u0A"),
            ("%04d", -7, "-007"),
            ("%3d|", 5, "  5|"),
            ("%-3d|", 5, "5  |"),
            ("%.3d%%", 5, "005%"),
        ];
        for (format, number, text) in cases {
            assert_eq!(format_number(format, number).unwrap(), text);
        }
        for format in ["%s", "100%", "%é"] {
            assert!(format_number(format, 1).is_err(), "{format}");
        }
    }
}
