-- A request's cost cannot be split by the kind of token without these.
ALTER TABLE timeline ADD COLUMN cache_write_1h INTEGER;
ALTER TABLE timeline ADD COLUMN searches INTEGER;
UPDATE timeline SET (cache_write_1h, searches) = (
    SELECT body ->> 'cache_write_1h_tokens', body ->> 'web_searches' FROM records r
    WHERE r.id = timeline.id AND json_valid(body)
) WHERE kind = 2;
