//! Forms, URL-encoded or multipart, as JSON objects.
//!
//! A repeated name becomes an array. Bytes that are not UTF-8 become U+FFFD, and a file becomes
//! a note of where it lies; the stored body keeps both as they came.

use std::borrow::Cow;

use memchr::memmem;
use serde::{Serialize, Serializer};

use super::json;

pub(super) const URL_ENCODED: &str = "application/x-www-form-urlencoded";

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Value<'a> {
    Text(Cow<'a, str>),
    /// Text that is decoded only if it is wanted.
    #[serde(serialize_with = "serialize_decoded")]
    Encoded(&'a [u8]),
    File {
        filename: String,
        content_type: Option<String>,
        offset: usize,
        size: usize,
    },
}

impl Value<'_> {
    /// Of its text, before any decoding.
    pub fn length(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Encoded(encoded) => encoded.len(),
            Self::File { .. } => 0,
        }
    }

    pub fn text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Text(text) => Some(Cow::Borrowed(text)),
            Self::Encoded(encoded) => Some(decode(encoded)),
            Self::File { .. } => None,
        }
    }
}

fn serialize_decoded<S: Serializer>(encoded: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&decode(encoded))
}

pub(super) type Entry<'a> = (Cow<'a, str>, Value<'a>);

pub(super) fn is_type(content_type: &str, wanted: &str) -> bool {
    let essence = content_type.split(';').next().unwrap_or_default();
    essence.trim().eq_ignore_ascii_case(wanted)
}

/// The fields of a body, or `None` if it is not labelled as a form.
pub(super) fn entries<'a>(
    content_type: &str,
    body: &'a [u8],
) -> Option<Box<dyn Iterator<Item = Entry<'a>> + 'a>> {
    if is_type(content_type, URL_ENCODED) {
        Some(Box::new(url_encoded(body)))
    } else if is_type(content_type, "multipart/form-data") {
        let boundary = parameter(content_type, "boundary")?;
        Some(Box::new(parts(body, boundary)?.filter_map(|part| entry(body, part))))
    } else {
        None
    }
}

pub(super) fn url_encoded(body: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    split(body).map(|(name, value)| (decode(name), Value::Encoded(value)))
}

/// Reads as `form_urlencoded::parse` does, several times as fast. Some providers send only forms.
pub(super) fn pairs(body: &[u8]) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    split(body).map(|(name, value)| (decode(name), decode(value)))
}

fn split(body: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'&', body).chain([body.len()]);
    let pairs = ends.map(move |end| &body[std::mem::replace(&mut start, end + 1)..end]);
    pairs.filter(|pair| !pair.is_empty()).map(|pair| match memchr::memchr(b'=', pair) {
        Some(at) => (&pair[..at], &pair[at + 1..]),
        None => (pair, &[][..]),
    })
}

fn decode(encoded: &[u8]) -> Cow<'_, str> {
    if memchr::memchr2(b'%', b'+', encoded).is_none()
        && let Ok(text) = str::from_utf8(encoded)
    {
        return text.into();
    }
    let mut bytes = Vec::with_capacity(encoded.len());
    let mut rest = encoded;
    loop {
        let (plain, escape) = rest.split_at(memchr::memchr(b'%', rest).unwrap_or(rest.len()));
        bytes.extend(plain.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }));
        if escape.is_empty() {
            break;
        }
        let mut byte = [0];
        let valid =
            escape.get(1..3).is_some_and(|code| hex::decode_to_slice(code, &mut byte).is_ok());
        bytes.push(if valid { byte[0] } else { b'%' });
        rest = &escape[if valid { 3 } else { 1 }..];
    }
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
        .into()
}

pub(super) fn to_json(mut entries: Vec<Entry<'_>>) -> Option<String> {
    entries.sort_by(|(a, _), (b, _)| a.cmp(b));
    let mut out = Vec::with_capacity(4096);
    out.push(b'{');
    for group in entries.chunk_by(|(a, _), (b, _)| a == b) {
        if out.len() > 1 {
            out.push(b',');
        }
        serde_json::to_writer(&mut out, &group[0].0).ok()?;
        out.push(b':');
        if let [(_, value)] = group {
            serde_json::to_writer(&mut out, value).ok()?;
        } else {
            let values: Vec<_> = group.iter().map(|(_, value)| value).collect();
            serde_json::to_writer(&mut out, &values).ok()?;
        }
    }
    out.push(b'}');
    String::from_utf8(out).ok()
}

/// A parameter of a header such as `form-data; name="a;b"`.
fn parameter<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    let mut quoted = false;
    let mut parameters = header.split(|c| {
        quoted ^= c == '"';
        c == ';' && !quoted
    });
    parameters.find_map(|parameter| {
        let (key, value) = parameter.split_once('=')?;
        let wanted = key.trim().eq_ignore_ascii_case(name);
        wanted.then(|| value.trim().trim_matches('"'))
    })
}

fn parts<'a>(body: &'a [u8], boundary: &str) -> Option<impl Iterator<Item = &'a [u8]> + use<'a>> {
    let delimiter = format!("\r\n--{boundary}");
    // The first delimiter may open the body, with no line break before it.
    let opening = &delimiter.as_bytes()[2..];
    let mut rest = &body[memmem::find(body, opening)? + opening.len()..];
    let finder = memmem::Finder::new(&delimiter).into_owned();
    Some(std::iter::from_fn(move || {
        let end = finder.find(rest).filter(|_| !rest.starts_with(b"--"))?;
        let part = &rest[..end];
        rest = &rest[end + finder.needle().len()..];
        Some(part)
    }))
}

fn entry<'a>(body: &[u8], part: &'a [u8]) -> Option<Entry<'a>> {
    let part = &part[memchr::memchr(b'\n', part)? + 1..];
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let httparse::Status::Complete((length, headers)) =
        httparse::parse_headers(part, &mut headers).ok()?
    else {
        return None;
    };
    let header = |name: &str| {
        let header = headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
        Some(String::from_utf8_lossy(header.value))
    };
    let disposition = header("content-disposition")?;
    let content = &part[length..];
    let value = match parameter(&disposition, "filename") {
        Some(filename) => Value::File {
            filename: filename.into(),
            content_type: header("content-type").map(Cow::into_owned),
            offset: json::span_of(body, content).start,
            size: content.len(),
        },
        None => Value::Text(String::from_utf8_lossy(content)),
    };
    Some((parameter(&disposition, "name")?.to_owned().into(), value))
}
