//! One place in a statement, for the checks that go by tokens and not by the syntax tree.

use sqlparser::tokenizer::Token;

use super::piece::Piece;

/// One piece of a statement, from which its neighbours can be read.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub pieces: &'a [Piece],
    pub at: usize,
}

impl<'a> Cursor<'a> {
    pub fn piece(&self, offset: isize) -> Option<&'a Piece> {
        self.pieces.get(self.at.checked_add_signed(offset)?)
    }

    /// Whether the piece at `offset` from here is one of `words`, which are separated by spaces.
    pub fn is(&self, offset: isize, words: &str) -> bool {
        self.piece(offset).is_some_and(|piece| {
            words
                .split(' ')
                .any(|word| piece.text.eq_ignore_ascii_case(word))
        })
    }

    pub fn is_word(&self, offset: isize) -> bool {
        self.piece(offset)
            .is_some_and(|piece| matches!(piece.token, Token::Word(_)))
    }

    /// The earlier positions within the same brackets, nearest first. The opening bracket comes
    /// last.
    pub fn earlier(self) -> impl Iterator<Item = Self> {
        let mut depth = 0;
        let places = (0..self.at).rev().map(move |at| Self { at, ..self });
        let with_depths = places.map_while(move |place| {
            let was_inside = depth >= 0;
            depth += i32::from(place.is(0, ") ] }")) - i32::from(place.is(0, "( [ {"));
            was_inside.then_some((place, depth))
        });
        with_depths
            .filter(|(_, depth)| *depth <= 0)
            .map(|(place, _)| place)
    }
}
