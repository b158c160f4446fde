-- The shared inbox, in its first format. Times are Unix milliseconds, and names are hashes, as in the file.
-- `record` holds all that there is to know, in the file's encoding. Other columns only find it.

CREATE TABLE head (
    format          integer NOT NULL,
    id              bigint NOT NULL,
    forgotten_until bigint,
    -- The node that sweeps, prunes and alerts.
    leader          bigint,
    leader_until    timestamptz NOT NULL DEFAULT '-infinity'
);

CREATE SEQUENCE event_numbers;
CREATE SEQUENCE request_numbers;

-- Half of each page stays free, so that an outcome is written in place and touches no index.
CREATE TABLE events (
    seq          bigint PRIMARY KEY,
    received_at  bigint NOT NULL,
    source       bigint NOT NULL,
    ordering_key bigint,
    handlers     bigint NOT NULL,
    states       smallint NOT NULL,
    kind         bytea NOT NULL,
    record       bytea NOT NULL
) WITH (fillfactor = 45, autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX ON events (ordering_key, seq) WHERE ordering_key IS NOT NULL;

CREATE TABLE requests (
    id      bigint PRIMARY KEY,
    holders bigint[] NOT NULL,
    packed  bytea NOT NULL
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.02, toast.autovacuum_vacuum_scale_factor = 0.02);
ALTER TABLE requests ALTER packed SET STORAGE EXTERNAL;

CREATE TABLE keys (
    high  bigint,
    low   bigint,
    scope bigint,
    seq   bigint NOT NULL,
    PRIMARY KEY (high, low, scope)
) WITH (autovacuum_vacuum_scale_factor = 0.02);

-- Only unfinished work is here, so a claim costs the same however many events are done.
-- Cutting an empty end off takes a lock that would stall intake.
CREATE TABLE queues (
    owner        bigint,
    rank         bigint,
    seq          bigint,
    ordering_key bigint,
    cause        bigint,
    queue        smallint,
    alone        boolean NOT NULL,
    PRIMARY KEY (owner, queue, rank, seq)
) WITH (vacuum_truncate = false);

-- Changes in the queues' lengths. Writers only add rows, so none waits for another, and nodes sum them up.
CREATE TABLE tallies (
    owner  bigint NOT NULL,
    change bigint NOT NULL,
    queue  smallint NOT NULL
) WITH (vacuum_truncate = false);

-- One for each batch that is being run.
CREATE TABLE leases (
    token      bigint PRIMARY KEY,
    owner      bigint NOT NULL,
    until      timestamptz NOT NULL,
    replay     bigint,
    lane       integer NOT NULL,
    deliveries bytea NOT NULL
) WITH (vacuum_truncate = false, toast_tuple_target = 8160);
ALTER TABLE leases ALTER deliveries SET STORAGE EXTERNAL;

CREATE TABLE handlers (
    owner  bigint PRIMARY KEY,
    name   text NOT NULL,
    record bytea NOT NULL,
    -- What its `rate` has let through is paid for by then.
    paid_at bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 10, vacuum_truncate = false);

CREATE TABLE modules (version bigint PRIMARY KEY, wasm bytea NOT NULL);
ALTER TABLE modules ALTER wasm SET STORAGE EXTERNAL;

CREATE TABLE replays (
    owner   bigint,
    id      bigint,
    running boolean NOT NULL,
    record  bytea NOT NULL,
    PRIMARY KEY (owner, id)
) WITH (vacuum_truncate = false);

CREATE TABLE notes (name text PRIMARY KEY, json bytea NOT NULL);

-- Those that have gone stay for a while, to tell when none was listening.
CREATE TABLE nodes (
    id         bigint PRIMARY KEY,
    started_at timestamptz NOT NULL DEFAULT now(),
    seen_at    timestamptz NOT NULL DEFAULT now(),
    address    text,
    processes  boolean NOT NULL,
    receives   boolean NOT NULL,
    signed_off boolean NOT NULL DEFAULT false,
    -- A digest of the erasure that it knows of.
    heard      bigint,
    report     bytea NOT NULL
) WITH (fillfactor = 10, vacuum_truncate = false);

-- ANALYZE would copy samples of these to pg_statistic, where they would outlive an erasure.
ALTER TABLE events ALTER kind SET STATISTICS 0, ALTER record SET STATISTICS 0;
ALTER TABLE requests ALTER packed SET STATISTICS 0;
ALTER TABLE notes ALTER json SET STATISTICS 0;
ALTER TABLE nodes ALTER report SET STATISTICS 0;
