//! Lays tokens out to be read: a clause to a line, subqueries indented, long lists one item a line.
//!
//! Only white space changes, and the result depends only on the tokens and on which of them touch,
//! so laying out a laid-out query changes nothing.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use super::lex::Tokens;
use super::piece::Piece;

/// A clause wider than this is broken at its commas or conditions. It suits a chat window.
const WIDTH: usize = 64;
/// No line is continued past this column.
const WRAP: usize = 100;

/// The same tokens in the same order, with only the white space changed.
pub fn lay_out(tokens: &Tokens) -> String {
    let mut page = Page::default();
    page.query(&tokens.pieces, 0);
    page.text
}

/// The text so far, and where on its line the next piece goes.
#[derive(Default)]
struct Page {
    text: String,
    column: usize,
    indent: usize,
    /// If the next piece must start a new line, that line's indentation.
    pending: Option<usize>,
}

impl Page {
    fn query(&mut self, pieces: &[Piece], indent: usize) {
        let mut starts: Vec<usize> = outermost(pieces)
            .filter(|&at| at == 0 || starts_clause(pieces, at))
            .collect();
        starts.push(pieces.len());
        for bounds in starts.windows(2) {
            self.pending = Some(indent);
            self.clause(&pieces[bounds[0]..bounds[1]], indent);
        }
    }

    fn clause(&mut self, pieces: &[Piece], indent: usize) {
        // Count a space after every piece. Breaking a line adds spaces, and a second layout must
        // reach the same decision.
        let is_long = pieces
            .iter()
            .map(|piece| piece.text.chars().count() + 1)
            .sum::<usize>()
            > WIDTH;
        let is_with = pieces[0].keyword() == Keyword::WITH;
        let mut from = 0;
        let mut in_between = false;
        let mut cases = 0_usize;
        for at in outermost(pieces).skip(1) {
            let keyword = keyword_at(pieces, at);
            let new_line = match keyword {
                _ if pieces[at - 1].token == Token::Comma => {
                    Some(if is_with { indent } else { indent + 1 })
                }
                Keyword::AND if std::mem::take(&mut in_between) => None,
                Keyword::AND | Keyword::OR | Keyword::ON
                    if cases == 0 && !follows(pieces, at, Keyword::DISTINCT) =>
                {
                    Some(indent + 1)
                }
                Keyword::WHEN | Keyword::ELSE => Some(indent + 1 + cases),
                Keyword::END if cases > 0 => Some(indent + cases),
                _ => None,
            };
            match keyword {
                Keyword::BETWEEN => in_between = true,
                Keyword::CASE => cases += 1,
                Keyword::END => cases = cases.saturating_sub(1),
                _ => {}
            }
            if new_line.is_some() && (is_long || is_with) {
                self.run(&pieces[from..at]);
                (from, self.pending) = (at, new_line);
            }
        }
        self.run(&pieces[from..]);
    }

    /// Writes pieces along the line, opening a block for each subquery.
    fn run(&mut self, pieces: &[Piece]) {
        let mut at = 0;
        while at < pieces.len() {
            self.piece(&pieces[at]);
            let opens_query = pieces[at].token == Token::LParen
                && pieces
                    .get(at + 1)
                    .is_some_and(|next| matches!(next.keyword(), Keyword::SELECT | Keyword::WITH));
            match opens_query
                .then(|| outermost(&pieces[at..]).nth(1))
                .flatten()
            {
                Some(length) => {
                    let indent = self.indent;
                    self.query(&pieces[at + 1..at + length], indent + 1);
                    self.pending = Some(indent);
                    at += length;
                }
                None => at += 1,
            }
        }
    }

    fn piece(&mut self, piece: &Piece) {
        let width = piece.text.chars().count();
        if let Some(indent) = self.pending.take() {
            self.indent = indent;
            self.new_line(indent);
        } else if piece.spaced && self.column + width > WRAP && !piece.text.starts_with('\'') {
            // PostgreSQL joins two strings that a line break separates, so none starts a line here.
            self.new_line(self.indent + 2);
        } else if piece.spaced {
            self.text.push(' ');
            self.column += 1;
        }
        self.text.push_str(&piece.text);
        self.column += width;
    }

    fn new_line(&mut self, indent: usize) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.column = indent.min(12) * 2;
        self.text.push_str(&" ".repeat(self.column));
    }
}

/// The positions that no bracket encloses, the outermost brackets themselves included.
pub fn outermost(pieces: &[Piece]) -> impl Iterator<Item = usize> {
    let mut depth = 0_usize;
    (0..pieces.len()).filter(move |&at| match pieces[at].token {
        Token::LParen | Token::LBracket => {
            depth += 1;
            depth == 1
        }
        Token::RParen | Token::RBracket => {
            depth = depth.saturating_sub(1);
            depth == 0
        }
        _ => depth == 0,
    })
}

fn starts_clause(pieces: &[Piece], at: usize) -> bool {
    use Keyword as K;
    let next = pieces.get(at + 1).map_or(K::NoKeyword, Piece::keyword);
    let joins = |keyword| {
        matches!(
            keyword,
            K::INNER | K::LEFT | K::RIGHT | K::FULL | K::CROSS | K::NATURAL | K::OUTER
        )
    };
    match keyword_at(pieces, at) {
        K::SELECT
        | K::WHERE
        | K::HAVING
        | K::LIMIT
        | K::FETCH
        | K::QUALIFY
        | K::UNION
        | K::INTERSECT => true,
        K::SET | K::VALUES | K::RETURNING => {
            matches!(pieces[0].keyword(), K::INSERT | K::UPDATE | K::DELETE)
        }
        K::FROM => !follows(pieces, at, K::DISTINCT) && !follows(pieces, at, K::DELETE),
        K::EXCEPT => pieces[at - 1].token != Token::Mul,
        K::GROUP | K::ORDER => next == K::BY,
        K::JOIN => !joins(pieces[at - 1].keyword()),
        keyword => {
            joins(keyword)
                && !joins(pieces[at - 1].keyword())
                && (matches!(next, K::JOIN | K::APPLY) || joins(next))
        }
    }
}

/// A word after a dot is a name, whatever it spells.
fn keyword_at(pieces: &[Piece], at: usize) -> Keyword {
    if pieces[at - 1].token == Token::Period {
        Keyword::NoKeyword
    } else {
        pieces[at].keyword()
    }
}

fn follows(pieces: &[Piece], at: usize, keyword: Keyword) -> bool {
    pieces[at - 1].keyword() == keyword
}
