-- Everything here is a copy or a belief. A day is counted from 1970.

-- All objects but chunks.
CREATE TABLE objects (hash BLOB NOT NULL UNIQUE, used_on INTEGER NOT NULL, bytes BLOB NOT NULL);

-- The files in the home that chunks can be read from. `root` is that of a file which never changes.
CREATE TABLE files (id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB NOT NULL UNIQUE, root BLOB);

CREATE TABLE places (
    hash BLOB,
    file INTEGER REFERENCES files ON DELETE CASCADE,
    start INTEGER NOT NULL,
    length INTEGER NOT NULL,
    PRIMARY KEY (hash, file)
) WITHOUT ROWID;
CREATE INDEX places_by_file ON places (file);

-- `key` is that of the home which it is a model of.
CREATE TABLE models (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, key TEXT UNIQUE);

-- `assumed_on` is null for what the home itself has said that it has.
CREATE TABLE known (
    model INTEGER REFERENCES models ON DELETE CASCADE,
    hash BLOB,
    assumed_on INTEGER,
    PRIMARY KEY (model, hash)
) WITHOUT ROWID;

-- The volumes that have been opened.
CREATE TABLE volumes (domain TEXT, number INTEGER, opened_on INTEGER NOT NULL, PRIMARY KEY (domain, number)) WITHOUT ROWID;

PRAGMA user_version = 1;
