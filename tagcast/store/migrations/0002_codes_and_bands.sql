-- `codes` is the JSON of the typed reasons. Rows from before this step have their `reason` alone.
ALTER TABLE forecasts ADD COLUMN codes TEXT NOT NULL DEFAULT '[]';
ALTER TABLE forecasts ADD COLUMN off_spec REAL;
ALTER TABLE advice ADD COLUMN codes TEXT NOT NULL DEFAULT '[]';
ALTER TABLE advice ADD COLUMN quality_before REAL;
ALTER TABLE advice ADD COLUMN quality_after REAL;
ALTER TABLE advice ADD COLUMN due INTEGER;
ALTER TABLE inbox ADD COLUMN facts TEXT NOT NULL DEFAULT '{}';

-- Heat counters wrap, so a key names one result only together with its sample time.
-- `forecast`, `lower`, `upper` and `last_lab` repeat what `facts` holds for horizon 0, for queries.
CREATE TABLE new_results (
    id INTEGER PRIMARY KEY, sensor TEXT NOT NULL, lab TEXT NOT NULL, key TEXT NOT NULL,
    sampled INTEGER NOT NULL, arrived INTEGER NOT NULL, value REAL NOT NULL, heat TEXT,
    state TEXT NOT NULL, note TEXT NOT NULL, grade REAL NOT NULL, forecast REAL,
    inputs INTEGER NOT NULL REFERENCES layouts, facts TEXT NOT NULL, profiles BLOB NOT NULL,
    lower REAL, upper REAL, last_lab REAL,
    UNIQUE (sensor, lab, sampled, key)
);
INSERT INTO new_results SELECT *, NULL, NULL, NULL FROM results;
DROP TABLE results;
ALTER TABLE new_results RENAME TO results;
CREATE INDEX results_by_arrival ON results (sensor, lab, grade, id, state);
