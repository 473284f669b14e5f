//! Bars for categories. They lie level, so that long labels do too, and each carries its value.

use super::axis::Axis;
use super::canvas::{Canvas, FAINT, INK, MARGIN, PlotArea, SMALL, TEXT, WIDTH};
use super::plan::{Chart, Panel};
use crate::job::presentation::ChartKind;

impl Canvas<'_> {
    /// One band for each label, with its series side by side or end to end.
    pub fn bars(&mut self, chart: &Chart, panel: &Panel, colours: &[&str]) {
        let is_stacked = chart.kind == ChartKind::Stacked;
        let ends = ends_of_bars(chart, panel);
        let axis = Axis::from_zero(ends.iter().copied());
        let labels = Vec::from_iter(
            chart
                .labels
                .texts
                .iter()
                .map(|label| self.fit(label, TEXT, 290.0)),
        );
        let room = |is_negative: bool| {
            let ends = ends.iter().filter(|end| (**end < 0.0) == is_negative);
            self.widest(ends.map(|end| panel.label(*end, self.notation)), SMALL) + 8.0
        };
        let label_end = MARGIN + self.widest(labels.iter().cloned(), TEXT);
        let bars_in_band = if is_stacked { 1 } else { panel.series.len() };
        let thickness = if bars_in_band == 1 { 22.0 } else { 16.0 };
        let band = thickness * bars_in_band as f64 + 10.0;
        let area = PlotArea {
            left: label_end + 6.0 + room(true),
            right: WIDTH - MARGIN - room(false).max(40.0),
            top: self.y,
            bottom: self.y + band * labels.len() as f64,
        };
        self.level_axis(&axis, panel, area);

        let x = |value| area.x(&axis, value);
        for (row, label) in labels.iter().enumerate() {
            let top = area.top + band * row as f64;
            self.text(label, (label_end, top + band / 2.0 + 5.5), "end", TEXT, INK);
            let mut start = 0.0;
            for (at, (series, colour)) in panel.series.iter().zip(colours).enumerate() {
                let y = top + 5.0 + thickness * (at % bars_in_band) as f64;
                let value = series.values[row];
                if let Some(value) = value {
                    self.bar(
                        (x(start), y),
                        (x(start + value), y + thickness - 1.0),
                        colour,
                    );
                }
                let baseline = y + thickness / 2.0 + 4.5;
                if is_stacked {
                    start += value.unwrap_or(0.0);
                } else {
                    self.value_label(value, panel, (x(value.unwrap_or(0.0)), baseline));
                }
            }
            if is_stacked {
                self.value_label(Some(start), panel, (x(start), top + band / 2.0 + 4.5));
            }
        }
        self.y = area.bottom + 48.0;
    }

    fn value_label(&mut self, value: Option<f64>, panel: &Panel, (x, y): (f64, f64)) {
        let Some(value) = value else {
            return self.text("no value", (x + 6.0, y), "start", 13.0, FAINT);
        };
        let (offset, anchor) = if value < 0.0 {
            (-6.0, "end")
        } else {
            (6.0, "start")
        };
        let label = panel.label(value, self.notation);
        self.text(&label, (x + offset, y), anchor, SMALL, INK);
    }
}

/// The values that the axis must reach: each one, or each stack's sum.
pub fn ends_of_bars(chart: &Chart, panel: &Panel) -> Vec<f64> {
    if chart.kind != ChartKind::Stacked {
        return panel.values().collect();
    }
    let labels = 0..chart.labels.texts.len();
    labels.map(|at| panel.stack(at)).collect()
}
