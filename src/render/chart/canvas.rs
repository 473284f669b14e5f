//! An SVG picture that grows from top to bottom, and the marks that every kind of chart is made of.

use super::axis::Axis;
use super::plan::Panel;
use super::{Fonts, MAX_SERIES};
use crate::render::Notation;

pub(super) const WIDTH: f64 = 800.0;
pub(super) const MARGIN: f64 = 24.0;
/// The sizes of a label, and of a number.
pub(super) const TEXT: f64 = 16.0;
pub(super) const SMALL: f64 = 14.0;
pub(super) const INK: &str = "#1f2933";
pub(super) const FAINT: &str = "#616e7c";
pub(super) const GRID: &str = "#e4e7eb";
/// Okabe and Ito's colours, which stay apart for colour-blind readers.
pub const COLOURS: [&str; MAX_SERIES] = [
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00",
];

pub struct Canvas<'a> {
    pub fonts: &'a Fonts,
    pub notation: &'a Notation,
    pub svg: String,
    /// Where the next element starts.
    pub y: f64,
}

/// The edges of the area that marks are drawn in.
#[derive(Clone, Copy)]
pub struct PlotArea {
    pub left: f64,
    pub right: f64,
    pub top: f64,
    pub bottom: f64,
}

impl<'a> Canvas<'a> {
    /// A picture that has only its title.
    pub fn new(title: &str, fonts: &'a Fonts, notation: &'a Notation) -> Self {
        let mut canvas = Self {
            fonts,
            notation,
            svg: String::new(),
            y: 64.0,
        };
        let room = WIDTH - 2.0 * MARGIN;
        let size = if fonts.width(title, 22.0) <= room {
            22.0
        } else {
            17.0
        };
        canvas.text(
            &canvas.fit(title, size, room),
            (MARGIN, 42.0),
            "start",
            size,
            INK,
        );
        canvas
    }

    pub fn finish(self) -> String {
        let height = self.y.ceil();
        let svg = self.svg;
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"><rect width="100%" height="100%" fill="white"/>{svg}</svg>"#
        )
    }

    /// A line on what a panel's values are, if it has one.
    pub fn caption(&mut self, caption: &str) {
        if !caption.is_empty() {
            let caption = self.fit(caption, TEXT, WIDTH - 2.0 * MARGIN);
            self.text(&caption, (MARGIN, self.y + 10.0), "start", TEXT, FAINT);
            self.y += 26.0;
        }
    }

    /// Heads the panel with this `number`, and returns its series' colours.
    pub fn legend(&mut self, panel: &Panel, number: usize) -> &'static [&'static str] {
        self.caption(&panel.caption);
        if panel.series.len() == 1 {
            return &COLOURS[number..];
        }
        let mut x = MARGIN;
        for (series, colour) in panel.series.iter().zip(COLOURS) {
            let name = self.fit(&series.name, TEXT, 320.0);
            let width = 20.0 + self.fonts.width(&name, TEXT);
            if x + width > WIDTH - MARGIN {
                (x, self.y) = (MARGIN, self.y + 24.0);
            }
            self.bar((x, self.y), (x + 13.0, self.y + 13.0), colour);
            self.text(&name, (x + 20.0, self.y + 12.0), "start", TEXT, INK);
            x += width + 22.0;
        }
        self.y += 28.0;
        &COLOURS
    }

    /// Starts an area of this height, with a value axis up its left side.
    pub fn upright_axis(&mut self, axis: &Axis, panel: &Panel, height: f64) -> PlotArea {
        let notation = self.notation;
        let label = |tick| panel.label(tick, notation);
        let area = PlotArea {
            left: MARGIN + self.widest(axis.ticks().map(label), SMALL) + 10.0,
            right: WIDTH - MARGIN,
            top: self.y + 8.0,
            bottom: self.y + height,
        };
        for tick in axis.ticks() {
            let y = area.y(axis, tick);
            self.rule(
                (area.left, y),
                (area.right, y),
                if tick == 0.0 { FAINT } else { GRID },
            );
            self.text(
                &label(tick),
                (area.left - 10.0, y + 5.0),
                "end",
                SMALL,
                FAINT,
            );
        }
        area
    }

    /// A value axis along the bottom of an area.
    pub fn level_axis(&mut self, axis: &Axis, panel: &Panel, area: PlotArea) {
        let mut labels = Vec::new();
        for tick in axis.ticks() {
            let x = area.x(axis, tick);
            self.rule(
                (x, area.top),
                (x, area.bottom),
                if tick == 0.0 { FAINT } else { GRID },
            );
            labels.push((x, panel.label(tick, self.notation)));
        }
        self.labels_below(labels, area.bottom);
    }

    /// Labels under a line, each at its place from left to right. One that has no room is skipped.
    pub fn labels_below(&mut self, labels: impl IntoIterator<Item = (f64, String)>, y: f64) {
        let mut free_from = 0.0;
        for (x, label) in labels {
            let half = self.fonts.width(&label, SMALL) / 2.0;
            let middle = x.max(half + 4.0).min(WIDTH - half - 4.0);
            if middle - half > free_from {
                self.rule((x, y), (x, y + 6.0), FAINT);
                self.text(&label, (middle, y + 24.0), "middle", SMALL, FAINT);
                free_from = middle + half + 16.0;
            }
        }
    }

    /// A point. Where many may overlap, each is a little see-through.
    pub fn dot(&mut self, (x, y): (f64, f64), colour: &str, opacity: f64) {
        self.svg += &format!(
            r#"<circle cx="{x:.1}" cy="{y:.1}" r="3.5" fill="{colour}" opacity="{opacity}"/>"#
        );
    }

    pub fn widest(&self, texts: impl Iterator<Item = String>, size: f64) -> f64 {
        texts
            .map(|text| self.fonts.width(&text, size))
            .fold(0.0, f64::max)
    }

    /// Shortens in the middle, since long labels often differ only at one end.
    pub fn fit(&self, text: &str, size: f64, width: f64) -> String {
        let letters: Vec<char> = text.chars().collect();
        let keeping = |kept: usize| {
            letters[..kept - kept / 3]
                .iter()
                .chain(&['…'])
                .chain(&letters[letters.len() - kept / 3..])
                .collect()
        };
        let mut candidates = [text.to_owned()]
            .into_iter()
            .chain((0..letters.len().min(80)).rev().map(keeping));
        candidates
            .find(|candidate| self.fonts.width(candidate, size) <= width)
            .unwrap_or_default()
    }

    /// `anchor` is SVG's: which part of the text stands at the point.
    pub fn text(&mut self, text: &str, (x, y): (f64, f64), anchor: &str, size: f64, colour: &str) {
        let text = text
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        self.svg += &format!(
            r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" font-size="{size}" fill="{colour}">{text}</text>"#
        );
    }

    /// A rectangle between two corners.
    pub fn bar(&mut self, (x1, y1): (f64, f64), (x2, y2): (f64, f64), colour: &str) {
        let x = x1.min(x2);
        let y = y1.min(y2);
        let width = (x2 - x1).abs().max(0.5);
        let height = (y2 - y1).abs().max(0.5);
        self.svg += &format!(
            r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" fill="{colour}"/>"#
        );
    }

    /// A thin line.
    pub fn rule(&mut self, (x1, y1): (f64, f64), (x2, y2): (f64, f64), colour: &str) {
        self.svg += &format!(
            r#"<line x1="{x1:.1}" y1="{y1:.1}" x2="{x2:.1}" y2="{y2:.1}" stroke="{colour}"/>"#
        );
    }
}

impl PlotArea {
    /// Where a value lies on an axis along the bottom.
    pub fn x(self, axis: &Axis, value: f64) -> f64 {
        self.left + axis.share(value) * (self.right - self.left)
    }

    /// Where a value lies on an axis up the side.
    pub fn y(self, axis: &Axis, value: f64) -> f64 {
        self.bottom - axis.share(value) * (self.bottom - self.top)
    }
}
