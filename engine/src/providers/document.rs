//! A body as JSON, whatever it was labelled, with the wanted values already found.

use std::borrow::Cow;

use super::form;
use super::json::{Pointers, Spans};

/// A form of more fields than this is stored without JSON.
const MAX_FIELDS: usize = 100_000;
/// How many fields, and how long a field, we keep of a form whose sender is unproven.
const MAX_UNPROVEN_FIELDS: usize = 32;
const MAX_UNPROVEN_TEXT: usize = 4096;

pub(super) struct Document<'a> {
    /// Borrowed if it is a slice of the body.
    pub text: Cow<'a, str>,
    pub spans: Spans,
}

impl<'a> Document<'a> {
    /// Reads JSON. This is tried before any form, because the content type is never signed:
    /// relabelling a captured body must not turn text inside its strings into fields.
    pub fn json(body: &'a [u8], pointers: &Pointers) -> Option<Self> {
        let text = str::from_utf8(body).ok()?.trim_start_matches('\u{feff}');
        Self::new(text.into(), pointers)
    }

    /// Reads an authentic form. If its field `json_field` holds JSON, that is the document.
    pub fn form(
        entries: impl Iterator<Item = form::Entry<'a>>,
        json_field: Option<&str>,
        pointers: &Pointers,
    ) -> Option<Self> {
        let entries: Vec<_> = entries.take(MAX_FIELDS + 1).collect();
        if entries.is_empty() || entries.len() > MAX_FIELDS {
            return None;
        }
        let mut named = entries.iter().filter(|(name, _)| Some(&**name) == json_field);
        let embedded =
            named.find_map(|(_, value)| Self::new(value.text()?.into_owned().into(), pointers));
        embedded.or_else(|| Self::new(form::to_json(entries)?.into(), pointers))
    }

    /// Reads only the wanted fields of a form, so that a stranger cannot make us convert it all.
    /// It gives up rather than leave one out, so what is proven is what a full reading finds.
    pub fn glimpse(
        entries: impl Iterator<Item = form::Entry<'a>>,
        pointers: &Pointers,
    ) -> Option<Self> {
        let mut wanted = Vec::new();
        for (index, (name, value)) in entries.enumerate() {
            if index == MAX_FIELDS {
                return None;
            }
            if pointers.wants_member(&name) {
                let long = value.length() > MAX_UNPROVEN_TEXT;
                if long || wanted.len() == MAX_UNPROVEN_FIELDS {
                    return None;
                }
                wanted.push((name, value));
            }
        }
        Self::form(wanted.into_iter(), None, pointers)
    }

    pub fn new(text: Cow<'a, str>, pointers: &Pointers) -> Option<Self> {
        let spans = pointers.pick(&text)?;
        Some(Self { text, spans })
    }

    pub fn raw(&self, pointers: &Pointers, pointer: &str) -> Option<&str> {
        let span = self.spans[pointers.slot(pointer)?].clone()?;
        Some(&self.text[span])
    }
}
