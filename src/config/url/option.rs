//! One option of a URL: its spelling, its value, and how to refuse it without quoting a password.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use jiff::tz::{Offset, TimeZone};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::regex;
use url::Url;

/// How long connecting may take, unless the URL says otherwise.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct UrlOption {
    pub written: String,
    /// In lower case, and without the marks that tools put between words.
    pub name: String,
    pub value: String,
    /// Whether it could be the rest of a password that holds an `&`.
    follows_password: bool,
}

/// Splits a URL's query into its options.
pub fn read(query: Option<&str>) -> Result<Vec<UrlOption>> {
    let mut options: Vec<UrlOption> = Vec::new();
    for pair in query
        .unwrap_or_default()
        .split('&')
        .filter(|pair| !pair.is_empty())
    {
        // Anything but a plain name and a value is most likely the rest of a password.
        ensure!(
            regex!(r"^[A-Za-z][\w.+\[\]%-]*=").is_match(pair),
            super::MALFORMED
        );
        let follows_password = options
            .last()
            .is_some_and(|last| ["password", "pwd"].contains(&last.name.as_str()));
        let (name, value) = pair.split_once('=').unwrap_or_default();
        options.push(UrlOption {
            follows_password,
            ..UrlOption::new(&decode(name), &decode(value))
        });
    }
    Ok(options)
}

/// For an engine that takes no options but those which ask for what it does anyway.
pub fn refuse_all(query: Option<&str>, is_met: impl Fn(&str, &str) -> bool) -> Result<()> {
    match read(query)?
        .iter()
        .find(|option| !is_met(&option.name, &option.word()))
    {
        Some(option) => Err(option.refusal()),
        None => Ok(()),
    }
}

impl UrlOption {
    pub fn new(name: &str, value: &str) -> Self {
        Self {
            written: name.to_owned(),
            name: squeeze(name),
            value: value.to_owned(),
            follows_password: false,
        }
    }

    /// The value, for comparing with fixed words.
    pub fn word(&self) -> String {
        squeeze(&self.value)
    }

    /// Zero means no limit in other tools. Here it keeps the default.
    pub fn time(&self, unit: fn(u64) -> Duration) -> Result<Duration> {
        match self.value.parse() {
            Ok(0) => Ok(CONNECT_TIMEOUT),
            Ok(count) => Ok(unit(count)),
            Err(_) => Err(self.refusal()),
        }
    }

    /// A zone's name, or an offset such as `+02:00` or JDBC's `GMT+8`.
    pub fn time_zone(&self) -> Result<TimeZone> {
        let Some(offset) = regex!(r"^(?:GMT|UTC)?([+-])(\d\d?):?(\d\d)?$").captures(&self.value)
        else {
            return TimeZone::get(&self.value).map_err(|_| self.refusal());
        };
        let number = |at| {
            offset
                .get(at)
                .and_then(|digits| digits.as_str().parse::<i32>().ok())
                .unwrap_or_default()
        };
        let sign = if &offset[1] == "-" { -1 } else { 1 };
        let offset = Offset::from_seconds(sign * (number(2) * 3600 + number(3) * 60))
            .map_err(|_| self.refusal())?;
        Ok(TimeZone::fixed(offset))
    }

    /// The error for an option that is not supported. It names the option only if that cannot be
    /// part of a password.
    pub fn refusal(&self) -> anyhow::Error {
        // Two words, as in `sslMode` or `pool_timeout`, are a name and hardly a piece of a
        // password.
        let is_surely_a_name =
            regex!(r"^[a-z]{3,}(?:[_-]?[A-Z_-][A-Za-z]+)+$").is_match(&self.written);
        if self.follows_password && !is_surely_a_name {
            return anyhow!(
                "the URL's option after the password is not supported; write any & in a password \
                 as %26"
            );
        }
        anyhow!(
            "the URL's option `{}` is not supported, or not with that value; remove it",
            self.written
        )
    }
}

/// The value that the driver will take for one of its options.
pub fn last_value(url: &Url, name: &str) -> Option<String> {
    url.query_pairs()
        .filter(|(known, _)| known == name)
        .last()
        .map(|(_, value)| value.into_owned())
}

fn squeeze(text: &str) -> String {
    text.to_lowercase().replace(['_', '-', ' '], "")
}

/// As in libpq, a plus is a plus.
pub fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}
