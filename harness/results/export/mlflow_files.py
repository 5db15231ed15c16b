"""The files by which MLflow knows a model. They are JSON, which is YAML, so writing them needs no MLflow."""

import json
import platform
import re
from collections import Counter
from typing import Any

import pandas as pd

from harness.results.export.environment import LOADER
from harness.tables.files.cells import name_key
from harness.tables.parsing.parser import TableParser

_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}


def example_files(example: dict[str, Any]) -> dict[str, str]:
    split = {"columns": list(example), "data": [list(example.values())]}
    return {
        "input_example.json": _json(split),
        "serving_input_example.json": _json({"dataframe_split": split}),
    }


def model_files(
    parser: TableParser,
    example: dict[str, Any],
    optional: list[str],
    written: list[str],
    answer: pd.DataFrame,
    packages: list[str],
) -> dict[str, str]:
    """`written` has the training table's own headers, and `answer` the prediction for the example."""
    python = platform.python_version()
    names = list(dict.fromkeys([*example, *optional]))
    inputs = _inputs(names, example.keys() & parser.roles.keys(), written)
    outputs = [
        {
            "type": "any" if name == parser.id else _TYPES.get(values.dtype.kind, "string"),
            "name": name,
            "required": bool(place),
        }
        for place, (name, values) in enumerate(answer.items())
    ]
    flavor = {
        "loader_module": LOADER,
        "data": "model.pkl",
        "code": "code",
        "python_version": python,
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
    }
    description = {
        "flavors": {"python_function": flavor},
        "signature": {"inputs": json.dumps(inputs), "outputs": json.dumps(outputs), "params": None},
        "saved_input_example_info": {
            "artifact_path": "input_example.json",
            "serving_input_path": "serving_input_example.json",
            "type": "dataframe",
            "pandas_orient": "split",
        },
    }
    conda = {
        "name": "model",
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": packages}],
    }
    virtualenv = {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    return {
        "MLmodel": _json(description),
        "code/inputs.json": _json([each["name"] for each in inputs]),
        "conda.yaml": _json(conda),
        "python_env.yaml": _json(virtualenv),
        "requirements.txt": "".join(f"{package}\n" for package in packages),
    }


def _inputs(names: list[str], required: set[str], written: list[str]) -> list[dict[str, Any]]:
    """MLflow drops any column that is not named exactly, so each spelling of a header is an input."""
    by_key: dict[str, list[str]] = {}
    for header in written:
        by_key.setdefault(name_key(header), []).append(header)
    keys, inputs = Counter(map(name_key, names)), []
    for name in names:
        others = by_key.get(name_key(name), []) if keys[name_key(name)] == 1 else []
        spellings: list[str | int] = list(dict.fromkeys([name, *others]))
        spellings += [int(name)] if re.fullmatch(r"0|[1-9][0-9]*", name) else []
        # MLflow's own types would refuse a whole number as a double, and an empty cell as a string.
        is_required = name in required and len(spellings) == 1
        inputs += [{"type": "any", "name": each, "required": is_required} for each in spellings]
    # MLflow takes the name 0 for no name, and puts the input's position in its place.
    return sorted(inputs, key=lambda each: each["name"] != 0)


def _json(content: Any) -> str:
    return json.dumps(content, indent=2) + "\n"
