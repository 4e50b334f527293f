//! Java's calendar in UTC: Julian until October 1582, and Gregorian since.

pub(crate) const DAY_MILLIS: i64 = 86_400_000;

/// 15 October 1582, in days since 1970.
const FIRST_GREGORIAN_DAY: i64 = -141_427;

/// Days since 1970. The year before 1 is 0, and months and days beyond their range carry over.
pub(super) fn days(year: i64, month: i64, day: i64) -> i64 {
    // Years that begin in March have their leap day last.
    let months = year * 12 + month - 3;
    let (year, month) = (months.div_euclid(12), months.rem_euclid(12));
    let julian = year * 365 + year.div_euclid(4) + (153 * month + 2) / 5 + day - 719_471;
    let gregorian = julian + 2 - year.div_euclid(100) + year.div_euclid(400);
    if gregorian >= FIRST_GREGORIAN_DAY { gregorian } else { julian }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Day {
    pub(super) since_1970: i64,
    pub(super) year: i64,
    pub(super) month: i64,
    pub(super) of_month: i64,
}

impl Day {
    pub(super) fn new(since_1970: i64) -> Self {
        let (centuries, rest) = if since_1970 >= FIRST_GREGORIAN_DAY {
            let since_0 = since_1970 + 719_468;
            let centuries = (4 * since_0 + 3) / 146_097;
            (centuries, since_0 - 146_097 * centuries / 4)
        } else {
            (0, since_1970 + 719_470)
        };
        let years = (4 * rest + 3).div_euclid(1461);
        let since_march = rest - (1461 * years).div_euclid(4);
        let months = (5 * since_march + 2) / 153;
        Self {
            since_1970,
            year: 100 * centuries + years + months / 10,
            month: (months + 2) % 12 + 1,
            of_month: since_march - (153 * months + 2) / 5 + 1,
        }
    }

    /// Sunday is 0.
    pub(super) fn of_week(self) -> i64 {
        (self.since_1970 + 4).rem_euclid(7)
    }

    pub(super) fn of_year(self) -> i64 {
        self.since_1970 - days(self.year, 1, 1) + 1
    }

    /// In the United States, a week belongs to the year of its Saturday.
    pub(super) fn saturday(self) -> Self {
        Self::new(self.since_1970 + 6 - self.of_week())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_and_dates_convert_both_ways() {
        assert_eq!(days(1970, 1, 1), 0);
        assert_eq!(days(1582, 10, 4) + 1, days(1582, 10, 15));
        for since_1970 in -800_000..100_000 {
            let day = Day::new(since_1970);
            assert_eq!(days(day.year, day.month, day.of_month), since_1970, "{day:?}");
        }
    }
}
