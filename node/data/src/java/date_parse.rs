//! Reads text by a [`DateFormat`], as leniently as Java does.

use std::time::SystemTime;

use super::calendar::{DAY_MILLIS, Day, days};
use super::date_format::{DateFormat, MONTHS, Piece, WEEKDAYS};

/// Names of zones, and their hours east of UTC.
const ZONES: [(&str, i64); 28] = [
    ("Coordinated Universal Time", 0),
    ("UTC", 0),
    ("EST", -5),
    ("EDT", -4),
    ("CST", -6),
    ("CDT", -5),
    ("MST", -7),
    ("MDT", -6),
    ("PST", -8),
    ("PDT", -7),
    ("AKST", -9),
    ("AKDT", -8),
    ("HST", -10),
    ("WET", 0),
    ("WEST", 1),
    ("CET", 1),
    ("CEST", 2),
    ("EET", 2),
    ("EEST", 3),
    ("JST", 9),
    ("KST", 9),
    ("HKT", 8),
    ("SGT", 8),
    ("AWST", 8),
    ("AEST", 10),
    ("AEDT", 11),
    ("NZST", 12),
    ("NZDT", 13),
];

#[derive(Default)]
struct Parts {
    is_before_christ: bool,
    year: Option<i64>,
    is_year_short: bool,
    months: i64,
    days: i64,
    hour_of_day: Option<i64>,
    hour_of_half: i64,
    halves: i64,
    minute: i64,
    second: i64,
    milli: i64,
    minutes_east: i64,
}

impl DateFormat {
    /// A letter that counts weeks, where [`DateFormat::parse`] would need it to find the day.
    pub(crate) fn unreadable_letter(&self) -> Option<char> {
        let among = |letters: &str| {
            self.0.iter().find_map(|piece| match *piece {
                Piece::Field(letter, _) if letters.contains(letter) => Some(letter),
                _ => None,
            })
        };
        among("YwWF").or_else(|| among("Eu").filter(|_| among("dD").is_none()))
    }

    /// Milliseconds since 1970. Fields beyond their range carry over, and what follows is ignored.
    pub(crate) fn parse(&self, text: &str) -> Option<i64> {
        let (mut rest, mut parts) = (Rest(text), Parts::default());
        for (at, piece) in self.0.iter().enumerate() {
            match *piece {
                Piece::Literal(literal) => rest.0 = rest.0.strip_prefix(literal)?,
                Piece::Field(letter, count) => {
                    let abuts = matches!(self.0.get(at + 1), Some(Piece::Field(..)));
                    rest.0 = rest.0.trim_start_matches([' ', '\t']);
                    parts.read(&mut rest, letter, count, abuts)?;
                }
            }
        }
        parts.instant()
    }
}

impl Parts {
    fn read(&mut self, rest: &mut Rest<'_>, letter: char, count: usize, abuts: bool) -> Option<()> {
        let width = if abuts { count } else { usize::MAX };
        match letter {
            'G' => self.is_before_christ = rest.name(&["AD", "BC"])? == 1,
            'y' => {
                let before = rest.0;
                self.year = Some(rest.number(width)?);
                let has_two_digits = before.len() - rest.0.len() == 2 && !before.starts_with('-');
                self.is_year_short = count <= 2 && has_two_digits;
            }
            'M' | 'L' if count > 2 => self.months = rest.name(&MONTHS)?,
            'M' | 'L' => self.months = rest.number(width)? - 1,
            'd' => self.days = rest.number(width)? - 1,
            'D' => (self.months, self.days) = (0, rest.number(width)? - 1),
            'E' => drop(rest.name(&WEEKDAYS)?),
            'u' => drop(rest.number(width)?),
            'a' => self.halves = rest.name(&["AM", "PM"])?,
            'H' => self.hour_of_day = Some(rest.number(width)?),
            'k' => self.hour_of_day = rest.number(width).map(|it| Some(zero_for(24, it)))?,
            'K' => self.hour_of_half = rest.number(width)?,
            'h' => self.hour_of_half = zero_for(12, rest.number(width)?),
            'm' => self.minute = rest.number(width)?,
            's' => self.second = rest.number(width)?,
            'S' => self.milli = rest.number(width)?,
            'z' | 'Z' => self.minutes_east = rest.zone()?,
            'X' if rest.take("Z") => self.minutes_east = 0,
            'X' => self.minutes_east = rest.offset(2, [None, Some(""), Some(":")][count - 1])?,
            _ => return None,
        }
        Some(())
    }

    fn instant(&self) -> Option<i64> {
        let year = self.year.unwrap_or(1970);
        if !self.is_year_short {
            return self.in_year(if self.is_before_christ { 1 - year } else { year });
        }
        // Two digits mean a year in the century that began eighty years ago.
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64);
        let today = Day::new(now / DAY_MILLIS);
        let start = days(today.year - 80, today.month, today.of_month) * DAY_MILLIS;
        let year = (today.year - 80) / 100 * 100 + year;
        self.in_year(year).filter(|&it| it >= start).or_else(|| self.in_year(year + 100))
    }

    fn in_year(&self, year: i64) -> Option<i64> {
        let hour = self.hour_of_day.unwrap_or(self.hour_of_half + 12 * self.halves);
        let minutes = hour * 60 + self.minute - self.minutes_east;
        let time = (minutes * 60 + self.second) * 1000 + self.milli;
        days(year, self.months + 1, self.days + 1).checked_mul(DAY_MILLIS)?.checked_add(time)
    }
}

fn zero_for(last: i64, hour: i64) -> i64 {
    if hour == last { 0 } else { hour }
}

/// The text that is still to be read.
struct Rest<'a>(&'a str);

impl Rest<'_> {
    fn take(&mut self, word: &str) -> bool {
        let is_next = self.0.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word));
        if is_next {
            self.0 = &self.0[word.len()..];
        }
        is_next
    }

    /// The place of the name that comes next, whole or in three letters.
    fn name(&mut self, names: &[&str]) -> Option<i64> {
        let is_next =
            |name: &&str| self.take(name) || name.get(..3).is_some_and(|it| self.take(it));
        names.iter().position(is_next).map(|at| at as i64)
    }

    fn digits(&mut self, least: usize, most: usize) -> Option<i64> {
        let count = self.0.bytes().take(most).take_while(u8::is_ascii_digit).count();
        let digits;
        (digits, self.0) = self.0.split_at(count);
        digits.parse::<i32>().ok().filter(|_| count >= least).map(i64::from)
    }

    fn number(&mut self, width: usize) -> Option<i64> {
        if width != usize::MAX && self.0.len() < width {
            return None;
        }
        if self.take("-") { Some(-self.digits(1, width - 1)?) } else { self.digits(1, width) }
    }

    fn zone(&mut self) -> Option<i64> {
        if self.0.starts_with(['+', '-']) {
            self.offset(2, Some(""))
        } else if self.take("GMT") {
            if self.0.starts_with(['+', '-']) { self.offset(1, Some(":")) } else { Some(0) }
        } else {
            ZONES.iter().find(|(name, _)| self.take(name)).map(|(_, hours)| hours * 60)
        }
    }

    /// A sign and hours, and minutes if something divides them from those.
    fn offset(&mut self, hour_digits_min: usize, divider: Option<&str>) -> Option<i64> {
        let sign = 1 - 2 * self.name(&["+", "-"])?;
        let hours = self.digits(hour_digits_min, 2).filter(|&it| it < 24)?;
        let minutes = match divider {
            Some(divider) if self.take(divider) => self.digits(2, 2).filter(|&it| it < 60)?,
            Some(_) => return None,
            None => 0,
        };
        Some(sign * (hours * 60 + minutes))
    }
}
