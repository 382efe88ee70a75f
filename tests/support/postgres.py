"""A real PostgreSQL on a free loopback port, in a scratch folder."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.mosquitto import free_port, need

USER, PASSWORD = "tagcast", "lims/p@ss:word%41"  # with signs that a URL would have to escape


class Postgres:
    """`with Postgres() as server:` runs one. `stop()` then `start()` restarts it on the same port, with its data.

    `url` is as plant.toml takes it, without the password. `execute` runs a statement and commits it.
    """

    def __init__(self):
        folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        found = shutil.which("pg_ctl", path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
        self._programs = Path(need(found, "PostgreSQL")).resolve().parent
        self._owner = "postgres" if os.name == "posix" and os.geteuid() == 0 else None  # it refuses to run as root
        self._running = False
        self.port = free_port()
        self.url = f"postgresql://{USER}@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        self._scratch = tempfile.TemporaryDirectory(prefix="postgres-")
        self._folder = Path(self._scratch.name)
        (self._folder / "password").write_text(PASSWORD)
        if self._owner:
            shutil.chown(self._folder, self._owner)
        self._run("initdb", "-U", USER, "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "-E", "UTF8")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._scratch.cleanup()

    def start(self):
        if not self._running:
            settings = f"-p {self.port} -h 127.0.0.1 -c unix_socket_directories= -c fsync=off -c timezone=UTC"
            self._run("pg_ctl", "start", "--wait", "--log=log", "-o", settings)
            self._running = True

    def stop(self):
        if self._running:
            self._run("pg_ctl", "stop", "--wait", "--mode=fast")
            self._running = False

    def connect(self):
        import psycopg

        return psycopg.connect(host="127.0.0.1", port=self.port, user=USER, password=PASSWORD, dbname="postgres")

    def execute(self, statement, *values):
        with self.connect() as session:
            session.execute(statement, values or None)

    def store_table(self, folder, port=None):
        """The `[store]` table of a config in `folder`. `port` is that of a relay."""
        (folder / "store.secret").write_text(PASSWORD)
        url = self.url.replace(f":{self.port}/", f":{port or self.port}/")
        return f'[store]\nurl = "{url}"\npassword = {{ file = "store.secret" }}\n'

    def drop_store(self):
        self.execute("DROP SCHEMA IF EXISTS tagcast, tagcast_store CASCADE")

    def _run(self, program, *words):
        command = [self._programs / program, "-D", self._folder / "data", *words]
        done = subprocess.run(command, cwd=self._folder, user=self._owner, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
