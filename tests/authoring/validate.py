"""Checks TOML files against a JSON Schema: validate.py SCHEMA FILE..."""

import json
import sys
import tomllib
from pathlib import Path

from jsonschema import Draft7Validator


def main(schema_file: str, *files: str) -> int:
    schema = json.loads(Path(schema_file).read_text())
    Draft7Validator.check_schema(schema)
    faults = 0
    for file in files:
        # An editor takes a TOML date for a string.
        document = json.loads(json.dumps(tomllib.loads(Path(file).read_text()), default=str))
        for error in Draft7Validator(schema).iter_errors(document):
            print(f"{file}: {error.json_path}: {error.message}")
            faults += 1
    return min(faults, 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
