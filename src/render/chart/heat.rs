//! A grid whose cells are shaded by their values. A cell with no row stays white.

use super::axis::Axis;
use super::canvas::{Canvas, FAINT, INK, MARGIN, SMALL, WIDTH};
use super::plan::{Chart, Panel};

const ROW_HEIGHT: f64 = 28.0;
const SIDE_LABEL_WIDTH: f64 = 200.0;

/// One side of the grid: for each of its steps, the place of its label, or `None` for a gap.
type Steps = Vec<Option<usize>>;

impl Canvas<'_> {
    /// The chart's labels run along the top if they are short or have an order and the series'
    /// names do not, and otherwise down the side.
    pub fn heat_map(&mut self, chart: &Chart, panel: &Panel) {
        self.caption(&panel.caption);
        let labels = (chart.labels.texts.clone(), steps_of(chart));
        let names = Vec::from_iter(panel.series.iter().map(|series| series.name.clone()));
        let names_steps = (0..names.len()).map(Some).collect();
        let width_of =
            |texts: &[String]| self.widest(texts.iter().cloned(), SMALL) * texts.len() as f64;
        let are_numbers = names.iter().all(|name| name.parse::<f64>().is_ok());
        let labels_go_across = match chart.labels.places {
            Some(_) if !are_numbers => true,
            _ => width_of(&labels.0) < width_of(&names),
        };
        let ((tops, across), (sides, down)) = if labels_go_across {
            (labels, (names, names_steps))
        } else {
            ((names, names_steps), labels)
        };
        let sides = Vec::from_iter(
            sides
                .iter()
                .map(|side| self.fit(side, SMALL, SIDE_LABEL_WIDTH)),
        );
        let left = MARGIN + self.widest(sides.iter().cloned(), SMALL) + 10.0;
        let width = ((WIDTH - MARGIN - left) / across.len() as f64).min(130.0);
        self.top_labels(&tops, &across, left, width);

        let axis = Axis::from_zero(panel.values());
        let reach = axis.ticks().map(f64::abs).fold(0.0, f64::max);
        let numbers = panel
            .values()
            .map(|value| panel.label(value, self.notation));
        let shows_numbers = self.widest(numbers, 12.0) + 6.0 <= width;
        for side in down {
            let y = self.y;
            self.y += ROW_HEIGHT;
            let Some(side) = side else { continue };
            self.text(&sides[side], (left - 10.0, y + 19.0), "end", SMALL, INK);
            for (column, top) in across.iter().enumerate() {
                let Some(top) = *top else { continue };
                let (label, series) = if labels_go_across {
                    (top, side)
                } else {
                    (side, top)
                };
                let Some(value) = panel.series[series].values[label] else {
                    continue;
                };
                let x = left + width * column as f64;
                self.bar(
                    (x, y),
                    (x + width - 1.0, y + ROW_HEIGHT - 1.0),
                    &shade(value / reach),
                );
                if shows_numbers {
                    let ink = if value.abs() > reach * 0.6 {
                        "white"
                    } else {
                        INK
                    };
                    let number = panel.label(value, self.notation);
                    self.text(&number, (x + width / 2.0, y + 18.0), "middle", 12.0, ink);
                }
            }
        }
        self.scale(&axis, reach, panel, left);
    }

    /// Labels that do not fit their columns stand on a slant.
    fn top_labels(&mut self, tops: &[String], across: &Steps, left: f64, width: f64) {
        let tops = Vec::from_iter(tops.iter().map(|top| self.fit(top, 13.0, 130.0)));
        let widest = self.widest(tops.iter().cloned(), 13.0);
        let are_level = widest + 6.0 <= width;
        self.y += if are_level { 16.0 } else { widest };
        for (column, top) in across.iter().enumerate() {
            let Some(top) = top else { continue };
            let x = left + width * (column as f64 + 0.5);
            let y = self.y - 6.0;
            if are_level {
                self.text(&tops[*top], (x, y), "middle", 13.0, INK);
            } else {
                self.svg += &format!(r#"<g transform="rotate(-80 {x:.1} {y:.1})">"#);
                self.text(&tops[*top], (x, y + 4.0), "start", 13.0, INK);
                self.svg += "</g>";
            }
        }
    }

    /// Says which shade stands for which value.
    fn scale(&mut self, axis: &Axis, reach: f64, panel: &Panel, left: f64) {
        let y = self.y + 16.0;
        let labels = Vec::from_iter(axis.ticks().map(|tick| panel.label(tick, self.notation)));
        let width = self.widest(labels.iter().cloned(), 12.0).max(30.0) + 12.0;
        for (at, (tick, label)) in axis.ticks().zip(labels).enumerate() {
            let x = left + width * at as f64;
            self.bar((x, y), (x + width, y + 12.0), &shade(tick / reach));
            self.text(&label, (x + width / 2.0, y + 28.0), "middle", 12.0, FAINT);
        }
        self.y = y + 48.0;
    }
}

/// A missing day or month keeps its place, unless the gaps would crowd the rest out.
fn steps_of(chart: &Chart) -> Steps {
    const MAX_STEPS: f64 = 60.0;
    let labels = &chart.labels;
    let mut steps = Vec::new();
    for at in 0..labels.texts.len() {
        if let Some(places) = labels
            .places
            .as_ref()
            .filter(|_| labels.are_times && at > 0)
        {
            let missing = ((places[at] - places[at - 1]).round() as usize).saturating_sub(1);
            let has_room = places[places.len() - 1] - places[0] < MAX_STEPS;
            steps.extend(vec![None; if has_room { missing } else { missing.min(1) }]);
        }
        steps.push(Some(at));
    }
    steps
}

/// From pale grey at 0 to blue at 1, and to red at -1.
fn shade(share: f64) -> String {
    let full = if share < 0.0 {
        [170.0, 55.0, 0.0]
    } else {
        [0.0, 80.0, 140.0]
    };
    let [red, green, blue] = full.map(|full| (238.0 + (full - 238.0) * share.abs()) as u8);
    format!("#{red:02x}{green:02x}{blue:02x}")
}
