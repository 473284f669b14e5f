//! A chart's alternative text, for those who cannot see it.

use super::plan::{Chart, Panel, Series};
use crate::job::presentation::ChartKind;
use crate::render::{Notation, count, line};

/// Slack takes 1,000 characters, and Discord 1,024. Each is counted here as it is in UTF-16.
const MAX_UNITS: usize = 1000;
/// A series of up to this many values is read out whole.
const SHORT_SERIES: usize = 8;

/// The kind, the title, and then the values of each series, or else its ends and extremes.
pub fn describe(chart: &Chart, notation: &Notation) -> String {
    let kind = match chart.kind {
        ChartKind::Line => "Line chart",
        ChartKind::Bar => "Bar chart",
        ChartKind::Stacked => "Stacked bar chart",
        ChartKind::Scatter => "Scatter plot",
        ChartKind::Heatmap => "Heat map",
    };
    let mut text = format!("{kind}: {}.", chart.title);
    for panel in &chart.panels {
        for series in &panel.series {
            let values = describe_series(series, panel, chart, notation);
            let name = if chart.panels.len() > 1 && panel.series.len() > 1 {
                format!("{}, {}", panel.caption, series.name)
            } else {
                series.name.clone()
            };
            let longer = format!("{text} {name}: {values}.").replace(" : ", " ");
            if longer.encode_utf16().count() + 2 > MAX_UNITS {
                return text + " …";
            }
            text = longer;
        }
    }
    text
}

fn describe_series(series: &Series, panel: &Panel, chart: &Chart, notation: &Notation) -> String {
    let values = series.values.iter().enumerate();
    let marks = Vec::from_iter(values.filter_map(|(at, value)| Some((at, (*value)?))));
    let by_value = |one: &&(usize, f64), other: &&(usize, f64)| one.1.total_cmp(&other.1);
    let (Some(lowest), Some(highest)) =
        (marks.iter().min_by(by_value), marks.iter().max_by(by_value))
    else {
        return "no values".to_owned();
    };
    let number = count(marks.len() as u64, "value");
    if chart.kind == ChartKind::Scatter {
        let [lowest, highest] = [lowest, highest].map(|mark| panel.label(mark.1, notation));
        return format!("{number} from {lowest} to {highest}");
    }
    let say = |&(at, value): &(usize, f64)| {
        format!(
            "{} ({})",
            line(&chart.labels.texts[at], 40),
            panel.label(value, notation)
        )
    };
    if marks.len() <= SHORT_SERIES {
        return Vec::from_iter(marks.iter().map(say)).join(", ");
    }
    let [first, last, highest, lowest] =
        [&marks[0], &marks[marks.len() - 1], highest, lowest].map(say);
    format!("{number} from {first} to {last}; highest {highest}, lowest {lowest}")
}
