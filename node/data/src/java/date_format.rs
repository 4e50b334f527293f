//! The patterns of Java's `SimpleDateFormat`, in UTC and in the English of the United States.

use std::fmt::{self, Display};
use std::sync::LazyLock;

use super::calendar::{DAY_MILLIS, Day};

pub(super) const MONTHS: [&str; 12] = [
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
pub(super) const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

type Fixed = LazyLock<DateFormat>;
pub(crate) static ISO_DATE: Fixed = Fixed::new(|| fixed("yyyy-MM-dd"));
pub(crate) static ISO_TIME: Fixed = Fixed::new(|| fixed("HH:mm:ss.SSS'Z'"));
pub(crate) static ISO_TIMESTAMP: Fixed = Fixed::new(|| fixed("yyyy-MM-dd'T'HH:mm:ss.SSS'Z'"));
pub(super) static TO_STRING: Fixed = Fixed::new(|| fixed("EEE MMM dd HH:mm:ss zzz y"));

fn fixed(pattern: &str) -> DateFormat {
    DateFormat::new(pattern).expect("the pattern is a constant")
}

/// An instant as Kafka writes it where no pattern is given: the form follows from its size.
pub(crate) fn iso(millis: i64) -> impl Display {
    let format: &DateFormat = match millis {
        0..DAY_MILLIS => &ISO_TIME,
        _ if millis % DAY_MILLIS == 0 => &ISO_DATE,
        _ => &ISO_TIMESTAMP,
    };
    format.show(millis)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum FormatError {
    #[error("'{0}' is not a pattern letter; put literal text in single quotes")]
    Letter(char),
    #[error("a quote is not closed")]
    Quote,
    #[error("'X' may come three times in a row at most")]
    Zone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Piece {
    Literal(char),
    /// A letter, and how often it is repeated.
    Field(char, usize),
}

#[derive(Clone, Debug)]
pub(crate) struct DateFormat(pub(super) Vec<Piece>);

impl DateFormat {
    pub(crate) fn new(pattern: &str) -> Result<Self, FormatError> {
        let (mut pieces, mut is_quoted) = (Vec::new(), false);
        let mut chars = pattern.chars().peekable();
        while let Some(next) = chars.next() {
            if next == '\'' && chars.next_if_eq(&'\'').is_none() {
                is_quoted = !is_quoted;
            } else if is_quoted || !next.is_ascii_alphabetic() {
                pieces.push(Piece::Literal(next));
            } else if "GyYMLwWDdFEuaHkKhmsSzZX".contains(next) {
                let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&next)).count();
                if next == 'X' && count > 3 {
                    return Err(FormatError::Zone);
                }
                // `write!` pads to no greater width.
                pieces.push(Piece::Field(next, count.min(u16::MAX.into())));
            } else {
                return Err(FormatError::Letter(next));
            }
        }
        if is_quoted { Err(FormatError::Quote) } else { Ok(Self(pieces)) }
    }

    /// Shows milliseconds since 1970.
    pub(crate) fn show(&self, millis: i64) -> impl Display {
        let (day, time) = (Day::new(millis.div_euclid(DAY_MILLIS)), millis.rem_euclid(DAY_MILLIS));
        fmt::from_fn(move |f| {
            self.0.iter().try_for_each(|piece| match *piece {
                Piece::Literal(literal) => write!(f, "{literal}"),
                Piece::Field(letter, count) => show_field(f, letter, count, day, time),
            })
        })
    }
}

fn show_field(
    f: &mut fmt::Formatter<'_>,
    letter: char,
    count: usize,
    day: Day,
    time: i64,
) -> fmt::Result {
    let name = |whole: &'static str| if count < 4 { &whole[..3] } else { whole };
    let year = |day: Day| {
        let of_era = if day.year > 0 { day.year } else { 1 - day.year };
        if count == 2 { of_era % 100 } else { of_era }
    };
    let hour = time / 3_600_000;
    let number = match letter {
        'G' => return f.write_str(if day.year > 0 { "AD" } else { "BC" }),
        'M' | 'L' if count > 2 => return f.write_str(name(MONTHS[day.month as usize - 1])),
        'E' => return f.write_str(name(WEEKDAYS[day.of_week() as usize])),
        'a' => return f.write_str(if hour < 12 { "AM" } else { "PM" }),
        'z' => return f.write_str(if count < 4 { "UTC" } else { "Coordinated Universal Time" }),
        'Z' => return f.write_str("+0000"),
        'X' => return f.write_str("Z"),
        'y' => year(day),
        'Y' => year(day.saturday()),
        'M' | 'L' => day.month,
        'w' => (day.saturday().of_year() + 6) / 7,
        'W' => (day.of_month + 12 - day.of_week()) / 7,
        'D' => day.of_year(),
        'd' => day.of_month,
        'F' => (day.of_month + 6) / 7,
        'u' => (day.of_week() + 6) % 7 + 1,
        'H' => hour,
        'k' => (hour + 23) % 24 + 1,
        'K' => hour % 12,
        'h' => (hour + 11) % 12 + 1,
        'm' => time / 60_000 % 60,
        's' => time / 1000 % 60,
        _ => time % 1000,
    };
    write!(f, "{number:0count$}")
}
