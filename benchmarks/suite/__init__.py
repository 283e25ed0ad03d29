"""The problems of the search benchmark. All are minimised, and run in Upswing or Optuna."""

from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.paper.problems import SEVERAL_OBJECTIVES
from benchmarks.suite import edited, live
from benchmarks.suite.edited import Edited
from benchmarks.suite.learners import Agent, Booster, Network
from benchmarks.suite.live import Live
from benchmarks.suite.synthetic import Bbob, Front, Tree
from benchmarks.suite.tables import Branches, Objective, Table, Yahpo, lcbench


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


Recorded = Table | Yahpo | Network | Agent | Booster
"""A real task that is looked up or interpolated, and so is cheap to run."""

Problem = Recorded | Live | Bbob | Tree | Branches | Long | Edited | Front
"""The kind "categorical" marks a space of nothing but choices, or nearly."""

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


def _families(part: int) -> list[Problem]:
    """The first tasks of each family, in sorted order, go to part 0 and part 1 in turn."""

    def share(tasks: str) -> list[str]:
        return tasks.split()[part::2]

    def tuned(family: str, task: str, columns: int, target: str, budget: int) -> Table:
        options = {"kind": family, "suffix": f"_{task}", "task": ("task", (task,))}
        file = f"related/{family}"
        return Table(file, slice(columns), target, (), False, budget, geometric=True, **options)

    def reaction(file: str, columns: slice, name: str, column: str, values: list[str]) -> Table:
        options = {"kind": "categorical", "suffix": f"_{name}", "task": (column, tuple(values))}
        return Table(f"related/{file}", columns, "yield", budget=30, **options)

    # Tasks 167200 and 168329 are higgs and helena, which the tuning part has as tables.
    networks = """34539 126025 126026 126029 146212 167083 167149 167152
        167161 167181 167184 167185 167190 167201 168331 168335"""
    boosted = "a6a australian german.numer heart ijcnn1 madelon"
    forecasts = "electricity exchange-rate m4-Daily m4-Hourly m4-Monthly m4-Quarterly"
    # One substrate has only 20 or 24 conditions, so a task also chooses among substrates.
    alcohols = [f"s{k}" for k in range(1 + part, 38, 2)]
    return [
        *(Yahpo(int(task)) for task in share(networks)),
        *(tuned("xgboost", task, 8, "metric_error", 60) for task in share(boosted)),
        *(tuned("deepar", task, 6, "metric_CRPS", 40) for task in share(forecasts)),
        *(
            reaction("aryl_scope_ligand", slice(1, 3), task, "electrophile_id", [task])
            for task in share("e1 e2 e3 e4 e5 e7 e9 e10")
        ),
        reaction("deoxyf", slice(3), ("odd", "even")[part], "substrate_name", alcohols),
    ]


def _edited(part: int) -> list[Problem]:
    """For each trouble and part: the BBOB function, dimension, budget and trials before an edit."""
    settings = {
        edited.narrowed_range: ((1, 4, 60, 25), (14, 3, 70, 40)),
        edited.retired_choice: ((9, 2, 60, 30), (14, 3, 70, 35)),
        edited.added_parameter: ((13, 3, 60, 25), (8, 4, 70, 35)),
        edited.removed_parameter: ((1, 5, 60, 35), (6, 4, 60, 30)),
        edited.fixed_bug: ((1, 3, 80, 30), (14, 2, 80, 25)),
        edited.dependent_range: ((9, 3, 50), (14, 4, 60)),
        edited.dependent_choices: ((1, 2, 60), (8, 3, 70)),
        edited.flat_branch: ((13, 2, 60), (8, 3, 70)),
        edited.wide_range: ((1, 2, 50), (14, 3, 60)),
        edited.divergence: ((1, 3, 50), (14, 5, 70)),
        edited.fine_grid: ((13, 3, 50), (8, 4, 60)),
    }
    return [Edited(trouble, *parts[part]) for trouble, parts in settings.items()]


def _openml(kind: str, columns: int, tasks: list[int], log: tuple[str, ...] = ()) -> list[Problem]:
    family = Table(
        f"tuning/{kind}", slice(columns), "predictive_accuracy", log, budget=30, kind=kind
    )
    return [replace(family, suffix=f"_{task}", task=("task_id", (task,))) for task in tasks]


def _lab(name: str, columns: int, budget: int, *results: str) -> list[Problem]:
    """A task for each result of one of Olympus's tables. Its header ends in its direction."""
    return [
        Table(
            f"olympus/{name}",
            slice(columns),
            result,
            maximize=result.endswith("(maximize)"),
            budget=budget,
            kind="olympus",
            suffix=f"_{result.split()[0]}",
        )
        for result in results
    ]


_AGENTS = """ppo_box2d_lunar_lander ppo_brax_hopper ppo_cc_acrobot ppo_cc_cartpole
    ppo_minigrid_unlock ppo_minigrid_four_rooms ppo_atari_qbert ppo_atari_this_game
    dqn_cc_acrobot dqn_cc_cartpole dqn_atari_qbert dqn_minigrid_four_rooms"""

# Each of these families lies wholly in one part. A task is left out if ten random settings usually
# come within 0.5% of the best of 300, or if over a tenth of its training runs diverge. Of the rest,
# the OpenML families give their first eight.
_CONFIRMING_FAMILIES: list[Problem] = [
    Network("fcnet", "naval_propulsion"),
    Network("fcnet", "protein_structure"),
    *map(Agent, _AGENTS.split()),
    *_openml("adaboost", 5, [22, 31, 219, 3481, 3510, 3561, 3913, 9971], log=("learning_rate",)),
    *_lab("alkox", 4, 25, "conversion (maximize)"),
    *_lab("hplc", 6, 40, "peak_area (maximize)"),
    *_lab("snar", 4, 25, "impurity (minimize)"),
    *_lab("redoxmers", 4, 40, "abs_lam_diff (minimize)", "ered (minimize)", "gsol (minimize)"),
]
_TUNING_FAMILIES: list[Problem] = [
    *(Network("mlp", task) for task in ("australian", "blood_transfusion", "phoneme", "vehicle")),
    *_openml("random_forest", 6, [22, 43, 219, 3512, 3567, 9956, 9985, 125922]),
    *map(Booster, (3, 31, 1049, 1067, 1485, 40981, 41146, 54)),
    *_lab("suzuki", 4, 25, "yield (maximize)"),
    *_lab("suzuki_ii", 4, 30, "yield (maximize)", "turnover (maximize)"),
    *_lab("suzuki_iv", 4, 30, "yield (maximize)", "turnover (maximize)"),
    *_lab("lnp3", 5, 25, "drug_loading (maximize)", "encap_efficiency (maximize)"),
    *_lab("lnp3", 5, 25, "particle_diameter (minimize)"),
]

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
        *_families(1),
        *_edited(1),
        *map(Front, SEVERAL_OBJECTIVES[1::2]),
        *_CONFIRMING_FAMILIES,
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
        *map(Long, (Bbob(17, 5), Bbob(21, 4), Bbob(9, 6), lcbench("higgs"))),
        *_families(0),
        *_edited(0),
        *map(Front, SEVERAL_OBJECTIVES[0::2]),
        *_TUNING_FAMILIES,
    ],
}


_BEYOND_AX = ("conditional", "fronts", "edited", "crashes", "long")


def is_real(problem: Problem) -> bool:
    """Whether it is a real tuning task or a lab's. A long problem only repeats one."""
    return isinstance(problem, Recorded | Live)


def takes_on(optimiser: str, problem: Problem) -> bool:
    """Whether the optimiser can be run on the problem. HEBO takes seconds for each trial."""
    match optimiser:
        case "optuna-gp":
            return problem.kind != "edited"
        case "ax":
            return problem in SUITES["confirming"] and problem.kind not in _BEYOND_AX
        case "hebo":
            return problem in _families(1)[:3]
    return True
