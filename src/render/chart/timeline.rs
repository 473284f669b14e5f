//! Lines and upright bars, placed in proportion to time. A step with no row is a gap.

use super::axis::Axis;
use super::bars::ends_of_bars;
use super::canvas::Canvas;
use super::plan::{Chart, Panel};
use crate::job::presentation::ChartKind;

/// Above this many, a line's points are marked only where they stand alone.
const MARKED_POINTS: usize = 60;

impl Canvas<'_> {
    /// `places` holds where each label lies, with neighbours 1 apart.
    pub fn timeline(&mut self, chart: &Chart, places: &[f64], panel: &Panel, colours: &[&str]) {
        let axis = Axis::from_zero(ends_of_bars(chart, panel).into_iter());
        let height = if chart.panels.len() == 1 {
            370.0
        } else {
            210.0
        };
        let area = self.upright_axis(&axis, panel, height);
        let step = (area.right - area.left) / (places[places.len() - 1] - places[0] + 1.0);
        let x = |at: usize| area.left + (places[at] - places[0] + 0.5) * step;
        let y = |value| area.y(&axis, value);
        let labels = chart.labels.texts.iter().cloned().enumerate();
        self.labels_below(labels.map(|(at, label)| (x(at), label)), area.bottom);

        let is_stacked = chart.kind == ChartKind::Stacked;
        let side_by_side = if is_stacked { 1 } else { panel.series.len() };
        let nearest = places
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .fold(1.0, f64::min);
        let thickness = (step * nearest * 0.8 / side_by_side as f64).clamp(1.0, 120.0);
        let mut stacks = vec![0.0; places.len()];
        for (number, (series, colour)) in panel.series.iter().zip(colours).enumerate() {
            let values = series.values.iter().enumerate();
            let marks = values.filter_map(|(at, value)| Some((at, (*value)?)));
            if chart.kind == ChartKind::Line {
                let points = Vec::from_iter(marks.map(|(at, value)| (at, (x(at), y(value)))));
                self.line(&points, places, colour);
                continue;
            }
            let offset = thickness * ((number % side_by_side) as f64 - side_by_side as f64 / 2.0);
            for (at, value) in marks {
                let left = x(at) + offset;
                self.bar(
                    (left, y(stacks[at])),
                    (left + thickness, y(stacks[at] + value)),
                    colour,
                );
                if is_stacked {
                    stacks[at] += value;
                }
            }
        }
        self.y = area.bottom + 48.0;
    }

    /// Each point comes with the number of its label.
    fn line(&mut self, points: &[(usize, (f64, f64))], places: &[f64], colour: &str) {
        let runs = points
            .chunk_by(|(one, _), (next, _)| *next == one + 1 && places[*next] - places[*one] < 1.5);
        let mut path = String::new();
        for run in runs {
            for (number, &(_, (x, y))) in run.iter().enumerate() {
                path += &format!("{}{x:.1} {y:.1}", if number == 0 { 'M' } else { 'L' });
                if run.len() == 1 || places.len() <= MARKED_POINTS {
                    self.dot((x, y), colour, 1.0);
                }
            }
        }
        self.svg += &format!(
            r#"<path d="{path}" fill="none" stroke="{colour}" stroke-width="2.2" stroke-linejoin="round"/>"#
        );
    }
}
