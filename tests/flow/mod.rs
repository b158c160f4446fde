//! Order, rates, replays, rollbacks and outside calls.
