//! A value axis with round ticks.

use bigdecimal::BigDecimal;

use crate::render::Notation;

/// A range of values, in equal steps.
pub struct Axis {
    low: f64,
    step: f64,
    steps: u32,
}

impl Axis {
    /// An axis that takes in zero too, so that no change looks larger than it is.
    pub fn from_zero(values: impl Iterator<Item = f64>) -> Self {
        Self::around(values.chain([0.0]))
    }

    /// An axis that takes in all these values.
    pub fn around(values: impl Iterator<Item = f64>) -> Self {
        let values: Vec<f64> = values.collect();
        let least = values.iter().copied().reduce(f64::min).unwrap_or_default();
        let most = values.iter().copied().fold(least, f64::max);
        let is_whole = values.iter().all(|value| value.fract() == 0.0);
        let rough = if most - least > 1e-100 {
            (most - least) / 5.0
        } else {
            1.0
        };
        let magnitude = 10_f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0]
            .map(|factor| factor * magnitude)
            .into_iter()
            .find(|step| *step >= rough)
            .unwrap_or(magnitude * 10.0);
        let step = if is_whole { step.max(1.0) } else { step };
        let low = (least / step).floor() * step;
        Self {
            low,
            step,
            steps: (((most - low) / step).ceil() as u32).max(1),
        }
    }

    /// From 0 at the low end to 1 at the high end.
    pub fn share(&self, value: f64) -> f64 {
        (value - self.low) / (self.step * f64::from(self.steps))
    }

    /// The values at which it is marked, from the lowest up.
    pub fn ticks(&self) -> impl Iterator<Item = f64> {
        (0..=self.steps).map(|at| ((self.low / self.step).round() + f64::from(at)) * self.step)
    }
}

/// A number short enough for a label: `1,250`, `12.35`, `0.035`. It has no letter for a million or
/// a billion, since those differ between languages.
pub fn short(value: f64, notation: &Notation) -> String {
    let size = value.abs();
    if size >= 1e15 || (size > 0.0 && size < 1e-4) {
        return format!("{value:.2e}");
    }
    let places = match size {
        1000.0.. => 0,
        1.0.. | 0.0 => 2,
        _ => (2.0 - size.log10().floor()) as usize,
    };
    let rounded: BigDecimal = format!("{value:.places$}").parse().unwrap_or_default();
    notation.quantity(&rounded.normalized())
}
