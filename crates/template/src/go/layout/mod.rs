//! Times written and read by Go's layouts, which show how 2 January 2006, 15:04:05 -0700 would look.

mod read;
mod write;

pub use read::parse;
pub use write::format;

pub const RFC3339: &str = "2006-01-02T15:04:05Z07:00";

pub const RFC3339_NANO: &str = "2006-01-02T15:04:05.999999999Z07:00";
/// How `fmt` prints a time.
pub const PRINTED: &str = "2006-01-02 15:04:05.999999999 -0700 MST";

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Year,
    ShortYear,
    Month,
    Day,
    YearDay,
    Hour,
    Hour12,
    Minute,
    Second,
}

#[derive(Clone, Copy)]
enum Piece {
    /// A field, its least width and what pads it to that.
    Number(Field, usize, char),
    Month,
    Weekday,
    Meridiem,
    ZoneName,
    Offset,
    Fraction,
    Literal,
}

/// Longer spellings stand before their prefixes.
const PIECES: [(&str, Piece); 33] = [
    ("January", Piece::Month),
    ("Jan", Piece::Month),
    ("Monday", Piece::Weekday),
    ("Mon", Piece::Weekday),
    ("MST", Piece::ZoneName),
    ("2006", Piece::Number(Field::Year, 4, '0')),
    ("002", Piece::Number(Field::YearDay, 3, '0')),
    ("__2", Piece::Number(Field::YearDay, 3, ' ')),
    ("_2", Piece::Number(Field::Day, 2, ' ')),
    ("01", Piece::Number(Field::Month, 2, '0')),
    ("02", Piece::Number(Field::Day, 2, '0')),
    ("03", Piece::Number(Field::Hour12, 2, '0')),
    ("04", Piece::Number(Field::Minute, 2, '0')),
    ("05", Piece::Number(Field::Second, 2, '0')),
    ("06", Piece::Number(Field::ShortYear, 2, '0')),
    ("15", Piece::Number(Field::Hour, 2, '0')),
    ("1", Piece::Number(Field::Month, 1, '0')),
    ("2", Piece::Number(Field::Day, 1, '0')),
    ("3", Piece::Number(Field::Hour12, 1, '0')),
    ("4", Piece::Number(Field::Minute, 1, '0')),
    ("5", Piece::Number(Field::Second, 1, '0')),
    ("PM", Piece::Meridiem),
    ("pm", Piece::Meridiem),
    ("-07:00:00", Piece::Offset),
    ("-070000", Piece::Offset),
    ("-07:00", Piece::Offset),
    ("-0700", Piece::Offset),
    ("-07", Piece::Offset),
    ("Z07:00:00", Piece::Offset),
    ("Z070000", Piece::Offset),
    ("Z07:00", Piece::Offset),
    ("Z0700", Piece::Offset),
    ("Z07", Piece::Offset),
];

/// The pieces of a layout, each with its spelling.
fn pieces(mut layout: &str) -> impl Iterator<Item = (&str, Piece)> {
    std::iter::from_fn(move || {
        let (length, piece) = first_piece(layout)?;
        let (spelling, rest) = layout.split_at(length);
        layout = rest;
        Some((spelling, piece))
    })
}

fn first_piece(layout: &str) -> Option<(usize, Piece)> {
    let literal = (layout.chars().next()?.len_utf8(), Piece::Literal);
    if let [b'.' | b',', digit @ (b'0' | b'9'), ..] = layout.as_bytes() {
        let after = layout[1..].trim_start_matches(char::from(*digit));
        if !after.starts_with(|c: char| c.is_ascii_digit()) {
            return Some((layout.len() - after.len(), Piece::Fraction));
        }
    }
    Some(match PIECES.iter().find(|(spelling, _)| layout.starts_with(spelling)) {
        Some(("Jan" | "Mon", _)) if layout[3..].starts_with(|c: char| c.is_ascii_lowercase()) => literal,
        Some(("_2", _)) if layout.starts_with("_2006") => literal,
        Some((spelling, piece)) => (spelling.len(), *piece),
        None => literal,
    })
}

/// A month's or weekday's name, cut to three letters if the layout's is.
fn name_as<'a>(spelling: &str, name: &'a str) -> &'a str {
    if spelling.len() == 3 { &name[..3] } else { name }
}
