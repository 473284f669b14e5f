//! Checks a choice of chart against the rows and the query, and gathers what is to be drawn.

use std::collections::HashSet;

use regex::regex;

use super::labels::MarkLabels;
use super::{MAX_SERIES, Unfit};
use crate::job::presentation::{ChartChoice, ChartKind};
use crate::render::role::{ColumnReading, ColumnRole};
use crate::render::{Notation, line};
use crate::sql::result_shape::{Derivation, OutputColumn, ResultShape, Unit};
use crate::sql::rows::Rows;

const MAX_BARS: usize = 40;
/// The most points of a line or a scatter.
pub const MAX_POINTS: usize = 2000;
const MAX_PANELS: usize = 3;
/// The most rows, and the most columns, of a heat map.
const MAX_HEAT_SIDE: usize = 40;
/// Measures that differ in size by more than this are taken to differ in unit.
const MAX_SIZE_RATIO: f64 = 10.0;

/// What to draw, with nothing yet about how.
pub struct Chart {
    pub kind: ChartKind,
    pub title: String,
    pub labels: MarkLabels,
    /// Series share a panel, and so an axis, unless their units differ. A scatter
    /// has one panel, with its two measures.
    pub panels: Vec<Panel>,
}

/// One value axis, and what is drawn against it.
pub struct Panel {
    /// What its values are, with their unit.
    pub caption: String,
    pub is_in_percent: bool,
    pub series: Vec<Series>,
}

/// One line, one set of bars, or one row of a heat map.
pub struct Series {
    pub name: String,
    /// One for each label. `None` leaves a gap.
    pub values: Vec<Option<f64>>,
}

/// A result, and how it is understood and written.
pub struct Planner<'a> {
    pub rows: &'a Rows,
    pub readings: &'a [ColumnReading],
    pub notation: &'a Notation,
    /// Whether no row can have been left out for its figures, its rank or a limit.
    pub has_all_rows: bool,
}

/// The rows without those that total others. Fails where those cannot be told apart.
pub fn without_totals(rows: &Rows, result_shape: &ResultShape) -> Result<Rows, Unfit> {
    let mut rows = rows.clone();
    if result_shape.has_subtotals {
        let derivations = || result_shape.columns.iter().map(|column| column.derivation);
        // A key that is passed through a function no longer shows which rows are totals.
        if result_shape.columns.is_empty() || derivations().any(|own| own == Derivation::Plain) {
            return Err(Unfit::Totals);
        }
        let is_a_total = |row: &[Option<String>]| {
            row.iter()
                .zip(derivations())
                .any(|(value, own)| own == Derivation::Group && value.is_none())
        };
        // A stored NULL makes a group whose keys are those of a total.
        let keys_of = |row: &Vec<Option<String>>| {
            let keys = row
                .iter()
                .zip(derivations())
                .filter(|(_, own)| *own == Derivation::Group);
            Vec::from_iter(keys.map(|(value, _)| value.clone()))
        };
        if HashSet::<_>::from_iter(rows.rows.iter().map(keys_of)).len() < rows.rows.len() {
            return Err(Unfit::Totals);
        }
        rows.rows.retain(|row| !is_a_total(row));
    }
    let is_called_total = |value: &String| {
        regex!(r"(?i)^(?:(?:grand |sub)?totale?|all|overall|sum|summe|gesamt|合计|总计)\W*$")
            .is_match(value)
    };
    let has_one = |at: usize| {
        let numbers = Vec::from_iter(
            rows.column(at)
                .flatten()
                .filter_map(|own| own.parse::<f64>().ok()),
        );
        let half = numbers.iter().sum::<f64>() / 2.0;
        numbers.len() > 2
            && numbers
                .iter()
                .any(|own| (own - half).abs() < half.abs() * 1e-6)
    };
    let mut values = rows.rows.iter().flatten().flatten();
    if result_shape.may_hold_totals
        && ((0..rows.columns.len()).any(has_one) || values.any(is_called_total))
    {
        return Err(Unfit::Totals);
    }
    Ok(rows)
}

impl Planner<'_> {
    /// Fails unless the rows bear the choice out.
    pub fn plan(&self, choice: &ChartChoice) -> Result<Chart, Unfit> {
        self.check_columns(choice)?;
        let mut chart = match choice.kind {
            ChartKind::Scatter => self.scatter(choice)?,
            _ if choice.x.is_empty() => self.columns_as_bars(choice)?,
            _ => self.by_labels(choice)?,
        };
        chart.title = line(&choice.title, 100);
        if chart.title.is_empty() {
            let names = |columns: &[usize]| {
                Vec::from_iter(columns.iter().map(|&at| self.name(at))).join(", ")
            };
            let labels = [&choice.x[..], choice.series.as_slice()].concat();
            let title = format!("{} · {}", names(&choice.y), names(&labels));
            let mut letters = title.trim_matches([' ', '·', ',']).chars();
            let initial = letters.next().into_iter().flat_map(char::to_uppercase);
            chart.title = initial.chain(letters).collect();
        }
        check_size(&chart)?;
        Ok(chart)
    }

    fn check_columns(&self, choice: &ChartChoice) -> Result<(), Unfit> {
        let mut all = [&choice.x[..], &choice.y, choice.series.as_slice()].concat();
        let count = all.len();
        all.sort_unstable();
        all.dedup();
        let exist = all.last().is_some_and(|&last| last < self.readings.len());
        if self.rows.rows.is_empty() || choice.y.is_empty() || all.len() < count || !exist {
            return Err(Unfit::Shape);
        }
        if !choice.y.iter().all(|&at| self.readings[at].is_measurable()) {
            return Err(Unfit::NoQuantity);
        }
        Ok(())
    }

    fn by_labels(&self, choice: &ChartChoice) -> Result<Chart, Unfit> {
        let mut labels = self.labels(&choice.x)?;
        match choice.kind {
            ChartKind::Line if labels.places.is_none() => return Err(Unfit::Unordered),
            ChartKind::Line | ChartKind::Heatmap => labels = labels.in_order()?,
            ChartKind::Bar if labels.are_times && choice.series.is_none() => {
                labels = labels.into_ranking()
            }
            // Bars for numbers such as ids stay in the order that the query gave them.
            _ if !labels.are_times
                && !labels
                    .places
                    .as_ref()
                    .is_some_and(|own| own.is_sorted() && own.len() > 12) =>
            {
                labels.places = None;
            }
            _ => {}
        }
        let groups = self.labels(choice.series.as_slice())?.in_order()?;
        let mut panels: Vec<Panel> = Vec::new();
        for &measure in &choice.y {
            let mut panel = self.panel(measure, choice, &labels, &groups)?;
            match panels.first_mut() {
                Some(first) if choice.series.is_none() && self.share_a_unit(choice) => {
                    first.caption = unit_caption(&choice.unit);
                    first.series.append(&mut panel.series);
                }
                _ => panels.push(panel),
            }
        }
        match choice.kind {
            // A lone bar fills its axis, so the lengths of two such bars would mean nothing.
            ChartKind::Bar if panels.len() > 1 && self.rows.rows.len() == 1 => {
                return Err(Unfit::Shape);
            }
            ChartKind::Stacked => self.check_stack(choice, &panels)?,
            ChartKind::Heatmap if choice.series.is_none() || panels.len() > 1 => {
                return Err(Unfit::NoGrid);
            }
            _ => {}
        }
        Ok(Chart {
            kind: choice.kind,
            title: String::new(),
            labels,
            panels,
        })
    }

    fn panel(
        &self,
        measure: usize,
        choice: &ChartChoice,
        labels: &MarkLabels,
        groups: &MarkLabels,
    ) -> Result<Panel, Unfit> {
        if labels.texts.len() * groups.texts.len() > MAX_POINTS * MAX_SERIES {
            return Err(Unfit::Crowded);
        }
        let mut series = Vec::new();
        for group in &groups.texts {
            let name = match choice.series {
                Some(at)
                    if groups.places.is_some()
                        && !groups.are_times
                        && choice.kind != ChartKind::Heatmap =>
                {
                    format!("{} {group}", self.name(at))
                }
                Some(_) => group.clone(),
                None => self.name(measure),
            };
            let values = vec![None; labels.texts.len()];
            series.push(Series { name, values });
        }
        let mut numbers = self.numbers(measure)?;
        let output = &self.readings[measure].output;
        // A unit is the model's word for all the measures, and so holds only if they share one.
        let unit = if self.share_a_unit(choice) {
            choice.unit.as_str()
        } else {
            ""
        };
        let is_rescaled = unit == "%" && output.unit == Unit::Fraction;
        // The query gives a ratio's scale, but only the model says that it is a percentage.
        let is_in_percent = unit == "%" && output.unit.is_in_percent();
        for number in numbers.iter_mut().flatten().filter(|_| is_rescaled) {
            *number *= 100.0;
        }
        let mut filled = HashSet::new();
        for (row, number) in numbers.into_iter().enumerate() {
            let (label, group) = (labels.of_row[row], groups.of_row[row]);
            if !filled.insert((label, group)) {
                return Err(Unfit::Repeats);
            }
            series[group].values[label] = number;
        }
        let name = if choice.y.len() > 1 {
            self.name(measure)
        } else {
            String::new()
        };
        let unit = unit_caption(unit);
        Ok(Panel {
            caption: format!("{name} {unit}").trim().to_owned(),
            is_in_percent: is_rescaled || is_in_percent,
            series,
        })
    }

    /// Whether the measures belong on one axis. Where their units are not known, their sizes decide.
    fn share_a_unit(&self, choice: &ChartChoice) -> bool {
        let outputs = Vec::from_iter(choice.y.iter().map(|&at| &self.readings[at].output));
        let mut pairs = outputs
            .iter()
            .flat_map(|one| outputs.iter().map(move |other| (one, other)));
        if pairs.any(|(one, other)| differ_in_unit(one, other)) {
            return false;
        }
        let unit = &outputs[0].unit;
        let are_alike =
            |own: &&OutputColumn| own.unit == *unit && own.derivation == outputs[0].derivation;
        if *unit != Unit::Unknown && outputs.iter().all(are_alike) {
            return true;
        }
        let size_of = |&at: &usize| {
            let numbers = self.numbers(at).unwrap_or_default();
            numbers
                .into_iter()
                .flatten()
                .map(f64::abs)
                .fold(0.0, f64::max)
        };
        let sizes = Vec::from_iter(choice.y.iter().map(size_of));
        let largest = sizes.iter().copied().fold(0.0, f64::max);
        // The parts of a whole may well differ in size, but no fraction is part of a large sum.
        let are_parts = choice.kind == ChartKind::Stacked || self.rows.rows.len() == 1;
        sizes
            .iter()
            .all(|size| size * MAX_SIZE_RATIO >= largest || (are_parts && *size >= 1.0))
    }

    fn check_stack(&self, choice: &ChartChoice, panels: &[Panel]) -> Result<(), Unfit> {
        let [panel] = panels else {
            return Err(Unfit::NoParts);
        };
        let are_shares = panel.is_in_percent
            && (0..panel.series[0].values.len()).all(|at| (99.0..101.0).contains(&panel.stack(at)));
        // A sum over all rows beside one over some of them is the whole, and no part.
        let is_conditional = |at: usize| self.readings[at].output.is_conditional;
        let adds_up = |&at: &usize| {
            (self.readings[at].adds_up() || are_shares)
                && is_conditional(at) == is_conditional(choice.y[0])
        };
        let is_whole = choice.series.is_none() || self.has_all_rows;
        if panel.series.len() < 2
            || !is_whole
            || !choice.y.iter().all(adds_up)
            || panel.values().any(|value| value < 0.0)
        {
            return Err(Unfit::NoParts);
        }
        Ok(())
    }

    fn scatter(&self, choice: &ChartChoice) -> Result<Chart, Unfit> {
        let ([x], [y]) = (&choice.x[..], &choice.y[..]) else {
            return Err(Unfit::NoPairs);
        };
        let reading = &self.readings[*x];
        if !reading.is_measurable() && reading.output.derivation != Derivation::Group {
            return Err(Unfit::NoPairs);
        }
        let series = |at: usize| {
            Ok(Series {
                name: self.name(at),
                values: self.numbers(at)?,
            })
        };
        Ok(Chart {
            kind: ChartKind::Scatter,
            title: String::new(),
            labels: self.labels(&[])?,
            panels: vec![Panel {
                caption: String::new(),
                is_in_percent: false,
                series: vec![series(*x)?, series(*y)?],
            }],
        })
    }

    /// For one row of figures, in which each column is a bar.
    fn columns_as_bars(&self, choice: &ChartChoice) -> Result<Chart, Unfit> {
        let is_fit = self.rows.rows.len() == 1 && choice.y.len() > 1 && self.share_a_unit(choice);
        if !is_fit || choice.kind != ChartKind::Bar {
            return Err(Unfit::Shape);
        }
        let mut labels = self.labels(&[])?;
        labels.texts = choice.y.iter().map(|&at| self.name(at)).collect();
        let mut values = Vec::new();
        let mut is_in_percent = false;
        let one_label = self.labels(&[])?;
        for &at in &choice.y {
            let mut panel = self.panel(at, choice, &one_label, &one_label)?;
            is_in_percent = panel.is_in_percent;
            values.append(&mut panel.series[0].values);
        }
        Ok(Chart {
            kind: ChartKind::Bar,
            title: String::new(),
            labels,
            panels: vec![Panel {
                caption: unit_caption(&choice.unit),
                is_in_percent,
                series: vec![Series {
                    name: String::new(),
                    values,
                }],
            }],
        })
    }

    fn labels(&self, columns: &[usize]) -> Result<MarkLabels, Unfit> {
        let is_a_figure = |&at: &usize| {
            let reading = &self.readings[at];
            reading.role == ColumnRole::Quantity && reading.output.derivation.is_figure()
        };
        if columns.iter().any(is_a_figure) {
            return Err(Unfit::Shape);
        }
        MarkLabels::new(self.rows, self.readings, columns, self.notation)
    }

    /// A column's name or, where that says nothing, what it works out.
    pub fn name(&self, at: usize) -> String {
        line(&self.readings[at].title(&self.rows.columns[at].name), 40)
    }

    /// Fails if a value is neither NULL nor a number that can be drawn.
    fn numbers(&self, at: usize) -> Result<Vec<Option<f64>>, Unfit> {
        let number = |text: &str| {
            let number = text
                .parse()
                .ok()
                .filter(|number: &f64| number.abs() < 1e100);
            number.ok_or(Unfit::NoQuantity)
        };
        self.rows
            .column(at)
            .map(|cell| cell.map(number).transpose())
            .collect()
    }
}

/// A percent sign goes beside each value, and only where the scale is known.
fn unit_caption(unit: &str) -> String {
    line(unit.trim_matches('%'), 20)
}

/// Whether the query or a declaration shows that the first is in another unit than the second.
fn differ_in_unit(one: &OutputColumn, other: &OutputColumn) -> bool {
    match (&one.unit, &other.unit) {
        (own, others) if own == others => false,
        (Unit::Fraction | Unit::Percent | Unit::TimesHundred, _) => true,
        (Unit::Named(_), Unit::Named(_) | Unit::Count) => true,
        (Unit::Count, _) => one.derivation.is_figure() && other.derivation.is_figure(),
        _ => false,
    }
}

fn check_size(chart: &Chart) -> Result<(), Unfit> {
    let labels = chart.labels.texts.len();
    let series = chart
        .panels
        .iter()
        .map(|panel| panel.series.len())
        .max()
        .unwrap_or(1);
    let bars = if chart.kind == ChartKind::Stacked {
        labels
    } else {
        labels * series
    };
    let fits = match chart.kind {
        ChartKind::Heatmap => labels.max(series) <= MAX_HEAT_SIDE,
        ChartKind::Scatter => chart.labels.of_row.len() <= MAX_POINTS,
        _ if series > MAX_SERIES => false,
        ChartKind::Line => labels <= MAX_POINTS,
        _ if chart.labels.places.is_some() => bars <= MAX_BARS * 5,
        _ => bars <= MAX_BARS && bars * chart.panels.len() <= MAX_BARS * 3 / 2,
    };
    if fits && chart.panels.len() <= MAX_PANELS {
        Ok(())
    } else {
        Err(Unfit::Crowded)
    }
}

impl Chart {
    /// Every text that it shows, so that the fonts can be checked for them.
    pub fn texts(&self) -> impl Iterator<Item = &String> {
        let names = self.panels.iter().flat_map(|panel| {
            let names = panel.series.iter().map(|series| &series.name);
            names.chain([&panel.caption])
        });
        self.labels.texts.iter().chain(names).chain([&self.title])
    }
}

impl Panel {
    pub fn values(&self) -> impl Iterator<Item = f64> {
        self.series
            .iter()
            .flat_map(|series| series.values.iter().flatten().copied())
    }

    /// The sum of its series at one label.
    pub fn stack(&self, at: usize) -> f64 {
        self.series.iter().filter_map(|own| own.values[at]).sum()
    }

    /// A value, short enough for a label.
    pub fn label(&self, value: f64, notation: &Notation) -> String {
        let sign = if self.is_in_percent { "%" } else { "" };
        format!("{}{sign}", super::axis::short(value, notation))
    }
}
