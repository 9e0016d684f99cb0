-- What a waiting session has asked its user, as a record in JSON.
ALTER TABLE sessions ADD COLUMN wait TEXT;

-- With these, findings and comparisons need no bodies. They stay NULL in older rows, whose bodies
-- are read instead, so the migration takes no time and no space.
ALTER TABLE timeline ADD COLUMN wait INTEGER;
ALTER TABLE timeline ADD COLUMN links BLOB;
