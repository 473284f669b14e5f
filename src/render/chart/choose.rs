//! Chooses a chart from a query's own structure, where no model has chosen one.

use regex::regex;

use super::{MAX_SERIES, Unfit};
use crate::job::presentation::{ChartChoice, ChartKind};
use crate::render::readable::distinct;
use crate::render::role::{ColumnReading, ColumnRole};
use crate::sql::catalog::in_words;
use crate::sql::moment::TimeUnit;
use crate::sql::result_shape::Derivation;
use crate::sql::rows::{Kind, Rows};

use super::labels::{MarkLabels, is_year_and_month};

/// What is grouped by labels the marks, and quantities give their sizes. A bare number counts as
/// a quantity only if a chart `is_asked` for and there is no surer one.
pub fn by_structure(
    rows: &Rows,
    readings: &[ColumnReading],
    is_asked: bool,
) -> Result<ChartChoice, Unfit> {
    let places = |is_it: fn(&ColumnReading) -> bool| {
        Vec::from_iter((0..readings.len()).filter(|&at| is_it(&readings[at])))
    };
    let mut measures = places(|own| own.role == ColumnRole::Quantity);
    let mut labels =
        places(|own| !own.is_measurable() && own.output.derivation != Derivation::Rank);
    let mut bare = places(|own| own.role == ColumnRole::BareNumber);
    measures.extend(bare.extract_if(.., |at| is_named_as_an_amount(&rows.columns[*at].name)));
    measures.sort_unstable();
    if is_asked && labels.is_empty() && rows.rows.len() > 1 && bare.len() + measures.len() > 1 {
        labels.push(0);
        measures.retain(|&at| at != 0);
        bare.retain(|&at| at != 0);
    }
    if is_asked && measures.is_empty() {
        measures = bare;
    }
    if measures.is_empty() || (labels.is_empty() && rows.rows.len() > 1) {
        return Err(Unfit::Shape);
    }
    // A number that only names a row labels a chart if it is asked for, or is grouped by.
    let is_an_id = |&at: &usize| {
        let is_a_number = rows.columns[at].kind == Kind::Number;
        let reading = &readings[at];
        is_a_number
            && reading.role == ColumnRole::Label
            && reading.time_order.is_none()
            && reading.output.derivation != Derivation::Group
    };
    if !is_asked
        && labels.iter().all(is_an_id)
        && !matches!(labels[..], [year, month] if is_year_and_month(rows, readings, year, month))
    {
        return Err(Unfit::Unwanted);
    }
    let (x, series) = split_labels(labels, rows, readings)?;
    let is_over_time = MarkLabels::are_times(rows, readings, &x);
    let kind = match series {
        Some(series) if distinct(rows, series).len() > MAX_SERIES => ChartKind::Heatmap,
        _ if is_over_time && distinct(rows, x[x.len() - 1]).len() > 2 => ChartKind::Line,
        _ => ChartKind::Bar,
    };
    Ok(ChartChoice {
        kind,
        x,
        y: measures,
        series,
        unit: String::new(),
        title: String::new(),
    })
}

/// This only decides whether a chart is worth drawing. Nothing on the chart depends on it.
fn is_named_as_an_amount(name: &str) -> bool {
    let amounts = regex!(
        r"(?x) \b (?: amount | total | sum | count | qty | quantity | price | cost | revenue | sales
            | profit | income | spend | spent | salary | balance | budget | fee | population | stock
            | size | bytes | (?:milli)?seconds | minutes | duration | length | weight | area | volume
            | rate | score | value | num | n ) \b | ^number\ of"
    );
    amounts.is_match(&in_words(name))
}

/// Tells the columns that run along the axis from the one that makes the series.
fn split_labels(
    mut labels: Vec<usize>,
    rows: &Rows,
    readings: &[ColumnReading],
) -> Result<(Vec<usize>, Option<usize>), Unfit> {
    let is_a_time = |at: usize| readings[at].time_order.is_some();
    let varies = |&at: &usize| distinct(rows, at).len() > 1;
    let pair = labels
        .windows(2)
        .position(|pair| is_year_and_month(rows, readings, pair[0], pair[1]));
    let time = labels.iter().position(|&at| is_a_time(at) && varies(&at));
    let is_unique = |&at: &usize| distinct(rows, at).len() == rows.rows.len();
    let x: Vec<usize> = match (pair, time) {
        (Some(at), _) => labels.drain(at..at + 2).collect(),
        (None, Some(0)) if is_unique(&labels[0]) => return Ok((vec![labels[0]], None)),
        // A first and a last name, say, or a name and its country: one label in several columns.
        (None, _) if labels.len() < 2 || labels.iter().any(is_unique) => {
            let is_an_instant = |at: &usize| readings[*at].time_order == Some(TimeUnit::Instant);
            if labels.len() > 3 || (labels.len() > 1 && labels.iter().any(is_an_instant)) {
                return Err(Unfit::Shape);
            }
            return Ok((labels, None));
        }
        (None, time) => vec![labels.remove(time.unwrap_or(0))],
    };
    labels.retain(varies);
    match labels[..] {
        [] => Ok((x, None)),
        [series] => Ok((x, Some(series))),
        _ => Err(Unfit::Shape),
    }
}

/// The choice as another kind of chart. Only a scatter needs other columns.
pub fn as_kind(
    mut choice: ChartChoice,
    kind: ChartKind,
    readings: &[ColumnReading],
) -> ChartChoice {
    if kind == ChartKind::Scatter && choice.kind != kind {
        let mut measures = (0..readings.len()).filter(|&at| readings[at].is_measurable());
        choice.x = Vec::from_iter(measures.next());
        choice.y = Vec::from_iter(measures.next());
        choice.series = None;
        choice.title.clear();
        choice.unit.clear();
    }
    choice.kind = kind;
    choice
}
