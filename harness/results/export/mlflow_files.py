"""The files by which MLflow knows a model. They are JSON, which is YAML, so writing them needs no MLflow."""

import json
import platform
from typing import Any

import pandas as pd

from harness.results.export.environment import LOADER
from harness.tables.dataset.table_parser import TableParser

_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}


def example_files(example: dict[str, Any]) -> dict[str, str]:
    split = {"columns": list(example), "data": [list(example.values())]}
    return {
        "input_example.json": _json(split),
        "serving_input_example.json": _json({"dataframe_split": split}),
    }


def model_files(
    parser: TableParser, example: dict[str, Any], answer: pd.DataFrame, packages: list[str]
) -> dict[str, str]:
    """`answer` is the model's prediction for the example."""
    python = platform.python_version()
    # MLflow's own types would refuse a whole number as a double, and an empty cell as a string.
    inputs = [{"type": "any", "name": name, "required": name in parser.roles} for name in example]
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
        "conda.yaml": _json(conda),
        "python_env.yaml": _json(virtualenv),
        "requirements.txt": "".join(f"{package}\n" for package in packages),
    }


def _json(content: Any) -> str:
    return json.dumps(content, indent=2) + "\n"
