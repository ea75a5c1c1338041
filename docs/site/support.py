"""The README's table of what each algorithm takes, found by building an agent for each case.

Run: python docs/site/support.py
"""

import repscope
from repscope.config.experiment import resolve
from repscope.config.keys import read_overrides
from repscope.objectives.catalogue import BUILT_IN as OBJECTIVES

ALGORITHMS = ("PPO", "PPG", "DCPG", "SAC", "DrQ", "SVEA")
CASES = {
    "images": "shortcut",
    "state vectors": "gymnasium env.task=Pendulum-v1",
    "dictionaries of images and vectors": "shortcut env.state=true",
    "continuous actions": "shortcut",
    "discrete actions": "assembly",
    "memory (GRU or LSTM)": "shortcut agent.memory=gru",
}


def works(algorithm: str, case: str) -> bool:
    preset, *keys = case.split()
    keys = read_overrides([*keys, f"agent.algorithm={algorithm.lower()}"])
    try:
        resolve({"preset": preset}, "smoke", keys).config.make_agent()
    except repscope.UserError:
        return False
    return True


def marks(case: str) -> tuple[str, ...]:
    return tuple("yes" if works(algorithm, case) else "no" for algorithm in ALGORITHMS)


def table() -> str:
    """Objectives that suit the same algorithms share a row."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for name in OBJECTIVES:
        alike.setdefault(marks(f"shortcut critic.objectives={name}"), []).append(f"`{name}`")
    rows = [("", *ALGORITHMS), ("---",) * (1 + len(ALGORITHMS))]
    rows += [(name, *marks(case)) for name, case in CASES.items()]
    rows += [(", ".join(names), *own) for own, names in alike.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    print(table())
