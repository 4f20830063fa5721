import ast
import subprocess
import sys
from importlib.util import resolve_name

from slurm_collectors.sections import SECTIONS

from .support import PROJECT

# Each part may import only those on the lines above it.
LAYERS = [
    "errors points hostlists model watchdog",
    "sections files state",
    "config",
    "formats metrics findings tables",
    "sources schemas",
    "plugin",
    "directory usage outputs",
    "collection",
    "doctor service",
    "cli",
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
# A section in one module stands beside `usage`, and so may import `plugin`.
for section in SECTIONS.values():
    if section.reader:
        LEVEL.setdefault(section.reader.partition(":")[0], LEVEL["usage"])
PURE = ("metrics", "schemas", "model")


def imports():
    """Each part of the package, with each module that it imports, at any depth of the code."""
    for path in (PROJECT / "slurm_collectors").rglob("*.py"):
        names = path.relative_to(PROJECT).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), ".".join(names[:-1]))
                yield from ((names[1], f"{module}.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((names[1], alias.name) for alias in node.names)


def test_imports_point_one_way():
    inner = {
        (part, name.split(".")[1])
        for part, name in imports()
        if name.startswith("slurm_collectors.")
    }
    pairs = {(a, b) for a, b in inner if a != b and "__" not in a + b}
    assert len(pairs) > 30
    assert {(a, b) for a, b in pairs if LEVEL[a] <= LEVEL[b]} == set()


def test_metrics_do_no_io_and_read_no_clock():
    used = {name.split(".")[0] for part, name in imports() if part in PURE}
    assert not used & {"os", "socket", "subprocess", "sqlite3", "time", "pathlib"}


def test_a_plain_collection_imports_no_library_that_it_does_not_need():
    argv = [sys.executable, "-X", "importtime", "-m", "slurm_collectors", "collect", "--demo"]
    log = subprocess.run(argv, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "msgspec" in loaded
    assert not loaded & {"rich", "httpx", "prometheus_client", "psycopg", "ldap", "hostlist"}
