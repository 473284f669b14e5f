//! The fonts that charts are drawn with: an embedded one, and the admin's for other scripts.

use anyhow::{Result, ensure};
use resvg::usvg::{Font, FontData, FontKey, FontResolver};
use skrifa::instance::{LocationRef, Size};
use skrifa::{FontRef, MetadataProvider};

/// The fonts to try for each character, in order.
pub struct Fonts(Vec<FontData>);

impl Default for Fonts {
    fn default() -> Self {
        Self(vec![FontData::new(dejavu::sans::regular(), 0)])
    }
}

impl Fonts {
    /// The embedded font, and then this one for the characters that it lacks.
    ///
    /// # Errors
    /// Fails when the bytes are no font.
    pub fn with_fallback(bytes: Vec<u8>) -> Result<Self> {
        let is_a_font = FontRef::from_index(&bytes, 0).is_ok();
        ensure!(is_a_font, "it is not a TrueType or OpenType font");
        let mut fonts = Self::default();
        fonts.0.push(FontData::new(bytes, 0));
        Ok(fonts)
    }

    pub(super) fn covers(&self, text: &str) -> bool {
        text.chars().all(|letter| self.glyph(letter).is_some())
    }

    pub(super) fn width(&self, text: &str, size: f64) -> f64 {
        text.chars()
            .filter_map(|letter| self.glyph(letter))
            .map(|(_, advance)| advance * size)
            .sum()
    }

    /// The first font that has the letter, and the letter's width at size 1.
    fn glyph(&self, letter: char) -> Option<(FontKey, f64)> {
        (0..).zip(&self.0).find_map(|(key, data)| {
            let font = FontRef::from_index(data.as_bytes(), 0).ok()?;
            let advance = font
                .glyph_metrics(Size::new(100.0), LocationRef::default())
                .advance_width(font.charmap().map(letter)?)?;
            Some((FontKey(key), f64::from(advance) / 100.0))
        })
    }
}

impl FontResolver for Fonts {
    fn select_font(&self, _: &Font) -> Option<FontKey> {
        Some(FontKey(0))
    }

    fn select_fallback(&self, letter: char, _: &Font, _: &[FontKey]) -> Option<FontKey> {
        self.glyph(letter).map(|(key, _)| key)
    }

    fn load(&self, key: FontKey) -> Option<FontData> {
        self.0.get(usize::try_from(key.0).ok()?).cloned()
    }
}
