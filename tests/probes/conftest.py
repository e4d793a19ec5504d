import sqlite3
from contextlib import AsyncExitStack, closing

import duckdb
import pytest

from tests.probes.rig import Rig
from tests.support.postgres import running_postgres


@pytest.fixture(scope="session")
def postgres_cluster():
    with running_postgres() as cluster:
        yield cluster


@pytest.fixture
def postgres(postgres_cluster):
    postgres_cluster.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return postgres_cluster


class FileDatabase:
    def __init__(self, kind, path):
        self.url = f"{kind}:///{path}"
        self.kind, self.path = kind, path

    def execute(self, sql):
        if self.kind == "duckdb":
            with duckdb.connect(self.path) as connection:
                return connection.execute(sql).fetchall()
        with closing(sqlite3.connect(self.path)) as connection:
            return connection.executescript(sql)


@pytest.fixture
def sqlite(tmp_path):
    return FileDatabase("sqlite", tmp_path / "my data.db")


@pytest.fixture
def duck(tmp_path):
    return FileDatabase("duckdb", tmp_path / "data.duckdb")


@pytest.fixture(params=["postgres", "sqlite", "duck"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def rig():
    async with AsyncExitStack() as resources:
        yield Rig(resources)
