-- The tables of ../sqlite/schema.sql, which says what they hold. There, every index ends in the row's id unasked.
-- Text is compared by its bytes, as SQLite compares it. Keys that may be too long for a B-tree have a hash index.

CREATE TABLE format (version BIGINT NOT NULL, has_moved BIGINT NOT NULL DEFAULT 0);

-- Each writer's last commit, so that it can find out about one whose answer it has lost.
CREATE TABLE stamps (writer BIGINT PRIMARY KEY, stamp BIGINT NOT NULL, at BIGINT NOT NULL);

CREATE TABLE head (record BYTEA NOT NULL, checksum BIGINT NOT NULL);

CREATE TABLE queues (name TEXT COLLATE "C" PRIMARY KEY, record BYTEA NOT NULL, checksum BIGINT NOT NULL);

CREATE TABLE units (node BIGINT, name TEXT COLLATE "C", record BYTEA NOT NULL, checksum BIGINT NOT NULL, PRIMARY KEY (node, name));

CREATE TABLE nodes (id BIGINT PRIMARY KEY, name TEXT COLLATE "C" NOT NULL UNIQUE, record BYTEA NOT NULL, checksum BIGINT NOT NULL);
CREATE TABLE leases (node BIGINT PRIMARY KEY, term BIGINT NOT NULL, holder BIGINT NOT NULL, ends BIGINT);

CREATE TABLE blocks (
    job BIGINT,
    path TEXT COLLATE "C",
    number BIGINT,
    checksum BIGINT NOT NULL,
    bytes BYTEA NOT NULL,
    PRIMARY KEY (job, path, number)
);

CREATE TABLE schedules (name TEXT COLLATE "C" PRIMARY KEY, wake BIGINT, record BYTEA NOT NULL, checksum BIGINT NOT NULL);
CREATE INDEX schedules_by_wake ON schedules (wake) WHERE wake IS NOT NULL;

CREATE TABLE hooks (name TEXT COLLATE "C" PRIMARY KEY, record BYTEA NOT NULL, checksum BIGINT NOT NULL);

CREATE TABLE notices (
    number BIGINT PRIMARY KEY,
    hook TEXT COLLATE "C" NOT NULL,
    jobs BIGINT NOT NULL,
    record BYTEA NOT NULL,
    checksum BIGINT NOT NULL
);
CREATE INDEX notices_by_hook ON notices (hook, number, jobs);

CREATE TABLE texts (source BYTEA NOT NULL, record BYTEA NOT NULL, checksum BIGINT NOT NULL, EXCLUDE USING hash (source WITH =));

CREATE TABLE jobs (
    id BIGINT PRIMARY KEY,
    generation BIGINT NOT NULL,
    stage BIGINT NOT NULL,
    due BIGINT,
    ended BIGINT,
    node BIGINT,
    queue TEXT COLLATE "C" NOT NULL,
    priority BIGINT NOT NULL,
    name TEXT COLLATE "C",
    key TEXT COLLATE "C",
    fit BIGINT NOT NULL,
    record BYTEA NOT NULL,
    checksum BIGINT NOT NULL
);
CREATE INDEX jobs_by_stage ON jobs (stage, queue, id);
CREATE INDEX jobs_ready ON jobs (queue, priority DESC, id) WHERE stage = 0;
CREATE INDEX jobs_by_fit ON jobs (queue, fit, priority DESC, id) WHERE stage = 0;
CREATE INDEX jobs_by_due ON jobs (stage, due, id) WHERE due IS NOT NULL;
CREATE INDEX jobs_by_end ON jobs (ended, id) WHERE ended IS NOT NULL;
CREATE INDEX jobs_by_name ON jobs (name, id) WHERE name IS NOT NULL;
CREATE UNIQUE INDEX jobs_by_key ON jobs (key) WHERE key IS NOT NULL;

CREATE TABLE runs (
    job BIGINT PRIMARY KEY,
    schedule TEXT COLLATE "C" NOT NULL,
    role BIGINT NOT NULL,
    stage BIGINT NOT NULL,
    ended BIGINT
);
CREATE INDEX runs_by_schedule ON runs (schedule, role, stage, job);
CREATE INDEX runs_by_end ON runs (ended, job) WHERE ended IS NOT NULL;

CREATE TABLE labels (label TEXT COLLATE "C", job BIGINT, live BIGINT NOT NULL, PRIMARY KEY (label, job));
CREATE INDEX labels_live ON labels (label) WHERE live = 1;

CREATE TABLE needs (job BIGINT, needed BIGINT, PRIMARY KEY (job, needed));
CREATE INDEX needs_by_needed ON needs (needed, job);

CREATE TABLE merges (job BIGINT PRIMARY KEY, record BYTEA NOT NULL, checksum BIGINT NOT NULL);

CREATE TABLE gatherers (job BIGINT PRIMARY KEY, likeness BYTEA NOT NULL UNIQUE);

CREATE TABLE parts (
    job BIGINT,
    number BIGINT,
    activity BIGINT,
    due BIGINT,
    record BYTEA NOT NULL,
    checksum BIGINT NOT NULL,
    PRIMARY KEY (job, number)
);
CREATE INDEX parts_active ON parts (activity, job, number) WHERE activity IS NOT NULL;
CREATE INDEX parts_by_due ON parts (due) WHERE due IS NOT NULL;

CREATE TABLE objects (hash BYTEA PRIMARY KEY, uses BIGINT NOT NULL, body BIGINT NOT NULL);
CREATE TABLE bodies (id BIGINT PRIMARY KEY, bytes BYTEA NOT NULL);

CREATE TABLE files (object BYTEA, file BYTEA, PRIMARY KEY (object, file));
CREATE INDEX files_by_file ON files (file);

CREATE TABLE summaries (
    dimension BIGINT,
    day BIGINT,
    queue TEXT COLLATE "C",
    value TEXT COLLATE "C",
    record BYTEA NOT NULL,
    checksum BIGINT NOT NULL,
    PRIMARY KEY (dimension, day, queue, value)
);

CREATE TABLE trace (
    number BIGINT PRIMARY KEY,
    first_job BIGINT,
    last_job BIGINT,
    service TEXT COLLATE "C",
    record BYTEA NOT NULL,
    checksum BIGINT NOT NULL
);
CREATE INDEX trace_by_job ON trace (first_job, number) WHERE first_job = last_job;
CREATE INDEX trace_of_ranges ON trace (number) WHERE first_job < last_job;
CREATE INDEX trace_by_service ON trace (service, number) WHERE service IS NOT NULL;

CREATE TABLE receipts (
    number BIGINT PRIMARY KEY,
    token TEXT COLLATE "C" NOT NULL,
    at BIGINT NOT NULL,
    record BYTEA NOT NULL,
    checksum BIGINT NOT NULL,
    EXCLUDE USING hash (token WITH =)
);

CREATE TABLE waybills (waybill TEXT COLLATE "C" PRIMARY KEY, record BYTEA NOT NULL, checksum BIGINT NOT NULL);

CREATE TABLE purges (job BIGINT PRIMARY KEY);
