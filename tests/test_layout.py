"""Holds what the import-linter's layers do not: that no modules import each other in a circle."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest

PACKAGE = "inspect_proctor"


@pytest.fixture(scope="module")
def imports():
    """Maps each module to those that it imports, also in a function or behind TYPE_CHECKING."""
    graph = grimp.build_graph(PACKAGE, cache_dir=None)
    # The package's root names the public API, and imports each name only when it is first used.
    modules = graph.modules - {PACKAGE}
    return {module: graph.find_modules_directly_imported_by(module) for module in modules}


def cycle_in(imports):
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_no_modules_import_each_other_in_a_circle(imports):
    assert cycle_in(imports) == []


def test_an_import_that_closes_a_circle_is_found(imports):
    errors = f"{PACKAGE}.errors"
    assert errors in cycle_in(imports | {errors: {f"{PACKAGE}.files.stored"}})
