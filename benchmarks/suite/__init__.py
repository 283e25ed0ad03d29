"""The problems of the search benchmark. All are minimised, and run in Upswing or Optuna."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.suite import live
from benchmarks.suite.live import Live
from benchmarks.suite.synthetic import Bbob, Tree
from benchmarks.suite.tables import Branches, Objective, Table, lcbench


@dataclass(frozen=True)
class Long:
    """A problem with a larger budget."""

    problem: Bbob | Table | Live
    budget = 500
    kind = "long"

    @property
    def name(self) -> str:
        return f"long_{self.problem.name}"

    def objective(self, seed: int, data: Path) -> Objective:
        return self.problem.objective(seed, data)


Problem = Bbob | Tree | Table | Branches | Live | Long

_TROUBLES = ("bound", "useless", "mixed", "noise", "plateaus", "crashes")

_FOREST = Table("hpo_openml_random_forest_task9976", slice(6), "predictive_accuracy")
_BOOST = Table("hpo_openml_adaboost_task9952", slice(5), "predictive_accuracy", ("learning_rate",))
_BARREL = Table("lab_crossed_barrel", slice(4), "toughness")
_ARYLATION = Table("lab_edbo_direct_arylation", slice(1, 6), "yield", kind="categorical")


def _cells(target: str, suffix: str = "") -> Table:
    return Table("hpo_nasbench201", slice(6), target, kind="categorical", suffix=suffix)


def _troubled(functions: tuple[int, ...]) -> list[Problem]:
    pairs = zip(functions, _TROUBLES, strict=True)
    return [Bbob(f, 6 if kind == "mixed" else 4, kind, budget=60) for f, kind in pairs]


def _trained(dataset: str) -> list[Problem]:
    budgets = {
        live.xgboost: 50,
        live.svr: 25,
        live.any_model: 60,
        live.decision_tree: 40,
        live.network: 50,
        live.pipeline: 30,
        live.weighted: 80,
        live.subset: 60,
    }
    return [Live(model, dataset, budget) for model, budget in budgets.items()]


_HEADLINE: list[Problem] = [
    *(Bbob(f) for f in range(2, 25, 2)),
    lcbench("fashion_mnist"),
    _BOOST,
    _cells("cifar100_val"),
    _ARYLATION,
]

SUITES: dict[str, list[Problem]] = {
    "headline": _HEADLINE,
    # This part is run only to report.
    "confirming": [
        *_HEADLINE,
        Bbob(8, 2, budget=25),
        Bbob(14, 20),
        *_troubled((6, 14, 8, 14, 2, 8)),
        Table("lab_autoam", slice(4), "Score", budget=40),
        Table("lab_p3ht", slice(5), "Conductivity (measured) (S/cm)", budget=50),
        Table("lab_perovskite", slice(3), "Instability index", maximize=False, budget=25),
        Table("lab_olympus_fullerenes", slice(3), "product", budget=25),
        Table("hpo_llm_lora_fr_en", slice(5), "bleu_optimal", budget=25),
        *_trained("breast_cancer"),
        *(Live(model, "wine", 50) for model in (live.xgboost, live.network, live.weighted)),
        Tree(depth=3, own=2, shared=1),
        Branches("three_tables_b", (lcbench("fashion_mnist"), _BOOST, _ARYLATION)),
        Long(Bbob(18, 5)),
        Long(lcbench("fashion_mnist")),
        Long(Live(live.svr, "wine", 25)),
    ],
    # The defaults are chosen on this part.
    "tuning": [
        *(Bbob(f, d) for f, d in zip(range(1, 24, 2), (10, 3, 6, 6, 3, 6) * 2, strict=True)),
        *map(lcbench, ("higgs", "helena", "car")),
        _FOREST,
        Table("hpo_nmt_sw_en", slice(6), "dev_bleu", budget=40),
        Table("hpo_nmt_sw_en", slice(6), "dev_ppl", maximize=False, budget=30, suffix="_ppl"),
        Table("lab_agnp", slice(5), "loss", maximize=False),
        _BARREL,
        Table("lab_olympus_suzuki_i", slice(4), "yield", budget=40),
        Table("lab_olympus_suzuki_i", slice(4), "turnover", budget=30, suffix="_turnover"),
        _cells("imagenet_val", "_imagenet"),
        *_troubled((9, 13, 17, 1, 9, 13)),
        *_trained("diabetes"),
        Tree(depth=2, own=3, shared=2),
        Branches("three_tables_a", (lcbench("higgs"), _FOREST, _BARREL)),
    ],
}

FOR_AX = [
    problem
    for problem in SUITES["confirming"]
    if (problem.budget <= 40 and problem.kind != "conditional")
    or problem.kind in ("bound", "noise")
]
"""Ax takes seconds for each trial, so it runs the short problems, and two more that are BBOB."""
