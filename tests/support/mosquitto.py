"""A real mosquitto on a free loopback port."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest


def need(found, what):
    """Skip the test when something is not installed; in CI, fail it."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def find_program(name):
    return need(shutil.which(name) or shutil.which(name, path="/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin"), name)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Mosquitto:
    """`with Mosquitto() as broker:` runs one. `stop()` then `start()` restarts it on the same port, with no memory.

    `settings` are further lines of mosquitto.conf; `users` maps names to passwords and shuts out everyone else.
    """

    def __init__(self, *settings, users=None):
        self._program = find_program("mosquitto")
        self._settings, self._users = list(settings), users
        self._process = self._folder = None
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        if self._process:
            return
        self._folder = tempfile.TemporaryDirectory(prefix="mosquitto-")
        folder = Path(self._folder.name)
        log = folder / "log"
        with log.open("w") as output:
            command = [self._program, "-c", self._write_config(folder)]
            self._process = subprocess.Popen(command, stdout=output, stderr=output)
        deadline = time.monotonic() + 30
        while " running" not in (said := log.read_text()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"mosquitto did not start:\n{said}")
            time.sleep(0.02)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._folder.cleanup()
            self._process = None

    def _write_config(self, folder):
        lines = [
            f"user {getpass.getuser()}",  # started by root, it would switch to a user who cannot read our files
            "persistence false",
            f"listener {self.port} 127.0.0.1",
            f"allow_anonymous {'false' if self._users else 'true'}",
            *self._settings,
        ]
        if self._users:
            passwords = folder / "passwords"
            passwords.write_text("".join(f"{name}:{word}\n" for name, word in self._users.items()))
            subprocess.run([find_program("mosquitto_passwd"), "-U", passwords], check=True, capture_output=True)
            lines.append(f"password_file {passwords}")
        config = folder / "mosquitto.conf"
        config.write_text("\n".join(lines) + "\n")
        return config
