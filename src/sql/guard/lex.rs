//! Splits SQL into tokens that keep their exact spelling.
//!
//! A guard is only as good as its agreement with the engine about where strings and comments end.
//! So this module finds those ends by the engine's own rules, drops the comments, and refuses the
//! text unless sqlparser finds the same ends.

use regex::regex;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer, Whitespace};

use super::bridge::{self, Bridge};
use super::piece::Piece;
use super::quotes::quoted_length;
use super::{MAX_JOINS, MAX_NESTING, MAX_SQL_CHARS, Refusal, misread, refuse};
use crate::sql::catalog::Quoting;
use crate::sql::dialect::Dialect;

/// One statement, cut into pieces, with no comments.
pub struct Tokens {
    pub pieces: Vec<Piece>,
    /// What the parser reads, white space included.
    parsed: Vec<TokenWithSpan>,
}

impl Tokens {
    /// Refuses text that is too large, or whose quotes and comments the engine might read in
    /// another way.
    pub fn read(sql: &str, dialect: Dialect) -> Result<Self, Refusal> {
        // Indentation is left out of the count so that laying a query out cannot push it over.
        let length = || {
            sql.lines()
                .map(|line| line.trim_start().chars().count())
                .sum::<usize>()
        };
        if sql.len() > MAX_SQL_CHARS * 16 || length() > MAX_SQL_CHARS {
            refuse!("The SQL is longer than the limit of {MAX_SQL_CHARS} characters; shorten it.");
        }
        refuse_invisible(&sql.replace("\r\n", "\n"))?;
        let (code, quoted) = strip_comments(sql, dialect)?;
        // A carriage return is left only if it stands inside quotes, where it counts.
        refuse_invisible(&code)?;

        let mut parsed = Tokenizer::new(dialect.parser(), &code)
            .tokenize_with_location()
            .map_err(|error| Refusal(format!("The SQL cannot be read as {dialect} ({error}).")))?;
        while parsed
            .last()
            .is_some_and(|last| matches!(last.token, Token::Whitespace(_) | Token::SemiColon))
        {
            parsed.pop();
        }
        let pieces = cut(&code, &parsed, &quoted)?;
        judge_pieces(&pieces, dialect)?;
        misread::judge(&pieces, dialect)?;
        if dialect.rules().may_be_mariadb {
            refuse_mariadb_crash(&pieces)?;
        }
        Ok(Self { pieces, parsed })
    }

    /// The tokens as sqlparser should see them, with each [`Bridge`] applied.
    pub fn for_parser(&self, dialect: Dialect) -> Vec<TokenWithSpan> {
        let mut tokens = Vec::new();
        let mut next = 0;
        let mut skip_until = 0;
        for token in &self.parsed {
            if matches!(token.token, Token::Whitespace(_)) {
                tokens.push(token.clone());
                continue;
            }
            match bridge::at(&self.pieces, next, dialect) {
                _ if next < skip_until => {}
                Some(Bridge::Skip(length)) => skip_until = next + length,
                Some(Bridge::Swap(swapped)) => tokens.push(TokenWithSpan::new(swapped, token.span)),
                None => tokens.push(token.clone()),
            }
            next += 1;
        }
        tokens
    }

    /// Refuses a string that the login's own client would read in another way than the bot's
    /// session.
    pub fn judge_quoting(&self, quoting: Quoting) -> Result<(), Refusal> {
        for piece in &self.pieces {
            let is_double_quoted = matches!(piece.token, Token::DoubleQuotedString(_));
            if is_double_quoted && quoting.double_quotes_differ {
                refuse!(
                    "{} could be a name or a string on this server; use backticks or single \
                     quotes.",
                    piece.text
                );
            }
            let is_plain_string = is_double_quoted
                || matches!(
                    piece.token,
                    Token::SingleQuotedString(_) | Token::NationalStringLiteral(_)
                );
            if is_plain_string && quoting.backslashes_differ && piece.text.contains('\\') {
                refuse!(
                    "A backslash in a string can be read in two ways on this server; build it \
                     from its code, 92."
                );
            }
        }
        Ok(())
    }

    /// The statement's first piece, in upper case.
    pub fn first_word(&self) -> String {
        self.pieces
            .first()
            .map(|piece| piece.text.to_uppercase())
            .unwrap_or_default()
    }

    pub fn position(&self, span: Span) -> Option<usize> {
        self.pieces
            .iter()
            .position(|piece| piece.span.start == span.start)
    }

    /// Turns SQLite's `"word"` into `'word'`.
    pub fn requote_as_string(&mut self, span: Span) {
        if let Some(piece) = self.position(span).map(|at| &mut self.pieces[at])
            && let Token::Word(word) = &piece.token
        {
            piece.text = Dialect::Sqlite.literal(&word.value);
            piece.token = Token::SingleQuotedString(word.value.clone());
        }
    }

    /// Puts `words` in place of a range of pieces.
    pub fn splice(&mut self, range: std::ops::Range<usize>, words: &str) {
        let pieces = words.split(' ').map(|word| Piece {
            token: Token::make_keyword(word),
            span: Span::empty(),
            text: word.to_owned(),
            spaced: true,
        });
        self.pieces.splice(range, pieces);
    }
}

fn refuse_invisible(text: &str) -> Result<(), Refusal> {
    // Characters that show as nothing, pass for a plain space, or reorder their neighbours. The
    // ideographic space is visibly wide, and the emoji selector after a symbol changes its look.
    let invisible = regex!(
        r"(?<emoji>[\p{Emoji}--\p{ASCII}]\x{FE0F})|[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}\x{2800}--[ \t\n\x{3000}]]"
    );
    let found = invisible
        .captures_iter(text)
        .find(|found| found.name("emoji").is_none());
    match found.and_then(|found| found[0].chars().next()) {
        Some(hidden) => refuse!(
            "The SQL holds the invisible character U+{:04X}, which a card cannot show; remove it, \
             or build it from its code.",
            u32::from(hidden)
        ),
        None => Ok(()),
    }
}

/// Returns the text with a space for each comment, and the byte range of each quoted part in it.
fn strip_comments(sql: &str, dialect: Dialect) -> Result<(String, Vec<(usize, usize)>), Refusal> {
    let mut code = String::new();
    let mut quoted = Vec::new();
    let mut rest = sql;
    while let Some(next) = rest.chars().next() {
        let length = if let Some(length) = comment_length(rest, dialect)? {
            code.push(' ');
            length
        } else if let Some(length) = quoted_length(rest, &code, dialect)? {
            quoted.push((code.len(), code.len() + length));
            code.push_str(&rest[..length]);
            length
        } else {
            code.push(if next == '\r' { ' ' } else { next });
            // MySQL reads `1--2` as arithmetic; a reader would take it for a comment.
            if rest.starts_with("--") {
                code.push(' ');
            }
            next.len_utf8()
        };
        rest = &rest[length..];
    }
    Ok((code, quoted))
}

/// The length of the comment that starts `rest`, if one does.
pub fn comment_length(rest: &str, dialect: Dialect) -> Result<Option<usize>, Refusal> {
    let dashes = rest.strip_prefix("--").is_some_and(|after| {
        !dialect.rules().dashes_need_space
            || after.is_empty()
            || after.starts_with(|c: char| c.is_ascii_whitespace())
    });
    let hash = rest.starts_with('#') && dialect.rules().hash_starts_comment;
    let slashes = rest.starts_with("//") && dialect.rules().slashes_start_comment;
    if dashes || hash || slashes {
        return Ok(Some(rest.find('\n').unwrap_or(rest.len())));
    }
    let Some(body) = rest.strip_prefix("/*") else {
        return Ok(None);
    };
    if dialect.rules().executes_comments
        && ["!", "M!", "+"].iter().any(|mark| body.starts_with(mark))
    {
        refuse!("MySQL executes comments that start with /*!, /*M! or /*+, so remove the comment.");
    }
    let nests = dialect.rules().comments_nest;
    let bytes = rest.as_bytes();
    let mut depth = 1;
    let mut at = 2;
    while depth > 0 {
        match bytes.get(at..at + 2) {
            Some(b"*/") => (depth, at) = (depth - 1, at + 2),
            Some(b"/*") if nests => (depth, at) = (depth + 1, at + 2),
            Some(_) => at += 1,
            None => refuse!("A /* comment is never closed; close it or remove it."),
        }
    }
    Ok(Some(at))
}

/// Gives each token its spelling, and checks that sqlparser found the same quoted parts as we did.
fn cut(
    code: &str,
    parsed: &[TokenWithSpan],
    quoted: &[(usize, usize)],
) -> Result<Vec<Piece>, Refusal> {
    let ambiguous = || {
        Refusal(
            "The SQL's quotes or comments can be read in two ways; write them more plainly."
                .to_owned(),
        )
    };
    let mut at = 0;
    let mut location = Location::new(1, 1);
    let mut pieces = Vec::new();
    let mut spaced = false;
    let mut quoted = quoted.iter().peekable();
    for TokenWithSpan { token, span } in parsed {
        let start = at;
        while location < span.end {
            let next = code[at..].chars().next().ok_or_else(ambiguous)?;
            at += next.len_utf8();
            location = match next {
                '\n' => Location::new(location.line + 1, 1),
                _ => Location::new(location.line, location.column + 1),
            };
        }
        let text = &code[start..at];
        let agrees = match quoted.next_if(|(open, _)| *open < at) {
            // Only a prefix such as `E`, `rb` or `U&` may come before the opening mark.
            Some(&(open, close)) => {
                close == at
                    && code[start..open]
                        .chars()
                        .all(|c| c.is_ascii_alphabetic() || c == '&')
            }
            None => !matches!(
                token,
                Token::DollarQuotedString(_)
                    | Token::Word(sqlparser::tokenizer::Word {
                        quote_style: Some(_),
                        ..
                    })
            ),
        };
        match token {
            _ if !agrees => return Err(ambiguous()),
            Token::Whitespace(Whitespace::Space | Whitespace::Tab | Whitespace::Newline) => {
                spaced = true
            }
            Token::Whitespace(_) => return Err(ambiguous()),
            _ => {
                pieces.push(Piece {
                    token: token.clone(),
                    span: *span,
                    text: text.to_owned(),
                    spaced,
                });
                spaced = false;
            }
        }
    }
    Ok(pieces)
}

fn judge_pieces(pieces: &[Piece], dialect: Dialect) -> Result<(), Refusal> {
    // MySQL reads `1e1from` as a number and a keyword, where sqlparser sees one name.
    let run_together = regex!(r"^\d+[eE]\d");
    if pieces.is_empty() {
        refuse!("There is no SQL here; write one SELECT query.");
    }
    if pieces
        .iter()
        .filter(|piece| matches!(piece.keyword(), Keyword::JOIN | Keyword::STRAIGHT_JOIN))
        .count()
        > MAX_JOINS
    {
        refuse!("The SQL has more than {MAX_JOINS} joins; split it up.");
    }
    let mut depth = 0_usize;
    for (at, piece) in pieces.iter().enumerate() {
        let text = &piece.text;
        let after_number =
            !piece.spaced && at > 0 && matches!(pieces[at - 1].token, Token::Number(..));
        match &piece.token {
            Token::SemiColon => refuse!(
                "Only one statement may run; remove everything from the first semicolon on."
            ),
            Token::LParen | Token::LBracket => depth += 1,
            Token::RParen | Token::RBracket => depth = depth.saturating_sub(1),
            Token::Placeholder(_) => {
                refuse!("The placeholder {text} has no value; write the value in its place.")
            }
            Token::Word(word) if word.quote_style.is_none() => {
                if text.starts_with(['@', '#'])
                    || (text.contains('@') && dialect.rules().at_sign_ends_word)
                {
                    refuse!(
                        "Variables and temporary tables such as {text} are not allowed; use a CTE."
                    );
                }
                if run_together.is_match(text)
                    || (after_number && !dialect.rules().word_may_follow_number)
                {
                    refuse!(
                        "A number runs into the word `{text}`; put a space between them, or quote \
                         the name."
                    );
                }
            }
            Token::AtSign | Token::AtAt | Token::Assignment
                if !dialect.rules().at_sign_is_operator =>
            {
                refuse!("Variables are not allowed; use a CTE or a window function.")
            }
            _ => {}
        }
        if depth > MAX_NESTING {
            refuse!("The SQL nests brackets more than {MAX_NESTING} deep; split it into CTEs.");
        }
    }
    Ok(())
}

/// MariaDB 10.11 can crash while it merely prepares a join by column names, if the statement also
/// has a `JSON_TABLE` or a name of three parts.
fn refuse_mariadb_crash(pieces: &[Piece]) -> Result<(), Refusal> {
    let joins_by_name = pieces.windows(2).any(|pair| {
        pair[0].keyword() == Keyword::NATURAL
            || (pair[0].keyword() == Keyword::USING && pair[1].token == Token::LParen)
    });
    let has_json_table = pieces
        .iter()
        .any(|piece| piece.keyword() == Keyword::JSON_TABLE);
    let has_three_parts = pieces
        .windows(3)
        .any(|run| run[0].token == Token::Period && run[2].token == Token::Period);
    if joins_by_name && (has_json_table || has_three_parts) {
        refuse!(
            "NATURAL and USING are not supported beside JSON_TABLE or database.table.column; join \
             with ON."
        );
    }
    Ok(())
}
