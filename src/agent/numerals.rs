//! Finds the numbers in a text, whether in digits or in words.
//!
//! Digits are found in every script. Words are known in the languages that are listed here.

use std::ops::Range;

use regex::regex;

/// For each language: its code, its words for counting up from two, and its other words that state
/// an amount. "One" is left out, since it is mostly a pronoun or an article.
const NUMBER_WORDS: [(&str, &str, &str); 7] = [
    (
        "en",
        "two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen \
         sixteen seventeen eighteen nineteen twenty",
        "zero thirty forty fifty sixty seventy eighty ninety dozen dozens half twice triple \
         doubled tripled halved thirds",
    ),
    (
        "de",
        "zwei drei vier fünf sechs sieben acht neun zehn elf zwölf",
        "dreizehn vierzehn fünfzehn sechzehn siebzehn achtzehn neunzehn zwanzig dreißig vierzig \
         fünfzig sechzig siebzig achtzig neunzig dutzend hälfte drittel viertel doppelt verdoppelt",
    ),
    (
        "fr",
        "deux trois quatre cinq six sept huit neuf dix onze douze",
        "treize quatorze quinze seize vingt trente quarante cinquante soixante cent cents \
         douzaine moitié tiers quart doublé",
    ),
    (
        "es",
        "dos tres cuatro cinco seis siete ocho nueve diez once doce",
        "trece catorce quince veinte treinta cuarenta cincuenta sesenta setenta ochenta noventa \
         cien cientos docena mitad tercio doble",
    ),
    (
        "pt",
        "dois três quatro cinco seis sete oito nove dez onze doze",
        "duas treze catorze quinze vinte trinta quarenta cinquenta sessenta setenta oitenta \
         noventa cem dúzia metade terço dobro",
    ),
    (
        "it",
        "due tre quattro cinque sei sette otto nove dieci undici dodici",
        "tredici quindici venti trenta quaranta cinquanta sessanta settanta ottanta novanta \
         dozzina metà doppio",
    ),
    (
        "nl",
        "twee drie vier vijf zes zeven acht negen tien elf twaalf",
        "dertien vijftien twintig dertig veertig vijftig zestig zeventig tachtig negentig helft",
    ),
];

pub struct Numeral {
    pub place: Range<usize>,
    /// The digits, with no thousands separators and with a decimal point. A number word with no
    /// such form is kept in lower case.
    pub value: String,
}

/// The numbers in a text written in `language`, in order. A multiplier such as "million" counts in
/// any language.
pub fn numerals(text: &str, language: &str) -> Vec<Numeral> {
    let token = regex!(
        r"(?x) (?<harmless> (?i: (?-u: \b [qht][1-4] \b ) | (?:first|second) \s half )
                | [第周期] [一二三四五六七八九十]+ | [一二三四五六七八九十]+ (?:月|季度) | 百分 | 十分 | 两者 )
        | (?<digits> (?: (?-u:\B) [-−] )?
            (?: \d{1,3} (?: [\ \x{A0}\x{202F}'’] \d{3} )+ (?: [.,] \d+ )? \b | \d+ (?: [.,] \d+ )* ) )
        | (?<sign> 一? [二两三四五六七八九十百千万萬亿億兆] [零一二两三四五六七八九十百千万萬亿億]* | 一半 | \p{No} )
        | [\p{L}\p{M}--\p{Han}\p{Hiragana}\p{Katakana}]+"
    );
    let mut numerals = Vec::new();
    for found in token.captures_iter(text) {
        let whole = found.get_match();
        let value = if found.name("harmless").is_some() {
            None
        } else if found.name("digits").is_some() {
            Some(without_groups(whole.as_str()))
        } else if found.name("sign").is_some() {
            value_of_sign(whole.as_str())
        } else {
            value_of_word(&whole.as_str().to_lowercase(), language)
        };
        let place = whole.range();
        numerals.extend(value.map(|value| Numeral { place, value }));
    }
    numerals
}

/// A mark before exactly three digits is taken for a thousands separator, unless only a zero stands
/// before it.
fn without_groups(digits: &str) -> String {
    let mut value = String::new();
    for (at, run) in digits
        .split(|c: char| !c.is_numeric() && !"-−".contains(c))
        .enumerate()
    {
        let is_a_group = run.len() == 3 && value.trim_start_matches('-') != "0";
        if at > 0 && !is_a_group {
            value.push('.');
        }
        value += &run.replace('−', "-");
    }
    value
}

fn value_of_sign(sign: &str) -> Option<String> {
    let place = "二三四五六七八九十"
        .chars()
        .position(|own| sign.chars().eq([own]));
    match (sign, place) {
        // These belong to a unit, as in km².
        ("²" | "³", _) => None,
        ("两", _) => Some("2".to_owned()),
        (_, Some(place)) => Some((place + 2).to_string()),
        (_, None) => Some(sign.to_owned()),
    }
}

fn value_of_word(word: &str, language: &str) -> Option<String> {
    let multiplies = regex!(
        r"(?x) ^ (?: hundreds? | thousands? | [mb]il+i?[oóa](?:n|rd).{0,2} | trillions? | lakhs?
            | crores? | bn | .*hundert | .*tausend | mio | mrd | tsd | mil | mille | milliers? | mila
            | [mb]ilh(?:ão|ões|ares) | [mb]ilj(?:oen|ard|on).{0,2} | duizend | honderd | tusen
            | tys | tysi.+ | mln | mld | тыс.* | млн | млрд | миллион.* | миллиард.* | ribu | juta ) $"
    );
    if multiplies.is_match(word) {
        return Some(word.to_owned());
    }
    let (_, counting, others) = NUMBER_WORDS.iter().find(|(code, ..)| *code == language)?;
    match counting.split(' ').position(|own| own == word) {
        Some(place) => Some((place + 2).to_string()),
        None => others
            .split(' ')
            .any(|own| own == word)
            .then(|| word.to_owned()),
    }
}

/// Whether a text with no query behind it states a figure. Years, spans of time and "top 5" only
/// describe a question, and do not count. Nor do the numbers of `echoed`, within a sentence that
/// ends in a question mark.
pub fn states_figure(text: &str, echoed: &str) -> bool {
    let echoed = numerals(echoed, "en");
    let dates_and_list_marks = regex!(r"(?m)\b\d{4}-\d\d(?:-\d\d)?\b|^\s*\(?\d[.)]\s|\pL\d\d?\b");
    let text = dates_and_list_marks.replace_all(text, " ");
    numerals(&text, "en").iter().any(|numeral| {
        let before = &text[..numeral.place.start];
        let after = &text[numeral.place.end..];
        let names_a_time = regex!(
            r"(?ix) (?: \b (?: in | for | since | until | before | after | during | year
                | january | february | march | april | may | june | july | august
                | september | october | november | december )
                | \b \d{4} ,? \s+ (?: or | and | to ) ) \s+ $"
        );
        let could_be_year = regex!(r"^(?:19|20)\d\d$").is_match(&text[numeral.place.clone()]);
        let is_year = could_be_year && (names_a_time.is_match(before) || after.starts_with('年'));
        let is_echoed = echoed.iter().any(|own| own.value == numeral.value);
        let is_asked = is_echoed && regex!(r"^[^.!。\n]*[?？]").is_match(after);
        let is_span = regex!(r"(?i)^[\s-]*(?:hour|day|week|month|quarter|year)s?\b")
            .is_match(after)
            && regex!(r"(?i)\b(?:last|past|next|previous|or)\s+$").is_match(before);
        let is_rank = regex!(r"(?i)\b(?:top|first|last)\s+$").is_match(before);
        let counts_schema =
            regex!(r"(?i)^\s+(?:possible\s+)?(?:table|column|way|reading|option|meaning)s?\b")
                .is_match(after);
        !(is_year || is_span || is_rank || counts_schema || is_asked)
    })
}

/// Removes from `text` the numbers that `source` has too. A position in `source`, as in
/// `GROUP BY 1`, does not count.
pub fn without_those_of(text: &str, source: &str) -> String {
    let source = regex!(r"(?i)\bBY [\d, ]+").replace_all(source, " ");
    let known = numerals(&source.replace(',', " , ").replace('-', " - "), "en");
    let mut kept = text.to_owned();
    for numeral in numerals(text, "en").into_iter().rev() {
        if known.iter().any(|own| own.value == numeral.value) {
            kept.replace_range(numeral.place, "");
        }
    }
    kept
}

/// Masks each figure in a model's account of its SQL that neither the SQL nor `said` holds. Nothing
/// has run yet, so such a figure can only be made up.
pub fn without_figures(text: &str, sql: &str, said: &str) -> String {
    // A query that reads no table holds what its author made up.
    let sql = if regex!(r"(?i)\b(?:from|into|update)\b").is_match(sql) {
        sql
    } else {
        ""
    };
    let mut known = numerals(said, "en");
    known.extend(numerals(&sql.replace(',', " , ").replace('-', " - "), "en"));
    let has_dates = regex!(r"(?i)\b(?:19|20)\d\d\b|interval|now|current_").is_match(sql);
    let significant = |value: &str| value.replace('.', "").trim_matches('0').to_owned();
    let mut kept = text.to_owned();
    for Numeral { place, value } in numerals(text, "en").into_iter().rev() {
        let value = value.trim_start_matches('-');
        // The text may rescale a number: "10%" stands for 0.1, and "2 million" for 2000000.
        let is_rescaled =
            regex!(r"^\s?(?:%|[kM]\b|thousand|[mb]illion)").is_match(&text[place.end..]);
        let is_it = |own: &Numeral| {
            own.value == value || (is_rescaled && significant(&own.value) == significant(value))
        };
        let could_be_in_a_date = regex!(r"^(?:(?:[0-3]?\d|(?:19|20)\d\d)\.?)+$").is_match(value)
            && matches!(value.parse::<u16>(), Err(_) | Ok(1..=31 | 1900..=2100));
        let is_in_a_name =
            text[..place.start].ends_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        // "Zero", "two tables" and "counted twice" describe SQL. "Million" goes with its number.
        let follows_digits = regex!(r"\d ?$").is_match(&text[..place.start]);
        let describes = ["0", "1", "2", "zero", "half", "twice"].contains(&value) || follows_digits;
        if !(known.iter().any(is_it)
            || (has_dates && could_be_in_a_date)
            || is_in_a_name
            || describes)
        {
            kept.replace_range(place, "[figure left out]");
        }
    }
    kept
}
