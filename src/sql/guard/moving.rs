//! SQL with moving dates, as a schedule keeps it.
//!
//! The guard judges only plain SQL. So each date is replaced by a number that stands nowhere else
//! in the text, and that number is then looked for in what the guard makes of it.

use regex::{Captures, Regex, regex};

use super::template::{Literal, LiteralKind};
use super::{Guard, Refusal, refuse, straighten};
use crate::sql::moving::{self, Bounds, DateUnit, MovingValue, Now, Period};

/// The most moving dates that one query may have.
const MAX_DATES: usize = 200;

/// One statement that the guard passes once its dates are filled in.
#[derive(Clone, Debug)]
pub struct MovingSql {
    /// Laid out as the guard does it, with the dates as their author wrote them.
    pub text: String,
    /// The positions of the literals that hold a moving date.
    pub moving_literals: Vec<usize>,
    pub periods: Vec<Period>,
    /// The other literals that look like dates.
    pub fixed_dates: Vec<String>,
}

/// The numbers that stand in for one text's dates.
struct Markers {
    prefix: String,
    pattern: Regex,
    /// The dates as they were written.
    dates: Vec<String>,
}

impl Guard {
    /// # Errors
    /// Refuses what [`Self::check`] does, a write, a date that cannot be read or that is not all
    /// within one value, and a period that cannot be what was meant.
    pub fn check_moving(&self, sql: &str, now: &Now) -> Result<MovingSql, Refusal> {
        let sql = straighten(sql, self.dialect);
        let filled = self.check(&moving::fill(&sql, now).map_err(Refusal)?)?;
        let Some(template) = self.template(&filled) else {
            refuse!("A write needs its own click each time.");
        };
        let mut markers = Markers::unused_in(&sql);
        let marked = self.check(&markers.mark(&sql)?).ok();
        let marked_template = marked.as_ref().and_then(|marked| self.template(marked));
        let literals = marked_template.iter().flat_map(|own| &own.literals);
        let (moving_literals, texts): (Vec<usize>, Vec<&str>) = (0..)
            .zip(literals.map(|literal| literal.text.as_str()))
            .filter(|(_, text)| markers.pattern.is_match(text))
            .unzip();
        let only_values_differ = marked_template
            .as_ref()
            .is_some_and(|own| own.differs_only_at(&template, &moving_literals));
        let Some(marked) = marked.as_ref().filter(|_| only_values_differ) else {
            refuse!(
                "A moving date must stand within one value. Put it in single quotes, as in \
                 '{{{{now/d}}}}', or give it a format that makes a number, as in \
                 {{{{now/d:%Y%m%d}}}}."
            );
        };

        let mut unplaced = Vec::from_iter(texts.into_iter().map(without_quotes));
        let mut periods = self.periods(marked, |literal| {
            unplaced.retain(|other| *other != literal);
            let has_a_date = markers.pattern.is_match(literal);
            has_a_date.then(|| MovingValue::new(&markers.restore(literal)))
        });
        let other = |literal| Period::of_other(MovingValue::new(&markers.restore(literal)));
        periods.extend(unplaced.into_iter().map(other));
        periods.iter().try_for_each(|own| judge_period(own, now))?;
        let literals = template.literals.iter().enumerate();
        let fixed =
            literals.filter(|(at, own)| !moving_literals.contains(at) && may_be_a_date(own));
        Ok(MovingSql {
            text: markers.restore(marked.text()),
            fixed_dates: fixed.map(|(_, literal)| literal.text.clone()).collect(),
            moving_literals,
            periods,
        })
    }
}

/// `{{now}}` alone is today's date, which is easily taken for the time of the run.
fn judge_period(period: &Period, now: &Now) -> Result<(), Refusal> {
    if let Some(date) = period.date_taken_whole().filter(|_| period.has_times) {
        refuse!(
            "{} is compared with times of day, so it stands for midnight, and not for its whole \
             day. Start the period with >= and end it with <, as in >= '{{{{now-1d/d}}}}' and \
             < '{{{{now/d}}}}'.",
            date.text
        );
    }
    let Bounds::Between(from, until) = &period.bounds else {
        return Ok(());
    };
    let starts_at_a_time = from
        .value
        .date
        .iter()
        .any(|own| own.precision() < Some(DateUnit::Day));
    if starts_at_a_time && regex!(r"(?i)^\{\{\s*now\s*\}\}$").is_match(&until.value.text) {
        refuse!(
            "{{{{now}}}} is today's date, with no time of day. To end a period at the time of the \
             run, write {{{{now/m}}}}."
        );
    }
    // A period such as "this month before today" is empty on some days only.
    let on_later_days = (0..8).map(|days| Now {
        at: now.at.saturating_add(jiff::Span::new().days(days)),
        ..*now
    });
    let mut stretches = on_later_days.map(|later| period.stretch(&later));
    if stretches.all(|stretch| stretch.is_some_and(|own| own.is_empty())) {
        refuse!(
            "The period from {} to {} ends before it starts.",
            from.value.text,
            until.value.text
        );
    }
    Ok(())
}

/// A year, a date or a month as a number, or seconds since 1970, as well as any date in quotes.
fn may_be_a_date(literal: &Literal) -> bool {
    let number = regex!(
        r"(?x) ^ (?: (?:19|20)[0-9]{2} (?: [01][0-9] (?: [0-3][0-9] (?: [0-9]{2} ){0,3} )? )?
          | 1[0-9]{9} (?: [0-9]{3} ){0,3} ) $"
    );
    let text = without_quotes(&literal.text);
    let has_a_year = regex!(r"\b(?:19|20)[0-9]{2}\b").is_match(text) && text.len() <= 35;
    literal.kind == LiteralKind::Date
        || number.is_match(text)
        || (literal.kind == LiteralKind::Text && has_a_year)
}

fn without_quotes(literal: &str) -> &str {
    literal
        .split_once('\'')
        .map_or(literal, |(_, rest)| rest.strip_suffix('\'').unwrap_or(rest))
}

impl Markers {
    fn unused_in(sql: &str) -> Self {
        let mut prefixes = (70_000_001_u64..).map(|number| number.to_string());
        let prefix = prefixes.find(|prefix| !sql.contains(prefix));
        let prefix = prefix.expect("no text holds every number");
        Self {
            pattern: Regex::new(&format!("{prefix}([0-9]{{3}})")).expect("it is only digits"),
            prefix,
            dates: Vec::new(),
        }
    }

    fn mark(&mut self, sql: &str) -> Result<String, Refusal> {
        let marked = moving::replace_dates(sql, |written, _| {
            if self.dates.len() == MAX_DATES {
                return Err(format!(
                    "A query can have at most {MAX_DATES} moving dates."
                ));
            }
            self.dates.push(written.to_owned());
            Ok(format!("{}{:03}", self.prefix, self.dates.len() - 1))
        });
        marked.map_err(Refusal)
    }

    fn restore(&self, marked: &str) -> String {
        let as_written = |found: &Captures<'_>| {
            let date = found[1]
                .parse()
                .ok()
                .and_then(|at: usize| self.dates.get(at));
            date.map_or(&found[0], String::as_str).to_owned()
        };
        self.pattern.replace_all(marked, as_written).into_owned()
    }
}
