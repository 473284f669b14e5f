//! Takes a wording's reply apart: the locale, the chart, and the sentences.

use regex::regex;
use serde::Deserialize;
use serde_json::Value;

use super::Wording;
use crate::job::presentation::{ChartAdvice, ChartChoice, ChartKind};
use crate::render::shorten;
use crate::sql::column_letters::column_at;

/// A longer reply cannot be an answer of three sentences, and is dropped.
const MAX_BYTES: usize = 10_000;

/// Notes the reply's locale and chart in `wording`, and returns its sentences.
pub fn read(reply: &str, wording: &mut Wording) -> String {
    if reply.len() > MAX_BYTES {
        return String::new();
    }
    let mut sentences = reply.to_owned();
    if let Some(found) = regex!(r"(?im)^locale: *([\w-]*).*$").captures(&sentences) {
        wording.locale = shorten(&found[1].replace('_', "-"), 20);
        sentences.replace_range(found.get_match().range(), "");
    }
    if let Some(found) = regex!(r"(?im)^chart: *(\{[^{}]*\}$|.*)").captures(&sentences) {
        // If the chart cannot be understood, no chart is drawn.
        let object = serde_json::from_str(&found[1]).unwrap_or_default();
        wording.chart = chart_choice(&object).map_or(ChartAdvice::NoChart, ChartAdvice::Draw);
        sentences.replace_range(found.get_match().range(), "");
    }
    sentences.trim().to_owned()
}

/// The chart that an object describes, by the letters of its columns.
pub fn chart_choice(object: &Value) -> Option<ChartChoice> {
    let text = |key: &str| object[key].as_str().unwrap_or_default().to_owned();
    let columns = |key: &str| -> Option<Vec<usize>> {
        let letters = Vec::<String>::deserialize(&object[key]).unwrap_or_else(|_| vec![text(key)]);
        let filled = letters.iter().filter(|letters| !letters.is_empty());
        filled.map(|letters| column_at(letters)).collect()
    };
    Some(ChartChoice {
        kind: ChartKind::deserialize(&object["kind"]).ok()?,
        x: columns("x")?,
        y: columns("y")?,
        series: columns("series")?.pop(),
        unit: text("unit"),
        title: text("title"),
    })
}
