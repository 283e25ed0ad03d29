"""A campaign: from a table of results to the next experiments."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

from upswing.campaign import checks, experiments, records, related, sheets, writing
from upswing.campaign.conditions import read_conditions
from upswing.campaign.config import Config, parse_toml
from upswing.campaign.descriptors import choice_distribution
from upswing.campaign.experiments import Experiment
from upswing.campaign.pool import choose_from
from upswing.campaign.records import Record
from upswing.campaign.remarks import logger
from upswing.campaign.table import Table
from upswing.campaign.tolerance import Bounds
from upswing.constraints.spelling import normalise
from upswing.distributions import CategoricalDistribution
from upswing.exceptions import CampaignError
from upswing.history import Direction, TrialState
from upswing.logging import quiet
from upswing.study import Prediction, Study, create_study, feasibility

if TYPE_CHECKING:
    import pandas as pd

TableLike: TypeAlias = "pd.DataFrame | str | os.PathLike[str] | Table"
SheetNames: TypeAlias = str | Sequence[str] | None

MOST_PENDING = 1000
_LEFT_OUT = "pending rows left out"
"""The user attribute of a study whose table has too many of them."""
_ATTEMPTS = 5
"""How often a batch is planned afresh, if the table keeps changing before it can be added."""


class Batch(NamedTuple):
    """The next experiments."""

    records: list[Record]
    """The settings, each with what is predicted for it."""
    rows: list[Record]
    """The same as rows for the table: no results yet, but a candidate's other columns."""


class Plan(NamedTuple):
    """A batch, and what it was planned from."""

    batch: Batch
    counts: Counter[str] | None
    """The table's rows by their state, before the batch. None if there was no table yet."""
    written: writing.Appended | None = None
    """Where the batch was added, if it was."""


class Campaign:
    """What may be varied, what is measured and what is wanted. It holds no results.

    Its methods take the results as a table: a DataFrame, or the path of a CSV, TSV or xlsx file.
    Remarks about a table, such as a row that is out of range, are logged as warnings.

    Args:
        folder: What the paths in ``related`` and ``descriptors`` are relative to.
        **sections: The sections of a campaign file: ``parameters``; ``objectives``, ``outcomes``
            or both; and optionally ``parameter_constraints``, ``related``, ``cost`` and
            ``result_words``. A DataFrame may stand for a path, and so may a related study.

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

    def __init__(self, folder: str | os.PathLike[str] = "", /, **sections: Any) -> None:
        self.config = config = Config.checked(sections)
        self.folder = Path(folder).absolute()
        self.space = {name: each.distribution() for name, each in config.parameters.items()}
        self.measured = list(config.measured)
        self._with_retired = dict(self.space)
        for name, each in config.parameters.items():
            if each.choices is not None:
                known = choice_distribution(self.folder, name, each, each.retired)
                self._with_retired[name] = known
                rows = None if known.descriptors is None else known.descriptors[: len(each.choices)]
                self.space[name] = CategoricalDistribution(each.choices, rows)
        try:
            self._empty_study(config.goals, 0)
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
        if (path := Path(path)).suffix.lower() in sheets.SUFFIXES:
            raise CampaignError(
                f"{path.name} is a table. The campaign file comes first, and `upswing init` "
                "drafts one."
            )
        text = sheets.text_of(sheets.content_of(path))[0]
        try:
            return cls(path.parent, **parse_toml(text))
        except CampaignError as error:
            raise CampaignError(f"{path.name}: {error}") from None

    def suggest(
        self,
        results: "TableLike | None" = None,
        n: int = 1,
        *,
        seed: int = 0,
        candidates: "TableLike | None" = None,
        given: Mapping[str, Any] | None = None,
    ) -> "pd.DataFrame":
        """Choose the next experiments.

        Args:
            results: The experiments so far. Rows with no result are pending, and are kept clear of.
            n: How many experiments to choose.
            seed: The same seed and table give the same batch.
            candidates: A table of settings to choose from. If it is the table of results itself,
                its rows with no result are candidates, and are not pending.
            given: The value of each parameter that has ``context``, such as ``{"humidity": 41}``.

        Returns:
            A row for each experiment: its parameters; ``NAME predicted``, ``NAME low`` and
            ``NAME high`` (a 95% interval) for each result; and ``chance feasible``. The predictions
            are empty until there are enough results.

        Example:
            >>> batch = campaign.suggest("results.csv", n=4)
        """
        plan = self.plan(results, n, seed=seed, candidates=candidates, given=given)
        return _frame(plan.batch.records)

    def plan(
        self,
        results: "TableLike | None" = None,
        n: int = 1,
        *,
        seed: int = 0,
        candidates: "TableLike | None" = None,
        given: Mapping[str, Any] | None = None,
        sheet: SheetNames = None,
    ) -> Plan:
        """`suggest`, as plain records.

        Args:
            results: As for `suggest`.
            n: As for `suggest`.
            seed: As for `suggest`.
            candidates: As for `suggest`.
            given: As for `suggest`.
            sheet: As for `table`. It is for the candidates if only they are a workbook.

        Returns:
            The batch, and a count of the table's rows.
        """
        given = self.conditions(given)
        is_pool = _is_same_table(results, candidates)
        table = None if results is None else self.table(results, sheet=sheet)
        if is_pool:
            candidates = table
        elif candidates is not None:
            is_workbook = table is not None and table.sheet.title is not None
            candidates = self.table(candidates, results=False, sheet=None if is_workbook else sheet)
        study = self.study(table, seed, review=True, pending=not is_pool)
        counts = None if table is None else count_rows(study)
        return Plan(self.next_batch(study, n, candidates, given), counts)

    def append(
        self,
        path: str | os.PathLike[str],
        n: int = 1,
        *,
        sheet: SheetNames = None,
        **options: Any,
    ) -> Plan:
        """Plan a batch and add it to a table's file. If that changes meanwhile, plan again.

        Args:
            path: A CSV, TSV or xlsx file. It is created if it does not exist.
            n: How many experiments to choose.
            sheet: As for `table`.
            **options: ``seed``, ``candidates`` and ``given``, as for `suggest`.

        Returns:
            The batch, and where it was written. That is a file beside the table if the table
            cannot take it safely, as when a spreadsheet has it open.

        Example:
            >>> plan = campaign.append("new.csv", n=4)
        """
        path = Path(path)
        if _is_same_table(path, options.get("candidates")):
            raise CampaignError(
                "The candidates are rows of the table already, so leave out --append."
            )
        attempts = 1
        while True:
            content = sheets.content_of(path) if path.exists() else b""
            table = self.table_in(content, path.name, sheet=sheet) if content.strip() else None
            plan = self.plan(table, n, sheet=sheet, **options)
            pending = plan.counts["pending"] if plan.counts else 0
            if pending + n > MOST_PENDING:
                raise CampaignError(
                    f"{pending:,} rows are pending, and {n} more would pass the limit of "
                    f"{MOST_PENDING:,}, so nothing was added. Fill in or remove some first."
                )
            try:
                written = writing.append(path, content, table, plan.batch.rows)
                break
            except writing.TableChanged:
                if attempts == _ATTEMPTS:
                    raise
                attempts += 1
                logger.warning("%s changed meanwhile, so the batch is planned again.", path)
        if table is not None:
            if table.earlier and written.obstacle is None:
                logger.warning("The new rows are on the sheet %r.", table.sheet.title)
            known = {normalise(name) for name in [*table.header[1], *table.columns]}
            if lacking := [name for name in plan.batch.rows[0] if normalise(name) not in known]:
                line = "To have the candidates' %s copied too, add such columns to %s."
                logger.warning(line, lacking, path)
        return plan._replace(written=written)

    def best(self, results: TableLike, *, given: Mapping[str, Any] | None = None) -> "pd.DataFrame":
        """Name the tried setting that the model believes best, which need not be the luckiest.

        Args:
            results: The experiments so far.
            given: As for `suggest`. Each tried setting is judged under these conditions.

        Returns:
            One row or, for several objectives, the Pareto set. It has the columns of `suggest`,
            then ``NAME measured`` for each result and condition, and the number of the ``row``.

        Raises:
            ValueError: If no complete row is within the ranges, constraints and limits.

        Example:
            >>> temperature = campaign.best("results.csv")["temperature"][0]
        """
        given = self.conditions(given)
        return _frame(self.recommended(self.study(results, review=True), given))

    def study(
        self,
        results: "TableLike | None" = None,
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
        config, study = self.config, self._empty_study(self.config.goals, seed)
        self.declare(study)
        table = None if results is None else self.table(results)
        study.set_related(related.read(config, self.folder, table))
        if table is None:
            return study
        rows = experiments.read(table, config)
        ids = dict(zip((each.name for each in rows), experiments.row_ids(rows), strict=True))
        waiting = sum(each.is_pending for each in rows) if pending else 0
        if waiting > MOST_PENDING:
            study.set_user_attr(_LEFT_OUT, waiting)
        if not pending or waiting > MOST_PENDING:
            rows = [each for each in rows if not each.is_pending]
        settings = list(self._settings(rows))
        trials = []
        for each, setting in zip(rows, settings, strict=True):
            trial = each.trial(config, setting, self._with_retired)
            trial.user_attrs["row id"] = ids[each.name]
            trials.append(trial)
        study.add_trials(trials)
        checks.on_settings(config, self._bounds, rows, settings)
        checks.on_ranges(config, rows)
        if review:
            checks.on_outliers(config, rows, trials, lambda goal: self._empty_study(goal, 0))
        return study

    def declare(self, study: Study) -> None:
        """Give a study the campaign's space, constraints, roles, result names and ranges.

        Args:
            study: One with the campaign's directions. What it has already is not logged again.
        """
        config, history = self.config, study.snapshot().history
        study.declare_space(self.space, config.parameter_constraints, retired=config.retired)
        study.declare_roles(context=config.context, shared=config.shared)
        if study.metric_names != list(config.goals):
            study.set_metric_names(list(config.goals))
        ranges = [each.range for each in config.objectives.values()]
        if ranges and ranges != [each.range for each in history.objectives]:
            study.set_metric_ranges(ranges)
        if study.user_attrs.get("results") != (note := records.note(config)):
            study.set_user_attr("results", note)

    def conditions(self, given: Mapping[str, Any] | Sequence[str] | None) -> dict[str, Any]:
        """Check the values of the parameters that have ``context``.

        Args:
            given: The values by name, or texts such as ``"humidity=41"``.

        Returns:
            Each condition's number or choice.
        """
        return read_conditions(given or {}, self.space, self.config.context)

    def check_batch(self, n: int, given: Mapping[str, Any]) -> None:
        """Raise ``ValueError`` if no batch can meet the constraints, before any study is stored.

        Args:
            n: The size of the batch.
            given: From `conditions`.
        """
        history = self._empty_study(self.config.goals, 0).snapshot().history
        feasibility.check_batch(history, n, given, given, ())

    def table(self, source: TableLike, results: bool = True, sheet: SheetNames = None) -> Table:
        """Find the campaign's columns in a source, to read it once and use it many times.

        Args:
            source: A DataFrame or a path.
            results: Whether it must have the result columns. A pool of candidates need not.
            sheet: The worksheet, or several. By default, all that have the campaign's columns.

        Returns:
            A table that every method takes in place of the source.

        Example:
            >>> batch = campaign.suggest(campaign.table("book.xlsx", sheet="May"))
        """
        if isinstance(source, Table):
            return source
        if isinstance(source, str | os.PathLike):
            return self.table_in(sheets.content_of(Path(source)), Path(source).name, results, sheet)
        return self._find([sheets.Sheet.of_frame("The table", source)], "The table", results)

    def table_in(
        self, content: bytes, label: str, results: bool = True, sheet: SheetNames = None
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
        return self._find(sheets.readings(label, content, sheet), label, results, bool(sheet))

    def next_batch(
        self,
        study: Study,
        n: int,
        candidates: "TableLike | None" = None,
        given: Mapping[str, Any] | None = None,
    ) -> Batch:
        """`suggest`, as plain records.

        Args:
            study: From `study`. It gets the batch as running trials.
            n: How many experiments to choose.
            candidates: A table of settings to choose from.
            given: As for `suggest`.

        Returns:
            The batch, both with predictions and as rows to add to the table.
        """
        if waiting := study.user_attrs.get(_LEFT_OUT):
            raise CampaignError(
                f"{waiting:,} rows have no result, and at most {MOST_PENDING:,} may be pending. "
                "If they are settings to choose from, use the table as a pool: name it after "
                "--candidates as well."
            )
        config, given = self.config, self.conditions(given)
        if candidates is None:
            asked = [trial.params for trial in study.ask_batch(n, given=given)]
            settings = self._bounds.round(asked, given, config.shared)
            cells = settings
        else:
            table = self.table(candidates, results=False)
            chosen = choose_from(table, config, self._bounds, study, n, given)
            settings = [setting for setting, _ in chosen]
            cells = [each for _, each in chosen]
        blanks = dict.fromkeys([*self.space, *config.result_columns])
        rows = [blanks | each for each in cells]
        try:
            predictions: Sequence[Prediction | None] = study.predict(settings)
        except ValueError:
            predictions = [None] * len(rows)
            if study.best_trials:
                logger.warning("There are too few distinct results for predictions yet.")
        results, pairs = records.Results.of(study.snapshot()), zip(rows, predictions, strict=True)
        return Batch(
            [{n: row[n] for n in self.space} | results.predicted(each) for row, each in pairs], rows
        )

    def recommended(self, study: Study, given: Mapping[str, Any] | None = None) -> list[Record]:
        """`best`, as plain records.

        Args:
            study: From `study`.
            given: As for `best`.

        Returns:
            A record for each recommended setting, with its predictions and measurements.
        """
        given, snapshot = self.conditions(given), study.snapshot()
        if not snapshot.get_trials(False, [TrialState.COMPLETE]):
            raise CampaignError("No row has all its results yet, so none is best.")
        if not given and not snapshot.pareto_front(reachable=True):
            raise CampaignError(
                "No row with all its results is within the ranges, constraints and limits yet."
            )
        found = records.recommended(snapshot, given, "row")
        known = {
            key for trial in snapshot.get_trials(False) if trial.values for key in trial.constraints
        }
        for name, outcome in self.config.outcomes.items():
            if not known >= outcome.limits(name).keys():
                logger.warning("No complete row has %r, so its limit may not be met.", name)
        checks.on_recommended([each.trials for each in found])
        return [{name: each.record[name] for name in self.space} | each.record for each in found]

    def _find(
        self, readings: Sequence[sheets.Sheet], label: str, results: bool, is_picked: bool = False
    ) -> Table:
        config = self.config
        names = [*self.space, *config.result_columns] if results else list(self.space)
        optional = () if results else config.context
        return Table.find(readings, names, label, config, optional, is_picked)

    def _settings(self, rows: Sequence[Experiment]) -> Iterator[Record]:
        """What each row counts as. A pending one without conditions has those of the row above."""
        latest = {name: self.space[name].quantile(0.5) for name in self.config.context}
        for each in rows:
            setting = latest | each.params
            yield self._bounds.snap(setting)
            latest = {name: setting[name] for name in latest}

    def _empty_study(self, goals: Mapping[str, Direction], seed: int) -> Study:
        with quiet():
            study = create_study(directions=list(goals.values()), seed=seed)
        study.declare_space(
            self.space, self.config.parameter_constraints, retired=self.config.retired
        )
        return study


def _is_same_table(first: "TableLike | None", second: "TableLike | None") -> bool:
    """Whether two sources are one object, or paths of one file."""
    if isinstance(first, str | os.PathLike) and isinstance(second, str | os.PathLike):
        return Path(first).exists() and Path(first).samefile(second)
    return first is not None and first is second


def count_rows(study: Study) -> Counter[str]:
    """How many rows of a campaign's study are measured, partly measured, failed and pending."""
    words = {"COMPLETE": "measured", "PRUNED": "partly measured", "FAIL": "failed"}
    counts = Counter(words.get(t.state.name, "pending") for t in study.get_trials(deepcopy=False))
    return counts + Counter(pending=study.user_attrs.get(_LEFT_OUT, 0))


def _frame(rows: list[Record]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows)
