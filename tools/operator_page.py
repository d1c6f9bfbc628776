"""Prints docs/operators.md, from the registry of the installed Frit."""

import itertools
from typing import Any

import frit

PREFACE = """\
# Operators

`make docs` writes this page from the registry, which `frit ops` prints. [ONNX](onnx.md) says how
files are read, and [Packages](packages.md) how to add an operator.

`?` marks an optional port, and `...` a variadic one. The types are those of the main inputs:

| Name | Types |
|---|---|
"""
SETS = {
    "floats": "f16 bf16 f32 f64",
    "signed": "i8 i16 i32 i64",
    "unsigned": "u8 u16 u32 u64",
    "float8": "f8e4m3fn f8e4m3fnuz f8e5m2 f8e5m2fnuz",
}
TITLES = {"": "ONNX", "frit": "The domain `frit`, version 1"}


def types_text(dtypes: list[str], everything: set[str]) -> str:
    if set(dtypes) == everything:
        return "all"
    whole = [name for name, members in SETS.items() if set(members.split()) <= set(dtypes)]
    covered = {dtype for name in whole for dtype in SETS[name].split()}
    return ", ".join(whole + [dtype for dtype in dtypes if dtype not in covered])


def row(operator: dict[str, Any], everything: set[str]) -> str:
    inputs, outputs, attributes = (
        ", ".join(operator[key]) for key in ("inputs", "outputs", "attributes")
    )
    types, notes = types_text(operator["dtypes"], everything), operator["doc"] or ""
    cells = [f"**{operator['name']}**", f"{inputs} → {outputs}", attributes, types, notes]
    return "| " + " | ".join(cell.strip().replace("|", r"\|") for cell in cells) + " |\n"


def page() -> str:
    operators = [each for each in frit.registry()["operators"] if not each["package"]]
    everything = {dtype for each in operators for dtype in each["dtypes"]}
    text = PREFACE + "".join(f"| {name} | {', '.join(SETS[name].split())} |\n" for name in SETS)
    operators.sort(key=lambda each: (each["domain"] not in TITLES, each["domain"]))
    for domain, members in itertools.groupby(operators, lambda each: each["domain"]):
        text += f"\n## {TITLES.get(domain, f'The domain `{domain}`')}\n\n"
        text += "| Operator | Ports | Attributes | Types | Notes |\n|---|---|---|---|---|\n"
        first_with: dict[str, str] = {}
        for each in members:
            first = first_with.setdefault(each["doc"], each["name"])
            if each["doc"] and first != each["name"]:
                each["doc"] = f"As {first}."
            text += row(each, everything)
    return text


if __name__ == "__main__":
    print(page(), end="")
