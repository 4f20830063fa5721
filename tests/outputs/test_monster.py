import signal
from datetime import datetime, timezone

import pytest
from msgspec.structs import replace

from slurm_collectors.config import from_mapping
from slurm_collectors.errors import CollectorError, ConfigError
from slurm_collectors.outputs.monster import Monster
from slurm_collectors.outputs.sink import PermanentWriteError, RetryableWriteError

from ..lab.postgres import Postgres
from ..support import MIB, isolated, with_records
from .feeding import Feeder

pytestmark = pytest.mark.lab
TIMES = [1_800_000_000 + 60 * n for n in range(5)]
SERIES = ["cpu_load", "memory_used", "memoryusage", "node_jobs", "state"]
# A site's inventory, which knows only three of the nodes, each in its own way.
INVENTORY = """
    CREATE TABLE nodes (nodeid SERIAL PRIMARY KEY, servicetag TEXT, hostname TEXT, os_ip_addr TEXT);
    INSERT INTO nodes VALUES (70, 'A', 'c01', '10.0.0.1'), (80, 'B', 'idrac-2', '10.0.0.2'),
        (90, 'C', 'idrac-6', '10.0.0.6')
"""
HOSTNAMES = {"c02": "idrac-2", "c06": "10.0.0.6"}


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def feeder(postgres, references, tmp_path):
    def feeder_of(database, user="postgres", **keys):
        output = {"type": "monster", "dsn": postgres.dsn(database, user), **keys}
        return Feeder(output, **isolated(tmp_path, **references("24.11").config))

    return feeder_of


@pytest.fixture
def snapshot(feeder):
    with feeder("unused") as each:
        return each.collector.collect().snapshot


def write(postgres, database, snapshot, timestamp=TIMES[0], **keys):
    output = {"type": "monster", "dsn": postgres.dsn(database), **keys}
    sink = Monster(*from_mapping({"outputs": [output]}).outputs)
    sink.send(*sink.encode([], snapshot, timestamp))


def by_node(postgres, database, table, columns="value"):
    query = f"SELECT hostname, {columns} FROM slurm.{table} JOIN nodes USING (nodeid)"
    return {
        name: rest[0] if len(rest) == 1 else rest for name, *rest in postgres.query(database, query)
    }


@pytest.mark.parametrize("timescale", [False, True])
def test_new_tables_hold_the_reference_cluster(postgres, feeder, timescale):
    database = postgres.new_database(timescale)
    with feeder(database) as each:
        each.deliver(TIMES[0])
    if timescale:
        query = "SELECT hypertable_name FROM timescaledb_information.hypertables ORDER BY 1"
        assert postgres.query(database, query) == [(name,) for name in SERIES]
    states = by_node(postgres, database, "state")
    assert len(states) == 12
    assert [states[name] for name in ("c01", "c02", "c05", "c06")] == [1, 1, 0, -1]
    held = by_node(postgres, database, "node_jobs", "jobs, cpus")
    assert (held["c01"], held["a2"], held["c03"]) == ([[1], [32]], [[5], [64]], [[3], [4]])
    assert sorted(held) == ["a1", "a2", "a3", "c01", "c02", "c03", "c04", "c08", "h1"]
    columns = "name, job_state, user_name, user_id, cluster, nodes, cpus, batch_flag, array_job_id"
    assert postgres.query(
        database, f"SELECT {columns} FROM slurm.jobs WHERE job_id IN (2, 3, 9) ORDER BY job_id"
    ) == [
        ('a|b, "c"', "RUNNING", "user2", 3002, "lab", ["c02"], 8, False, 0),
        ("multi", "RUNNING", "user3", 3003, "lab", ["c03", "c04"], 8, False, 0),
        ("array", "PENDING", "user1", 3001, "lab", [], 2, True, 9),
    ]
    when = datetime.fromtimestamp(TIMES[0], timezone.utc)
    assert postgres.query(database, "SELECT DISTINCT timestamp FROM slurm.state") == [(when,)]


def test_slurmrestd_alone_is_enough(postgres, references, tmp_path):
    cluster, database = references("24.11"), postgres.new_database()
    (tmp_path / "token").write_text(cluster.token())
    rest = {"url": cluster.rest_url(), "user": "root", "token_file": tmp_path / "token"}
    keys = isolated(tmp_path, source="rest", rest=rest)
    with Feeder({"type": "monster", "dsn": postgres.dsn(database)}, **keys) as feeder:
        feeder.deliver(TIMES[0])
    held = by_node(postgres, database, "node_jobs", "jobs, cpus")
    assert (len(held), held["c04"], held["c08"]) == (9, [[3], [4]], [[8], [1]])


def test_nothing_is_missing_or_doubled_after_an_outage(postgres, feeder):
    database = postgres.new_database(timescale=True)
    with feeder(database) as each:
        each.ride_out(postgres.daemon, TIMES, number=signal.SIGINT, timeout=60)
    for table, rows in (("state", 12), ("node_jobs", 9)):
        query = f"SELECT extract(epoch FROM timestamp), count(*) FROM slurm.{table} GROUP BY 1"
        assert sorted(postgres.query(database, query)) == [(when, rows) for when in TIMES]


def test_a_commit_whose_answer_was_lost_is_not_doubled(postgres, snapshot):
    database = postgres.new_database()
    for _ in range(2):
        write(postgres, database, snapshot)
    assert postgres.query(database, "SELECT count(*) FROM slurm.state") == [(12,)]


@pytest.mark.parametrize(
    ("layout", "down", "running"), [("omnia", -1, "RUNNING"), ("monster", ["DOWN"], ["RUNNING"])]
)
def test_a_sites_tables_in_either_layout_with_few_rights(
    postgres, feeder, snapshot, caplog, layout, down, running
):
    database = postgres.new_database(timescale=True)
    postgres.query(database, INVENTORY)
    write(
        postgres,
        database,
        with_records(snapshot, job_details=[], nodes=snapshot.nodes[:1]),
        layout=layout,
    )
    postgres.query(
        database,
        f"CREATE USER {layout} PASSWORD '{postgres.password}';"
        f" ALTER TABLE slurm.jobs ADD COLUMN note TEXT; DELETE FROM slurm.state;"
        f" GRANT USAGE ON SCHEMA slurm TO {layout}; GRANT SELECT ON nodes TO {layout};"
        f" GRANT SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA slurm TO {layout}",
    )
    with feeder(database, layout, hostnames=HOSTNAMES) as each:
        each.deliver(TIMES[1])
    states = dict(postgres.query(database, "SELECT nodeid, value FROM slurm.state"))
    assert (sorted(states), states[90]) == ([70, 80, 90], down)
    query = "SELECT job_state, nodes FROM slurm.jobs WHERE job_id = 2"
    assert postgres.query(database, query) == [(running, ["idrac-2"])]
    assert "lacks 9 of Slurm's nodes, such as a1" in caplog.text


def test_nodes_are_added_to_an_inventory_on_request(postgres, snapshot):
    database = postgres.new_database()
    postgres.query(database, INVENTORY)
    write(postgres, database, snapshot, hostnames=HOSTNAMES, add_nodes=True)
    assert postgres.query(database, "SELECT count(*) FROM nodes") == [(12,)]


def test_node_readings(postgres, snapshot):
    database, node = postgres.new_database(), snapshot.nodes[0]
    nodes = [
        replace(
            node, name="busy", load=12.34, memory_installed=3000 * MIB, os_memory_free=1000 * MIB
        ),
        replace(node, name="silent", load=None, os_memory_free=None),
    ]
    write(postgres, database, with_records(snapshot, nodes=nodes, job_details=None))
    assert by_node(postgres, database, "cpu_load") == {"busy": 1234}
    assert by_node(postgres, database, "memory_used") == {"busy": 2000}
    assert by_node(postgres, database, "memoryusage") == {"busy": pytest.approx(66.67)}


@pytest.mark.parametrize(("layout", "exit_code"), [("omnia", 768), ("monster", 3)])
def test_a_job_is_updated_and_clamped_and_its_text_stays_text(
    postgres, snapshot, layout, exit_code
):
    database, name = postgres.new_database(), '\'); DROP TABLE nodes; --\n%s \\ "é" {a,b}'
    job = replace(snapshot.job_details[0], name=name, state="RUNNING", priority=4294901759)
    job = replace(job, start=1000, end=None, time_limit=5400, memory_per_cpu=1500 * MIB)
    query = "SELECT name, priority, time_limit, memory_per_cpu, end_time, exit_code FROM slurm.jobs"
    write(postgres, database, with_records(snapshot, job_details=[job]), layout=layout)
    assert postgres.query(database, query) == [(name, 2**31 - 1, 90, 1500, 31_537_000, 0)]
    ended = replace(job, state="FAILED", end=2000, wait_status=3 << 8)
    write(postgres, database, with_records(snapshot, job_details=[ended]), TIMES[1])
    assert postgres.query(database, query) == [(name, 2**31 - 1, 90, 1500, 2000, exit_code)]


def test_a_name_that_the_database_cannot_spell_loses_nothing_else(postgres, snapshot):
    database = postgres.new_database(options="TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'")
    job = replace(snapshot.job_details[0], name="a\u4e16b")
    write(postgres, database, with_records(snapshot, job_details=[job]))
    assert postgres.query(database, "SELECT name FROM slurm.jobs") == [("a?b",)]


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ("ADD CHECK (cpus < 0) NOT VALID", PermanentWriteError),
        ("DROP COLUMN cpus", RetryableWriteError),
    ],
)
def test_a_collection_is_one_transaction(postgres, snapshot, change, error):
    database = postgres.new_database()
    write(postgres, database, with_records(snapshot, job_details=[]))
    postgres.query(database, f"ALTER TABLE slurm.jobs {change}")
    with pytest.raises(error):
        write(postgres, database, snapshot, TIMES[1])
    assert postgres.query(database, "SELECT count(*) FROM slurm.state") == [(12,)]


def test_a_slow_commit_is_given_up_and_the_next_try_stores_it_once(postgres, snapshot):
    database = postgres.new_database()
    write(postgres, database, snapshot)
    # statement_timeout does not cover a commit.
    slow = """
        CREATE TABLE gate AS SELECT 1;
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            FOR n IN 1..600 LOOP EXIT WHEN NOT EXISTS (TABLE gate); PERFORM pg_sleep(0.1); END LOOP;
            RETURN NULL;
        END $$;
        CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON slurm.state INITIALLY DEFERRED
            FOR EACH ROW WHEN (NEW.nodeid = 1) EXECUTE FUNCTION stall()
    """
    postgres.query(database, slow)
    with pytest.raises(RetryableWriteError, match="timed out"):
        write(postgres, database, snapshot, TIMES[1], timeout=3)
    postgres.query(database, "DELETE FROM gate")
    write(postgres, database, snapshot, TIMES[1])
    assert postgres.query(database, "SELECT count(*) FROM slurm.state") == [(24,)]


def test_no_message_shows_the_password(postgres, feeder, caplog):
    with feeder("postgres", "nobody") as each:
        each.feed(TIMES[0])
        each.until(up=0)
    assert "password authentication failed" in caplog.text and "unguessable" not in caplog.text
    with pytest.raises(ConfigError, match="dsn must look like") as raised:
        Feeder({"type": "monster", "dsn": "password=an unguessable"})
    assert "unguessable" not in str(raised.value)


@pytest.mark.parametrize("password", ["un@guessable", "un/guessable"])
def test_an_unescaped_password_in_a_uri_is_refused_unseen(password):
    with pytest.raises(ConfigError, match="write @ as %40") as raised:
        Feeder({"type": "monster", "dsn": f"postgresql://me:{password}@127.0.0.1/metrics"})
    assert "guessable" not in str(raised.value)


@pytest.mark.parametrize(
    ("user", "keys", "granted", "missing"),
    [
        ("creator", {}, "SELECT", "REFERENCES on nodes"),
        ("adder", {"add_nodes": True}, "SELECT, REFERENCES", "INSERT on nodes"),
    ],
)
def test_the_check_names_the_right_to_an_inventory_that_a_write_lacks(
    postgres, snapshot, user, keys, granted, missing
):
    database = postgres.new_database()
    postgres.query(
        database,
        f"{INVENTORY}; CREATE USER {user} PASSWORD '{postgres.password}';"
        f" GRANT CREATE ON DATABASE {database} TO {user}; GRANT {granted} ON nodes TO {user};"
        f" GRANT USAGE ON SEQUENCE nodes_nodeid_seq TO {user}",
    )
    output = {"type": "monster", "dsn": postgres.dsn(database, user), **keys}
    sink = Monster(from_mapping({"outputs": [output]}).outputs[0])
    (batch,) = sink.encode([], snapshot, TIMES[0])
    with pytest.raises(RetryableWriteError, match="permission denied for table nodes"):
        sink.send(batch)
    with pytest.raises(CollectorError, match=f"needs {missing}; grant it"):
        sink.check()
    postgres.query(database, f"GRANT {missing} TO {user}")
    assert "has the rights" in sink.check()
    sink.send(batch)
