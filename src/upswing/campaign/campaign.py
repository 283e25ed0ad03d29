"""A campaign: from a table of results to the next experiments."""

import math
import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from upswing.campaign import sheets
from upswing.campaign.config import Config
from upswing.campaign.table import Experiment, Table
from upswing.distributions import CategoricalDistribution, FloatDistribution
from upswing.exceptions import CampaignError
from upswing.history import TrialState
from upswing.logging import get_logger, quiet
from upswing.study import Prediction, Study, create_study
from upswing.trial import measured_trial

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "pd.DataFrame | str | os.PathLike[str] | Table"
Record = dict[str, Any]

_logger = get_logger(__name__)

MOST_PENDING = 1000
_DIGITS = 5
"""Of a range. No one can set a dial more finely."""
_FEWEST = 3


class Campaign:
    """What may be varied, what is measured and what is wanted. It holds no results.

    The arguments are the sections of a campaign file. A table is a DataFrame or the path of a file.
    """

    def __init__(self, **sections: Any) -> None:
        self.config = config = Config.checked(sections)
        self.space = {name: each.distribution() for name, each in config.parameters.items()}
        self.measured = list(dict.fromkeys([*config.objectives, *config.outcomes]))
        try:
            self._empty_study(0)
        except ValueError as error:
            raise CampaignError(f"parameter_constraints: {error}") from None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """From a campaign file."""
        try:
            return cls(**tomllib.loads(sheets.text_of(sheets.content_of(Path(path)))[0]))
        except tomllib.TOMLDecodeError as error:
            advice = "Text, and names with spaces or signs, go in double quotes."
            raise CampaignError(f"{Path(path).name}: {error}. {advice}") from None
        except CampaignError as error:
            raise CampaignError(f"{Path(path).name}: {error}") from None

    def suggest(
        self,
        results: "Source | None" = None,
        n: int = 1,
        *,
        seed: int = 0,
        candidates: "Source | None" = None,
    ) -> "pd.DataFrame":
        """The next n experiments, with what is predicted for each."""
        return _frame(self.next_batch(self.study(results, seed), n, candidates))

    def best(self, results: Source) -> "pd.DataFrame":
        """The tried setting that the model believes best or, for several objectives, the front."""
        return _frame(self.recommended(self.study(results)))

    def study(self, results: "Source | None" = None, seed: int = 0) -> Study:
        """A study in memory with a trial for each row, for plots and predictions."""
        table = None if results is None else self.table(results)
        study, known = self._empty_study(seed), dict(self.space)
        for name, parameter in self.config.parameters.items():
            if parameter.retired:
                known[name] = CategoricalDistribution(parameter.known)
        trials = []
        for each in table.experiments(self.config) if table else ():
            values = [each.results.get(name) for name in self.config.objectives]
            trials.append(
                measured_trial(each.params, known, values, self.misses(each.results), each.failed)
            )
            trials[-1].user_attrs["row"] = each.row
        if sum(trial.state is TrialState.RUNNING for trial in trials) > MOST_PENDING:
            raise CampaignError(
                f"Over {MOST_PENDING:,} rows have no result. Are they --candidates?"
            )
        study.add_trials(trials)
        return study

    def table(self, source: Source, results: bool = True, sheet: str | None = None) -> Table:
        """The campaign's columns in a source; without ``results``, only its parameters."""
        if isinstance(source, Table):
            return source
        if isinstance(source, str | os.PathLike):
            return self.table_in(sheets.content_of(Path(source)), Path(source).name, results, sheet)
        cells = source.astype(object).where(source.notna(), None).to_numpy().tolist()
        readings = [sheets.Sheet.of("The table", [list(source.columns), *cells], first=-1)]
        return Table.find(readings, self._names(results), "The table")

    def table_in(
        self, content: bytes, label: str, results: bool = True, sheet: str | None = None
    ) -> Table:
        """The same, in the content of a file."""
        return Table.find(sheets.readings(label, content, sheet), self._names(results), label)

    def misses(self, results: Mapping[str, float]) -> dict[str, float]:
        """The measured outcomes as constraints, which are met at 0 and below."""
        return {
            key: sign * (results[name] - limit)
            for name, outcome in self.config.outcomes.items()
            for key, (sign, limit) in outcome.limits(name).items()
            if name in results
        }

    def next_batch(self, study: Study, n: int, candidates: "Source | None" = None) -> list[Record]:
        """`suggest`, as plain records. The study gets the batch as running trials."""
        if candidates is None:
            batch = [self._rounded(trial.params) for trial in study.ask_batch(n)]
        else:
            pool = self._untried(study, self.table(candidates, results=False))
            if len(pool) < n:
                _logger.warning("Only %d of the candidates are left to try.", len(pool))
            batch = [trial.params for trial in study.ask_batch(min(n, len(pool)), candidates=pool)]
        if not _can_predict(study):
            return [self._record(params, None) for params in batch]
        return [self._record(each.params, each) for each in study.predict(batch)]

    def recommended(self, study: Study) -> list[Record]:
        """`best`, as plain records."""
        front = study.snapshot().recommendations()
        known = {key for trial in study.best_trials for key in trial.constraints}
        for name, outcome in self.config.outcomes.items():
            if not known >= outcome.limits(name).keys():
                _logger.warning("No complete row has %r, so its limit may not be met.", name)
        return [self._record(p.params, p) for p in front]

    def _names(self, results: bool) -> list[str]:
        return [*self.space, *(self.measured if results else ())]

    def _empty_study(self, seed: int) -> Study:
        with quiet():
            study = create_study(
                directions=list(self.config.objectives.values()),
                seed=seed,
                space=self.space,
                parameter_constraints=self.config.parameter_constraints,
            )
        study.set_metric_names(list(self.config.objectives))
        return study

    def _untried(self, study: Study, table: Table) -> list[Record]:
        rows = list(table.experiments(self.config))
        allowed = [each for each in rows if study.allows(each.params)]
        if len(allowed) < len(rows):
            _logger.warning(
                "%d candidates are left out, because they break the ranges or the constraints: %s",
                len(rows) - len(allowed),
                _rows_among(rows, allowed),
            )
        pool = {tuple(each.params.values()): each.params for each in allowed}
        for trial in study.get_trials(deepcopy=False):
            pool.pop(tuple(trial.params.values()), None)
        if not pool:
            raise CampaignError(f"{table.sheet.label} has no allowed candidate that is untried.")
        return list(pool.values())

    def _rounded(self, params: Record) -> Record:
        """Without digits that mean nothing, except where a constraint may depend on them."""
        for name, d in self.space.items():
            is_free = not any(name in text for text in self.config.parameter_constraints)
            if is_free and isinstance(d, FloatDistribution) and d.step is None and not d.single():
                size = min(d.high - d.low, params[name] if d.log else math.inf)
                short = round(params[name], _DIGITS - 1 - math.floor(math.log10(size)))
                params[name] = min(max(short, d.low), d.high)
        return params

    def _record(self, params: Mapping[str, Any], guess: Prediction | None) -> Record:
        estimates: dict[str, Sequence[float]] = {}
        for name, outcome in self.config.outcomes.items() if guess else ():
            key, (sign, limit) = outcome.limits(name).popitem()
            if guess and key in guess.constraints:
                middle, *ends = (limit + sign * each for each in guess.constraints[key])
                estimates[name] = [middle, *sorted(ends)]
        estimates |= zip(self.config.objectives, guess.values if guess else (), strict=False)
        record = dict(params)
        for name in self.measured:
            for k, part in enumerate(("predicted", "low", "high")):
                record[f"{name} {part}"] = _short(estimates[name][k]) if name in estimates else None
        is_known = guess is not None and estimates.keys() >= self.config.outcomes.keys()
        record["chance feasible"] = round(guess.chance_feasible, 3) if guess and is_known else None
        return record


def _can_predict(study: Study) -> bool:
    complete = study.get_trials(False, [TrialState.COMPLETE])
    return len(complete) >= _FEWEST and any(t.values != complete[0].values for t in complete)


def _rows_among(rows: Iterable[Experiment], kept: Iterable[Experiment]) -> str:
    numbers = sorted({each.row for each in rows} - {each.row for each in kept})
    return f"rows {', '.join(map(str, numbers[:10]))}{', ...' * (len(numbers) > 10)}"


def _short(value: float) -> float | None:
    return float(f"{value:.6g}") if math.isfinite(value) else None


def _frame(records: list[Record]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(records)
