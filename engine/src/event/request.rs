//! A request as it arrived, and its compressed form on disk.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::providers::JsonAt;

/// An lz4 block expands at most this much, which bounds what a damaged length can allocate.
const MAX_EXPANSION: usize = 255;

#[derive(Debug, Default, PartialEq)]
pub struct Request {
    /// Names in lower case, repeats kept, credentials removed.
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Vec<u8>,
    /// JSON that is no slice of the body, such as an expanded one.
    pub derived: Vec<u8>,
}

impl Request {
    pub fn json(&self, at: &JsonAt) -> Option<Cow<'_, str>> {
        at.read(&self.body, &self.derived)
    }

    pub fn size(&self) -> usize {
        self.body.len() + self.derived.len()
    }

    pub fn checksum(&self, at: &JsonAt) -> u64 {
        xxh3_64(at.source(&self.body, &self.derived).unwrap_or(&self.body))
    }

    /// Whether the JSON at this place is one item of a batch, and not all that the request says.
    pub fn is_part(&self, at: &JsonAt) -> bool {
        let whole = match at {
            JsonAt::Body(_) => &self.body,
            JsonAt::Derived(_) => &self.derived,
            JsonAt::Nowhere | JsonAt::Form => return false,
        };
        let whole = whole.strip_prefix("\u{feff}".as_bytes()).unwrap_or(whole).trim_ascii();
        at.source(&self.body, &self.derived).is_some_and(|part| part.len() < whole.len())
    }

    /// Blanks all of a batch but these items, which keep their places.
    pub fn cut_to(mut self, items: &[JsonAt]) -> Self {
        let (mut in_body, mut in_derived) = (Vec::new(), Vec::new());
        for item in items {
            match item {
                JsonAt::Body(range) => in_body.push(range.clone()),
                JsonAt::Derived(range) => in_derived.push(range.clone()),
                JsonAt::Nowhere | JsonAt::Form => return self,
            }
        }
        self.body = if in_body.is_empty() {
            let items: Vec<_> =
                in_derived.iter().filter_map(|it| self.derived.get(it.clone())).collect();
            [b"[", &items.join(&b',')[..], b"]"].concat()
        } else {
            only(&self.body, in_body)
        };
        self.derived = only(&self.derived, in_derived);
        self.headers.retain(|(name, _)| name != "content-encoding" && name != "content-length");
        self
    }

    pub fn pack(&self) -> PackedRequest {
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), &value[..]));
        PackedRequest::new(headers, &self.body, &self.derived)
    }

    /// `None` if the bytes are not a packed request.
    pub fn unpack(packed: &[u8]) -> Option<Self> {
        let Layout::Lz4 { headers, body, derived } = postcard::from_bytes(packed).ok()?;
        let owned = |(name, value): (&str, Raw)| (name.to_owned(), value.0.to_vec());
        Some(Self {
            headers: headers.into_iter().map(owned).collect(),
            body: expand(body)?,
            derived: expand(derived)?,
        })
    }
}

/// Spaces, but for the kept items. Where there is room between them, they make a JSON array again.
fn only(bytes: &[u8], mut kept: Vec<Range<usize>>) -> Vec<u8> {
    kept.retain(|range| bytes.get(range.clone()).is_some());
    kept.sort_unstable_by_key(|range| range.start);
    let (mut left, mut end) = (Vec::new(), 0);
    for range in kept {
        if range.start > end {
            left.push(if end == 0 { b'[' } else { b',' });
        }
        left.resize(range.start, b' ');
        left.extend_from_slice(&bytes[range.clone()]);
        end = range.end;
    }
    if left.starts_with(b"[") {
        left.push(b']');
    }
    left
}

/// Packed by the HTTP threads, to keep that work off the inbox's one writer.
#[derive(Debug, Clone, Deserialize)]
pub struct PackedRequest(pub Vec<u8>);

impl Serialize for PackedRequest {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Raw(&self.0).serialize(serializer)
    }
}

impl PackedRequest {
    pub fn new<'a>(
        headers: impl Iterator<Item = (&'a str, &'a [u8])>,
        body: &[u8],
        derived: &[u8],
    ) -> Self {
        let shrink = |bytes: &[u8]| match bytes {
            [] => Vec::new(),
            _ => lz4_flex::block::compress(bytes),
        };
        let (small_body, small_derived) = (shrink(body), shrink(derived));
        let layout = Layout::Lz4 {
            headers: headers.map(|(name, value)| (name, Raw(value))).collect(),
            body: (body.len(), Raw(&small_body)),
            derived: (derived.len(), Raw(&small_derived)),
        };
        let buffer = Vec::with_capacity(small_body.len() + small_derived.len() + 1024);
        Self(postcard::to_extend(&layout, buffer).expect("a Vec takes any length"))
    }
}

/// An enum, so that another compression needs no migration.
#[derive(Serialize, Deserialize)]
enum Layout<'a> {
    Lz4 {
        #[serde(borrow)]
        headers: Vec<(&'a str, Raw<'a>)>,
        body: (usize, Raw<'a>),
        derived: (usize, Raw<'a>),
    },
}

/// Bytes copied whole, where serde would visit each one.
#[derive(Deserialize, Clone, Copy)]
struct Raw<'a>(&'a [u8]);

impl Serialize for Raw<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

fn expand((size, Raw(block)): (usize, Raw)) -> Option<Vec<u8>> {
    match size {
        0 => Some(Vec::new()),
        _ if size / MAX_EXPANSION > block.len() => None,
        _ => lz4_flex::block::decompress(block, size).ok().filter(|bytes| bytes.len() == size),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_unpacks_to_the_same_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        for size in [0, 1, 2_500, 300_000] {
            for alphabet in [0, 3, 255] {
                let body: Vec<u8> = (0..size).map(|_| random.u8(..=alphabet)).collect();
                let packed = PackedRequest::new([("x-a", &b"\xE9"[..])].into_iter(), &body, b"{}");
                let headers = vec![("x-a".to_owned(), vec![0xE9])];
                let expected = Request { headers, body, derived: b"{}".to_vec() };
                assert_eq!(Request::unpack(&packed.0), Some(expected));
            }
        }
    }

    #[test]
    fn a_cut_batch_is_an_array_of_the_rest_in_their_places() {
        let body = br#"{"for":"ada","items":[{"a":1},{"b":2},{"c":3}]}"#.to_vec();
        let at = |item: &[u8]| {
            let start = memchr::memmem::find(&body, item).unwrap();
            JsonAt::Body(start..start + item.len())
        };
        let kept = [at(br#"{"c":3}"#), at(br#"{"a":1}"#)];
        let cut = Request { body: body.clone(), ..Request::default() }.cut_to(&kept);
        assert_eq!(cut.json(&kept[0]).unwrap(), r#"{"c":3}"#);
        assert_eq!(String::from_utf8(cut.body).unwrap().replace(' ', ""), r#"[{"a":1},{"c":3}]"#);
    }

    #[test]
    fn a_damaged_length_allocates_nothing() {
        assert_eq!(expand((usize::MAX, Raw(b"\x10a"))), None);
    }
}
