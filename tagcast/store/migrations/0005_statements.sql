-- What sources and operators have said about each lab's samples. Rows are only ever added, and `id` gives their order.
-- `facts` is the whole statement as JSON. The other columns repeat what it is looked up by.
CREATE TABLE statements (
    id INTEGER PRIMARY KEY, lab TEXT NOT NULL, sample TEXT NOT NULL, origin TEXT NOT NULL,
    sampled INTEGER, stamp INTEGER, sample_id TEXT, heat TEXT, facts TEXT NOT NULL
);
CREATE INDEX statements_by_sample ON statements (lab, sample);
CREATE INDEX statements_by_time ON statements (lab, sampled);
CREATE INDEX statements_by_stamp ON statements (lab, stamp);
CREATE INDEX statements_by_sample_id ON statements (lab, sample_id) WHERE sample_id IS NOT NULL;
CREATE INDEX statements_of_operators ON statements (lab, id) WHERE origin = 'operator';

-- A result is known by its sample, whose time may change, and two samples may have one time.
CREATE TABLE new_results (
    id INTEGER PRIMARY KEY, sensor TEXT NOT NULL, lab TEXT NOT NULL, key TEXT NOT NULL,
    sampled INTEGER NOT NULL, arrived INTEGER NOT NULL, value REAL NOT NULL, heat TEXT,
    state TEXT NOT NULL, note TEXT NOT NULL, grade REAL NOT NULL, forecast REAL,
    inputs INTEGER NOT NULL REFERENCES layouts, facts TEXT NOT NULL, profiles BLOB NOT NULL,
    lower REAL, upper REAL, last_lab REAL, imported INTEGER REFERENCES layouts, sample TEXT NOT NULL,
    UNIQUE (sensor, lab, sample)
);
INSERT INTO new_results SELECT *, 'm' || sampled || coalesce('/' || heat, '') FROM results;
DROP TABLE results;
ALTER TABLE new_results RENAME TO results;
CREATE INDEX results_by_arrival ON results (sensor, lab, grade, arrived, id, state);
CREATE INDEX results_by_time ON results (sensor, lab, sampled);

-- Statements that a sensor has received and not yet taken up, as JSON, in the order of `place`.
ALTER TABLE inbox RENAME TO old_inbox;
CREATE TABLE inbox (sensor TEXT NOT NULL, lab TEXT NOT NULL, place INTEGER NOT NULL, facts TEXT NOT NULL);
CREATE INDEX inbox_by_sensor ON inbox (sensor, lab, place);

-- The client ids under which a broker keeps each sensor's lab results. `home` is where the store was when it used one.
CREATE TABLE sessions (sensor TEXT NOT NULL, client_id TEXT NOT NULL, home TEXT NOT NULL);
CREATE INDEX sessions_by_client_id ON sessions (client_id);
