//! Handlers' projects: writing a new one, and building it with its language's tools.
