//! The host's side of `wit/handler.wit`.

#![allow(clippy::pedantic)]

wasmtime::component::bindgen!({
    world: "webhook",
    imports: {
        "hookmoor:handler/db.execute": async | trappable,
        "hookmoor:handler/db.query": async | trappable,
        default: trappable,
    },
    exports: { default: async },
    additional_derives: [PartialEq],
});

pub use self::hookmoor::handler::db::{Column, OnConflict, Rows, SqlError, Value};
pub use self::hookmoor::handler::{context, db};
pub use exports::hookmoor::handler::handler::{Event, Outcome, Retry};
