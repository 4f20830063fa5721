"""Runs a real command of ours, with a clock that can be set back and a death that can be ordered.

    python launcher.py FOLDER MODULE ARGUMENT...

FOLDER/clock holds the seconds to take off the time. Once FOLDER/cut exists, the process is killed
part-way through its next batch, a moment that a signal from outside could not hit at will.
"""

import importlib
import io
import os
import select
import signal
import socket
import sys
import time
from pathlib import Path

BYTES_BEFORE_DEATH = 1500


class Cutter:
    def __init__(self, order):
        self.order, self.left = order, BYTES_BEFORE_DEATH

    def write(self, write, data, atomic=0):
        """A write of up to `atomic` bytes is never torn."""
        if self.order.exists():
            if len(data) > self.left:
                write(data if len(data) <= atomic else data[: self.left])
                self.order.unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            self.left -= len(data)
        return write(data)


def main(folder, module, *arguments):
    real_time, real_sendall = time.time, socket.socket.sendall
    cutter = Cutter(Path(folder, "cut"))

    class Stdout(io.FileIO):
        def write(self, data):
            return cutter.write(super().write, data, select.PIPE_BUF)

    def sendall(connection, data):
        cutter.write(lambda part: real_sendall(connection, part), data)

    time.time = lambda: real_time() - int(Path(folder, "clock").read_text())
    socket.socket.sendall = sendall
    sys.stdout = io.TextIOWrapper(io.BufferedWriter(Stdout(1, "w", closefd=False)), "utf-8")
    sys.argv[1:] = arguments
    importlib.import_module(module).main()


if __name__ == "__main__":
    main(*sys.argv[1:])
