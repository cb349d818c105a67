"""Reading from a store of 30 million similarities, against one a tenth that size; its upgrade."""

import numpy as np

import nmph_db
from benchmarks import synthetic, upgrade
from benchmarks.harness import both_databases, race, row
from nmph_db.store.access.schema import open_store

RUNS = 100
PAIRS = 570  # 300,390 similarities


def filled(url, runs, values):
    store = open_store(url)
    for number in range(runs):
        synthetic.writer(store, f"run {number}", values)()
    if not store.is_sqlite:
        with store.write() as connection:  # as autovacuum would within a minute
            connection.exec_driver_sql("ANALYZE")
    return nmph_db.connect(url)


def measure(bench):
    yield from upgrade.measure(bench)
    values = synthetic.similarities(PAIRS)
    with both_databases(bench.folder) as databases:
        for kind, new_url in databases.items():
            stores = [filled(new_url(), runs, values) for runs in (RUNS, RUNS // 10)]
            reads = race(*(db["run 5"].similarities for db in stores), rounds=9)
            for _, frame in reads:
                np.testing.assert_array_equal(frame.similarity, values.ravel())
            listings = race(*(db.runs for db in stores), rounds=25)
            assert [len(frame) for _, frame in listings] == [RUNS, RUNS // 10]
            for work, ((large, _), (small, _)) in (("one run", reads), ("`db.runs()`", listings)):
                times = (f"{1000 * seconds:.3g} ms" for seconds in (large, small))
                name = f"{work} in 30 million similarities, against 3 million, {kind}"
                yield row(name, *times, large / small, 1.5, at_most=True)
