//! Finds the saved queries that are nearest to a question.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hasher};

use regex::regex;

use super::search::words;
use crate::store::SavedQuery;

/// One database's saved queries, with their questions' words worked out once.
pub struct SavedIndex {
    /// Newest first, and then those of the knowledge file.
    pub queries: Vec<SavedQuery>,
    /// How many different words each question has.
    word_counts: Vec<usize>,
    by_word: HashMap<String, Vec<usize>>,
    by_question: HashMap<String, Vec<usize>>,
    by_shape: HashMap<u64, Vec<usize>>,
}

impl SavedIndex {
    /// Takes time in proportion to the number of queries.
    pub fn new(queries: Vec<SavedQuery>) -> Self {
        let mut word_counts = Vec::new();
        let mut by_word: HashMap<String, Vec<usize>> = HashMap::new();
        let mut by_question: HashMap<String, Vec<usize>> = HashMap::new();
        let mut by_shape: HashMap<u64, Vec<usize>> = HashMap::new();
        for (at, query) in queries.iter().enumerate() {
            by_shape.entry(shape(&query.sql)).or_default().push(at);
            let own_words = distinct_words(&query.question);
            word_counts.push(own_words.len());
            for word in own_words {
                by_word.entry(word).or_default().push(at);
            }
            by_question
                .entry(SavedQuery::normalize(&query.question))
                .or_default()
                .push(at);
        }
        Self {
            queries,
            word_counts,
            by_word,
            by_question,
            by_shape,
        }
    }

    /// The queries that may be this SQL but for their values, with any of the very same text first.
    pub fn shaped_like(&self, sql: &str) -> impl Iterator<Item = &SavedQuery> {
        let places = self.by_shape.get(&shape(sql)).into_iter().flatten();
        let mut alike = Vec::from_iter(places.map(|&at| &self.queries[at]));
        alike.sort_by_key(|saved| saved.sql != sql);
        alike.into_iter()
    }

    /// The places of the queries that share a word with the question: its own first, and then by
    /// how much they share.
    pub fn nearest(&self, question: &str) -> Vec<usize> {
        if self.queries.is_empty() {
            return Vec::new();
        }
        let asked = distinct_words(question);
        let mut shared_counts = vec![0_usize; self.queries.len()];
        for &at in asked
            .iter()
            .filter_map(|word| self.by_word.get(word))
            .flatten()
        {
            shared_counts[at] += 1;
        }
        let mut scores = Vec::new();
        for (shared, own) in shared_counts.into_iter().zip(&self.word_counts) {
            let in_either = (asked.len() + own - shared).max(1);
            scores.push(shared as f64 / in_either as f64);
        }
        let same_question = self.by_question.get(&SavedQuery::normalize(question));
        for &at in same_question.into_iter().flatten() {
            scores[at] += 1.0;
        }
        let mut nearest: Vec<usize> = (0..scores.len()).filter(|&at| scores[at] > 0.0).collect();
        nearest.sort_by(|&one, &other| scores[other].total_cmp(&scores[one]));
        nearest
    }
}

fn distinct_words(text: &str) -> HashSet<String> {
    words(text).into_iter().collect()
}

/// A hash of the letters outside strings and comments, less the words of a row limit.
fn shape(sql: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    let code = regex!(r"'[^']*'|--.*|(?i-u:\b(?:limit|top)\b)").replace_all(sql, "");
    let letters = code.bytes().filter(u8::is_ascii_alphabetic);
    letters.for_each(|letter| hasher.write_u8(letter.to_ascii_lowercase()));
    hasher.finish()
}
