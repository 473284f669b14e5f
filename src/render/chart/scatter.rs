//! One point for each row, placed by two of its quantities.

use super::axis::Axis;
use super::canvas::{COLOURS, Canvas, FAINT, TEXT};
use super::plan::{Panel, Series};

impl Canvas<'_> {
    /// The panel's first series runs along the bottom, and its second up the side.
    pub fn scatter(&mut self, panel: &Panel) {
        let [along, up] = &panel.series[..] else {
            return;
        };
        let axis_for = |series: &Series| Axis::around(series.values.iter().flatten().copied());
        let level = axis_for(along);
        let upright = axis_for(up);
        self.caption(&up.name);
        let area = self.upright_axis(&upright, panel, 400.0);
        self.level_axis(&level, panel, area);
        let opacity = if along.values.len() > 100 { 0.4 } else { 0.8 };
        for (x, y) in along.values.iter().zip(&up.values) {
            if let Some((x, y)) = x.zip(*y) {
                self.dot(
                    (area.x(&level, x), area.y(&upright, y)),
                    COLOURS[0],
                    opacity,
                );
            }
        }
        let middle = (area.left + area.right) / 2.0;
        self.text(
            &along.name,
            (middle, area.bottom + 50.0),
            "middle",
            TEXT,
            FAINT,
        );
        self.y = area.bottom + 70.0;
    }
}
