-- The table that builtin:github fills.

CREATE TABLE IF NOT EXISTS merged_pull_requests (
    id         bigint PRIMARY KEY,
    number     bigint NOT NULL,
    title      text NOT NULL,
    merged_at  timestamptz NOT NULL,
    author     text,
    repository text NOT NULL
);
