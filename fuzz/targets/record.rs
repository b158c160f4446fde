//! A damaged record is refused or read, and whatever is read can be shown and stored again.

#![no_main]

use hookmoor_fuzz::event::{Event, PackedRequest, Request};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(event) = postcard::from_bytes::<Event>(bytes) {
        serde_json::to_string(&event).unwrap();
        let request = Request { body: bytes.into(), ..Request::default() };
        // A form grows on its way to JSON, by at most a six-byte escape for each byte.
        assert!(
            request.json(&event.content.json).is_none_or(|json| json.len() <= 6 * bytes.len() + 8)
        );
        assert_eq!(postcard::from_bytes(&postcard::to_stdvec(&event).unwrap()), Ok(event));
    }
    let request = Request::unpack(bytes)
        .unwrap_or_else(|| Request { body: bytes.into(), ..Request::default() });
    let headers = request.headers.iter().map(|(name, value)| (&**name, &**value));
    let packed = PackedRequest::new(headers, &request.body, &request.derived);
    assert_eq!(Request::unpack(&packed.0), Some(request));
});
