-- Times are milliseconds since 1970 UTC. Blobs are little-endian 64-bit floats.

-- Lists of names that say what a blob's numbers are.
CREATE TABLE layouts (id INTEGER PRIMARY KEY, names TEXT NOT NULL UNIQUE);

CREATE TABLE sensors (sensor TEXT PRIMARY KEY, state TEXT NOT NULL);

-- Lab results that have been received and not yet paired.
CREATE TABLE inbox (
    sensor TEXT NOT NULL, lab TEXT NOT NULL, sampled INTEGER NOT NULL, arrived INTEGER NOT NULL,
    value REAL NOT NULL, heat TEXT, replayed INTEGER NOT NULL
);

-- `id` gives the order of arrival. `facts` is JSON; `profiles` is a grid of inputs by lags for each of its horizons.
CREATE TABLE results (
    id INTEGER PRIMARY KEY, sensor TEXT NOT NULL, lab TEXT NOT NULL, key TEXT NOT NULL,
    sampled INTEGER NOT NULL, arrived INTEGER NOT NULL, value REAL NOT NULL, heat TEXT,
    state TEXT NOT NULL, note TEXT NOT NULL, grade REAL NOT NULL, forecast REAL,
    inputs INTEGER NOT NULL REFERENCES layouts, facts TEXT NOT NULL, profiles BLOB NOT NULL,
    UNIQUE (sensor, lab, key)
);
CREATE INDEX results_by_arrival ON results (sensor, lab, id, state, grade);
CREATE INDEX results_by_sample ON results (sensor, lab, sampled);

-- `numbers`: running, grade and cadence; then each input's value, each one's stamp, and whether each was lost.
CREATE TABLE inputs (
    sensor TEXT, time INTEGER, layout INTEGER NOT NULL REFERENCES layouts, numbers BLOB NOT NULL,
    PRIMARY KEY (sensor, time)
) WITHOUT ROWID;

-- Forecasts that a result may yet come for. `numbers`: value, margin and last lab; then each member's forecast.
CREATE TABLE issued (
    sensor TEXT, horizon INTEGER, time INTEGER, layout INTEGER NOT NULL REFERENCES layouts, numbers BLOB NOT NULL,
    PRIMARY KEY (sensor, horizon, time)
) WITHOUT ROWID;

CREATE TABLE forecasts (
    sensor TEXT, time INTEGER, horizon INTEGER, value REAL, lower REAL, upper REAL,
    status TEXT NOT NULL, reason TEXT NOT NULL, heat TEXT,
    PRIMARY KEY (sensor, time, horizon)
) WITHOUT ROWID;

-- `followed`: by the next tick the tag had gone at least half the way. Empty when no move was advised.
CREATE TABLE advice (
    sensor TEXT, tag TEXT, time INTEGER, current REAL, advised REAL,
    status TEXT NOT NULL, reason TEXT NOT NULL, expects TEXT NOT NULL, valid_until INTEGER NOT NULL, followed INTEGER,
    PRIMARY KEY (sensor, tag, time)
) WITHOUT ROWID;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY, sensor TEXT NOT NULL, time INTEGER NOT NULL, kind TEXT NOT NULL,
    key TEXT, value REAL, start INTEGER, "end" INTEGER, who TEXT NOT NULL, comment TEXT NOT NULL
);
CREATE INDEX audit_by_sensor ON audit (sensor, id);
