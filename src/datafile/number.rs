//! Numbers as people write them: with groups, brackets, and the sign of a currency.

use bigdecimal::BigDecimal;
use regex::regex;

use super::options::DecimalMark;

/// Far more than any engine's type can hold. Parsing takes time by the square of the length.
const MAX_CHARS: usize = 80;
/// Those of a currency's code, and of an exponent.
const MAX_LETTERS: usize = 4;

/// A number, and what was written beside it.
#[derive(Clone, PartialEq)]
pub struct WrittenNumber {
    /// The number as SQL spells it.
    pub plain: String,
    pub whole_digits: usize,
    pub decimals: usize,
    pub has_exponent: bool,
    /// A currency or a per cent sign. It is empty if there is none.
    pub unit: String,
}

impl WrittenNumber {
    /// Returns `None` for text that is not a number, including a code such as `007` and a telephone
    /// number.
    pub fn read(text: &str, mark: DecimalMark) -> Option<Self> {
        if text.len() > MAX_CHARS {
            return None;
        }
        let decimal_mark = match mark {
            DecimalMark::Point => '.',
            DecimalMark::Comma => ',',
        };
        // Most cells are plain numbers or plain words, and are settled without the slow pattern.
        let is_digits =
            |part: &str| !part.is_empty() && part.bytes().all(|own| own.is_ascii_digit());
        match text.split_once(['.', ',']) {
            None if is_digits(text) => return Self::of_digits("", text, "", "", ""),
            Some((whole, fraction)) if is_digits(whole) && is_digits(fraction) => {
                if text.contains(decimal_mark) {
                    return Self::of_digits("", whole, fraction, "", "");
                }
                return Self::of_digits("", &ungrouped(text)?, "", "", "");
            }
            _ => {}
        }
        let letters = text.chars().filter(|own| own.is_alphabetic()).count();
        if letters > MAX_LETTERS || !text.contains(|letter: char| letter.is_ascii_digit()) {
            return None;
        }
        let form = regex!(
            r"(?x) ^ (?<before> [^0-9.,]* ) (?<digits> [0-9.,] [0-9.,'’\s]* [0-9] | [0-9] )
            (?<exponent> [eE] [+-]? [0-9]{1,3} )? (?<after> [^0-9.,]* ) $"
        );
        let found = form.is_match(text).then(|| form.captures(text))??;
        let (sign, unit) = sign_and_unit(&found["before"], &found["after"])?;
        let digits = &found["digits"];
        let (whole, fraction) = digits.split_once(decimal_mark).unwrap_or((digits, ""));
        let is_telephone = text.starts_with('+') && fraction.is_empty() && whole.len() > 7;
        if is_telephone || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let exponent = found.name("exponent").map_or("", |own| own.as_str());
        // No program writes a number as 12E3, which is a code.
        if digits.len() > 1 && fraction.is_empty() && regex!("^[eE][0-9]").is_match(exponent) {
            return None;
        }
        Self::of_digits(sign, &ungrouped(whole)?, fraction, exponent, &unit)
    }

    /// The first number in a text such as `110*`, `<5` or `05`.
    pub fn within(text: &str, mark: DecimalMark) -> Option<Self> {
        let number = regex!(
            r"(?x) \( \p{Sc}? [0-9][0-9.,]* \) | (?: \B [-−–] )? \p{Sc}? [-−–]? (?: \B [.,] )?
            [0-9]+ (?: [.,'’] [0-9]+ | \s [0-9]{3} \b )* (?: \s? % )?"
        );
        let unpadded = regex!("^0+([0-9])").replace(number.find(text)?.as_str(), "$1");
        Self::read(&unpadded, mark)
    }

    /// How many digits it has, from the first that is not zero to the last that is not.
    pub fn significant_digits(&self) -> usize {
        let digits = self.plain.trim_matches(['-', '0', '.']);
        digits.len() - usize::from(digits.contains('.'))
    }

    fn of_digits(
        sign: &str,
        whole: &str,
        fraction: &str,
        exponent: &str,
        unit: &str,
    ) -> Option<Self> {
        if whole.len() > 1 && whole.starts_with('0') {
            return None;
        }
        let whole = if whole.is_empty() { "0" } else { whole };
        let point = if fraction.is_empty() { "" } else { "." };
        let plain = format!("{sign}{whole}{point}{fraction}{exponent}");
        // One amount that a spreadsheet has written as 2.1978E+02 must not make floats of them all.
        if exponent
            .get(1..)
            .and_then(|power| power.parse::<i8>().ok())
            .is_some_and(|power| (-12..=18).contains(&power))
        {
            let spelt = plain
                .parse::<BigDecimal>()
                .ok()?
                .abs()
                .normalized()
                .to_plain_string();
            let (whole, fraction) = spelt.split_once('.').unwrap_or((&spelt, ""));
            return Self::of_digits(sign, whole, fraction, "", unit);
        }
        Some(Self {
            plain,
            whole_digits: whole.len(),
            decimals: fraction.len(),
            has_exponent: !exponent.is_empty(),
            unit: unit.to_owned(),
        })
    }
}

/// Accountants write a debt in brackets, and some programs put its minus last.
fn sign_and_unit(before: &str, after: &str) -> Option<(&'static str, String)> {
    let is_sign = |letter: char| "+-−–()".contains(letter);
    let around = format!("{before}|{after}");
    let signs: String = around
        .chars()
        .filter(|&own| is_sign(own) || own == '|')
        .collect();
    let sign = match signs.as_str() {
        "|" | "+|" => "",
        "-|" | "−|" | "–|" | "|-" | "(|)" => "-",
        _ => return None,
    };
    let unit = around.replace(
        |own: char| is_sign(own) || own == '|' || own.is_whitespace(),
        "",
    );
    // With no space, letters and digits make a code, as in EUR123.
    let is_code = regex!(r"[A-Za-z][+-]?\||\|[A-Za-z]").is_match(&around);
    let is_known = regex!(
        r"(?x) ^ (?: % | (?:US|[ACR])? \p{Sc} | kr | zł | Kč
        | AUD | BRL | CAD | CHF | CNY | CZK | DKK | EUR | GBP | INR | JPY
        | MXN | NOK | PLN | SEK | USD )? $"
    );
    (!is_code && is_known.is_match(&unit)).then_some((sign, unit))
}

/// Removes the thousands separators. Returns `None` unless the digits come in threes, or as in
/// India in twos before the last three.
fn ungrouped(whole: &str) -> Option<String> {
    let Some(separator) = whole.chars().find(|letter| !letter.is_ascii_digit()) else {
        return Some(whole.to_owned());
    };
    let groups = Vec::from_iter(whole.split(separator));
    let [first, middle @ .., last] = &groups[..] else {
        return None;
    };
    let all_have = |length| middle.iter().all(|group| group.len() == length);
    let is_regular = all_have(3) || (separator == ',' && all_have(2));
    let digits = groups.concat();
    let is_grouped = (1..=3).contains(&first.len()) && last.len() == 3 && is_regular;
    (is_grouped && digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(digits)
}
