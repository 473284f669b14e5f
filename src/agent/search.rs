//! Finds the tables that a question needs.
//!
//! Each word of the question scores by its rarity, as in BM25. A table then also earns part of what
//! its neighbours earn for the words that it lacks itself, so tables that can answer the whole
//! question together rank above one that merely repeats a word of it.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::LazyLock;

use regex::Regex;
use rust_stemmers::{Algorithm, Stemmer};

use crate::sql::catalog::{Catalog, Table};

/// What a word is worth in a table's name, in a column's, and in a description.
const IN_NAME: f32 = 1.0;
const IN_COLUMN: f32 = 0.6;
const IN_DESCRIPTION: f32 = 0.4;
/// The share of a word's score that a table passes on to each table joined to it.
const OVER_A_JOIN: f32 = 0.7;
/// The share that a word earns for being part of another, as `language` is of `countrylanguage`.
const AS_A_PART: f32 = 0.6;

/// The words of each table, and the joins between tables. A table is identified by its position in
/// the catalog.
pub struct TableIndex {
    /// For each word, the tables that hold it and its worth there.
    postings: HashMap<String, Vec<(usize, f32)>>,
    neighbours: Vec<Vec<usize>>,
}

impl TableIndex {
    /// Indexes names, descriptions and enum labels.
    pub fn new(catalog: &Catalog) -> Self {
        let mut known_words = KnownWords::default();
        let mut postings: HashMap<String, Vec<(usize, f32)>> = HashMap::new();
        for (at, table) in catalog.tables.iter().enumerate() {
            for (word, worth) in worths(table, &mut known_words) {
                postings.entry(word).or_default().push((at, worth));
            }
        }
        Self {
            postings,
            neighbours: neighbours(catalog),
        }
    }

    /// The tables that have anything to do with the text, best first.
    pub fn rank(&self, text: &str) -> Vec<usize> {
        let tables = self.neighbours.len();
        let mut scores = vec![0.0_f32; tables];
        let mut asked = words(text);
        asked.sort();
        asked.dedup();
        for word in asked
            .iter()
            .filter(|word| !word.starts_with(|c: char| c.is_ascii_digit()))
            .take(200)
        {
            let mut worths: HashMap<usize, f32> = HashMap::new();
            for (known, postings) in &self.postings {
                let Some(share) = match_strength(word, known) else {
                    continue;
                };
                for &(table, worth) in postings {
                    raise(&mut worths, table, worth * share);
                }
            }
            let rarity = (1.0 + (tables - worths.len()) as f32 / (worths.len() as f32 + 0.5)).ln();
            for _join in 0..2 {
                for (table, worth) in worths.clone() {
                    for &neighbour in &self.neighbours[table] {
                        raise(&mut worths, neighbour, worth * OVER_A_JOIN);
                    }
                }
            }
            for (table, worth) in worths {
                scores[table] += rarity * worth;
            }
        }
        let mut ranked: Vec<usize> = (0..tables).filter(|&table| scores[table] > 0.0).collect();
        ranked.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        ranked
    }

    /// Every table, those with the most joins first. This is the fallback when no word matches.
    pub fn by_joins(&self) -> Vec<usize> {
        let mut tables: Vec<usize> = (0..self.neighbours.len()).collect();
        tables.sort_by_key(|&table| std::cmp::Reverse(self.neighbours[table].len()));
        tables
    }

    /// The tables between two others on the shortest chain of at most four joins.
    pub fn path(&self, from: usize, to: usize) -> Vec<usize> {
        let mut queue = VecDeque::from([(from, Vec::new())]);
        let mut seen = HashSet::from([from]);
        while let Some((table, between)) = queue.pop_front() {
            if self.neighbours[table].contains(&to) {
                return between;
            }
            for &next in self.neighbours[table]
                .iter()
                .filter(|&&next| between.len() < 3 && seen.insert(next))
            {
                queue.push_back((next, [&between[..], &[next]].concat()));
            }
        }
        Vec::new()
    }
}

fn raise<K: Eq + std::hash::Hash>(worths: &mut HashMap<K, f32>, key: K, worth: f32) {
    let known = worths.entry(key).or_default();
    *known = known.max(worth);
}

fn match_strength(asked: &str, known: &str) -> Option<f32> {
    let is_part = |part: &str, whole: &str| {
        part.len() >= 4 && (whole.starts_with(part) || whole.ends_with(part))
    };
    if asked == known {
        Some(1.0)
    } else {
        (is_part(asked, known) || is_part(known, asked)).then_some(AS_A_PART)
    }
}

/// A cache of the [`words`] of each text. In a large catalog, most column names come up many times.
#[derive(Default)]
pub struct KnownWords<'a>(HashMap<&'a str, Vec<String>>);

impl<'a> KnownWords<'a> {
    pub fn of(&mut self, text: &'a str) -> &[String] {
        self.0.entry(text).or_insert_with(|| words(text))
    }
}

fn worths<'a>(table: &'a Table, known_words: &mut KnownWords<'a>) -> HashMap<String, f32> {
    let mut texts = vec![
        (&table.name.table, IN_NAME),
        (&table.name.schema, IN_DESCRIPTION),
    ];
    texts.extend(table.comment.iter().map(|comment| (comment, IN_COLUMN)));
    for column in &table.columns {
        texts.push((&column.name, IN_COLUMN));
        texts.extend(
            column
                .comment
                .iter()
                .chain(&column.labels)
                .map(|text| (text, IN_DESCRIPTION)),
        );
    }
    let mut worths = HashMap::new();
    for (text, worth) in texts {
        for word in known_words.of(text) {
            raise(&mut worths, word.clone(), worth);
        }
    }
    worths
}

/// For each table, the tables that a foreign key joins it to.
fn neighbours(catalog: &Catalog) -> Vec<Vec<usize>> {
    let tables = || catalog.tables.iter().enumerate();
    let by_name: HashMap<_, usize> = tables().map(|(at, table)| (&table.name, at)).collect();
    let mut linked = HashSet::new();
    let mut neighbours = vec![Vec::new(); catalog.tables.len()];
    for (at, table) in tables() {
        let keys = table.foreign_keys.iter();
        for &other in keys.filter_map(|key| by_name.get(&key.target)) {
            if other != at && linked.insert((at.min(other), at.max(other))) {
                neighbours[at].push(other);
                neighbours[other].push(at);
            }
        }
    }
    neighbours
}

/// The word stems of prose, `snake_case` or `camelCase`. A script without spaces gives each pair of
/// characters.
pub fn words(text: &str) -> Vec<String> {
    const UNSPACED: &str = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}";
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        let letters = format!(r"\p{{Lu}}?[\p{{Ll}}\p{{Lo}}\p{{M}}--[{UNSPACED}]]+");
        let pattern = format!(r"[{UNSPACED}]+|{letters}|\p{{Lu}}+|\p{{N}}+");
        Regex::new(&pattern).expect("the pattern is a constant")
    });
    static STARTS_UNSPACED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("^[{UNSPACED}]")).expect("the pattern is a constant"));
    static FILLER: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        let filler = "a all an and any are as at be by did do does each find for from give has \
            have how i in is it its list many me much of on or our please return s show tell than \
            that the their them there these they this those to us was we were what when where \
            which who whose with";
        filler.split(' ').collect()
    });
    let stemmer = Stemmer::create(Algorithm::English);
    let mut words = Vec::new();
    for found in WORD.find_iter(text) {
        let word = found.as_str().to_lowercase();
        if !word.is_ascii() && STARTS_UNSPACED.is_match(&word) && word.chars().count() > 1 {
            let letters: Vec<char> = word.chars().collect();
            words.extend(letters.windows(2).map(String::from_iter));
        } else if !FILLER.contains(word.as_str()) {
            words.push(stemmer.stem(&word).into_owned());
        }
    }
    words
}
