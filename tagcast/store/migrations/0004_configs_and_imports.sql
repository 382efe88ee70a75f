-- `more` is JSON: the fields of a message that have no column of their own.
ALTER TABLE forecasts ADD COLUMN valid_until INTEGER;
ALTER TABLE forecasts ADD COLUMN more TEXT;
ALTER TABLE advice ADD COLUMN more TEXT;

-- `imported` lists the inputs whose profiles came from an import, and so may be replaced by another.
ALTER TABLE results ADD COLUMN imported INTEGER REFERENCES layouts;

-- Imported results come after newer ones, so `arrived` gives the order of arrival, and `id` only breaks ties.
DROP INDEX results_by_arrival;
CREATE INDEX results_by_arrival ON results (sensor, lab, grade, arrived, id, state);

-- Each config that has run, as the JSON of its tables. Its comments are left out, as they might hold a secret.
CREATE TABLE configs (id INTEGER PRIMARY KEY, time INTEGER NOT NULL, text TEXT NOT NULL);

-- `identity` is JSON: a sensor's settings when it last ran, and the address behind each name that its facts use.
CREATE TABLE identities (sensor TEXT PRIMARY KEY, identity TEXT NOT NULL);
