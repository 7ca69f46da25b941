"""Reading and writing records."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import sqlalchemy as sa

from tuner.db import rows, schema
from tuner.db.location import Choice, resolve
from tuner.db.records import (
    OK,
    CaseRecord,
    DecisionRecord,
    EmbeddingRecord,
    MachineRecord,
    MeasurementRecord,
    Origin,
    RecipeRecord,
    Record,
    Records,
    RemarkRecord,
    SubgraphRecord,
    Timing,
    TuningRecord,
    VectorTable,
)
from tuner.db.revisions import VERSION_TABLE, damaged
from tuner.db.store import Store

T = TypeVar("T")

# Each table follows those it refers to.
_TABLES: dict[type[Record], sa.Table] = {
    MachineRecord: schema.machines,
    SubgraphRecord: schema.subgraphs,
    CaseRecord: schema.cases,
    EmbeddingRecord: schema.embeddings,
    RecipeRecord: schema.recipes,
    MeasurementRecord: schema.measurements,
    TuningRecord: schema.tunings,
    RemarkRecord: schema.remarks,
    DecisionRecord: schema.decisions,
}
_REPLACED = (schema.embeddings, schema.tunings, schema.remarks, schema.decisions)
_KEYS_PER_QUERY = 500

_TIMINGS = sa.select(
    *schema.measurements.c["case", "machine", "math", "threads", "recipe", "seconds"]
).where(
    schema.measurements.c.case.in_(sa.bindparam("cases", expanding=True)),
    schema.measurements.c.target == sa.bindparam("target"),
    schema.measurements.c.status == OK,
)


class Database:
    """A tuning database, created or upgraded on opening. Any failure is a `DatabaseError`.

    Each call is its own transaction, and any number of threads and processes may make them.
    In queries, an argument left as None matches everything, and keys that are not stored are
    left out of the answer.
    """

    def __init__(self, db: Choice = None) -> None:
        self.location = resolve(db)
        self._store = Store(self.location)
        self.name = self._store.name
        try:
            self._store.bring_up_to_date()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    def add(self, *records: Record) -> None:
        """Store records of any kinds, in any order: all of them or none.

        An embedding, a tuning, a remark or a decision replaces the one with the same identity. Any
        other record that is already stored stays as it is.
        """
        batches: dict[sa.Table, dict[tuple[Any, ...], rows.Row]] = {t: {} for t in _TABLES.values()}
        for record in records:
            table, row = _TABLES[type(record)], rows.to_row(record)
            identity = tuple(row[column.name] for column in table.primary_key)
            if table in _REPLACED or identity not in batches[table]:
                batches[table][identity] = row
        with self._store.transaction(write=True) as connection:
            for table, batch in batches.items():
                if batch:
                    insert = self._store.insert(table, replacing=table in _REPLACED)
                    # Writers that lock rows in the same order cannot deadlock on a server.
                    connection.execute(insert, [batch[key] for key in sorted(batch)])

    def remove(self, *records: TuningRecord | RemarkRecord) -> None:
        """Those that have been replaced meanwhile stay."""
        with self._store.transaction(write=True) as connection:
            for record in records:
                table, row = _TABLES[type(record)], rows.to_row(record)
                same = {name: row[name] for name in (*table.primary_key.columns.keys(), "account")}
                connection.execute(table.delete().filter_by(**same))

    def remove_embeddings(self, encoders: Iterable[str]) -> None:
        table = schema.embeddings
        with self._store.transaction(write=True) as connection:
            connection.execute(table.delete().where(table.c.encoder.in_(list(encoders))))

    def compact(self) -> None:
        """Gives a file's free pages back to the system. A server does that by itself."""
        self._store.compact()

    def require_writable(self) -> None:
        """Fails now, rather than after the work whose results would be lost."""
        with self._store.transaction(write=True) as connection:
            # SQLite finds that it cannot make its journal only when a page changes.
            connection.execute(sa.text(f"UPDATE {VERSION_TABLE} SET version_num = 'trial'"))
            connection.rollback()

    def counts(self) -> dict[str, int]:
        """The rows of each table."""
        with self._reading() as connection:
            count = sa.select(sa.func.count())
            return {t.name: connection.scalar(count.select_from(t)) or 0 for t in _TABLES.values()}

    def encoders(self) -> dict[str, int]:
        """How many cases each version of the encoder has embedded."""
        column = schema.embeddings.c.encoder
        with self._reading() as connection:
            found = connection.execute(sa.select(column, sa.func.count()).group_by(column))
            return {row[0]: row[1] for row in found}

    def remarks(self) -> list[RemarkRecord]:
        return self._select(schema.remarks, lambda row: RemarkRecord(**row))

    def decisions(
        self, kind: str, machine: str | None = None, key: str | None = None
    ) -> list[DecisionRecord]:
        where = _equal(schema.decisions, kind=kind, machine=machine, key=key)
        return self._select(schema.decisions, lambda row: DecisionRecord(**row), where=where)

    def replace_graphs(self, graphs: Mapping[str, str]) -> None:
        """Give cases, by key, new graphs. The embeddings of their old ones are dropped."""
        cases, embeddings = schema.cases, schema.embeddings
        with self._store.transaction(write=True) as connection:
            for key in sorted(graphs):
                connection.execute(cases.update().filter_by(key=key).values(graph=graphs[key]))
                connection.execute(embeddings.delete().filter_by(case=key))

    def machines(self) -> dict[str, MachineRecord]:
        found = self._select(schema.machines, lambda row: MachineRecord(**row))
        return {machine.key: machine for machine in found}

    def subgraphs(self, keys: Iterable[str] | None = None) -> dict[str, SubgraphRecord]:
        found = self._select(schema.subgraphs, lambda row: SubgraphRecord(**row), keys)
        return {subgraph.key: subgraph for subgraph in found}

    def recipes(self, keys: Iterable[str] | None = None) -> dict[str, RecipeRecord]:
        found = self._select(schema.recipes, lambda row: RecipeRecord(**row), keys)
        return {recipe.key: recipe for recipe in found}

    def cases(
        self,
        keys: Iterable[str] | None = None,
        *,
        subgraph: str | None = None,
        origin: Origin | None = None,
    ) -> dict[str, CaseRecord]:
        where = _equal(schema.cases, subgraph=subgraph, origin=origin)
        found = self._select(schema.cases, lambda row: CaseRecord(**row), keys, where)
        return {case.key: case for case in found}

    def cases_without_embedding(
        self, encoder: str, graph_start: str = "", limit: int | None = None
    ) -> list[CaseRecord]:
        """The cases that this version of the encoder has yet to embed, if their graphs start so."""
        cases, embeddings = schema.cases, schema.embeddings
        embedded = sa.exists().where(
            embeddings.c.case == cases.c.key, embeddings.c.encoder == encoder
        )
        # Asking for keys first keeps the scan inside the indexes, away from the graphs.
        keys = sa.select(cases.c.key).where(~embedded).correlate(None)
        readable = cases.c.graph.startswith(graph_start, autoescape=True)
        query = sa.select(cases).where(cases.c.key.in_(keys), readable).limit(limit)
        with self._reading() as connection:
            return [CaseRecord(**row) for row in connection.execute(query).mappings()]

    def embedded_cases(self, encoder: str) -> list[str]:
        """The keys of the cases that this version of the encoder has embedded."""
        columns = schema.embeddings.c
        # One long row is read several times as quickly as many short ones.
        joined = sa.func.aggregate_strings(columns.case, "\n")
        with self._reading() as connection:
            text: str | None = connection.scalar(
                sa.select(joined).where(columns.encoder == encoder)
            )
            return text.split("\n") if text else []

    def embeddings(
        self, encoder: str, cases: Iterable[str] | None = None
    ) -> dict[str, EmbeddingRecord]:
        """Whole embeddings, loops included, by case."""
        where = _equal(schema.embeddings, encoder=encoder)
        found = self._select(schema.embeddings, rows.to_embedding, cases, where, by="case")
        return {embedding.case: embedding for embedding in found}

    def vectors(self, encoder: str, cases: Iterable[str] | None = None) -> VectorTable:
        """An encoder's vectors, in order of case. With none, the shape is (0, 0)."""
        columns = schema.embeddings.c
        query = sa.select(columns.case, columns.vector).where(columns.encoder == encoder)
        queries = [query]
        if cases is not None:
            queries = [query.where(columns.case.in_(chunk)) for chunk in _chunks(cases)]
        with self._reading() as connection:
            found = {case: v for one in queries for case, v in connection.execute(one).all()}
            keys = tuple(sorted(found))
            return VectorTable(keys, rows.to_matrix([found[case] for case in keys]))

    def timings(self, cases: Iterable[str], target: str) -> list[Timing]:
        """The times alone, which are several times quicker to read than `measurements`."""
        found: list[Any] = []
        with self._reading() as connection:
            for keys in _chunks(cases):
                found += connection.execute(_TIMINGS, {"cases": keys, "target": target}).all()
            return [(a, b, m, n, r, float(s)) for a, b, m, n, r, s in found]

    def measurements(
        self,
        cases: Iterable[str] | None = None,
        *,
        machine: str | None = None,
        math: str | None = None,
        target: str | None = None,
        threads: int | None = None,
        status: str | None = None,
    ) -> list[MeasurementRecord]:
        """Measurements by case, and within a case the fastest first and failures last."""
        table = schema.measurements
        where = _equal(
            table, machine=machine, math=math, target=target, threads=threads, status=status
        )
        found = self._select(table, rows.to_measurement, cases, where, by="case")
        return sorted(found, key=lambda one: (one.case, one.status != OK, one.seconds or 0.0))

    def tried(self, recipes: Iterable[str], math: str, target: str) -> list[tuple[str, str, str]]:
        """The machine, case and recipe of each measurement of these recipes, failures included."""
        table = schema.measurements
        query = sa.select(table.c.machine, table.c.case, table.c.recipe)
        query = query.where(*_equal(table, math=math, target=target))
        with self._reading() as connection:
            return [
                (machine, case, recipe)
                for chunk in _chunks(recipes)
                for machine, case, recipe in connection.execute(
                    query.where(table.c.recipe.in_(chunk))
                )
            ]

    def tunings(
        self,
        program: str | None = None,
        machine: str | None = None,
        math: str | None = None,
        target: str | None = None,
        *,
        size_class: int | None = None,
        function: str | None = None,
    ) -> list[TuningRecord]:
        """Current tunings by program, and within a program from the smallest size class up."""
        where = _equal(
            schema.tunings,
            program=program,
            machine=machine,
            math=math,
            target=target,
            size_class=size_class,
            function=function,
        )
        return self._select(schema.tunings, rows.to_tuning, where=where)

    def records(self, origin: Origin | None = None) -> Records:
        """The cases of an origin with their measurements, and all that those refer to."""
        cases = self.cases(origin=origin)
        measurements = self.measurements(cases)
        machines = {measurement.machine for measurement in measurements}
        return Records(
            tuple(machine for key, machine in self.machines().items() if key in machines),
            tuple(self.subgraphs(case.subgraph for case in cases.values()).values()),
            tuple(cases.values()),
            tuple(self.recipes(measurement.recipe for measurement in measurements).values()),
            tuple(measurements),
        )

    def _select(
        self,
        table: sa.Table,
        convert: Callable[[rows.Row], T],
        keys: Iterable[str] | None = None,
        where: Iterable[sa.ColumnElement[bool]] = (),
        by: str = "key",
    ) -> list[T]:
        query = sa.select(table).where(*where).order_by(*table.primary_key)
        queries = [query]
        if keys is not None:
            queries = [query.where(table.c[by].in_(chunk)) for chunk in _chunks(keys)]
        with self._reading() as connection:
            return [convert(row) for one in queries for row in connection.execute(one).mappings()]

    @contextmanager
    def _reading(self) -> Iterator[sa.Connection]:
        try:
            with self._store.transaction() as connection:
                yield connection
        except (TypeError, ValueError, RecursionError) as error:
            raise damaged(self.name, f"malformed row: {error}") from error


def _equal(table: sa.Table, **values: str | int | None) -> list[sa.ColumnElement[bool]]:
    return [table.c[name] == value for name, value in values.items() if value is not None]


def _chunks(keys: Iterable[str]) -> Iterator[list[str]]:
    if isinstance(keys, str):
        raise TypeError(f"expected a collection of keys, not the one key {keys!r}")
    ordered = sorted(set(keys))
    for start in range(0, len(ordered), _KEYS_PER_QUERY):
        yield ordered[start : start + _KEYS_PER_QUERY]
