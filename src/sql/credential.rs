//! Recognises the columns whose names and types say that they hold a credential.
//!
//! Such a column is hidden unless the admin shows it, so this errs towards no. The guesses of
//! [`super::sensitive`] only add cautions, and err the other way.

use regex::regex;

use super::catalog::in_words;

/// Whether a column holds a password, a key, or a token that lets its bearer in. A hash of any of
/// these counts too.
pub fn holds_credential(table: &str, column: &str, data_type: &str) -> bool {
    let holds_no_text = regex!(
        r"(?ix) ^ (?:nullable\()? u? (?: (?:tiny|small|medium|big|huge)? (?:int|serial)
            | num | dec | float | double | real | money | bool | bit\b | date | time | enum )"
    );
    names_credential(table, column) && !holds_no_text.is_match(data_type)
}

/// Like [`holds_credential`], but ignores the column's type.
pub fn names_credential(table: &str, column: &str) -> bool {
    let column = in_words(column);
    let is_about_one = regex!(
        r"(?x) ^ (?: is | has | uses? | needs? | requires? | must | can | should | no | enable
            | allow | force | forgot | num | n | count | trade | top ) \ "
    );
    let digest = regex!(r" ?(?:hash|hashed|digest|encrypted|enc|ciphertext|sha\d*|md5|bcrypt)$");
    let stem = digest.replace(&column, "");
    let is_digest_of_one = digest.is_match(&column)
        && regex!(r"\b(?:pass|pw|pin|token|remember|reset|activation)$").is_match(&stem);
    let is_one = is_digest_of_one || says_so_itself(&stem) || table_says_so(table, &stem);
    is_one && !is_about_one.is_match(&column)
}

/// `column` is in lower case, with spaces between its words.
fn says_so_itself(column: &str) -> bool {
    let credential = regex!(
        r"(?x) (?:
            pass\ ?(?:word|phrase) | passwd | passwort | kennwort | wachtwoord | contrase[nñ]a
            | \b (?: pwd | senha | mot\ de\ passe | cvv2? | card\ cvc | (?:backup|recovery)\ codes )
            | \b (?: user | hashed | encrypted ) \ (?: pass | pw )
            | \b (?: hashed | encrypted ) \ (?: pin | token | key )
            | \b (?: client | api | app | consumer | oauth | t?otp | webhook | token )? secret
            | \b (?: api | auth | private | secret | secret\ access | signing | encryption
                | activation ) \ ?key
            | \b (?: access | refresh | o?auth | authentication | api | bearer | session | id | jwt
                | reset | password | rp | remember | persistence | confirmation | verification
                | invitation | recovery | unlock | login | secret | private | bot | github | gitlab
                | slack ) \ ?token
        ) (?: \ ?salt | \ value | \ data | \ plain | \ old )? $"
    );
    credential.is_match(column)
}

/// Whether the table's name makes a credential of a column with a vague name, such as `token` or
/// `key`.
fn table_says_so(table: &str, column: &str) -> bool {
    let keeps_it = match column {
        "pass" | "pw" => regex!(r"\b(?:users?|accounts?|logins?|admins?)(?: field data)?$"),
        "token" => regex!(
            r"(?x) \b (?: sessions? | o?auth\w* | passwords? | credentials? | secrets | logins ) \b
            | \b users? $
            | (?: api\ ?key | (?:api|access|refresh|verification|social|user)\ ?token ) s? $"
        ),
        "key" | "value" => regex!(r"(?:\bapi ?key|(?:api|authtoken|user) ?token)s?$|totp ?device$"),
        "session key" => regex!(r"^django session$"),
        _ => return false,
    };
    keeps_it.is_match(&in_words(table))
}

/// Whether a piece of SQL has a word that names a credential by itself.
pub fn mentions_credential(sql: &str) -> bool {
    let mut words = regex!(r"(?i)\w*(?:pass|pwd|secret|token|key)\w*").find_iter(sql);
    words.any(|word| names_credential("", word.as_str()))
}
