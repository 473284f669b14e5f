//! A result read as figures under labels, so that its rows can be found again in the next run's.

use std::collections::{BTreeMap, HashMap, HashSet};

use bigdecimal::BigDecimal;
use regex::regex;

use super::last_run::Snapshot;
use crate::ids::short_digest;
use crate::render::{ColumnReading, ColumnRole, read_columns};
use crate::sql::result_shape::{Derivation, ResultShape};
use crate::sql::rows::{Kind, Rows};

/// A result with more figures than this is not compared row by row.
pub const MAX_COMPARED_FIGURES: usize = 5000;

pub struct Figures<'a> {
    pub rows: &'a Rows,
    /// The places of the columns that say what a row is about.
    pub labels: Vec<usize>,
    /// The places of the columns of figures. The main one is first.
    pub columns: Vec<usize>,
    /// A digest for each row, if those tell all the rows of a whole result apart.
    keys: Option<Vec<String>>,
    readings: Vec<ColumnReading>,
    may_hold_totals: bool,
}

impl<'a> Figures<'a> {
    /// `watched` is the column that an alert's condition is about.
    pub fn of(rows: &'a Rows, shape: &ResultShape, watched: Option<usize>) -> Self {
        let readings = read_columns(rows, shape);
        let is_figure = |at: &usize| {
            Some(*at) == watched
                || readings[*at].is_measurable()
                || rows.columns[*at].kind == Kind::Money
        };
        let (mut columns, mut labels): (Vec<usize>, Vec<usize>) =
            (0..readings.len()).partition(is_figure);
        let is_stored = |at: &usize| {
            let derivation = readings[*at].output.derivation;
            matches!(derivation, Derivation::Plain | Derivation::Group)
        };
        let computed_labels = Vec::from_iter(labels.extract_if(.., |at| !is_stored(at)));

        let is_quantity = |at: &usize| readings[*at].role != ColumnRole::BareNumber;
        let first_quantity = columns.iter().copied().find(is_quantity);
        let main = watched.or(first_quantity).or(columns.last().copied());
        columns.sort_by_key(|&at| Some(at) != main);
        // Nothing says whether a bare number counts or names, so it names only if the labels fall
        // short. So does text such as `max(name)`.
        if !tells_rows_apart(rows, &labels) {
            let names = |at: &mut usize| Some(*at) != main && is_stored(at) && !is_quantity(at);
            labels.extend(columns.extract_if(.., names));
        }
        if !tells_rows_apart(rows, &labels) {
            labels.extend(computed_labels);
        }
        let mut figures = Self {
            rows,
            labels,
            columns,
            keys: None,
            readings,
            may_hold_totals: shape.has_subtotals || shape.may_hold_totals,
        };
        figures.keys = figures.distinct_keys();
        figures
    }

    /// A time that all the rows share says which run they are of, and not which row each is.
    fn distinct_keys(&self) -> Option<Vec<String>> {
        let count = self.rows.rows.len();
        if self.rows.cut.is_some() || count * self.columns.len() > MAX_COMPARED_FIGURES {
            return None;
        }
        let mut labels = self.labels.clone();
        labels.retain(|&at| self.readings[at].time_order.is_none() || self.varies(at));
        let keys = Vec::from_iter((0..count).map(|row| self.digest_of(row, &labels)));
        (HashSet::<_>::from_iter(&keys).len() == count).then_some(keys)
    }

    fn varies(&self, column: usize) -> bool {
        let mut values = self.rows.column(column);
        let first = values.next();
        values.any(|value| Some(value) != first)
    }

    /// What an alert knows each row by. Several rows may have the same.
    pub(super) fn identities(&self, watched: Option<usize>) -> Vec<String> {
        let mut labels = self.labels.clone();
        if labels.is_empty() {
            let is_stored_number = |at: &usize| {
                let ColumnReading { role, output, .. } = &self.readings[*at];
                *role == ColumnRole::BareNumber && output.derivation == Derivation::Plain
            };
            let numbers = self.columns.iter().copied().filter(is_stored_number);
            labels.extend(numbers.filter(|&at| Some(at) != watched));
        }
        (0..self.rows.rows.len())
            .map(|row| self.digest_of(row, &labels))
            .collect()
    }

    fn digest_of(&self, row: usize, labels: &[usize]) -> String {
        short_digest(
            labels
                .iter()
                .map(|&at| self.cell(row, at).unwrap_or("NULL")),
        )
    }

    pub fn cell(&self, row: usize, column: usize) -> Option<&'a str> {
        self.rows.rows[row][column].as_deref()
    }

    /// A cell's exact value, unless it is missing or no number.
    pub fn value(&self, row: usize, column: usize) -> Option<BigDecimal> {
        let text = self.cell(row, column)?;
        match self.rows.columns[column].kind {
            Kind::Money => money(text),
            _ => number(text),
        }
    }

    /// Whether its rows are of days or other periods, which are new in each run.
    pub fn is_labelled_by_time(&self) -> bool {
        let mut labels = self.labels.iter();
        self.has_keys()
            && labels.any(|&at| self.readings[at].time_order.is_some() && self.varies(at))
    }

    /// Whether its rows can be looked for in another run's.
    pub fn has_keys(&self) -> bool {
        self.keys.is_some()
    }

    /// Whether the earlier result had this row.
    pub fn was_in(&self, earlier: &Snapshot, row: usize) -> bool {
        let key = self.keys.as_ref().map(|keys| &keys[row]);
        key.is_some_and(|key| earlier.by_row.contains_key(key))
    }

    /// The keys of the earlier result's rows that this one lacks.
    pub(super) fn gone_from<'e>(&self, earlier: &'e Snapshot) -> Vec<&'e String> {
        let own = HashSet::<_>::from_iter(self.keys.iter().flatten());
        Vec::from_iter(earlier.by_row.keys().filter(|key| !own.contains(key)))
    }

    /// What a cell held in the earlier result.
    pub fn earlier_value(
        &self,
        earlier: &Snapshot,
        row: usize,
        column: usize,
    ) -> Option<BigDecimal> {
        let values = earlier.by_row.get(&self.keys.as_ref()?[row])?;
        let is_main = self.columns.first() == Some(&column);
        let named = values.get(self.unique_name(column)?);
        number(named.or(values.get(Snapshot::MAIN_FIGURE).filter(|_| is_main))?)
    }

    /// The sum of each column that is proved to add up, by its name.
    pub fn totals(&self) -> Vec<(&'a str, BigDecimal)> {
        let is_whole = self.rows.cut.is_none() && !self.may_hold_totals;
        let total = |&at: &usize| {
            let values = self.rows.column(at).flatten().map(number);
            let sum = values.reduce(|all, next| Some(all? + next?))??;
            Some((self.unique_name(at)?, sum))
        };
        let columns = self.columns.iter();
        let additive = columns.filter(|&&at| is_whole && self.readings[at].adds_up());
        additive.filter_map(total).collect()
    }

    /// What is kept until the next run.
    pub fn snapshot(&self) -> Snapshot {
        let figures_of = |row: usize| -> BTreeMap<String, String> {
            let figure = |&at: &usize| {
                let value = self.value(row, at)?.to_plain_string();
                Some((self.unique_name(at)?.to_owned(), value))
            };
            self.columns.iter().filter_map(figure).collect()
        };
        let keys = self.keys.iter().flatten().enumerate();
        let totals = self.totals().into_iter();
        Snapshot {
            digest: self.rows.digest(),
            rows: self
                .rows
                .cut
                .is_none()
                .then_some(self.rows.rows.len() as u64),
            totals: totals
                .map(|(name, sum)| (name.to_owned(), sum.to_plain_string()))
                .collect(),
            by_row: keys
                .map(|(row, key)| (key.clone(), figures_of(row)))
                .collect(),
            was_partial: false,
        }
    }

    /// An alert goes on from each row's last value, through any runs that have none for it. The
    /// days of a series do not come back, and so are not kept.
    pub fn snapshot_after(&self, earlier: &Snapshot) -> Snapshot {
        let mut snapshot = self.snapshot();
        let main = self.columns.first().and_then(|&at| self.unique_name(at));
        for (key, values) in &earlier.by_row {
            let has_room = snapshot.by_row.len() < MAX_COMPARED_FIGURES;
            match snapshot.by_row.get_mut(key) {
                Some(own) if main.is_some_and(|name| !own.contains_key(name)) => {
                    own.clone_from(values);
                }
                None if has_room && !self.is_labelled_by_time() => {
                    snapshot.by_row.insert(key.clone(), values.clone());
                }
                Some(_) | None => {}
            }
        }
        snapshot
    }

    fn unique_name(&self, column: usize) -> Option<&'a str> {
        let columns = &self.rows.columns;
        let name = &columns[column].name;
        (columns.iter().filter(|own| own.name == *name).count() == 1).then_some(name)
    }
}

fn tells_rows_apart(rows: &Rows, labels: &[usize]) -> bool {
    let mut seen = HashSet::new();
    let mut all = rows.rows.iter();
    all.all(|row| seen.insert(Vec::from_iter(labels.iter().map(|&at| &row[at]))))
}

/// Makes each of several equal identities different, by how many came before it.
pub(super) fn numbered(identities: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen: HashMap<String, u32> = HashMap::new();
    let number = |identity: String| {
        let earlier = seen.entry(identity.clone()).or_default();
        *earlier += 1;
        match *earlier {
            1 => identity,
            count => format!("{identity}-{count}"),
        }
    };
    identities.into_iter().map(number).collect()
}

pub(super) fn without_number(identity: &str) -> &str {
    identity.split_once('-').map_or(identity, |(own, _)| own)
}

/// The length is bounded, as parsing takes time by its square. So is the exponent, as a comparison
/// may have to write it out.
pub fn number(text: &str) -> Option<BigDecimal> {
    const MAX_CHARS: usize = 2000;
    if text.len() > MAX_CHARS {
        return None;
    }
    let form = regex!(r"^-?[0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]{1,3})?$");
    form.is_match(text).then(|| text.parse().ok())?
}

/// The server's locale chooses the separators. A last group of two digits can only be the cents,
/// while one of three could be either, unless the same separator comes before it too.
fn money(text: &str) -> Option<BigDecimal> {
    let amount = regex!("[0-9](?:.*[0-9])?").find(text)?.as_str();
    let groups = Vec::from_iter(amount.split(|letter: char| !letter.is_ascii_digit()));
    let separators = Vec::from_iter(amount.chars().filter(|letter| !letter.is_ascii_digit()));
    let places = match (groups.last()?.len(), &separators[..]) {
        (_, []) => 0,
        (3, [.., before, last]) if before == last => 0,
        (3, ['.' | ',']) => return None,
        (3, [_]) => 0,
        (places, _) => places,
    };
    let sign = if text.contains(['-', '(', '−']) {
        "-"
    } else {
        ""
    };
    format!("{sign}{}e-{places}", groups.concat()).parse().ok()
}
