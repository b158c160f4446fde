//! Finds values in JSON text, in one pass and without building a tree.
//!
//! Only the containers on the way to a wanted value are walked here. `serde_json` checks and
//! skips the rest as raw text, so numbers keep every digit, lone surrogates pass, and depth
//! costs no stack. Of a repeated key the last counts, as it does in Postgres and JavaScript.

use std::{borrow::Cow, ops::Range};

use serde::Deserialize;
use serde_json::value::RawValue;

/// The JSON pointers wanted from a document.
#[derive(Debug, Default)]
pub(super) struct Pointers {
    names: Vec<String>,
    root: Node,
}

#[derive(Debug, Default)]
struct Node {
    slot: Option<usize>,
    /// The slots of this node and of all below it.
    slots: Vec<usize>,
    children: Vec<(String, Node)>,
}

/// Where each wanted value is in the text that it was picked from.
pub(super) type Spans = Vec<Option<Range<usize>>>;

impl Pointers {
    pub fn new<'a>(pointers: impl IntoIterator<Item = &'a str>) -> Self {
        let mut all = Self::default();
        for pointer in pointers {
            if all.slot(pointer).is_some() {
                continue;
            }
            let slot = all.names.len();
            all.names.push(pointer.into());
            let mut node = &mut all.root;
            for token in pointer.split('/').skip(1).map(unescape) {
                let known = node.children.iter().position(|(name, _)| *name == token);
                let index = known.unwrap_or_else(|| {
                    node.children.push((token, Node::default()));
                    node.children.len() - 1
                });
                node = &mut node.children[index].1;
                node.slots.push(slot);
            }
            node.slot = Some(slot);
        }
        all
    }

    /// The same pointers in the same slots, but from `prefix` down, and with `prefix` itself.
    pub fn under(&self, prefix: &str) -> Self {
        let names: Vec<_> = self.names.iter().map(|name| [prefix, name].concat()).collect();
        Self::new(names.iter().map(String::as_str).chain([prefix]))
    }

    /// Picks from each element of a valid array. Gives the value at `prefix`, or the element if
    /// it has none, and places within that. The pointers come from [`Self::under`].
    pub fn pick_each<'a>(
        &'a self,
        array: &'a str,
        prefix: &str,
    ) -> impl Iterator<Item = (&'a str, Spans)> + use<'a> {
        let slot = self.slot(prefix);
        entries(array, b'[', move |cursor| {
            let mut spans = vec![None; self.names.len()];
            let start = cursor.at;
            cursor.walk(&self.root, &mut spans)?;
            let item = spans[slot?].clone().unwrap_or(start..cursor.at);
            for span in spans.iter_mut().flatten() {
                *span = span.start - item.start..span.end - item.start;
            }
            Some((&array[item], spans))
        })
    }

    pub fn slot(&self, pointer: &str) -> Option<usize> {
        self.names.iter().position(|name| name == pointer)
    }

    pub fn wants_member(&self, name: &str) -> bool {
        self.root.child(name).is_some()
    }

    /// `None` unless the whole text is one valid JSON value.
    pub fn pick(&self, text: &str) -> Option<Spans> {
        let mut spans = vec![None; self.names.len()];
        let mut cursor = Cursor { text, at: 0 };
        cursor.walk(&self.root, &mut spans)?;
        cursor.peek().is_none().then_some(spans)
    }
}

impl Node {
    fn child(&self, name: &str) -> Option<&Self> {
        let mut children = self.children.iter();
        children.find_map(|(key, node)| (key == name).then_some(node))
    }
}

fn unescape(token: &str) -> String {
    token.replace("~1", "/").replace("~0", "~")
}

struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    /// Skips white space, and shows the byte after it.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    fn eat(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    /// The inside of a short string with no escapes. Most keys and values are such, and for them
    /// setting up a parser costs more than the reading.
    fn plain_string(&mut self) -> Option<&'a str> {
        self.peek().filter(|byte| *byte == b'"')?;
        let start = self.at + 1;
        let mut bytes = self.text.as_bytes()[start..].iter().take(48);
        let end = start + bytes.position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
        (self.text.as_bytes()[end] == b'"').then(|| {
            self.at = end + 1;
            &self.text[start..end]
        })
    }

    fn value(&mut self) -> Option<&'a str> {
        self.peek()?;
        let start = self.at;
        if self.plain_string().is_some() {
            return Some(&self.text[start..self.at]);
        }
        let mut rest = serde_json::Deserializer::from_str(&self.text[self.at..]);
        let raw = <&RawValue>::deserialize(&mut rest).ok()?.get();
        self.at += raw.len();
        Some(raw)
    }

    fn key(&mut self) -> Option<Cow<'a, str>> {
        let key = match self.plain_string() {
            Some(key) => key.into(),
            None => text(self.value().filter(|raw| raw.starts_with('"'))?),
        };
        self.eat(b':')?;
        Some(key)
    }

    /// Recurses no deeper than the longest pointer.
    fn walk(&mut self, node: &Node, spans: &mut Spans) -> Option<()> {
        let open = self.peek()?;
        let start = self.at;
        if node.children.is_empty() || !matches!(open, b'{' | b'[') {
            self.value()?;
        } else {
            let close = if open == b'{' { b'}' } else { b']' };
            let indexed =
                |(name, _): &&(String, Node)| name.starts_with(|c: char| c.is_ascii_digit());
            self.at += 1;
            let mut index = 0_usize;
            while self.eat(close).is_none() {
                if index > 0 {
                    self.eat(b',')?;
                }
                let child = if open == b'{' {
                    node.child(&self.key()?)
                } else {
                    let mut children = node.children.iter().filter(indexed);
                    children.find_map(|(name, child)| (name.parse() == Ok(index)).then_some(child))
                };
                if let Some(child) = child {
                    for slot in &child.slots {
                        spans[*slot] = None;
                    }
                    self.walk(child, spans)?;
                } else {
                    self.value()?;
                }
                index += 1;
            }
        }
        if let Some(slot) = node.slot {
            spans[slot] = Some(start..self.at);
        }
        Some(())
    }
}

/// The entries of a valid container that starts with `open`; of anything else, none.
fn entries<'a, T>(
    json: &'a str,
    open: u8,
    entry: impl Fn(&mut Cursor<'a>) -> Option<T>,
) -> impl Iterator<Item = T> {
    let mut cursor = Cursor { text: json, at: 0 };
    let mut more = cursor.eat(open).is_some();
    std::iter::from_fn(move || {
        if !more || matches!(cursor.peek()?, b']' | b'}') {
            return None;
        }
        let next = entry(&mut cursor);
        more = cursor.eat(b',').is_some();
        next
    })
}

pub(super) fn elements(json: &str) -> impl Iterator<Item = &str> {
    entries(json, b'[', Cursor::value)
}

pub(super) fn members(json: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    entries(json, b'{', |cursor| Some((cursor.key()?, cursor.value()?)))
}

/// The text of a valid raw value. A string is unquoted, with U+FFFD for each lone surrogate.
pub(super) fn text(raw: &str) -> Cow<'_, str> {
    let Some(inner) = raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return raw.into();
    };
    if !inner.contains('\\') {
        return inner.into();
    }
    // Read as bytes, a lone surrogate is no error: it comes out as 0xED and two more bytes.
    let bytes: bytes::Bytes = serde_json::from_str(raw).unwrap_or_default();
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        if chunk.invalid().first() == Some(&0xED) {
            text.push(char::REPLACEMENT_CHARACTER);
        }
    }
    text.into()
}

pub(super) fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("a string is always valid JSON")
}

/// The raw value at a pointer.
pub(super) fn raw_at<'a>(json: &'a str, pointer: &str) -> Option<&'a str> {
    if !pointer.is_empty() && !pointer.starts_with('/') {
        return None;
    }
    let span = Pointers::new([pointer]).pick(json)?.pop()??;
    Some(&json[span])
}

/// The text of the value at a JSON pointer: a string unquoted, anything else as it was written.
/// Null counts as missing, since senders differ on whether to leave such a field out.
pub fn text_at(json: &str, pointer: &str) -> Option<String> {
    raw_at(json, pointer).filter(|raw| *raw != "null").map(|raw| text(raw).into_owned())
}

/// Where `part`, a slice of `whole`, lies in it.
pub(super) fn span_of(whole: &[u8], part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// A copy of `json` with the raw `value` at `pointer`, adding objects on the way as needed.
pub(super) fn with_value(json: &str, pointer: &str, value: &str) -> Option<String> {
    if let Some(old) = raw_at(json, pointer) {
        let span = span_of(json.as_bytes(), old.as_bytes());
        return Some([&json[..span.start], value, &json[span.end..]].concat());
    }
    let (parent, name) = pointer.rsplit_once('/')?;
    let rest = raw_at(json, parent).unwrap_or("{}").strip_prefix('{')?;
    let comma = if rest.trim() == "}" { "" } else { "," };
    let name = quote(&unescape(name));
    with_value(json, parent, &format!("{{{name}:{value}{comma}{rest}"))
}
