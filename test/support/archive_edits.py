"""Changes the records of a `.pt2` archive."""

import io
import json
import zipfile

MODEL = "models/model.json"
WEIGHTS = "data/weights/model_weights_config.json"


def records_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def rezipped(data, records, compress=False, change=bytes):
    """`records` replace or add to the archive's own, and None removes one. `change` is for JSON."""
    file, method = io.BytesIO(), zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in (records_of(data) | records).items():
            if content is not None:
                archive.writestr(
                    f"m/{name}", change(content) if name.endswith(".json") else content
                )
    return file.getvalue()


def edited(data, record, path, value):
    """The archive with another value at a path, such as `nodes.0.target`, of a JSON record."""
    holder = whole = json.loads(records_of(data)[record])
    *outer, last = (int(step) if step.isdecimal() else step for step in path.split("."))
    for step in outer:
        holder = holder[step]
    holder[last] = value
    return rezipped(data, {record: json.dumps(whole).encode()})
