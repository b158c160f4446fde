//! Finding a text in the encodings that providers wrap it in, one inside another: JSON escapes,
//! percent signs, base64 and gzip.

use std::io::Read;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use flate2::bufread::MultiGzDecoder;
use memchr::memmem::Finder;
use memchr::{memchr, memchr2};

/// Enough for gzipped JSON, in base64, in a JSON string, in a form.
const DEEPEST: u8 = 5;
const LARGEST_EXPANSION: u64 = 256 << 20;
const GZIP: &[u8] = b"\x1f\x8b";
/// Any word decodes as base64, to noise in which a shorter text could turn up by chance.
const BEYOND_CHANCE: usize = 8;

const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub struct Needle {
    utf8: Finder<'static>,
    /// Where that differs. Inbound mail still comes in it.
    latin1: Option<Finder<'static>>,
}

impl Needle {
    pub fn new(text: &str) -> Self {
        let latin1: Option<Vec<u8>> = text.chars().map(|c| c.try_into().ok()).collect();
        Self {
            utf8: Finder::new(text).into_owned(),
            latin1: latin1.filter(|_| !text.is_ascii()).map(|it| Finder::new(&it).into_owned()),
        }
    }

    pub fn is_in(&self, bytes: &[u8]) -> bool {
        self.is_within(bytes, DEEPEST)
    }

    fn is_plainly_in(&self, bytes: &[u8]) -> bool {
        [&self.utf8].into_iter().chain(&self.latin1).any(|finder| finder.find(bytes).is_some())
    }

    fn is_within(&self, bytes: &[u8], depth: u8) -> bool {
        if self.is_plainly_in(bytes) {
            return true;
        }
        let Some(depth) = depth.checked_sub(1) else { return false };
        let is_in = |decoded: Vec<u8>| decoded != bytes && self.is_within(&decoded, depth);
        if bytes.starts_with(GZIP) {
            // What expands before any damage is still worth searching.
            let mut expanded = Vec::new();
            let _ = MultiGzDecoder::new(bytes).take(LARGEST_EXPANSION).read_to_end(&mut expanded);
            return is_in(expanded);
        }
        // A plus is a space in a form, and itself in a path.
        let is_spaced = self.utf8.needle().contains(&b' ');
        (memchr(b'\\', bytes).is_some() && is_in(without_json_escapes(bytes)))
            || (memchr(b'%', bytes).is_some() && is_in(without_percents(bytes, b'+')))
            || (is_spaced && memchr(b'+', bytes).is_some() && is_in(without_percents(bytes, b' ')))
            || self.is_in_base64(bytes, depth)
    }

    fn is_in_base64(&self, bytes: &[u8], depth: u8) -> bool {
        let (length, mut digits, mut decoded) = (self.utf8.needle().len(), Vec::new(), Vec::new());
        let runs = bytes.split(|&byte| !IN_BASE64[usize::from(byte)]);
        runs.filter(|run| run.len() >= (length * 4 / 3).min(32)).any(|run| {
            digits.clear();
            digits.extend(run.iter().filter_map(|&digit| match digit {
                b'\r' | b'\n' => None,
                b'-' => Some(b'+'),
                b'_' => Some(b'/'),
                digit => Some(digit),
            }));
            // A header or a path before it runs into it, so it may start anywhere in a group of four.
            let starts = if memchr2(b'\n', b'/', run).is_some() { 4 } else { 1 };
            (0..starts.min(digits.len())).any(|start| {
                let digits = &digits[start..];
                decoded.clear();
                let whole = &digits[..digits.len() - usize::from(digits.len() % 4 == 1)];
                LENIENT_BASE64.decode_vec(whole, &mut decoded).is_ok()
                    && if decoded.starts_with(GZIP) || str::from_utf8(&decoded).is_ok() {
                        self.is_within(&decoded, depth)
                    } else {
                        length >= BEYOND_CHANCE && self.is_plainly_in(&decoded)
                    }
            })
        })
    }
}

/// Both alphabets, and the line breaks of mail.
static IN_BASE64: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0_u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric()
            || matches!(byte, b'+' | b'/' | b'-' | b'_' | b'\r' | b'\n');
        byte += 1;
    }
    table
};

/// Replaces each escape that starts with `marker`. `decode` is given what follows the marker, adds
/// what that stands for, and says how much it used.
fn unescape(
    mut bytes: &[u8],
    marker: u8,
    decode: impl Fn(&[u8], &mut Vec<u8>) -> Option<usize>,
) -> Vec<u8> {
    let mut plain = Vec::with_capacity(bytes.len());
    while let Some(at) = memchr(marker, bytes) {
        plain.extend_from_slice(&bytes[..at]);
        let used = decode(&bytes[at + 1..], &mut plain);
        plain.extend(used.is_none().then_some(marker));
        bytes = &bytes[at + 1 + used.unwrap_or(0)..];
    }
    plain.extend_from_slice(bytes);
    plain
}

fn without_percents(bytes: &[u8], plus: u8) -> Vec<u8> {
    let bytes: Vec<u8> = bytes.iter().map(|&byte| if byte == b'+' { plus } else { byte }).collect();
    unescape(&bytes, b'%', |rest, plain| {
        plain.extend(from_hex::<1>(rest)?);
        Some(2)
    })
}

fn without_json_escapes(bytes: &[u8]) -> Vec<u8> {
    unescape(bytes, b'\\', |rest, plain| {
        let unit = |at: usize| from_hex(rest.get(at..)?).map(u16::from_be_bytes);
        let character = match rest.first()? {
            b'u' => {
                let second = unit(7).filter(|_| rest[5..].starts_with(b"\\u"));
                char::decode_utf16([unit(1)?].into_iter().chain(second)).next()?.ok()?
            }
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            &byte @ (b'"' | b'/' | b'\\') => byte.into(),
            _ => return None,
        };
        plain.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        Some(if rest[0] == b'u' { 6 * character.len_utf16() - 1 } else { 1 })
    })
}

fn from_hex<const N: usize>(digits: &[u8]) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(digits.get(..2 * N)?, &mut bytes).ok().map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};

    use super::*;

    const NAME: &str = "Zoë 👍 \"Z\" <z+1@example.com/>";

    fn wrap(bytes: &[u8], way: u8) -> Vec<u8> {
        let field = |value: &str| format!(r#"{{"data":"{value}"}}"#).into_bytes();
        match (way, str::from_utf8(bytes)) {
            (0, Ok(text)) => serde_json::to_vec(text).unwrap(),
            (1, Ok(text)) => {
                let units: Vec<_> = text.encode_utf16().map(|it| format!("\\u{it:04X}")).collect();
                field(&units.concat())
            }
            (2, Ok(_)) => {
                format!("a={}&b", form_urlencoded::byte_serialize(bytes).collect::<String>()).into()
            }
            (3, _) => {
                let mut gzip =
                    flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                gzip.write_all(bytes).and_then(|()| gzip.finish()).unwrap()
            }
            (4, _) => field(&BASE64_URL_SAFE_NO_PAD.encode(bytes)),
            _ => field(&BASE64_STANDARD.encode(bytes)),
        }
    }

    #[test]
    fn a_text_is_found_through_any_layers_and_its_near_miss_is_not() {
        let mut random = fastrand::Rng::with_seed(5);
        let (needle, near_miss) = (Needle::new(NAME), Needle::new(&NAME.replace("z+1", "z+2")));
        for _ in 0..300 {
            let ways: Vec<u8> = (0..random.usize(..=4)).map(|_| random.u8(..6)).collect();
            let text = format!("{} {NAME}.", "x".repeat(random.usize(..3))).into_bytes();
            let wrapped = ways.iter().fold(text, |bytes, &way| wrap(&bytes, way));
            assert!(needle.is_in(&wrapped) && !near_miss.is_in(&wrapped), "{ways:?}");
        }
    }

    #[test]
    fn mail_is_read_in_latin_1_and_in_lines_of_base64() {
        assert!(Needle::new("Renée").is_in(b"Dear Ren\xE9e"));
        let digits = BASE64_STANDARD.encode("Write to ada@example.com");
        let mail = format!("Encoding: base64\r\n\r\n{}\r\n{}", &digits[..20], &digits[20..]);
        assert!(Needle::new("ada@example.com").is_in(mail.as_bytes()));
    }

    #[test]
    fn broken_escapes_are_left_as_they_are() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..5_000 {
            let noise = (0..random.usize(..16)).map(|_| *random.choice(b"\\\\uud8c0%+/").unwrap());
            assert!(!Needle::new("a b").is_in(&noise.collect::<Vec<_>>()));
        }
        assert_eq!(without_json_escapes(br"\ud83d \x \"), br"\ud83d \x \");
    }
}
