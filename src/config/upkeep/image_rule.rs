//! Which base images an archive keeps.

use jiff::civil::Date;

use crate::model::{Error, Result};

/// Keeps a table's first image of each period.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ImageRule {
    period: Period,
    /// Without it, for as long as the archive keeps anything.
    pub(crate) days: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
enum Period {
    Day,
    Week,
    Month,
    Year,
}

impl ImageRule {
    pub(super) const DEFAULT: [Self; 2] =
        [Self { period: Period::Day, days: Some(31) }, Self { period: Period::Month, days: None }];

    pub(super) fn parse(text: &str) -> Result<Self> {
        let bad = || {
            Error::usage(
                format!("{text:?} is no rule for base images"),
                "write daily, weekly, monthly or yearly, and after a colon the days for which it \
                 holds, as in ['daily:31', 'monthly']",
            )
        };
        let (period, days) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b)));
        let period = match &*period.trim().to_ascii_lowercase() {
            "daily" => Period::Day,
            "weekly" => Period::Week,
            "monthly" => Period::Month,
            "yearly" => Period::Year,
            _ => return Err(bad()),
        };
        let days = days.map(|days| days.trim().parse().ok().filter(|n| *n > 0).ok_or_else(bad));
        Ok(Self { period, days: days.transpose()? })
    }

    /// The same for all dates of one period, and for no other.
    pub(crate) fn period_of(self, date: Date) -> (i16, i16) {
        match self.period {
            Period::Day => (date.year(), date.day_of_year()),
            Period::Week => (date.iso_week_date().year(), date.iso_week_date().week().into()),
            Period::Month => (date.year(), date.month().into()),
            Period::Year => (date.year(), 0),
        }
    }
}
