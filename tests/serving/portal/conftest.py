import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from serving.portal.site import Site


@pytest.fixture(scope="session")
def postgres():
    """The URL of a server that listens only on a socket in its own folder."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    programs = Path(found[0] or pytest.skip("PostgreSQL is not installed")).resolve().parent
    # It refuses to run as root.
    user = "nobody" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *words):
            command = [programs / program, "--pgdata", f"{folder}/data", *words]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=portal", "--auth=trust", "--no-sync", "--encoding=UTF8")
        options = f"-c listen_addresses= -c fsync=off -c timezone=Asia/Tokyo -k {folder}"
        run("pg_ctl", "start", "--wait", "--log", f"{folder}/log", "--options", options)
        try:
            yield f"postgresql://portal@/{{}}?host={folder}"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    if request.param == "sqlite":
        return None
    url, name = request.getfixturevalue("postgres"), f"test_{secrets.token_hex(4)}"
    with psycopg.connect(url.format("postgres"), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return url.format(name)


@pytest.fixture
async def site(stack, models):
    return await Site(stack).start(models[0])


@pytest.fixture
async def either(stack, models, database_url):
    """The same, on each database."""
    return await Site(stack, database_url).start(models[0])
