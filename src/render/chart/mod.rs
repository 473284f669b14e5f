//! Charts. A model or the query's structure chooses one, and code checks that against the rows.
//! No chart beats a misleading one.

mod axis;
mod bars;
mod canvas;
mod choose;
mod describe;
mod fonts;
mod heat;
mod labels;
mod plan;
mod request;
mod scatter;
mod timeline;

use resvg::{tiny_skia, usvg};

use self::canvas::Canvas;
pub use self::fonts::Fonts;
use self::plan::{Chart, MAX_POINTS, Planner, without_totals};
pub use self::request::ChartRequest;
use super::role::{ColumnReading, read_columns};
use super::{File, Notation, count, line};
use crate::job::presentation::{ChartAdvice, ChartChoice, ChartKind, Presentation};
use crate::sql::rows::Rows;

/// Pixels per SVG unit, for sharp text on a phone.
const SCALE: f32 = 1.5;
/// How many series can be told apart by colour.
const MAX_SERIES: usize = 6;

/// A result that may get a chart.
pub struct ChartInput<'a> {
    pub rows: &'a Rows,
    pub presentation: &'a Presentation,
    pub request: ChartRequest,
    /// Whether the rows may be only the first of more.
    pub is_partial: bool,
}

#[derive(Debug, PartialEq)]
pub struct Drawing {
    pub svg: String,
    /// Its alternative text.
    pub description: String,
}

/// Why there is no chart.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    #[error("none was wanted")]
    Unwanted,
    #[error("the result is cut, and a chart of a part would mislead")]
    Cut,
    #[error("it needs a column of labels or dates, at most one more, and one of quantities")]
    Shape,
    #[error("the values to be drawn are not all quantities")]
    NoQuantity,
    #[error("a label or a date repeats, so the rows are not one value each")]
    Repeats,
    #[error("a row has no date")]
    Undated,
    #[error("some rows are totals of others, and cannot be told apart from them")]
    Totals,
    #[error("a line needs dates or numbers along its axis, and these labels have no order")]
    Unordered,
    #[error("only parts that add up can be stacked: two or more, in one unit, and none negative")]
    NoParts,
    #[error("a heat map needs two labels and one quantity")]
    NoGrid,
    #[error("a scatter plot needs two quantities")]
    NoPairs,
    #[error("there are too many bars, points or series to read")]
    Crowded,
    #[error("the font has no letters for its labels; set `font` under [charts]")]
    Script,
}

/// Draws the chart that suits a result.
///
/// # Errors
/// Fails when no honest, readable chart can be drawn.
pub fn draw(input: &ChartInput<'_>, fonts: &Fonts) -> Result<Drawing, Unfit> {
    let ChartInput {
        rows: all,
        presentation,
        request,
        ..
    } = *input;
    let is_advised = match presentation.chart {
        ChartAdvice::Unsaid => all.rows.len() > 1,
        ChartAdvice::NoChart => false,
        ChartAdvice::Draw(_) => true,
    };
    if request == ChartRequest::NoChart || !(request.wants_one() || is_advised) {
        return Err(Unfit::Unwanted);
    } else if all.cut.is_some() {
        return Err(Unfit::Cut);
    } else if all.rows.len() > MAX_POINTS * MAX_SERIES {
        return Err(Unfit::Crowded);
    }
    let mut rows = without_totals(all, &presentation.result_shape)?;
    let readings = read_columns(&rows, &presentation.result_shape);
    let mut choice = choice_for(input, &rows, &readings)?;
    if choice.title.is_empty() {
        choice.title = line(&presentation.title, 60);
    }
    // Where the fonts lack the asker's script, the data's own words may still do.
    for locale in [presentation.locale.as_str(), "en"] {
        let notation = &Notation::new(locale);
        let planner = Planner {
            rows: &rows,
            readings: &readings,
            notation,
            has_all_rows: presentation.result_shape.has_all_rows && !input.is_partial,
        };
        let mut chart = planner.plan(&choice)?;
        if input.is_partial {
            let first = count(all.rows.len() as u64, "row");
            chart.title = format!("{} (first {first})", line(&chart.title, 50));
        }
        let digits = notation.quantity(&(-1_234_567).into());
        let mut measures = choice.y.iter().chain(
            choice
                .x
                .first()
                .filter(|_| choice.kind == ChartKind::Scatter),
        );
        let are_named = measures.all(|&at| !planner.name(at).is_empty());
        if are_named
            && chart
                .texts()
                .chain([&digits])
                .all(|text| fonts.covers(text))
        {
            return Ok(Drawing {
                svg: paint(&chart, Canvas::new(&chart.title, fonts, notation)),
                description: describe::describe(&chart, notation),
            });
        }
        choice.title.clear();
        choice.unit.clear();
        for column in rows
            .columns
            .iter_mut()
            .filter(|own| !fonts.covers(&own.name))
        {
            column.name.clear();
        }
    }
    Err(Unfit::Script)
}

/// That chart as a picture to attach.
pub(super) fn file(name: String, input: &ChartInput<'_>, fonts: &Fonts) -> Result<File, Unfit> {
    let drawing = draw(input, fonts)?;
    Ok(File {
        name,
        bytes: drawing.png(fonts)?.into(),
        description: Some(drawing.description),
    })
}

/// The model's choice or else the structure's, as the kind that the asker has named.
fn choice_for(
    input: &ChartInput<'_>,
    rows: &Rows,
    readings: &[ColumnReading],
) -> Result<ChartChoice, Unfit> {
    let kind = input.request.kind();
    let choice = match &input.presentation.chart {
        // A scatter's columns suit no other kind.
        ChartAdvice::Draw(choice)
            if choice.kind != ChartKind::Scatter || kind.is_none_or(|kind| kind == choice.kind) =>
        {
            choice.clone()
        }
        _ => choose::by_structure(rows, readings, input.request.wants_one())?,
    };
    Ok(match kind {
        Some(kind) => choose::as_kind(choice, kind, readings),
        None => choice,
    })
}

fn paint(chart: &Chart, mut canvas: Canvas<'_>) -> String {
    for (at, panel) in chart.panels.iter().enumerate() {
        match (chart.kind, &chart.labels.places) {
            (ChartKind::Scatter, _) => canvas.scatter(panel),
            (ChartKind::Heatmap, _) => canvas.heat_map(chart, panel),
            (_, Some(places)) => {
                let colours = canvas.legend(panel, at);
                canvas.timeline(chart, places, panel, colours);
            }
            (_, None) => {
                let colours = canvas.legend(panel, at);
                canvas.bars(chart, panel, colours);
            }
        }
    }
    canvas.finish()
}

impl Drawing {
    /// The picture as a PNG file.
    ///
    /// # Errors
    /// Fails when its text cannot be set.
    pub fn png(&self, fonts: &Fonts) -> Result<Vec<u8>, Unfit> {
        let resolvers = usvg::Resolvers {
            font: fonts,
            ..usvg::Resolvers::default()
        };
        let tree = usvg::Tree::from_str(&self.svg, &usvg::Options::default(), &resolvers)
            .map_err(|_| Unfit::Script)?;
        let size = tree
            .size()
            .to_int_size()
            .scale_by(SCALE)
            .ok_or(Unfit::Crowded)?;
        let mut pixmap =
            tiny_skia::Pixmap::new(size.width(), size.height()).ok_or(Unfit::Crowded)?;
        let transform = tiny_skia::Transform::from_scale(SCALE, SCALE);
        resvg::render(&tree, transform, &mut pixmap.as_mut());
        pixmap.encode_png().map_err(|_| Unfit::Crowded)
    }
}
