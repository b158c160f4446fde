//! Which events a question or an order is about. The comments are also the commands' `--help`.

#![expect(clippy::doc_markdown, reason = "help text is not Markdown")]

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Standing;
use crate::event::Seq;

#[derive(
    Debug, Default, Clone, PartialEq, Serialize, Deserialize, ToSchema, IntoParams, clap::Args,
)]
#[into_params(parameter_in = Query)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Only this source's
    #[arg(long, value_name = "NAME")]
    pub source: Option<String>,
    /// Only these types; * matches anything
    #[arg(long = "type", value_name = "PATTERN")]
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// Only those with a delivery for this handler
    #[arg(long, value_name = "NAME")]
    pub handler: Option<String>,
    /// Only those in this state
    #[arg(long, ignore_case = true)]
    #[param(inline)]
    pub state: Option<Standing>,
    /// Only those received since then: 2h, 2027-01-02, or "2027-01-02 15:04" in UTC
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    pub since: Option<String>,
    /// Only those received before then
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    pub until: Option<String>,
    /// Only those with this ordering key
    #[arg(long, value_name = "KEY")]
    pub ordering_key: Option<String>,
    /// Only those that died of this cause, as `hookmoor dead` lists it
    #[arg(long, value_name = "ID")]
    pub cause: Option<String>,
    /// Only those whose body has this text, in the same case
    #[arg(long, value_name = "TEXT")]
    pub containing: Option<String>,
    /// Only those whose JSON has this value, such as /api_version=2025-*
    #[arg(long = "where", value_name = "POINTER=PATTERN")]
    #[serde(rename = "where")]
    pub field: Option<String>,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct EventQuery {
    #[serde(flatten)]
    #[param(ignore)]
    pub filters: Filters,
    /// The `seq` of the last event of the previous page.
    pub before: Option<Seq>,
    /// 50 by default. A page holds at most 1,000, and a stream any number.
    pub limit: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct EventId {
    /// The provider's id.
    pub id: String,
}
