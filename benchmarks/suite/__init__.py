"""The problems of the search benchmark. All are minimised, and run in Upswing or Optuna."""

from benchmarks.suite.live import Live, any_model, svr, xgboost
from benchmarks.suite.synthetic import Bbob, Tree
from benchmarks.suite.tables import Branches, Table, lcbench

Problem = Bbob | Tree | Table | Branches | Live

_TROUBLES = ("bound", "useless", "mixed", "noise", "plateaus", "crashes")

_FOREST = Table("hpo_openml_random_forest_task9976", slice(6), "predictive_accuracy")
_BOOST = Table("hpo_openml_adaboost_task9952", slice(5), "predictive_accuracy", ("learning_rate",))
_BARREL = Table("lab_crossed_barrel", slice(4), "toughness")
_ARYLATION = Table("lab_edbo_direct_arylation", slice(1, 6), "yield")

_HEADLINE: list[Problem] = [
    *(Bbob(f) for f in range(2, 25, 2)),
    lcbench("fashion_mnist"),
    _BOOST,
    Table("hpo_nasbench201", slice(6), "cifar100_val"),
    _ARYLATION,
]


def _troubled(functions: tuple[int, ...]) -> list[Problem]:
    pairs = zip(functions, _TROUBLES, strict=True)
    return [Bbob(f, 6 if kind == "mixed" else 4, kind, budget=60) for f, kind in pairs]


SUITES: dict[str, list[Problem]] = {
    "headline": _HEADLINE,
    # This part is run only to report.
    "confirming": [
        *_HEADLINE,
        Bbob(8, 2, budget=25),
        Bbob(14, 20),
        *_troubled((6, 14, 8, 14, 2, 8)),
        Live(xgboost, "breast_cancer", 50),
        Live(svr, "breast_cancer", 25),
        Live(any_model, "breast_cancer", 60),
        Tree(depth=3, own=2, shared=1),
        Branches("three_tables_b", (lcbench("fashion_mnist"), _BOOST, _ARYLATION)),
    ],
    # The defaults are chosen on this part.
    "tuning": [
        *(Bbob(f, d) for f, d in zip(range(1, 24, 2), (10, 3, 6, 6, 3, 6) * 2, strict=True)),
        *map(lcbench, ("higgs", "helena", "car")),
        _FOREST,
        Table("hpo_nmt_sw_en", slice(6), "dev_bleu", budget=40),
        Table("lab_agnp", slice(5), "loss", maximize=False),
        _BARREL,
        Table("lab_olympus_suzuki_i", slice(4), "yield", budget=40),
        *_troubled((9, 13, 17, 1, 9, 13)),
        Live(xgboost, "diabetes", 50),
        Live(svr, "diabetes", 25),
        Live(any_model, "diabetes", 60),
        Tree(depth=2, own=3, shared=2),
        Branches("three_tables_a", (lcbench("higgs"), _FOREST, _BARREL)),
    ],
}
