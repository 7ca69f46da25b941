"""A throw-away PostgreSQL server on loopback."""

import glob
import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.ports import free_port

PASSWORD = "open/sesame"


class Server:
    def __init__(self, port):
        self.port = port
        self._numbers = itertools.count()

    def url(self, name, password=PASSWORD):
        return f"postgresql://tester:{quote(password, safe='')}@127.0.0.1:{self.port}/{name}"

    def execute(self, url, statement):
        import psycopg

        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self):
        name = f"test_{next(self._numbers)}"
        self.execute(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)


@contextmanager
def server():
    pytest.importorskip("psycopg", reason="needs the extra `postgres`")
    found = [*glob.glob("/usr/lib/postgresql/*/bin/initdb"), shutil.which("initdb")]
    if found[0] is None:
        pytest.skip("needs PostgreSQL's server programs (Debian: apt install postgresql)")
    programs, port = Path(found[0]).parent, free_port()
    # The server refuses to run as root, and its user cannot enter pytest's folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:

        def run(program, *words):
            command = [programs / program, "-D", "data", *words]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        run("initdb", "-U", "tester", "--pwfile=password", "-A", "scram-sha-256", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k '' -F"
        run("pg_ctl", "start", "--wait", "-l", "log", "-o", options)
        try:
            yield Server(port)
        finally:
            run("pg_ctl", "stop", "--wait", "-m", "immediate")
