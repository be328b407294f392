-- A `record` is MessagePack, and its `checksum` is checked on every read. The columns before it repeat parts of
-- it for the indexes. A stage of 0 is "ready", and 16 or more is an end.

CREATE TABLE head (record BLOB NOT NULL, checksum INTEGER NOT NULL);

CREATE TABLE queues (name TEXT PRIMARY KEY, record BLOB NOT NULL, checksum INTEGER NOT NULL) WITHOUT ROWID;

-- Each service or supervisor at the top level, with the state of its whole tree.
CREATE TABLE units (node INTEGER NOT NULL, name TEXT NOT NULL, record BLOB NOT NULL, checksum INTEGER NOT NULL);
CREATE UNIQUE INDEX units_by_name ON units (node, name);

-- These three are for a ledger that is shared. A lease that has been taken away has no end.
CREATE TABLE nodes (id INTEGER PRIMARY KEY, name TEXT NOT NULL, record BLOB NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE leases (node INTEGER PRIMARY KEY, term INTEGER NOT NULL, holder INTEGER NOT NULL, ends INTEGER);
-- The files of a job's directory, or as those of job 0, the attachments.
CREATE TABLE blocks (job INTEGER, path TEXT, number INTEGER, checksum INTEGER NOT NULL, bytes BLOB NOT NULL);
CREATE UNIQUE INDEX blocks_by_place ON blocks (job, path, number);

CREATE TABLE schedules (name TEXT NOT NULL, wake INTEGER, record BLOB NOT NULL, checksum INTEGER NOT NULL);
CREATE UNIQUE INDEX schedules_by_name ON schedules (name);
CREATE INDEX schedules_by_wake ON schedules (wake) WHERE wake IS NOT NULL;

CREATE TABLE hooks (name TEXT NOT NULL, record BLOB NOT NULL, checksum INTEGER NOT NULL);

-- What each hook has yet to be told.
CREATE TABLE notices (
    number INTEGER PRIMARY KEY,
    hook TEXT NOT NULL,
    jobs INTEGER NOT NULL,
    record BLOB NOT NULL,
    checksum INTEGER NOT NULL
);
CREATE INDEX notices_by_hook ON notices (hook, number, jobs);

-- What `crontab -l` gives back.
CREATE TABLE texts (source BLOB NOT NULL, record BLOB NOT NULL, checksum INTEGER NOT NULL);
CREATE UNIQUE INDEX texts_by_source ON texts (source);

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    generation INTEGER NOT NULL,
    stage INTEGER NOT NULL,
    due INTEGER,
    ended INTEGER,
    node INTEGER,
    queue TEXT NOT NULL,
    priority INTEGER NOT NULL,
    name TEXT,
    key TEXT,
    fit INTEGER NOT NULL,
    record BLOB NOT NULL,
    checksum INTEGER NOT NULL
);
CREATE INDEX jobs_by_stage ON jobs (stage, queue);
CREATE INDEX jobs_ready ON jobs (queue, priority DESC) WHERE stage = 0;
CREATE INDEX jobs_by_due ON jobs (stage, due) WHERE due IS NOT NULL;
CREATE INDEX jobs_by_end ON jobs (ended) WHERE ended IS NOT NULL;
CREATE INDEX jobs_by_name ON jobs (name) WHERE name IS NOT NULL;
CREATE UNIQUE INDEX jobs_by_key ON jobs (key) WHERE key IS NOT NULL;

-- The jobs that schedules and hooks have added. Their `ended` is here and not in `jobs`, as they have a history of their own.
CREATE TABLE runs (job INTEGER PRIMARY KEY, schedule TEXT NOT NULL, role INTEGER NOT NULL, stage INTEGER NOT NULL, ended INTEGER);
CREATE INDEX runs_by_schedule ON runs (schedule, role, stage);
CREATE INDEX runs_by_end ON runs (ended) WHERE ended IS NOT NULL;

CREATE TABLE labels (label TEXT, job INTEGER, live INTEGER NOT NULL, PRIMARY KEY (label, job)) WITHOUT ROWID;
CREATE INDEX labels_live ON labels (label) WHERE live = 1;

-- Only dependencies that are not met yet.
CREATE TABLE needs (job INTEGER, needed INTEGER, PRIMARY KEY (job, needed)) WITHOUT ROWID;
CREATE INDEX needs_by_needed ON needs (needed);

-- The members of each job that has come of a merge.
CREATE TABLE merges (job INTEGER PRIMARY KEY, record BLOB NOT NULL, checksum INTEGER NOT NULL);

-- The job that others with `:merge` may join. It is a hint, and is checked before it is followed.
CREATE TABLE gatherers (job INTEGER PRIMARY KEY, likeness BLOB NOT NULL);
CREATE UNIQUE INDEX gatherers_by_likeness ON gatherers (likeness);

-- The steps and rollbacks that have begun. An activity of 0 is "ready", and 1 is "with processes".
CREATE TABLE parts (
    job INTEGER,
    number INTEGER,
    activity INTEGER,
    due INTEGER,
    record BLOB NOT NULL,
    checksum INTEGER NOT NULL
);
CREATE UNIQUE INDEX parts_by_number ON parts (job, number);
CREATE INDEX parts_active ON parts (activity, job, number) WHERE activity IS NOT NULL;
CREATE INDEX parts_by_due ON parts (due) WHERE due IS NOT NULL;

-- Bodies are apart, so that counting one more use does not rewrite one.
CREATE TABLE objects (hash BLOB PRIMARY KEY, uses INTEGER NOT NULL, body INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE bodies (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL);

-- The attachments that each object refers to. Their content is in `objects/`.
CREATE TABLE files (object BLOB, file BLOB, PRIMARY KEY (object, file)) WITHOUT ROWID;
CREATE INDEX files_by_file ON files (file);

-- A `day` is written as 20301231, and a `value` that is none as ''.
CREATE TABLE summaries (
    dimension INTEGER NOT NULL,
    day INTEGER NOT NULL,
    queue TEXT NOT NULL,
    value TEXT NOT NULL,
    record BLOB NOT NULL,
    checksum INTEGER NOT NULL
);
CREATE UNIQUE INDEX summaries_by_key ON summaries (dimension, day, queue, value);

CREATE TABLE trace (
    number INTEGER PRIMARY KEY,
    first_job INTEGER,
    last_job INTEGER,
    service TEXT,
    record BLOB NOT NULL,
    checksum INTEGER NOT NULL
);
CREATE INDEX trace_by_job ON trace (first_job) WHERE first_job = last_job;
CREATE INDEX trace_of_ranges ON trace (number) WHERE first_job < last_job;
CREATE INDEX trace_by_service ON trace (service) WHERE service IS NOT NULL;

CREATE TABLE receipts (
    number INTEGER PRIMARY KEY,
    token TEXT NOT NULL,
    at INTEGER NOT NULL,
    record BLOB NOT NULL,
    checksum INTEGER NOT NULL
);
CREATE UNIQUE INDEX receipts_by_token ON receipts (token);

-- How each hand-over to this ledger was settled.
CREATE TABLE waybills (waybill TEXT NOT NULL, record BLOB NOT NULL, checksum INTEGER NOT NULL);
CREATE UNIQUE INDEX waybills_by_name ON waybills (waybill);

CREATE TABLE purges (job INTEGER PRIMARY KEY);
