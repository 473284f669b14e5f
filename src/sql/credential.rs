//! Tells the columns whose names and types say that they hold a credential.
//!
//! Such a column is hidden unless the admin shows it, so this errs towards no. The guesses of
//! [`super::sensitive`] only add cautions, and err the other way.

use regex::regex;

use super::catalog::in_words;

/// Whether it holds a password, a key, or a token that lets its bearer in. A digest of one counts.
pub fn holds_credential(table: &str, column: &str, data_type: &str) -> bool {
    let holds_no_text = regex!(
        r"(?ix) ^ (?:nullable\()? u? (?: (?:tiny|small|medium|big|huge)? (?:int|serial)
            | num | dec | float | double | real | money | bool | bit\b | date | time | enum )"
    );
    names_credential(table, column) && !holds_no_text.is_match(data_type)
}

/// The same, going by the names alone.
pub fn names_credential(table: &str, column: &str) -> bool {
    let column = in_words(column);
    let form = regex!(r" ?(?:hash|hashed|digest|encrypted|enc|ciphertext|sha\d*|md5|bcrypt)$");
    let is_digest = form.is_match(&column);
    let stem = form.replace(&column, "");
    let is_about_one = regex!(
        r"(?x) ^ (?: is | has | use | uses | need | needs | require | requires | must | can | no
            | forgot | num | n | count | allow | force | trade | top )\ "
    );
    let is_one = regex!(
        r"(?x) (?: pass\ ?(?:word|phrase) | passwd | passwort | kennwort | wachtwoord | contrase[nñ]a
            | \b (?: pwd | senha | mot\ de\ passe | cv[vc]2? ) ) (?:\ ?salt)? $
        | \b (?: hashed | encrypted )\ (?: pass | pw | pin | token | key ) $
        | \b (?: client | api | app | consumer | oauth | t?otp | mfa | 2\ ?fa | factor | webhook
            | signing | shared | token | jwt )? \ ?secret $
        | \b (?: api | private | secret | secret\ access | signing | encryption ) \ ?key $
        | \b (?: access | refresh | o?auth | authentication | api | bearer | session | reset | password
            | remember | confirmation | verification | recovery | unlock | login | jwt | bot )
            \ ?token $
        | \b (?: backup | recovery )\ codes $"
    );
    // A bare `token` or `key` is one only beside a word that says so.
    let keeps_them = regex!(
        r"(?x) \b (?: sessions? | o?auth\w* | passwords? | credentials? | secrets | users?
            | api\ ?(?:key|token)s? | (?:access|refresh)\ ?tokens? ) \b"
    );
    let is_bare = stem == "token" && keeps_them.is_match(&in_words(table));
    let is_of_key_table = ["key", "value"].contains(&&*stem)
        && regex!(r"\b(?:api ?(?:key|token)s?|authtoken token)$").is_match(&in_words(table));
    let is_short_digest = is_digest && regex!(r"\b(?:pass|pw|pin|token)$").is_match(&stem);
    !is_about_one.is_match(&column)
        && (is_one.is_match(&stem) || is_bare || is_of_key_table || is_short_digest)
}
