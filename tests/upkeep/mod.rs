//! Retention, erasure, backup, compaction, export and import.
