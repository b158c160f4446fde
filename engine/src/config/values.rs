//! Small values, checked as they are read so that an error has their line.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use bytesize::ByteSize;
use ipnet::IpNet;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use url::Url;

use crate::event::Name;

/// Defines a value that is written as a string. `as` gives its name in the reference.
macro_rules! parsed {
    ($(#[$doc:meta])* $name:ident($type:ty) as $word:ident, |$text:ident| $parse:expr, $advice:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, utoipa::ToSchema)]
        #[schema(as = $word, value_type = String, description = $advice)]
        pub struct $name(pub $type);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let advice = |_| de::Error::custom(concat!("this value must be ", $advice));
                let $text = String::deserialize(deserializer).map_err(advice)?;
                let error = || de::Error::custom(format!(concat!("`{}` is not ", $advice), $text));
                $parse.map(Self).ok_or_else(error)
            }
        }
    };
}

const YEAR: Duration = Duration::from_hours(365 * 24);

parsed!(
    Span(Duration) as duration,
    |text| humantime::parse_duration(&text.to_lowercase())
        .ok()
        .filter(|span| !span.is_zero() && *span <= YEAR),
    "a duration such as \"500ms\", \"2s\" or \"1h\", over zero and up to a year"
);
parsed!(
    Size(usize) as size,
    |text| text
        .parse::<ByteSize>()
        .ok()
        .and_then(|size| size.as_u64().try_into().ok())
        .filter(|&size| size > 0),
    "a size such as \"512 KiB\" or \"25 MiB\""
);
parsed!(
    Address(SocketAddr) as address,
    |text| text.to_socket_addrs().ok().and_then(Iterator::min),
    "an address with a port, such as \"127.0.0.1:8080\" or \"0.0.0.0:8080\""
);
parsed!(
    Network(IpNet) as network,
    |text| text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from)),
    "an IP address or a network such as \"192.0.2.0/24\""
);
parsed!(
    WebUrl(Url) as url,
    |text| WebUrl::parse(&text),
    "a URL that starts with https:// or http://"
);
parsed!(
    /// It goes into URLs and metrics as it is.
    Label(Name) as name,
    |text| {
        let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        (plain && (1..=64).contains(&text.len())).then(|| Name::from(&*text))
    },
    "a name of up to 64 letters, digits, `-` and `_`"
);

// The schema shows defaults as the file would have them.
impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_duration(self.0))
    }
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:.0}", ByteSize(self.0 as u64).display()))
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl WebUrl {
    pub fn parse(text: &str) -> Option<Url> {
        Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
    }
}
