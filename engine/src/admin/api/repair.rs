//! Orders to change something, and what came of them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Filters;
use crate::event::{Moment, Name, Rate};

/// Names one event or says `all`, so that an empty document does nothing by accident.
#[derive(Debug, Default, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Mend {
    pub id: Option<String>,
    /// All that pass the filters.
    #[serde(default)]
    pub all: bool,
    #[serde(flatten)]
    pub filters: Filters,
    /// Only count them.
    #[serde(default)]
    pub dry_run: bool,
    /// Spreads a retry out, like `50/s`.
    #[schema(value_type = Option<String>)]
    pub rate: Option<Rate>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Retried {
    /// Dead deliveries.
    pub matched: u64,
    pub retried: u64,
    /// With a rate.
    pub last_due_at: Option<Moment>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Dismissed {
    pub matched: u64,
    pub dismissed: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Release {
    pub id: Option<String>,
    #[serde(default)]
    pub all: bool,
    pub source: Option<String>,
    /// Lets events through that still fail their schema.
    #[serde(default)]
    pub force: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Released {
    pub released: u64,
    pub still_quarantined: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Paused {
    #[schema(value_type = String)]
    pub handler: Name,
    pub paused: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Deployed {
    #[schema(value_type = String)]
    pub handler: Name,
    pub version: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Reloaded {
    pub sources: usize,
    pub handlers: usize,
}
