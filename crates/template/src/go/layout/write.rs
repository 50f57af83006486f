//! Writes a time by a layout.

use std::iter::repeat_n;

use jiff::ZonedDateTime;

use super::{Field, MONTHS, Piece, WEEKDAYS, name_as, pieces};

pub fn format(layout: &str, time: &ZonedDateTime) -> String {
    let mut out = String::new();
    for (spelling, piece) in pieces(layout) {
        match piece {
            Piece::Literal => out.push_str(spelling),
            Piece::Number(field, width, padding) => {
                let digits = number(field, time).to_string();
                out.extend(repeat_n(padding, width.saturating_sub(digits.len())));
                out.push_str(&digits);
            }
            Piece::Month => out.push_str(name_as(spelling, MONTHS[time.month() as usize - 1])),
            Piece::Weekday => {
                out.push_str(name_as(spelling, WEEKDAYS[time.weekday().to_sunday_zero_offset() as usize]));
            }
            Piece::Meridiem if time.hour() >= 12 => out.push_str(spelling),
            Piece::Meridiem => out.push_str(if spelling == "PM" { "AM" } else { "am" }),
            Piece::ZoneName if time.time_zone().iana_name().is_some() => {
                out.push_str(time.time_zone().to_offset_info(time.timestamp()).abbreviation());
            }
            Piece::ZoneName => out.push_str(&offset("-0700", time.offset().seconds())),
            Piece::Offset => out.push_str(&offset(spelling, time.offset().seconds())),
            Piece::Fraction => {
                let nine = format!("{:09}", time.subsec_nanosecond());
                let digits = &nine[..(spelling.len() - 1).min(9)];
                let digits = if spelling.ends_with('9') { digits.trim_end_matches('0') } else { digits };
                if !digits.is_empty() {
                    out.extend([&spelling[..1], digits]);
                }
            }
        }
    }
    out
}

fn number(field: Field, time: &ZonedDateTime) -> i16 {
    match field {
        Field::Year => time.year(),
        Field::ShortYear => time.year().rem_euclid(100),
        Field::Month => time.month().into(),
        Field::Day => time.day().into(),
        Field::YearDay => time.day_of_year(),
        Field::Hour => time.hour().into(),
        Field::Hour12 => ((time.hour() + 11) % 12 + 1).into(),
        Field::Minute => time.minute().into(),
        Field::Second => time.second().into(),
    }
}

fn offset(spelling: &str, seconds: i32) -> String {
    if seconds == 0 && spelling.starts_with('Z') {
        return "Z".into();
    }
    let (sign, seconds) = (if seconds < 0 { '-' } else { '+' }, seconds.abs());
    let parts = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(|part| format!("{part:02}"));
    let shown = &parts[..=spelling[3..].matches("00").count()];
    format!("{sign}{}", shown.join(if spelling.contains(':') { ":" } else { "" }))
}
