//! Numbers and dates as one language and region writes them. ICU knows the forms.

use bigdecimal::{BigDecimal, RoundingMode};
use icu_calendar::{Date, Gregorian};
use icu_datetime::FixedCalendarDateTimeFormatter;
use icu_datetime::fieldsets::{YM, YMD};
use icu_decimal::DecimalFormatter;
use icu_decimal::input::Decimal;
use icu_decimal::options::GroupingStrategy;
use icu_locale_core::{LanguageIdentifier, langid};
use regex::regex;

use crate::sql::moment::{Moment, TimeUnit};

/// One locale's way of writing.
#[derive(Clone)]
pub struct Notation(LanguageIdentifier);

impl Notation {
    /// Takes a tag such as `de-CH`. Anything else gives English.
    pub fn new(locale: &str) -> Self {
        Self(locale.parse().unwrap_or(langid!("en")))
    }

    /// The language's code, such as `de`.
    pub fn language(&self) -> &str {
        self.0.language.as_str()
    }

    /// Every digit of a quantity, in groups.
    pub fn quantity(&self, number: &BigDecimal) -> String {
        self.number(number, GroupingStrategy::Auto)
    }

    /// Every digit of a number that may be an id or a year, and so is not grouped.
    pub fn ungrouped(&self, number: &BigDecimal) -> String {
        self.number(number, GroupingStrategy::Never)
    }

    fn number(&self, number: &BigDecimal, grouping: GroupingStrategy) -> String {
        let digits = number.to_plain_string();
        let formatter = DecimalFormatter::try_new((&self.0).into(), grouping.into());
        match (formatter, digits.parse::<Decimal>()) {
            (Ok(formatter), Ok(decimal)) => formatter.format_to_string(&decimal),
            _ => digits,
        }
    }

    /// In a short form, as in a table. Outside English a month keeps its whole name, as its
    /// short form is often only a number.
    pub fn moment(&self, moment: Moment) -> String {
        let month_form = if self.language() == "en" {
            YM::medium()
        } else {
            YM::long()
        };
        self.date(moment, month_form, YMD::medium())
    }

    /// With the month's whole name, as in a sentence.
    pub fn moment_in_full(&self, moment: Moment) -> String {
        self.date(moment, YM::long(), YMD::long())
    }

    /// A day, as in a sentence.
    pub fn day_in_full(&self, day: jiff::civil::Date) -> String {
        self.moment_in_full(Moment {
            start: day.into(),
            unit: TimeUnit::Day,
        })
    }

    fn date(&self, moment: Moment, month_form: YM, day_form: YMD) -> String {
        let Moment { start, unit } = moment;
        let locale = (&self.0).into();
        let month = start.month().unsigned_abs();
        let date = Date::try_new_gregorian(start.year().into(), month, start.day().unsigned_abs());
        let written = date.ok().and_then(|date| match unit {
            TimeUnit::Year => Some(start.year().to_string()),
            TimeUnit::Quarter => Some(format!("{} Q{}", start.year(), month.div_ceil(3))),
            TimeUnit::Week => Some(start.strftime("%G-W%V").to_string()),
            TimeUnit::Month => {
                let formatter =
                    FixedCalendarDateTimeFormatter::<Gregorian, _>::try_new(locale, month_form);
                Some(formatter.ok()?.format(&date).to_string())
            }
            TimeUnit::Day | TimeUnit::Instant => {
                let formatter =
                    FixedCalendarDateTimeFormatter::<Gregorian, _>::try_new(locale, day_form);
                Some(formatter.ok()?.format(&date).to_string())
            }
        });
        let written = written.unwrap_or_else(|| start.date().to_string());
        if unit != TimeUnit::Instant {
            return written;
        }
        let time = start.time().to_string();
        format!("{written} {}", time.strip_suffix(":00").unwrap_or(&time))
    }
}

/// A cell's exact value, unless it is no number, or too long a one to write out.
pub fn decimal(text: &str) -> Option<BigDecimal> {
    let form = regex!(r"^-?[0-9]{0,40}(?:\.[0-9]{1,40})?(?:[eE][+-]?0?[012]?[0-9])?$");
    form.is_match(text).then(|| text.parse().ok())?
}

/// To two places, or below one to three significant digits.
pub fn rounded(number: &BigDecimal) -> BigDecimal {
    let needed = number.normalized().fractional_digit_count();
    if needed <= 0 {
        return number.with_scale(0);
    }
    let places = if number.abs() < 1 {
        needed.min(2 - number.order_of_magnitude())
    } else {
        2
    };
    // Money keeps its second place.
    let written = number.fractional_digit_count();
    number.with_scale_round(places.max(2).min(written), RoundingMode::HalfUp)
}
