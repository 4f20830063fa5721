"""The two real Diamonds, each feeding carbon: 4.0 on Python 2.7, and diamond-next on Python 3."""

import re
import shlex
import shutil
import subprocess
import sys

from . import pythons
from .agent import Agent, path_parts, replace_once
from .roots import LAB_DIR

CONFIG = """\
[server]
handlers = diamond.handler.graphite.GraphiteHandler
user =
group =
pid_file = {folder}/pid
collectors_path = {collectors_path}
collectors_config_path = {folder}/collectors
collectors_load_delay = 0
[handlers]
keys = stream
[[{handlers_default}]]
[[GraphiteHandler]]
host = 127.0.0.1
port = {port}
[collectors]
[[{collectors_default}]]
hostname = collecting-host
[loggers]
keys = root
[formatters]
keys = plain
[logger_root]
level = INFO
handlers = stream
[handler_stream]
class = StreamHandler
formatter = plain
args = (sys.__stderr__,)
[formatter_plain]
format = [%(levelname)s] %(message)s
"""


class Diamond(Agent):
    setup = ("diamond",)
    home = LAB_DIR / "diamond"
    defaults = {"handlers_default": "default", "collectors_default": "default"}

    @classmethod
    def why_unusable(cls):
        if not (cls.home / "installed").exists():
            return f"{cls.home.name} is not installed: run `make lab`"
        return None

    @classmethod
    def install(cls):
        if cls.why_unusable():
            shutil.rmtree(cls.home, ignore_errors=True)
            if cls._fetch():
                (cls.home / "installed").touch()

    @classmethod
    def _fetch(cls):
        if python := pythons.install("2.7"):
            _pip(python, "--target", cls.home, "diamond==4.0.515")
        return bool(python)

    def adapt(self, block):
        settings = f'interval = {self.interval}\narguments = """{shlex.join(self.arguments)}"""'
        block = replace_once(r"^interval = 60$", settings, block)
        if self.command:
            block = replace_once(r"^command = .*", f'command = "{self.command}"', block)
        return block

    def prepare(self, block):
        (self.folder / "collectors").mkdir()
        (self.folder / "collectors/SlurmCollector.conf").write_text(block)
        (collectors_path,) = re.findall(r'(?m)^## +(".*")$', block)
        config = self.folder / "diamond.conf"
        config.write_text(
            CONFIG.format(
                folder=self.folder,
                collectors_path=collectors_path + ",",
                port=self.store.port,
                **self.defaults,
            )
        )
        self.env["TMPDIR"] = str(self.folder)
        return [self._python(), self.home / "bin/diamond", "-f", "--skip-pidfile", "-c", config]

    def _python(self):
        self.env["PYTHONPATH"] = str(self.home)
        return pythons.find("2.7")

    def path(self, measurement, field, **tags):
        return ".".join(["slurm", *path_parts(measurement, tags), field])


class DiamondNext(Diamond):
    home = LAB_DIR / "diamond-next"
    defaults = {"handlers_default": "handlersDefault", "collectors_default": "collectorsDefault"}

    @classmethod
    def _fetch(cls):
        subprocess.run([sys.executable, "-m", "venv", cls.home], check=True)
        # Its setup.py imports these without declaring them.
        _pip(cls.home / "bin/python", "distro", "wheel", "setuptools<81")
        _pip(cls.home / "bin/python", "--no-build-isolation", "diamond-next==5.0.0")
        return True

    def _python(self):
        return self.home / "bin/python"


def _pip(python, *arguments):
    subprocess.run([python, "-m", "pip", "install", "-q", *arguments], check=True)
