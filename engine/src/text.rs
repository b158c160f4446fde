//! Other people's text, made fit to store or show.

use std::borrow::Cow;

/// At most `limit` bytes of `text`, with an ellipsis where it was cut.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit)]).into()
}

/// Escapes whatever a terminal would obey instead of showing.
pub fn printable(text: &str) -> Cow<'_, str> {
    let obeyed =
        |c: char| c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    if !text.contains(obeyed) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if obeyed(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown.into()
}

/// The end of a message about an unknown name: the likely one, or else all of them.
pub fn suggest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let lower = unknown.to_lowercase();
    let scores = known.iter().map(|name| (strsim::jaro_winkler(&lower, name), name));
    match scores.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score > 0.8 => format!("did you mean `{name}`?"),
        Some(_) => format!("use one of `{}`", known.join("`, `")),
        None => "there are none".to_owned(),
    }
}

/// What [`mend_json`] replaces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mend {
    /// They are no Unicode, so most JSON parsers refuse them.
    LoneSurrogates,
    /// Postgres's jsonb refuses both.
    LoneSurrogatesAndNul,
}

/// Replaces escapes in JSON text with `\ufffd`, and changes nothing else.
pub fn mend_json(json: &str, mend: Mend) -> Cow<'_, str> {
    const ESCAPE: usize = r"\u0000".len();
    let unit = |at: usize| {
        let digits = json.get(at..at + ESCAPE)?.strip_prefix(r"\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut mended = Cow::Borrowed(json);
    let mut resume = 0;
    for at in memchr::memchr_iter(b'\\', json.as_bytes()) {
        if at < resume {
            continue;
        }
        resume = at + 2;
        let broken = match unit(at) {
            Some(0xD800..=0xDBFF) if matches!(unit(at + ESCAPE), Some(0xDC00..=0xDFFF)) => {
                resume = at + 2 * ESCAPE;
                false
            }
            Some(0xD800..=0xDFFF) => true,
            Some(0) => mend == Mend::LoneSurrogatesAndNul,
            _ => false,
        };
        if broken {
            mended.to_mut().replace_range(at..at + ESCAPE, r"\ufffd");
        }
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mending_replaces_nul_and_lone_surrogates_alone() {
        let json =
            r#"["x\u0000y", "\\u0000", "\ud83d", "\ud83d\udc4d", "\udc4d\ud83d\ud83d\udc4d"]"#;
        let want =
            r#"["x\ufffdy", "\\u0000", "\ufffd", "\ud83d\udc4d", "\ufffd\ufffd\ud83d\udc4d"]"#;
        assert_eq!(mend_json(json, Mend::LoneSurrogatesAndNul), want);
        assert_eq!(mend_json(r#""\u0000""#, Mend::LoneSurrogates), r#""\u0000""#);
    }

    #[test]
    fn clipping_keeps_whole_characters() {
        assert_eq!(clip("café", 4), "caf…");
        assert_eq!(clip("café", 5), "café");
    }

    #[test]
    fn terminal_escapes_are_shown_as_text() {
        assert_eq!(printable("é\x1b[2J\n"), r"é\u{1b}[2J\n");
    }
}
