//! The built-in handlers: ordinary modules, built from `handlers/` by `scripts/build-handlers`.

pub const STRIPE: &[u8] = include_bytes!("../builtin/stripe.wasm");
pub const STRIPE_SCHEMA: &str = include_str!("../builtin/stripe.sql");
pub const GITHUB_SCHEMA: &str = include_str!("../builtin/github.sql");
/// The faulty handler that `demo` replaces.
pub const DEMO: &[u8] = include_bytes!("../builtin/demo.wasm");

/// By what follows `builtin:` in the config.
pub const MODULES: &[(&str, &[u8])] = &[
    ("forward", include_bytes!("../builtin/forward.wasm")),
    ("github", include_bytes!("../builtin/github.wasm")),
    ("sql", include_bytes!("../builtin/sql.wasm")),
    ("stripe", STRIPE),
    ("table", include_bytes!("../builtin/table.wasm")),
];
