"""What a version-1 model file left unsaid, where the rest of it tells."""

import re
from typing import Any

from dosevox.ntcp.models.dose_meaning import lateral_column, meaning_of


def from_version_1(body: dict[str, Any]) -> dict[str, Any]:
    """Its numbers stay. A mirrored study's left and right become ipsilateral and contralateral."""
    outcome, body = re.escape(str(body.get("outcome", ""))), dict(body)
    if found := re.match(rf"{outcome} of (-?\d+(?:\.\d+)?) or more", str(body.get("endpoint"))):
        body["coding"] = {"event_from": float(found[1])}
    if not (voxel := body.get("voxel")):
        return body
    names = {name: lateral_column(name, voxel["mirrored"]) for name in voxel["predictors"]}
    quantity = voxel["dose_quantity"]

    def stated(name: str) -> dict[str, Any]:
        return {"name": name, "dose": meaning_of(name, quantity) or {"quantity": quantity}}

    body["predictors"] = [
        p | stated(names[p["name"]]) if p["name"] in names else p for p in body["predictors"]
    ]
    body["terms"] = {names.get(name, name): term for name, term in body["terms"].items()}
    body["voxel"] = voxel | {"predictors": {names[n]: p for n, p in voxel["predictors"].items()}}
    return body
