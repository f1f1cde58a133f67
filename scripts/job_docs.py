"""Writes the tables of keys in docs/jobs.md from JobSpec, in proto/berth/v1/job.proto."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "jobs.md"
TABLE = re.compile(r"^(<!-- keys: (.+) -->\n)(?:\|.*\n)*", re.MULTILINE)
BOUNDS = {"min": "≥", "above": ">", "max": "≤", "below": "<"}


def code(words: str) -> str:
    """From "a|b c", gives "`a` or `b`, `c`"."""
    return ", ".join(f"`{word}`".replace("|", "` or `") for word in words.split())


def row(name: str, comment: str, key: dict[str, Any]) -> str:
    meaning, _, default = " ".join(comment.split()).removesuffix(".").partition(". Default: ")
    declared = key.get("default") or re.split("[ |]", key.get("choices", ""))[0]
    values = ", ".join(f"{sign} {key[end]:,.13g}" for end, sign in BOUNDS.items() if end in key)
    values += code(key.get("choices", "")) + "steps, or below 1 a share of all" * ("steps" in key)
    values += f". Not {code(key['unsupported'])}" if "unsupported" in key else ""
    return f"| `{name}` | {default or code(declared) or 'none'} | {values} | {meaning} |\n"


def tables() -> dict[str, str]:
    """One for each heading among the fields, and one of synonyms."""
    buf = [f"{sys.prefix}/bin/buf", "build", "--exclude-imports", "-o-#format=json"]
    files = json.loads(subprocess.check_output(buf, cwd=ROOT / "proto"))["file"]
    file = next(file for file in files if file["name"] == "berth/v1/job.proto")
    notes = {tuple(at.get("path", ())): at for at in file["sourceCodeInfo"]["location"]}
    made = {"synonyms": "| Trainer's name, or its example scripts' | Is taken for |\n|---|---|\n"}
    # A path is of descriptor.proto's numbers. The first heading is taken to trail JobSpec's brace.
    notes[4, 0, 2, 0]["leadingDetachedComments"] = [notes[4, 0]["trailingComments"]]
    for index, field in enumerate(file["messageType"][0]["field"]):
        note = notes[4, 0, 2, index]
        for line in note.get("leadingDetachedComments", []):
            heading = line.strip("# \n")
            made[heading] = "| Key | Default | Values | Meaning |\n|---|---|---|---|\n"
        key = field.get("options", {}).get("[berth.v1.key]", {})
        made[heading] += row(field["name"], note["leadingComments"], key)
        if "synonyms" in key:
            made["synonyms"] += f"| {code(key['synonyms'])} | `{field['name']}` |\n"
    return made


def updated(page: str) -> str:
    unplaced = tables()
    page = TABLE.sub(lambda place: place[1] + unplaced.pop(place[2]), page)
    if unplaced:
        sys.exit(f"{PAGE} needs a line <!-- keys: {next(iter(unplaced))} -->")
    return page


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
