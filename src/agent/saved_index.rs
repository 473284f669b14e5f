//! Finds the saved queries that a reader may see, and those of them that are nearest to a question.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hasher};

use regex::regex;

use super::search::words;
use crate::job::audience::{ByAudience, Reader};
use crate::job::saving::normalize_question;
use crate::store::{Dispute, SavedQuery};

/// One database's saved queries. Those saved in threads come first, newest first, and those of the
/// knowledge file come last.
pub struct SavedQueries {
    taught: ByAudience<SavedIndex>,
    written: SavedIndex,
    /// The note of each dispute, by the id of its saved query.
    disputes: ByAudience<HashMap<String, String>>,
}

/// Saved queries, with their questions' words worked out once.
pub(super) struct SavedIndex {
    queries: Vec<SavedQuery>,
    /// How many different words each question has.
    word_counts: Vec<usize>,
    by_word: HashMap<String, Vec<usize>>,
    by_question: HashMap<String, Vec<usize>>,
    by_shape: HashMap<u64, Vec<usize>>,
}

impl SavedQueries {
    /// Takes time in proportion to the number of saved queries.
    pub fn new(
        taught: ByAudience<Vec<SavedQuery>>,
        written: Vec<SavedQuery>,
        disputes: ByAudience<Vec<Dispute>>,
    ) -> Self {
        let by_id = |disputes: Vec<Dispute>| {
            let notes = disputes.into_iter().map(|own| (own.saved_id, own.note));
            notes.collect()
        };
        Self {
            taught: taught.map(SavedIndex::new),
            written: SavedIndex::new(written),
            disputes: disputes.map(by_id),
        }
    }

    pub fn count(&self, reader: &Reader) -> usize {
        self.indexes(reader).map(|index| index.queries.len()).sum()
    }

    pub fn all<'a>(&'a self, reader: &'a Reader) -> impl Iterator<Item = SavedQuery> + 'a {
        let queries = self.indexes(reader).flat_map(|index| &index.queries);
        queries.map(|query| self.with_dispute(query, reader))
    }

    /// Up to `most` saved queries that may differ from this SQL only in their values. Any with the
    /// very same text come first.
    pub fn shaped_like(&self, sql: &str, reader: &Reader, most: usize) -> Vec<SavedQuery> {
        let shape = shape(sql);
        let mut alike = Vec::new();
        for index in self.indexes(reader) {
            let places = index.by_shape.get(&shape).into_iter().flatten();
            alike.extend(places.map(|&at| &index.queries[at]));
        }
        alike.sort_by_key(|saved| saved.sql != sql);
        let best = alike.into_iter().take(most);
        best.map(|query| self.with_dispute(query, reader)).collect()
    }

    /// Up to `most` saved queries whose questions share a word with this one. The same question
    /// comes first, and then the others by how much they share.
    pub fn nearest(&self, question: &str, reader: &Reader, most: usize) -> Vec<SavedQuery> {
        let mut scored = Vec::new();
        for index in self.indexes(reader) {
            let scores = index.scores(question).into_iter();
            scored.extend(scores.map(|(at, score)| (&index.queries[at], score)));
        }
        let best = best_first(scored).take(most);
        best.map(|query| self.with_dispute(query, reader)).collect()
    }

    fn indexes(&self, reader: &Reader) -> impl Iterator<Item = &SavedIndex> + use<'_> {
        self.taught.seen_by(reader).chain([&self.written])
    }

    fn with_dispute(&self, query: &SavedQuery, reader: &Reader) -> SavedQuery {
        let mut disputes = self.disputes.seen_by(reader);
        let note = disputes.find_map(|notes| notes.get(query.id.as_ref()?));
        SavedQuery {
            dispute: note.cloned(),
            ..query.clone()
        }
    }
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
                .entry(normalize_question(&query.question))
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

    /// The position of each query that shares a word with the question, and how alike the two
    /// questions are.
    pub fn scores(&self, question: &str) -> Vec<(usize, f64)> {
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
        let same_question = self.by_question.get(&normalize_question(question));
        for &at in same_question.into_iter().flatten() {
            scores[at] += 1.0;
        }
        let scores = scores.into_iter().enumerate();
        scores.filter(|(_, score)| *score > 0.0).collect()
    }
}

/// Sorts by falling score. Items with the same score keep their order.
pub(super) fn best_first<T>(mut scored: Vec<(T, f64)>) -> impl Iterator<Item = T> {
    scored.sort_by(|(_, one), (_, other)| other.total_cmp(one));
    scored.into_iter().map(|(item, _)| item)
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
