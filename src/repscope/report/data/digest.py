"""A tidy table that is small enough to share, and from which the report can be made again."""

import pandas as pd

from repscope.report.data.measures import FLAGS, Measure
from repscope.store.result_tables import COLUMNS

_POINTS = 50
"""Of each logged curve. A tenth of training is then a whole number of points."""
_CURVES = ("mean_return", "score", "train_return", "test_return", "train_score", "test_score")
_SERIES = [column for column in COLUMNS if column not in ("step", "value")]


def digest(table: pd.DataFrame, headline: list[Measure]) -> pd.DataFrame:
    """The runs' main results, with the curves of their returns and of the headline's measures.

    Single layers are left out, unless the headline names them. So are an estimate's other fields,
    such as its interval, but for the flags that are set.
    """
    table = table.dropna(subset="value")
    measure, is_result = table["measure"].astype(str), table["source"] == "result"
    asked = pd.Series(False, table.index)
    for each in headline:
        asked |= (measure == each.name) & (table["layer"] == each.layer)
    is_flag = measure.str.endswith(tuple(FLAGS))
    flagged = measure.isin(measure[is_flag & (table["value"] > 0)])
    is_main = ~measure.str.contains("/") | flagged | (measure == "rows/drawn")
    kept = asked | measure.isin(_CURVES) | (is_result & is_main & (table["layer"] == ""))
    is_logged = table["source"] == "log"
    return pd.concat([table[kept & ~is_logged], _averaged(table[kept & is_logged])])


def _averaged(logged: pd.DataFrame) -> pd.DataFrame:
    """Each curve's mean over equal parts of its training, at the last step of each part."""
    last_step = logged.groupby(_SERIES, observed=True)["step"].transform("max").clip(lower=1)
    parts = logged.assign(part=(logged["step"] * _POINTS - 1) // last_step)
    by_part = parts.groupby([*_SERIES, "part"], observed=True, sort=False)
    return by_part.agg(step=("step", "max"), value=("value", "mean")).reset_index()[COLUMNS]
