//! Reads a time by a layout.

use jiff::ZonedDateTime;
use jiff::civil::{Date, Time};
use jiff::tz::{Offset, TimeZone};

use super::{Field, MONTHS, Piece, WEEKDAYS, name_as, pieces};

/// Reads `text` by `layout`. A time that names no offset is in `zone`.
pub fn parse(layout: &str, text: &str, zone: &TimeZone) -> Option<ZonedDateTime> {
    let mut reader = Reader { rest: text, month: 1, day: 1, ..Reader::default() };
    let mut pieces = pieces(layout).peekable();
    while let Some((spelling, piece)) = pieces.next() {
        reader.read(spelling, piece)?;
        // Seconds may have a fraction that the layout does not show.
        if matches!(piece, Piece::Number(Field::Second, ..))
            && !matches!(pieces.peek(), Some((_, Piece::Fraction)))
        {
            reader.fraction();
        }
    }
    reader.finish(zone)
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    year: i16,
    month: i16,
    day: i16,
    year_day: Option<i16>,
    hour: i16,
    minute: i16,
    second: i16,
    nanosecond: i32,
    afternoon: Option<bool>,
    offset: Option<i32>,
}

impl Reader<'_> {
    fn read(&mut self, spelling: &str, piece: Piece) -> Option<()> {
        match piece {
            Piece::Literal if spelling == " " => {
                self.rest = self.rest.strip_prefix(' ')?.trim_start_matches(' ')
            }
            Piece::Literal => self.rest = self.rest.strip_prefix(spelling)?,
            Piece::Number(field, width, padding) => self.field(field, width, padding)?,
            Piece::Month => self.month = self.name(&MONTHS.map(|name| name_as(spelling, name)))? + 1,
            Piece::Weekday => _ = self.name(&WEEKDAYS.map(|name| name_as(spelling, name)))?,
            Piece::Meridiem => self.afternoon = Some(self.name(&["AM", "PM"])? == 1),
            Piece::Fraction => {
                let digits = self.fraction();
                (spelling.ends_with('9') || digits == spelling.len() - 1).then_some(())?;
            }
            Piece::ZoneName => {
                // An abbreviation does not say what its offset is, so only UTC's counts.
                let length = self.rest.bytes().take_while(u8::is_ascii_uppercase).count();
                (3..=5).contains(&length).then_some(())?;
                if matches!(&self.rest[..length], "UTC" | "GMT") {
                    self.offset.get_or_insert(0);
                }
                self.rest = &self.rest[length..];
            }
            Piece::Offset => self.offset = Some(self.offset(spelling)?),
        }
        Some(())
    }

    fn field(&mut self, field: Field, width: usize, padding: char) -> Option<()> {
        if padding == ' ' {
            self.rest = self.rest.trim_start_matches(' ');
        }
        let least = if padding == ' ' || field == Field::Hour { 1 } else { width };
        let number = self.digits(least, width.max(2))?;
        match field {
            Field::Year => self.year = number,
            Field::ShortYear => self.year = number + if number >= 69 { 1900 } else { 2000 },
            Field::Month => self.month = number,
            Field::Day => self.day = number,
            Field::YearDay => self.year_day = Some(number),
            Field::Hour12 if number > 12 => return None,
            Field::Hour | Field::Hour12 => self.hour = number,
            Field::Minute => self.minute = number,
            Field::Second => self.second = number,
        }
        Some(())
    }

    fn digits(&mut self, least: usize, most: usize) -> Option<i16> {
        let length = self.rest.bytes().take(most).take_while(u8::is_ascii_digit).count();
        let (digits, rest) = self.rest.split_at(length);
        self.rest = rest;
        digits.parse().ok().filter(|_| length >= least)
    }

    /// Reads one of `names`, in any case, and gives its index.
    fn name(&mut self, names: &[&str]) -> Option<i16> {
        let starts = |name: &&str| self.rest.get(..name.len()).is_some_and(|s| s.eq_ignore_ascii_case(name));
        let index = names.iter().position(starts)?;
        self.rest = &self.rest[names[index].len()..];
        Some(index as i16)
    }

    /// Reads a fraction of a second if there is one, and gives its number of digits.
    fn fraction(&mut self) -> usize {
        let after = self.rest.strip_prefix(['.', ',']).unwrap_or_default();
        let length = after.bytes().take_while(u8::is_ascii_digit).count();
        if length > 0 {
            self.nanosecond = format!("{:0<9}", &after[..length.min(9)]).parse().unwrap_or(0);
            self.rest = &after[length..];
        }
        length
    }

    fn offset(&mut self, spelling: &str) -> Option<i32> {
        if spelling.starts_with('Z') && self.name(&["Z"]).is_some() {
            return Some(0);
        }
        let sign = 1 - 2 * i32::from(self.name(&["+", "-"])?);
        let mut seconds = i32::from(self.digits(2, 2)?) * 3600;
        for unit in [60, 1].into_iter().take(spelling[3..].matches("00").count()) {
            if spelling.contains(':') {
                self.name(&[":"])?;
            }
            seconds += i32::from(self.digits(2, 2)?) * unit;
        }
        Some(sign * seconds)
    }

    fn finish(self, zone: &TimeZone) -> Option<ZonedDateTime> {
        self.rest.is_empty().then_some(())?;
        let mut date = Date::new(self.year, self.month as i8, self.day as i8).ok()?;
        if let Some(day) = self.year_day {
            date = date.with().day_of_year(day).build().ok()?;
        }
        let hour = match self.afternoon {
            Some(true) if self.hour < 12 => self.hour + 12,
            Some(false) if self.hour == 12 => 0,
            _ => self.hour,
        };
        let time = Time::new(hour as i8, self.minute as i8, self.second as i8, self.nanosecond).ok()?;
        let zone = match self.offset {
            Some(0) => TimeZone::UTC,
            Some(seconds) => Offset::from_seconds(seconds).ok()?.to_time_zone(),
            None => zone.clone(),
        };
        zone.to_zoned_datetime(date.to_datetime(time)).ok()
    }
}
