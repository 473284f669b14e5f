//! Guesses which columns and values are personal or secret. The guesses err towards yes.

use regex::regex;

use super::catalog::{ColumnName, in_words};

/// Whether a column's name suggests a password, a key, or a number that stands for a person.
pub fn looks_secret(column: &str) -> bool {
    let words = in_words(column);
    let secret = regex!(
        r"(?x) passw(?:or)?d
        | \b (?: pass | pwd | pw | secret | token | salt | otp | totp | pin | cvv | cvc | ssn | iban
            | (?:api|access|private|secret|license)\ ?key
            | (?:credit\ ?)?card\ ?(?:number|no|num) | credit\ ?card
            | social\ security(?:\ number)? | passport(?:\ number|\ no)? | (?:tax|national)\ id )
          (?:\ hash|\ digest|\ encrypted)? $"
    );
    let is_about_one = regex!(r" (?:at|on|date|time|count|changed|expires)$|^(?:is|has) ");
    secret.is_match(&words) && !is_about_one.is_match(&words)
}

/// Whether a column's name suggests a way to reach a person, their birthday or their pay. Few
/// questions need such a column.
pub fn identifies_a_person(column: &str) -> bool {
    let words = in_words(column);
    let identifies =
        regex!(r"e ?mail|phone|mobile|\bfax\b|street|address ?\d?$|birth|\bdob\b|salary|\bip\b");
    identifies.is_match(&words)
        && !regex!(r" (?:id|at|count|verified)$|^(?:is|has) ").is_match(&words)
}

/// Whether a column's values had better not go to a model unless a person has chosen it.
pub fn looks_private(name: &ColumnName) -> bool {
    let table = in_words(&name.table.table);
    let column = in_words(&name.column);
    let keeps_secrets = regex!(r"secret|credential|passw|token|\bkeys?\b|session|vault|\bauth\b");
    let is_a_setting = regex!(r"setting|config|option|parameter|propert(?:y|ies) value");
    let is_opaque = regex!(r"\b(?:hash|digest|signature|cookie|session|credentials?|dsn)\b|secret");
    let guards_access = regex!(
        r"(?x) \b (?: t?otp | mfa | [2]\ ?fa | pin | seed | nonce | salt | cv[vc] | ssn | nino ) \b
        | (?: verif | reset | recover | activat | confirm | secur | auth | access | backup | invit
            | unlock | tax | fiscal | insurance ) \w* \ (?:code|answer|question|key|number|no)s?\b"
    );
    looks_secret(&name.column)
        || guards_access.is_match(&column)
        || is_opaque.is_match(&column)
        || (column.contains("token") && !column.contains("type"))
        || keeps_secrets.is_match(&table)
        || (is_a_setting.is_match(&table) && column.contains("val"))
        || looks_personal(&table, &column)
}

/// Whether a reviewer should hear that the column is read. An id says nothing by itself.
pub fn looks_personal_or_secret(name: &ColumnName) -> bool {
    let is_an_id = name.column.to_lowercase().ends_with("id");
    looks_secret(&name.column) || (looks_private(name) && !is_an_id)
}

/// Both names are in lower case, with spaces between their words.
fn looks_personal(table: &str, column: &str) -> bool {
    let identifies = regex!(
        r"(?x) e\ ?mail | phone | mobile | telefon | addr | street | post(?:al)?\ ?code | zip
        | birth | salary | wage | latitude | longitude | passport | licen[cs]e\ (?:plate|no|number)
        | account\ ?(?:no|number) | user\ ?agent | surname | vorname | nachname | apellido | prenom
        | (?:first|last|middle|full|given|family|maiden|nick|display|screen)\ ?name
        | \b (?: mail | fax | tel | cell | dob | born | ip | lat | lon | lng | login | handle
            | [fl]\ ?name | url | website | vin | line\ ?\d ) \b"
    );
    let is_prose =
        regex!(r"\b(?:comments?|notes?|remarks?|body|message|text|content|bio|details)$");
    let person = regex!(
        r"(?x) user | cust | client | employee | staff | person | people | member | patient
        | student | contact | owner | manager | author | \bactor | driver | visitor | guest
        | \bleads?\b | candidate | applicant | teacher | subscriber | recipient | sender | buyer
        | player | account | resident | tenant | passenger | donor | volunteer | worker
        | assignee | doctor | child | parent | profile | kunde"
    );
    let last_word = column.rsplit(' ').next().unwrap_or_default();
    let is_a_role = regex!(r"(?:[eo]r|ee|nt|on|ct|st)s?$").is_match(last_word);
    let is_a_person = last_word == "by" || (is_a_role && person.is_match(last_word));
    let is_of_a_person = person.is_match(column) || person.is_match(table);
    let describes = column.ends_with("name") || column.ends_with("description");
    let is_intimate = regex!(r"diagnos|disease|symptom|medication|allerg|religio|ethnic|sexual");
    // A code on a person's row is that person's own, unless it stands for a place or a class.
    let is_a_class = regex!(
        r"country|state|region|city|language|locale|currency|status|type|gender|sex|plan|segment"
    );
    let is_a_code = regex!(r"\b(?:code|number|no|answer)$").is_match(column);
    identifies.is_match(column)
        || is_intimate.is_match(column)
        || (is_of_a_person && is_a_code && !is_a_class.is_match(column))
        || is_prose.is_match(column)
        || is_a_person
        || (is_of_a_person && describes)
}

/// Whether a stored text could be an address, a telephone or account number, a key, or prose.
pub fn value_looks_private(value: &str) -> bool {
    const PROSE_CHARS: usize = 100;
    let has_address = regex!(r"\S@\S|://|\b\d{1,3}(?:\.\d{1,3}){3}\b").is_match(value);
    let is_a_date =
        regex!(r"^\d{4}-\d\d-\d\d(?:[ T][\d:.]+ ?(?:Z|UTC|[+-][\d:]+)?)?$").is_match(value);
    let has_long_number = regex!(r"\d(?:[ ().-]{0,2}\d){8}").is_match(value) && !is_a_date;
    let is_a_key = |word: regex::Match<'_>| {
        let word = word.as_str();
        word.contains(|c: char| c.is_ascii_digit()) && word.contains(char::is_alphabetic)
    };
    let has_key = regex!(r"[A-Za-z0-9+/=]{16,}")
        .find_iter(value)
        .any(is_a_key);
    has_address || has_long_number || has_key || value.chars().count() > PROSE_CHARS
}
