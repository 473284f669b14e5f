//! How a result is to be shown, apart from its rows and its words.

use serde::{Deserialize, Serialize};

use crate::sql::result_shape::ResultShape;

/// What tables and charts are made with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Presentation {
    pub result_shape: ResultShape,
    /// The asker's language and region, as a tag such as `de-CH`. It is empty if unknown.
    pub locale: String,
    pub chart: ChartAdvice,
    /// For a chart that has been given none. If it is empty, the columns' names make one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub title: String,
}

/// What the model that worded an answer has said about its chart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChartAdvice {
    /// Nothing, so the query's structure decides.
    #[default]
    Unsaid,
    NoChart,
    Draw(ChartChoice),
}

/// A chart, by the places of its columns in the result. It has not been checked against the rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChartChoice {
    pub kind: ChartKind,
    /// What the marks are of. Several make one label, as a year and a month do.
    pub x: Vec<usize>,
    pub y: Vec<usize>,
    /// What tells the lines apart, or the parts of a bar, or the rows of a heat map.
    pub series: Option<usize>,
    pub unit: String,
    pub title: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChartKind {
    Line,
    Bar,
    Stacked,
    Scatter,
    Heatmap,
}
