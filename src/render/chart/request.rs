//! What a person's own words say about a chart. This knows English only; a model reads the rest.

use regex::regex;

use crate::job::presentation::ChartKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChartRequest {
    Nothing,
    NoChart,
    AnyChart,
    Kind(ChartKind),
}

impl ChartRequest {
    /// Reads a question. Its last word on the matter counts.
    pub fn read(question: &str) -> Self {
        let words = regex!(
            r"(?ix) \b (?: (?<no> no | without | not ) \s+ (?: an? \s+ | the \s+ )? )?
            (?: (?<stacked> stacked ) \s* (?: (?:bar|column) s? \b \s* (?:chart|graph)? | chart | graph )
              | (?<scatter> scatter ) \s* (?: plot | chart | graph )?
              | (?<heat> heat ) [\s-]* map
              | (?: (?<bar> bar | column ) \s* | (?<line> line ) \s* )?
                (?: chart | graph | plot | histogram | visuali[sz]e ) s? ) \b"
        );
        let Some(found) = words.captures_iter(question).last() else {
            return Self::Nothing;
        };
        let groups = [
            ("no", Self::NoChart),
            ("stacked", Self::Kind(ChartKind::Stacked)),
            ("scatter", Self::Kind(ChartKind::Scatter)),
            ("heat", Self::Kind(ChartKind::Heatmap)),
            ("bar", Self::Kind(ChartKind::Bar)),
            ("line", Self::Kind(ChartKind::Line)),
        ];
        let named = groups
            .into_iter()
            .find(|(name, _)| found.name(name).is_some());
        named.map_or(Self::AnyChart, |(_, request)| request)
    }

    /// The request of a mention that asks for a chart and for nothing else, as "plot it" does.
    pub fn read_alone(text: &str) -> Option<Self> {
        const WORDS: &str = "a again an and as bar bars can chart column could draw give graph \
            heat heatmap in instead into it line make map me now ok plot please redraw result \
            same scatter scatterplot show stacked that the this to turn visualise visualize you";
        let is_known = |word: &str| {
            WORDS
                .split(' ')
                .any(|known| known.eq_ignore_ascii_case(word))
        };
        let mut words = text.split(|c: char| !c.is_alphanumeric());
        let says_no_more = words.all(|word| word.is_empty() || is_known(word));
        Some(Self::read(text)).filter(|request| says_no_more && request.wants_one())
    }

    pub fn wants_one(self) -> bool {
        matches!(self, Self::AnyChart | Self::Kind(_))
    }

    pub fn kind(self) -> Option<ChartKind> {
        match self {
            Self::Kind(kind) => Some(kind),
            Self::Nothing | Self::NoChart | Self::AnyChart => None,
        }
    }
}

impl From<Option<ChartKind>> for ChartRequest {
    fn from(kind: Option<ChartKind>) -> Self {
        kind.map_or(Self::AnyChart, Self::Kind)
    }
}
