BEGIN;
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, title TEXT, site TEXT, status TEXT DEFAULT 'Open', priority TEXT DEFAULT 'Normal',
    due TEXT DEFAULT '2031-01-15', inspection TEXT DEFAULT '2031-03-01', crew TEXT DEFAULT 'Day crew',
    tags TEXT DEFAULT '', part TEXT DEFAULT '', description TEXT DEFAULT '<p>None yet.</p>',
    settings TEXT DEFAULT 'mode: off', checklist TEXT DEFAULT 'Isolate,Inspect,Test,Sign off',
    progress INTEGER DEFAULT 0, billable INTEGER DEFAULT 0, estimate INTEGER DEFAULT 0
);
CREATE TABLE attachments (id INTEGER PRIMARY KEY, order_id INTEGER, name TEXT, text TEXT);
INSERT INTO orders (title, site, status) VALUES
    ('Pump leaks', 'North', 'Open'), ('Pump leaks', 'South', 'Open'), ('Fan rattles', 'North', 'Open'),
    ('Door sticks', 'South', 'Started');
INSERT INTO attachments VALUES (1, 3, 'noise.txt', '71 dB');
COMMIT;
