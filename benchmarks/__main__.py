"""Print the benchmark's tables as Markdown: all of them, or those named on the command line."""

import argparse
from collections.abc import Callable

from benchmarks import (
    collecting,
    engine,
    load,
    mixes,
    policies,
    production,
    production_portal,
    provisioning,
    rest,
    scheduler,
    why,
)
from benchmarks.engine import Table, ms


def portal() -> Table:
    yield "Through the portal", "Time"
    through, alone = rest.rest_overhead()
    yield "A what-if on 1,000 nodes, through REST", ms(through)
    yield "The same in the engine alone", ms(alone)
    yield "Importing 5,000 aligned nodes as YAML", f"{rest.yaml_import():.1f} s"


def page_times() -> Table:
    yield "Page, warm, 5,000 MIG nodes", "Time"
    yield from ((name, ms(seconds)) for name, seconds in rest.page_times())


def against_the_scheduler() -> Table:
    if missing := scheduler.missing_programs():
        print(f"Left out: the comparison with kube-scheduler needs {', '.join(missing)} on PATH.")
        return
    yield "Case", "kube-scheduler", "Ours", "Same verdict"
    for row in scheduler.side_by_side():
        theirs = "no answer in 10 s" if row.timed_out else ms(row.scheduler_seconds)
        yield row.name, theirs, ms(row.our_seconds), "NO" if not row.agrees else "-" if row.timed_out else "yes"


TABLES: dict[str, Callable[[], Table]] = {
    "fleets": engine.fleets,
    "hard": engine.hard,
    "packings": engine.packings,
    "many": engine.many,
    "growth": engine.growth,
    "production": production.table,
    "production-growth": production.growth,
    "first-answer": production_portal.first_answer,
    "storage": production_portal.storage,
    "workers": production_portal.workers,
    "collect": collecting.table,
    "why": why.table,
    "policies": policies.table,
    "provisioning": provisioning.table,
    "portal": portal,
    "load": load.table,
    "pages": page_times,
    "mixes": mixes.table,
    "scheduler": against_the_scheduler,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    names = parser.parse_args().tables or list(TABLES)
    if unknown := [name for name in names if name not in TABLES]:
        parser.error(f"no table {unknown[0]}; there are {', '.join(TABLES)}")
    for name in names:
        for index, row in enumerate(TABLES[name]()):
            print(f"| {' | '.join(map(str, row))} |" + (f"\n|{'---|' * len(row)}" if not index else ""), flush=True)
        print()


if __name__ == "__main__":
    main()
