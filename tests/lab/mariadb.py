"""One MariaDB on loopback, behind every slurmdbd of a test run."""

import shutil
import signal
import subprocess

from .daemon import Daemon, free_port, listening
from .roots import BOOKWORM, ENVIRONMENT


class MariaDB:
    def __enter__(self):
        self.folder, self.port = BOOKWORM.new_folder("mariadb"), free_port()
        options = [
            "--no-defaults",
            "--user=root",
            f"--datadir={self.folder}/data",
            f"--tmpdir={self.folder}",
            "--innodb-flush-log-at-trx-commit=0",
            "--innodb-file-per-table=0",
            "--debug-no-sync",
        ]
        create = BOOKWORM.daemon_command("mariadb-install-db", *options, "--skip-test-db")
        subprocess.run(create, env=ENVIRONMENT, check=True, capture_output=True)
        server = BOOKWORM.daemon_command(
            "mariadbd",
            *options,
            "--skip-grant-tables",
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            f"--socket={self.folder}/socket",
            "--innodb-buffer-pool-size=1G",
        )
        self.daemon = Daemon(server, self.folder / "mariadb.log", lambda: listening(self.port))
        self.daemon.start()
        return self

    def __exit__(self, *_):
        self.daemon.stop(signal.SIGKILL)
        shutil.rmtree(self.folder)

    def sql(self, statements, database=None):
        """Runs statements and returns the rows, as lists of text."""
        client = ["mariadb", "--no-defaults", "-NB", "-h127.0.0.1", f"-P{self.port}", "-uroot"]
        done = subprocess.run(
            BOOKWORM.command(*client, *([database] if database else [])),
            input=statements,
            env=ENVIRONMENT,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(done.stderr[-2000:])
        return [row.split("\t") for row in done.stdout.splitlines()]
