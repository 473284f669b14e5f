//! Works out how much of a change each segment accounts for.
//!
//! Invariant: as they are written, the parts add up to the whole. The last part takes up the
//! rounding.

use bigdecimal::{BigDecimal, RoundingMode, Signed, Zero};

use super::Flaw;
use super::sheet::Sheet;
use super::sums::FigureWriter;
use crate::job::report::Breakdown;
use crate::render::{Notation, count, decimal, line};
use crate::sql::rows::Rows;

/// How many segments are named. Any others make one more part.
const NAMED_PARTS: usize = 5;
const MAX_PLACES: i64 = 4;
/// If the parts move this many times as far as the whole does, their shares say nothing.
const MOSTLY_CANCELS: u8 = 4;

/// One segment's figure in both periods, or that of several together.
struct Segment {
    label: String,
    before: BigDecimal,
    after: BigDecimal,
}

/// The change from one column to another, in a result that has a row for each segment. A NULL
/// counts as zero.
pub fn breakdown(
    query: usize,
    rows: &Rows,
    sheet: &Sheet,
    [before, after]: [usize; 2],
    notation: Notation,
) -> Result<Breakdown, Flaw> {
    let writer = FigureWriter { sheet, notation };
    let totals = writer.totals_of_change([before, after])?;
    let whole = Segment {
        label: "Total".to_owned(),
        before: totals[0].clone(),
        after: totals[1].clone(),
    };
    let label_columns = sheet.naming_columns();
    if before == after || label_columns.is_empty() {
        let flaw = "A breakdown needs two columns, and rows that have labels.";
        return Err(Flaw(flaw.to_owned()));
    }
    let mut parts = Vec::new();
    for row in &rows.rows {
        let figure = |at: usize| row[at].as_deref().and_then(decimal).unwrap_or_default();
        parts.push(Segment {
            label: line(&writer.labels(&[row]), 80),
            before: figure(before),
            after: figure(after),
        });
    }
    let movement: BigDecimal = parts.iter().map(|part| part.change().abs()).sum();
    let has_shares = movement < whole.change().abs() * BigDecimal::from(MOSTLY_CANCELS);

    let places = places_for(&parts);
    let whole = whole.rounded_to(places);
    let parts = largest_parts(parts, &whole, places);
    let shares = shares_of(&parts, &whole).filter(|_| has_shares);
    let name = |at: usize| line(&sheet.columns[at].name, 60);
    let labels = Vec::from_iter(label_columns.into_iter().map(name)).join(", ");
    let mut headings = vec![labels, name(before), name(after), "change".to_owned()];
    let written = parts.iter().chain([&whole]);
    let mut table = Vec::from_iter(written.map(|part| part.cells(&writer.notation)));
    if let Some(shares) = &shares {
        headings.push("share".to_owned());
        let all = BigDecimal::from(100).with_scale(1);
        for (cells, share) in table.iter_mut().zip(shares.iter().chain([&all])) {
            cells.push(format!("{}%", writer.notation.quantity(share)));
        }
    }
    Ok(Breakdown {
        query,
        summary: summary(&parts, &whole, shares.as_deref(), &writer.notation),
        headings,
        rows: table,
    })
}

/// As many decimal places as the figures have, ignoring floating-point noise, up to [`MAX_PLACES`].
/// The cap is there for quotients, whose digits have no end.
fn places_for(parts: &[Segment]) -> i64 {
    let figures = parts.iter().flat_map(|part| [&part.before, &part.after]);
    let without_noise = |figure: &BigDecimal| figure.with_prec(12).normalized();
    let places = figures.map(|figure| without_noise(figure).fractional_digit_count());
    match places.max().unwrap_or_default() {
        ..=0 => 0,
        // Money keeps its second place.
        some => some.clamp(2, MAX_PLACES),
    }
}

/// The segments that have moved most, and then one part for all that is left of the whole.
fn largest_parts(mut parts: Vec<Segment>, whole: &Segment, places: i64) -> Vec<Segment> {
    parts.sort_by_key(|part| std::cmp::Reverse(part.change().abs()));
    let rest = parts.split_off(NAMED_PARTS.min(parts.len() - 1));
    let mut named = Vec::from_iter(parts.into_iter().map(|part| part.rounded_to(places)));
    let label = match &rest[..] {
        [only] => only.label.clone(),
        several => format!("The group of {}", count(several.len() as u64, "other")),
    };
    named.push(Segment {
        label,
        before: &whole.before - named.iter().map(|part| &part.before).sum::<BigDecimal>(),
        after: &whole.after - named.iter().map(|part| &part.after).sum::<BigDecimal>(),
    });
    named
}

/// Each part's share of the change, in percent to one decimal place. Returns `None` if the whole
/// has not changed.
fn shares_of(parts: &[Segment], whole: &Segment) -> Option<Vec<BigDecimal>> {
    let change = Some(whole.change()).filter(|change| !change.is_zero())?;
    let share = |part: &Segment| {
        let exact = part.change() * BigDecimal::from(100) / &change;
        exact.with_scale_round(1, RoundingMode::HalfUp)
    };
    let mut shares = Vec::from_iter(parts[..parts.len() - 1].iter().map(share));
    shares.push(BigDecimal::from(100) - shares.iter().sum::<BigDecimal>());
    Some(shares)
}

fn summary(
    parts: &[Segment],
    whole: &Segment,
    shares: Option<&[BigDecimal]>,
    notation: &Notation,
) -> String {
    let change = signed(&whole.change(), notation);
    let Some(shares) = shares else {
        return format!(
            "The change is {change}. Its parts mostly cancel out, so they have no shares."
        );
    };
    let largest = parts
        .iter()
        .zip(shares)
        .rev()
        .max_by_key(|(_, share)| *share);
    let (part, share) = largest.expect("a result with labels that differ has rows");
    let share = notation.quantity(share);
    format!(
        "{} accounts for {share}% of the change of {change}.",
        part.label
    )
}

fn signed(number: &BigDecimal, notation: &Notation) -> String {
    let sign = if number.is_positive() { "+" } else { "" };
    format!("{sign}{}", notation.quantity(number))
}

impl Segment {
    fn change(&self) -> BigDecimal {
        &self.after - &self.before
    }

    fn rounded_to(self, places: i64) -> Self {
        Self {
            label: self.label,
            before: self.before.with_scale_round(places, RoundingMode::HalfUp),
            after: self.after.with_scale_round(places, RoundingMode::HalfUp),
        }
    }

    fn cells(&self, notation: &Notation) -> Vec<String> {
        vec![
            self.label.clone(),
            notation.quantity(&self.before),
            notation.quantity(&self.after),
            signed(&self.change(), notation),
        ]
    }
}
