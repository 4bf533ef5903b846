-- Small tables, of which a distributed database would keep a copy on every server.

CREATE TABLE nearveil_cluster (
    is_only_row boolean PRIMARY KEY CHECK (is_only_row),
    -- Tells a node whether it has the others' master key. Null until the first node starts.
    key_check bytea
);
INSERT INTO nearveil_cluster VALUES (true, NULL);

CREATE TABLE nearveil_nodes (
    node bigint PRIMARY KEY,
    shard smallint NOT NULL,
    shards smallint NOT NULL,
    url text NOT NULL,
    -- Of the columns above, under the master key.
    signature bytea NOT NULL,
    is_serving boolean NOT NULL,
    -- The progress of the jobs that it runs, as JSON.
    jobs text NOT NULL,
    seen_at timestamptz NOT NULL
);

-- A writer locks its collection's row here for the length of its turn.
CREATE TABLE nearveil_catalog (
    name text PRIMARY KEY,
    collection bytea NOT NULL
);

-- The tables to distribute. Partition -1 holds what belongs to a whole collection.

CREATE TABLE nearveil_logs (
    collection bytea,
    partition smallint CHECK (partition = -1),
    generation bigint,
    -- Null once its erasure has begun.
    manifest bytea,
    -- One that is still being filled is neither.
    is_current boolean NOT NULL,
    is_replaced boolean NOT NULL,
    -- The node that fills or erases it, while it is not current.
    keeper bigint NOT NULL,
    -- The generation that it is a purged copy of, and that one's head when the copy began.
    predecessor bigint,
    started_head bigint NOT NULL,
    started_at bigint NOT NULL,
    head bigint NOT NULL,
    bytes bigint NOT NULL,
    -- For each partition, from -1.
    row_counts bigint[] NOT NULL,
    -- Random, and new with each commit.
    token bigint NOT NULL,
    PRIMARY KEY (collection, partition, generation)
);

-- Places in a log: the end of each commit, and some points within a large one.
CREATE TABLE nearveil_marks (
    collection bytea,
    partition smallint CHECK (partition = -1),
    generation bigint,
    head bigint,
    -- Of all rows before it.
    bytes bigint NOT NULL,
    -- Null within a commit.
    token bigint,
    PRIMARY KEY (collection, partition, generation, head)
);

CREATE TABLE nearveil_rows (
    collection bytea,
    partition smallint,
    generation bigint,
    number bigint,
    sealed bytea NOT NULL,
    PRIMARY KEY (collection, partition, generation, number)
) WITH (toast_tuple_target = 8160);

-- Each covers the partitions from `partition` up to `end_partition`.
CREATE TABLE nearveil_checkpoints (
    collection bytea,
    partition smallint,
    generation bigint,
    end_partition smallint,
    part integer,
    sealed bytea NOT NULL,
    PRIMARY KEY (collection, partition, generation, end_partition, part)
);

-- Sealed bytes do not compress.
ALTER TABLE nearveil_rows ALTER sealed SET STORAGE EXTERNAL;
ALTER TABLE nearveil_checkpoints ALTER sealed SET STORAGE EXTERNAL;
