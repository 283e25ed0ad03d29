"""A campaign: from a table of results to the next experiments."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

from upswing.campaign import sheets
from upswing.campaign.config import Config, parse_toml
from upswing.campaign.outliers import find_outliers
from upswing.campaign.table import Experiment, Table
from upswing.campaign.tolerance import Bounds
from upswing.distributions import CategoricalDistribution
from upswing.exceptions import CampaignError
from upswing.logging import get_logger, quiet
from upswing.study import Prediction, Study, create_study
from upswing.trial import measured_trial

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "pd.DataFrame | str | os.PathLike[str] | Table"
Record = dict[str, Any]

MOST_PENDING = 1000
_MOST_NAMED = 10

logger = get_logger(__name__)
"""Remarks about a table are its warnings."""


class Batch(NamedTuple):
    """The next experiments."""

    records: list[Record]
    """The settings, each with what is predicted for it."""
    rows: list[Record]
    """The same as rows for the table: no results yet, but a candidate's other columns."""


class Campaign:
    """What may be varied, what is measured and what is wanted. It holds no results.

    Its methods take the results as a table: a DataFrame, or the path of a CSV, TSV or xlsx file.
    Remarks about a table, such as a row that is out of range, are logged as warnings.

    Args:
        **sections: The sections of a campaign file: ``parameters`` and ``objectives``, and
            optionally ``outcomes``, ``parameter_constraints``, ``cost`` and ``result_words``.

    Raises:
        CampaignError: If a section is wrong. Every method raises it for a table it cannot read.

    Example:
        >>> campaign = Campaign(
        ...     parameters={"temperature": {"low": 20, "high": 90}},
        ...     objectives={"yield": "maximize"},
        ... )
        >>> len(campaign.suggest(n=4))
        4
    """

    def __init__(self, **sections: Any) -> None:
        self.config = config = Config.checked(sections)
        self.space = {name: each.distribution() for name, each in config.parameters.items()}
        self.measured = list(dict.fromkeys([*config.objectives, *config.outcomes]))
        self._known_space = self.space | {
            name: CategoricalDistribution(each.known)
            for name, each in config.parameters.items()
            if each.retired
        }
        try:
            self._empty_study(config.objectives, 0)
        except ValueError as error:
            raise CampaignError(f"parameter_constraints: {error}") from None
        self._bounds = Bounds(self.space, config.parameter_constraints)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a campaign file.

        Args:
            path: A TOML file.

        Returns:
            The campaign that it describes.

        Example:
            >>> campaign = Campaign.load("campaign.toml")
        """
        try:
            return cls(**parse_toml(sheets.text_of(sheets.content_of(Path(path)))[0]))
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
        """Choose the next experiments.

        Args:
            results: The experiments so far. Rows with no result are pending, and are kept clear of.
            n: How many experiments to choose.
            seed: The same seed and table give the same batch.
            candidates: A table of settings to choose from. If it is the table of results itself,
                its rows with no result are candidates, and are not pending.

        Returns:
            A row for each experiment: its parameters; ``NAME predicted``, ``NAME low`` and
            ``NAME high`` (a 95% interval) for each result; and ``chance feasible``. The predictions
            are empty until there are enough results.

        Example:
            >>> batch = campaign.suggest("results.csv", n=4)
        """
        is_pool = results is not None and is_same_table(results, candidates)
        study = self.study(results, seed, review=True, pending=not is_pool)
        return _frame(self.next_batch(study, n, candidates).records)

    def best(self, results: Source) -> "pd.DataFrame":
        """Name the tried setting that the model believes best, which need not be the luckiest.

        Args:
            results: The experiments so far.

        Returns:
            One row or, for several objectives, the Pareto set, with the columns of `suggest`.

        Raises:
            ValueError: If no complete row is within the ranges, constraints and limits.

        Example:
            >>> temperature = campaign.best("results.csv")["temperature"][0]
        """
        return _frame(self.recommended(self.study(results, review=True)))

    def study(
        self,
        results: "Source | None" = None,
        seed: int = 0,
        *,
        review: bool = False,
        pending: bool = True,
    ) -> Study:
        """Turn a table into a study in memory, for plots and predictions.

        Args:
            results: The experiments so far.
            seed: The study's seed.
            review: Also look for results that the model finds wild, and name them in a remark.
            pending: Include the rows with no result, as running trials. More than 1,000 are left
                out, and the study then gives no batch.

        Returns:
            A study with a trial for each row, whose number is in the user attribute ``row``. A row
            that misses a range or constraint by a dosing error has the nearest allowed values.

        Example:
            >>> figure = upswing.visualization.plot_model(campaign.study("results.csv"))
        """
        study = self._empty_study(self.config.objectives, seed)
        if results is None:
            return study
        rows = list((table := self.table(results)).experiments(self.config))
        for number, _ in table.units:
            logger.warning("Row %d is passed over, as it holds units or types.", number)
        waiting = sum(each.is_pending for each in rows) if pending else 0
        if waiting > MOST_PENDING:
            study.set_user_attr("pending rows left out", waiting)
        if not pending or waiting > MOST_PENDING:
            rows = [each for each in rows if not each.is_pending]
        settings, trials = [self._bounds.snap(each.params) for each in rows], []
        for each, setting in zip(rows, settings, strict=True):
            values = [each.results.get(name) for name in self.config.objectives]
            misses = self.misses(each.results)
            errors = [each.standard_errors.get(name) for name in self.config.objectives]
            trials.append(
                measured_trial(
                    setting,
                    self._known_space,
                    values,
                    misses,
                    each.failed,
                    standard_errors=errors if any(errors) else None,
                )
            )
            trials[-1].user_attrs["row"], trials[-1].cost = each.row, each.cost
            if moved := [f"{n} = {v:g}" for n, v in each.params.items() if v != setting[n]]:
                trials[-1].user_attrs["as written"] = ", ".join(moved)
        study.add_trials(trials)
        self._remark_on_settings(rows, settings)
        for name in self.measured if review else ():
            self._remark_on_results(name, rows, settings)
        return study

    def table(self, source: Source, results: bool = True, sheet: str | None = None) -> Table:
        """Find the campaign's columns in a source, to read it once and use it many times.

        Args:
            source: A DataFrame or a path.
            results: Whether it must have the result columns. A pool of candidates need not.
            sheet: The worksheet, if several have the table.

        Returns:
            A table that every method takes in place of the source.

        Example:
            >>> batch = campaign.suggest(campaign.table("book.xlsx", sheet="May"))
        """
        if isinstance(source, Table):
            return source
        if isinstance(source, str | os.PathLike):
            return self.table_in(sheets.content_of(Path(source)), Path(source).name, results, sheet)
        cells = source.astype(object).where(source.notna(), None).to_numpy().tolist()
        readings = [sheets.Sheet.of("The table", [list(source.columns), *cells], first=-1)]
        return Table.find(readings, self._names(results), "The table", self.config)

    def table_in(
        self, content: bytes, label: str, results: bool = True, sheet: str | None = None
    ) -> Table:
        """`table`, for the content of a file.

        Args:
            content: The file's bytes.
            label: What error messages call the file.
            results: As for `table`.
            sheet: As for `table`.

        Returns:
            A table that every method takes.
        """
        readings = sheets.readings(label, content, sheet)
        return Table.find(readings, self._names(results), label, self.config)

    def misses(self, results: Mapping[str, float]) -> dict[str, float]:
        """Turn measured outcomes into a trial's constraints.

        Args:
            results: Measured values by name. Outcomes that it lacks are left out.

        Returns:
            By how much each limit is missed, so that 0 and below meet it.

        Example:
            >>> campaign.misses({"viscosity": 50.0})
            {'viscosity <= 55.0': -5.0}
        """
        return {
            key: sign * (results[name] - limit)
            for name, outcome in self.config.outcomes.items()
            for key, (sign, limit) in outcome.limits(name).items()
            if name in results
        }

    def next_batch(self, study: Study, n: int, candidates: "Source | None" = None) -> Batch:
        """`suggest`, as plain records.

        Args:
            study: From `study`. It gets the batch as running trials.
            n: How many experiments to choose.
            candidates: A table of settings to choose from.

        Returns:
            The batch, both with predictions and as rows to add to the table.
        """
        if waiting := study.user_attrs.get("pending rows left out"):
            raise CampaignError(
                f"{waiting:,} rows have no result, and at most {MOST_PENDING:,} may be pending. "
                "If they are settings to choose from, use the table as a pool: name it after "
                "--candidates as well."
            )
        blanks = dict.fromkeys([*self.measured, *self.config.extra_cost_column])
        if candidates is None:
            settings = self._bounds.round([trial.params for trial in study.ask_batch(n)])
            rows = [{name: each[name] for name in self.space} | blanks for each in settings]
        else:
            pool = self._untried(study, table := self.table(candidates, results=False))
            if len(pool) < n:
                logger.warning("Only %d of the candidates are left to try.", len(pool))
            allowed = [dict(zip(self.space, key, strict=True)) for key in pool]
            settings = [t.params for t in study.ask_batch(min(n, len(pool)), candidates=allowed)]
            chosen = [pool[self._key(each)] for each in settings]
            taken = self._names(results=True)
            rows = [each.params | blanks | table.other_cells(each.row, taken) for each in chosen]
        try:
            predictions: Sequence[Prediction | None] = study.predict(settings)
        except ValueError:
            predictions = [None] * len(rows)
            if study.best_trials:
                logger.warning("There are too few distinct results for predictions yet.")
        return Batch([self._record(*pair) for pair in zip(rows, predictions, strict=True)], rows)

    def recommended(self, study: Study) -> list[Record]:
        """`best`, as plain records.

        Args:
            study: From `study`.

        Returns:
            A record for each recommended setting, with its predictions.
        """
        front = study.snapshot().recommendations()
        known = {key for trial in study.best_trials for key in trial.constraints}
        for name, outcome in self.config.outcomes.items():
            if not known >= outcome.limits(name).keys():
                logger.warning("No complete row has %r, so its limit may not be met.", name)
        keys = {self._key(each.params) for each in front}
        _remark_on_rows(
            (trial.user_attrs["row"], f"has {written}, and is shown at the nearest allowed values")
            for trial in study.get_trials(deepcopy=False)
            if (written := trial.user_attrs.get("as written")) and self._key(trial.params) in keys
        )
        return [self._record(each.params, each) for each in front]

    def _names(self, results: bool) -> list[str]:
        return [*self.space, *([*self.measured, *self.config.extra_cost_column] if results else ())]

    def _key(self, setting: Mapping[str, Any]) -> tuple[Any, ...]:
        return tuple(setting[name] for name in self.space)

    def _empty_study(self, objectives: Mapping[str, str], seed: int) -> Study:
        with quiet():
            study = create_study(
                directions=list(objectives.values()),
                seed=seed,
            )
        study.declare_space(
            self.space, self.config.parameter_constraints, retired=self.config.retired
        )
        study.set_metric_names(list(objectives))
        return study

    def _remark_on_settings(self, rows: Sequence[Experiment], settings: Sequence[Record]) -> None:
        _remark_on_rows(
            (each.row, f"is never recommended, because {' and '.join(causes)}")
            for each, setting in zip(rows, settings, strict=True)
            if (causes := self._bounds.violations(setting))
        )
        for name, parameter in self.config.parameters.items():
            if parameter.type == "int":
                _remark_on_rows(
                    (
                        each.row,
                        f"has {name} = {value:g}, which counts as the int {setting[name]}",
                    )
                    for each, setting in zip(rows, settings, strict=True)
                    if (value := each.params[name]) % 1
                )

    def _remark_on_results(
        self, name: str, rows: Sequence[Experiment], settings: Sequence[Record]
    ) -> None:
        measured = [(e, s) for e, s in zip(rows, settings, strict=True) if name in e.results]
        trials = [measured_trial(s, self._known_space, [e.results[name]]) for e, s in measured]
        objective = {name: self.config.objectives.get(name, "minimize")}
        outliers = find_outliers(trials, lambda: self._empty_study(objective, 0))
        _remark_on_rows(
            (
                measured[k][0].row,
                f"has {name} = {measured[k][0].results[name]:g}, where the other rows suggest "
                f"about {expected:.3g}. Check it; it has not been changed",
            )
            for k, expected in outliers.items()
        )

    def _untried(self, study: Study, table: Table) -> dict[tuple[Any, ...], Experiment]:
        """The candidates that are allowed and untried, by the key of their allowed setting."""
        pool: dict[tuple[Any, ...], Experiment] = {}
        outside = []
        for each in table.experiments(self.config):
            if study.allows(setting := self._bounds.snap(each.params)):
                pool.setdefault(self._key(setting), each)
            else:
                outside.append(each.row)
        if outside:
            logger.warning(
                "%d candidates are left out, because they break the ranges or the constraints: %s",
                len(outside),
                _listed(outside),
            )
        for trial in study.get_trials(deepcopy=False):
            pool.pop(self._key(trial.params), None)
        if not pool:
            raise CampaignError(f"{table.sheet.label} has no allowed candidate that is untried.")
        return pool

    def _record(self, setting: Mapping[str, Any], prediction: Prediction | None) -> Record:
        """The parameters, and then the predictions in the units of the table."""
        estimates: dict[str, Sequence[float]] = {}
        chance = None
        if prediction is not None:
            for name, outcome in self.config.outcomes.items():
                key, (sign, limit) = outcome.limits(name).popitem()
                if key in prediction.constraints:
                    middle, *ends = (limit + sign * each for each in prediction.constraints[key])
                    estimates[name] = [middle, *sorted(ends)]
            estimates |= zip(self.config.objectives, prediction.values, strict=True)
            if estimates.keys() >= self.config.outcomes.keys():
                chance = round(prediction.chance_feasible, 3)
        record = {name: setting[name] for name in self.space}
        for name in self.measured:
            for k, part in enumerate(("predicted", "low", "high")):
                record[f"{name} {part}"] = _short(estimates[name][k]) if name in estimates else None
        return record | {"chance feasible": chance}


def is_same_table(first: "Source", second: "Source | None") -> bool:
    """Whether two sources are one object, or paths of one file."""
    if isinstance(first, str | os.PathLike) and isinstance(second, str | os.PathLike):
        return Path(first).exists() and Path(first).samefile(second)
    return first is second


def count_rows(study: Study) -> Counter[str]:
    """How many rows of a campaign's study are measured, partly measured, failed and pending."""
    words = {"COMPLETE": "measured", "PRUNED": "partly measured", "FAIL": "failed"}
    counts = Counter(words.get(t.state.name, "pending") for t in study.get_trials(deepcopy=False))
    return counts + Counter(pending=study.user_attrs.get("pending rows left out", 0))


def _remark_on_rows(remarks: Iterable[tuple[int, str]]) -> None:
    """Log a sentence about each of the first rows, and only the numbers of the rest."""
    found = list(remarks)
    for row, remark in found[:_MOST_NAMED]:
        logger.warning("Row %d %s.", row, remark)
    if rest := [row for row, _ in found[_MOST_NAMED:]]:
        logger.warning("The like holds for %d more: %s.", len(rest), _listed(rest))


def _listed(rows: Sequence[int]) -> str:
    return f"rows {', '.join(map(str, rows[:_MOST_NAMED]))}{', ...' * (len(rows) > _MOST_NAMED)}"


def _short(value: float) -> float | None:
    return float(f"{value:.6g}") if math.isfinite(value) else None


def _frame(records: list[Record]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(records)
