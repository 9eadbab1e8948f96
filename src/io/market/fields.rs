//! The numbers on one line.

use crate::{Element, Number};

/// A part of a file, made safe and short enough for a message.
pub(super) fn quote(text: &[u8]) -> String {
    let shown = &text[..text.len().min(40)];
    format!("`{}{}`", shown.escape_ascii(), if shown.len() < text.len() { "..." } else { "" })
}

/// Skips white space, with the no-break spaces of text that was copied from a web page.
#[inline]
fn after_space(mut text: &[u8]) -> &[u8] {
    while let Some(rest) = text.trim_ascii_start().strip_prefix("\u{a0}".as_bytes()) {
        text = rest;
    }
    text.trim_ascii_start()
}

/// What is left of a line. Errors are messages that lack only the line's number.
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    /// Takes the first `len` bytes if they are a whole field.
    #[inline(always)]
    fn take(&mut self, len: usize) -> bool {
        let whole = len > 0 && self.0.get(len).is_none_or(u8::is_ascii_whitespace);
        if whole {
            self.0 = self.0[len..].trim_ascii_start();
        }
        whole
    }

    /// The next field, unless a comment starts first.
    fn word(&mut self, what: &str) -> Result<&'a [u8], String> {
        let text = after_space(self.0);
        let ends = |&at: &usize| text[at] == b'%' || after_space(&text[at..]).len() < text.len() - at;
        let (word, rest) = text.split_at((0..text.len()).find(ends).unwrap_or(text.len()));
        self.0 = after_space(rest);
        if word.is_empty() { Err(format!("the {what} is missing")) } else { Ok(word) }
    }

    #[inline(always)]
    pub fn count(&mut self, what: &str) -> Result<u64, String> {
        let mut number = 0;
        let mut len = 0;
        while let Some(digit) = self.0.get(len).filter(|byte| byte.is_ascii_digit() && len < 19) {
            number = number * 10 + u64::from(digit - b'0');
            len += 1;
        }
        if self.take(len) { Ok(number) } else { self.unusual_count(what) }
    }

    /// Programs that save a table of numbers write indices as `1.000000e+00`.
    #[cold]
    fn unusual_count(&mut self, what: &str) -> Result<u64, String> {
        let word = self.word(what)?;
        match fast_float2::parse::<f64, _>(word) {
            Ok(number) if number >= u64::MAX as f64 => Err(format!("the {what} {} is too large", quote(word))),
            Ok(number) if number >= 0.0 && number.fract() == 0.0 => Ok(number as u64),
            _ => Err(unreadable(what, word, "a whole number, zero or more")),
        }
    }

    /// An index in `1..=size`, less one.
    #[inline(always)]
    pub fn index(&mut self, what: &str, size: usize) -> Result<u32, String> {
        match self.count(what)? {
            0 => Err(format!("the {what} is 0, but Matrix Market indices count from 1")),
            index if index > size as u64 => Err(format!("the {what} is {index}, but the size line allows only {size}")),
            index => Ok(index as u32 - 1),
        }
    }

    #[inline(always)]
    pub fn value<T: Number>(&mut self, is_complex: bool) -> Result<T, String> {
        if !(T::IS_COMPLEX && is_complex) {
            return self.part::<T::Part>("value").map(|real| T::of_real(real.widen()));
        }
        let real = self.part::<T::Part>("real part")?;
        Ok(T::from_f64_parts(real.widen(), self.part::<T::Part>("imaginary part")?.widen()))
    }

    #[inline(always)]
    fn part<T: Element>(&mut self, what: &str) -> Result<T, String> {
        match leading_number::<T>(self.0) {
            Some((value, len)) if value.widen().is_finite() && self.take(len) => Ok(value),
            _ => self.unusual_part(what),
        }
    }

    #[cold]
    fn unusual_part<T: Element>(&mut self, what: &str) -> Result<T, String> {
        let word = self.word(what)?;
        let spelling = from_fortran(word);
        match leading_number::<T>(&spelling).filter(|&(_, len)| len == spelling.len()) {
            Some((value, _)) if value.widen().is_finite() => Ok(value),
            Some(_) => Err(format!("the {what} {} is not a finite {}", quote(word), std::any::type_name::<T>())),
            None => Err(unreadable(what, word, "a number")),
        }
    }

    /// Checks that only a comment is left, on a line that should hold `expected`.
    #[inline(always)]
    pub fn end(&self, expected: &str) -> Result<(), String> {
        match after_space(self.0).first() {
            None | Some(b'%') => Ok(()),
            Some(_) => Err(format!("by the banner this line holds {expected}, but {} follows", quote(self.0))),
        }
    }
}

/// Rounds once, straight to `T`: a detour through `f64` would change some `f32`s.
#[inline(always)]
fn leading_number<T: Element>(text: &[u8]) -> Option<(T, usize)> {
    let parsed = match T::DTYPE.is_single() {
        true => fast_float2::parse_partial::<f32, _>(text).map(|(value, len)| (f64::from(value), len)),
        false => fast_float2::parse_partial::<f64, _>(text),
    };
    parsed.ok().map(|(value, len)| (T::narrow(value), len))
}

/// Fortran writes exponents with `D` or `Q`, and drops the letter before three digits: `0.1-100`.
fn from_fortran(word: &[u8]) -> smallvec::SmallVec<[u8; 32]> {
    let mut spelling: smallvec::SmallVec<_> =
        word.iter().map(|&byte| if matches!(byte, b'd' | b'D' | b'q' | b'Q') { b'e' } else { byte }).collect();
    if let [.., b'0'..=b'9', b'+' | b'-', _, _, _] = word
        && word.contains(&b'.')
    {
        spelling.insert(word.len() - 4, b'e');
    }
    spelling
}

fn unreadable(what: &str, word: &[u8], expected: &str) -> String {
    let separated = word.contains(&b',') || word.contains(&b';');
    let advice = match word {
        [.., b'0'..=b'9', b'i' | b'j'] | [b'(', ..] => {
            "; a complex value is two plain numbers with a space between them"
        }
        _ if separated => "; separate numbers with spaces, and write decimals with a point",
        _ => "",
    };
    format!("the {what} {} is not {expected}{advice}", quote(word))
}
