"""The benchmark of single operators keeps up with the registry."""

import importlib
from pathlib import Path

import pytest

import frit


def test_every_operator_has_a_case(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    suite = importlib.import_module("bench.operator_cases")
    registered = {
        f"{each['domain']}.{each['name']}".lstrip(".")
        for each in frit.registry()["operators"]
        if not each["package"]
    }
    assert {name.partition(" ")[0] for name in suite.cases(suite.SMALL)} == registered
