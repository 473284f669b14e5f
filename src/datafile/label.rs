//! The words by which a row says that it sums others up.

use regex::regex;

use super::grid::{GridCell, GridRow};

/// How plainly a row is labelled as a total.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TotalLabel {
    None,
    /// Such as "All", which names a category just as often.
    Faint,
    /// Such as "Total for Acme", which could also be a shop's name.
    Partial,
    /// One of the row's cells is a word for a total, and nothing else.
    Whole,
}

impl TotalLabel {
    /// A row with no number is no total.
    pub fn of(row: &GridRow) -> Self {
        let word = regex!(
            r"(?xi) \b (?: (?: grand\ | sub[-\ ]? )? totals? | sum
            | summe | gesamt (?: summe | ergebnis | betrag )? | insgesamt | zwischensumme
            | totaal | total[et] | somme | soma | suma | summa | razem | celkem
            | итого | всего | 合計 | 合计 | 总计 | (?: opening | closing ) \ balance ) \b"
        );
        let of_cell = |cell: &GridCell| {
            let text = cell.text.trim_end_matches([':', ' ']);
            match word
                .find(text)
                .map(|found| (found.start() == 0, found.end() == text.len()))
            {
                Some((true, true)) => Self::Whole,
                Some((true, false) | (false, true)) => Self::Partial,
                _ if text.eq_ignore_ascii_case("all") => Self::Faint,
                _ => Self::None,
            }
        };
        let plainest = row.filled().map(of_cell).max().unwrap_or(Self::None);
        if plainest == Self::None || !row.filled().any(GridCell::is_amount) {
            return Self::None;
        }
        plainest
    }
}

/// Whether a cell starts one of the rows that follow a total, such as an average.
pub fn follows_a_total(cell: &GridCell) -> bool {
    let word = regex!(
        r"(?xi) ^ (?: average | avg | mean | median | count | min(?:imum)? | max(?:imum)?
        | generated | exported | printed | created | durchschnitt | mittelwert | stand ) \b"
    );
    word.is_match(&cell.text)
}
