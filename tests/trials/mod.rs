//! `handler test`, rehearsal, and `builtin:table`.
