"""Format 1 gave the estimate from neighbours as a metric's `nats`. Format 2 gives the probe's."""

from collections.abc import Callable

from repscope.system.files import Json

_OLD_MEASUREMENT = (
    "An earlier repscope measured this, whose probes had narrower intervals and whose geometry "
    "pooled wide layers. `repscope measure` measures it again."
)
_FLAGS = dict.fromkeys(("heavy_tails", "ranked", "repeated_rows", "serial_rows"), False)
_FACTOR_FIELDS = ("features", "gathered", "moves")
_MEASUREMENT_EXTRAS = {
    "layers": False,
    "targets": "",
    "references": "",
    "snapshots": False,
    "lags": "",
}


def stamp(result: Json) -> Json:
    return {"shift": None} | result


def evaluation(result: Json) -> Json:
    result = {"world": {}} | stamp(result)
    return result | {"settings": {"interval": 0, "interval_episodes": 3} | result["settings"]}


def information(result: Json) -> Json:
    result = {"world": {}} | stamp(measurement(result))
    if "optimal" in result:
        result["optimal"] = _metrics(result["optimal"])
    if "snapshots" in result:
        result["snapshots"] = {step: _metrics(each) for step, each in result["snapshots"].items()}
    if "generalisation" in result:
        acting = result["derived"].get("actor") or result["derived"]["shared"]
        result["generalisation"] = _generalisation(result["generalisation"], acting)
    return result


def measurement(old: Json) -> Json:
    new = old | {
        "settings": _MEASUREMENT_EXTRAS | old["settings"],
        "encoders": _metrics(old["encoders"]),
        "derived": {
            name: _derived(derived, old["encoders"][name])
            for name, derived in old["derived"].items()
        },
        "notes": [*old["notes"], _OLD_MEASUREMENT],
    }
    if "factors" in old:
        new["factors"] = _each(_factor, old["factors"])
    if "targets" in old:
        new["targets"] = _each(_probe, old["targets"])
    if "layers" in old:
        new["layers"] = {name: _each(_probe, layers) for name, layers in old["layers"].items()}
    return new


def _each(upgrade: Callable[[Json], Json | None], table: Json) -> Json:
    """A table of tables, with each innermost entry upgraded."""
    return {
        outer: {inner: upgrade(entry) for inner, entry in entries.items()}
        for outer, entries in table.items()
    }


def _metrics(encoders: Json) -> Json:
    new = _each(_metric, encoders)
    for metric, raw in new.get("observation", {}).items():
        if raw["probe"] and not raw["probe"]["no_information"]:
            for entry in (each[metric] for each in new.values() if each[metric]["probe"]):
                entry["compression"] = min(max(entry["nats"] / raw["nats"], 0.0), 1.0)
    return new


def _metric(old: Json) -> Json:
    new = _entry({"across_episodes": None} | old)
    return new | {"compression": None}


def _factor(old: Json) -> Json:
    own = {key: value for key, value in old.items() if key in _FACTOR_FIELDS}
    return _entry({key: value for key, value in old.items() if key not in own}) | own


def _entry(old: Json) -> Json:
    neighbours: Json = _FLAGS | old
    probe = _probe(neighbours.pop("probe", None))
    return {"nats": probe["nats"] if probe else None, "probe": probe, "neighbours": neighbours}


def _probe(old: Json | None) -> Json | None:
    return old and old | {"serial_rows": False}


def _derived(old: Json, metrics: Json) -> Json:
    """The bound grows as the square root of `level`, so the probe's follows from the old one."""
    neighbours = {k: _FLAGS | v if isinstance(v, dict) else v for k, v in old.items()}
    probes = {name: entry["probe"]["nats"] for name, entry in metrics.items() if entry.get("probe")}
    new: Json = {"neighbours": neighbours}
    if "inverse" in probes and "forward" in probes:
        new["markov"] = probes["inverse"] + probes["forward"]
    if "level" in probes and old.get("bound"):
        new["bound"] = old["bound"] * (max(probes["level"], 0) / metrics["level"]["nats"]) ** 0.5
    return new


def _generalisation(old: Json, derived: Json) -> Json:
    bound = None
    if "bound" in derived and old["empirical_bound"] is not None:
        bound = old["empirical_bound"] * derived["bound"] / derived["neighbours"]["bound"]
    return old | {"empirical_bound": bound}


def intervention(result: Json) -> Json:
    erased = {
        name: erasure | {"probe": {when: _probe(each) for when, each in erasure["probe"].items()}}
        for name, erasure in result["erased"].items()
    }
    return stamp(result) | {"erased": erased}
