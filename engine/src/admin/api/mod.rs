//! The admin API's documents, which the server writes and the CLI reads.

#![expect(clippy::struct_field_names, reason = "a field is named for those who read the JSON")]

mod events;
mod filters;
mod repair;
mod status;

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use events::*;
pub use filters::*;
pub use repair::*;
pub use status::*;

use crate::event::Moment;
pub use crate::inbox::Standing;
pub use crate::rejections::Rejection;

/// What a running engine leaves in its data folder, so that commands can find it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Addresses {
    pub intake: SocketAddr,
    pub admin: SocketAddr,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub error: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Full,
    /// It changes nothing, and sees no body, header or error text.
    ReadOnly,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PassOrder {
    /// Asks for less than the token allows.
    #[serde(default)]
    pub read_only: bool,
}

/// Stands in for a token until it expires, so that no browser has to keep one.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Pass {
    pub pass: String,
    pub access: Access,
    pub expires_at: Moment,
}
