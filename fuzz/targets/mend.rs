//! Mending makes any JSON string readable, and leaves one that was readable alone.

#![no_main]

use hookmoor_fuzz::text::{Mend, mend_json};
use serde_json::value::RawValue;

libfuzzer_sys::fuzz_target!(|inside: &str| {
    let json = format!("\"{inside}\"");
    let read = |json: &str| serde_json::from_str::<String>(json);
    let (mended, storable) =
        (mend_json(&json, Mend::LoneSurrogates), mend_json(&json, Mend::LoneSurrogatesAndNul));
    assert_eq!((mended.len(), storable.len()), (json.len(), json.len()));
    if serde_json::from_str::<&RawValue>(&json).is_ok() {
        assert_eq!(read(&mended).unwrap().replace('\0', "\u{FFFD}"), read(&storable).unwrap());
        assert!(read(&json).is_err() || mended == json);
    }
});
