"""Debian's PostgreSQL on loopback, with TimescaleDB ready to be switched on in a database."""

import itertools
import os
import shutil
import signal
import subprocess

import psycopg

from .daemon import Daemon, free_port
from .roots import ENVIRONMENT, TRIXIE

BIN = "/usr/lib/postgresql/17/bin"
NOBODY = 65534


class Postgres:
    password = "an unguessable p@ss"

    def __enter__(self):
        self.folder, self.port = TRIXIE.new_folder("postgres"), free_port()
        self._numbers = itertools.count(1)
        os.chown(self.folder, NOBODY, NOBODY)
        (self.folder / "password").write_text(self.password)
        data = f"--pgdata={self.folder}/data"
        options = ["-U", "postgres", "-A", "password", f"--pwfile={self.folder}/password"]
        create = TRIXIE.daemon_command(f"{BIN}/initdb", data, *options, "--no-sync", user=NOBODY)
        subprocess.run(create, env=ENVIRONMENT, check=True, capture_output=True)
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "off",
            "dynamic_shared_memory_type": "mmap",
            "shared_preload_libraries": "timescaledb",
            "timescaledb.telemetry_level": "off",
            "timescaledb.max_background_workers": 0,
        }
        flags = (f"--{key}={value}" for key, value in settings.items())
        argv = [f"{BIN}/postgres", "-D", self.folder / "data", *flags]
        # A change of user clears the signal that ends a daemon with the tests.
        command = TRIXIE.daemon_command("setpriv", "--pdeathsig", "QUIT", *argv, user=NOBODY)
        self.daemon = Daemon(command, self.folder / "postgres.log", self._is_ready).start()
        return self

    def __exit__(self, *_):
        self.daemon.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    def _is_ready(self):
        try:
            return self.query("postgres", "SELECT 1")
        except psycopg.OperationalError:
            return False

    def dsn(self, database, user="postgres"):
        login = f"user={user} password='{self.password}'"
        return f"host=127.0.0.1 port={self.port} dbname={database} {login}"

    def new_database(self, timescale=False, options=""):
        name = f"metrics{next(self._numbers)}"
        self.query("postgres", f"CREATE DATABASE {name} {options}")
        if timescale:
            self.query(name, "CREATE EXTENSION timescaledb")
        return name

    def query(self, database, statements):
        """The rows of a query, as tuples."""
        with psycopg.connect(self.dsn(database), autocommit=True) as connection:
            cursor = connection.execute(statements)
            return cursor.fetchall() if cursor.description else None
