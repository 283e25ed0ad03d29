"""The recipes that need torch, Ray or MLflow. `docs/recipes.md` says how to run this file."""

import math
import os
import re
from pathlib import Path

import pytest

import upswing

os.environ |= {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
}
pytestmark = pytest.mark.filterwarnings("ignore")
PAGE = (Path(__file__).parents[2] / "docs/recipes.md").read_text("utf-8")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def recipe(word, **names):
    """Run the first block that has the word, and return its variables."""
    code = next(c for c in re.findall(r"^```py\w*\n(.*?)^```", PAGE, re.S | re.M) if word in c)
    exec(code, names := {"__name__": "__main__", "upswing": upswing, **names})
    return names


def states(study):
    return [trial.state.name for trial in study.trials]


def test_lightning_prunes_here_and_in_a_process():
    import lightning
    import torch

    class Model(lightning.LightningModule):
        def __init__(self, rate):
            super().__init__()
            self.rate, self.weights = rate, torch.nn.Parameter(torch.zeros(3))

        def training_step(self, batch):
            return (batch @ self.weights - batch.sum(1)).square().mean()

        def validation_step(self, batch):
            self.log("val_loss", self.training_step(batch))

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), self.rate)

    torch.manual_seed(0)
    loader = torch.utils.data.DataLoader(torch.randn(32, 3), batch_size=16)
    names = recipe("lightning.Trainer", Model=Model, train_loader=loader, val_loader=loader)
    assert set(states(names["study"])) == {"COMPLETE", "PRUNED"}

    def objective(trial):
        upswing.integration.PyTorchLightningPruningCallback(trial, "val_loss").check_pruned()
        return names["with_lightning"](trial)

    study = upswing.create_study(pruner=upswing.pruners.ThresholdPruner(upper=1, n_warmup_steps=4))
    for executor in ("thread", "process"):
        study.enqueue_trial({"rate": 0.1}), study.enqueue_trial({"rate": 1e-4})
        study.optimize(objective, 2, executor=executor)
    assert states(study) == ["COMPLETE", "PRUNED"] * 2


@pytest.fixture
def trainer():
    import torch
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=8, num_hidden_layers=1, **sizes)
    rows = [{"input_ids": torch.tensor([1, 2 + k % 2]), "labels": k % 2} for k in range(32)]
    options = {"num_train_epochs": 8, "eval_strategy": "epoch", "save_strategy": "no"}
    return transformers.Trainer(
        args=transformers.TrainingArguments("output", report_to=[], disable_tqdm=True, **options),
        model_init=lambda: transformers.BertForSequenceClassification(config),
        train_dataset=rows,
        eval_dataset=rows,
    )


def test_hugging_face_runs_a_stored_study_with_its_pruner(trainer):
    names = recipe("hyperparameter_search", trainer=trainer)
    study, best = upswing.load_study(storage="sqlite:///study.db"), names["best"]
    assert set(states(study)) == {"COMPLETE", "PRUNED"}
    assert min(len(trial.intermediate_values) for trial in study.trials) < 8
    assert best[:3] == (str(study.best_trial.number), study.best_value, study.best_params)
    trainer.hyperparameter_search(names["space"], n_trials=1, study=study, catch=ValueError)
    assert len(study.trials) == 13


def test_hugging_face_takes_several_objectives_and_still_takes_optunas_studies(trainer):
    def search(**options):
        return trainer.hyperparameter_search(
            lambda trial: {"learning_rate": trial.suggest_float("learning_rate", 1e-3, 1e-2)},
            n_trials=1,
            **options,
        )

    upswing.integration.register_with_transformers()
    study = upswing.create_study(directions=["minimize", "maximize"])
    [best] = search(study=study, compute_objective=lambda metrics: [metrics["eval_loss"], 2])
    assert best.objective == study.trials[0].values
    assert search(sampler=upswing.integration.OptunaSampler()).run_id == "0"
    with pytest.raises(ValueError, match="direction is minimize"):
        search(study=upswing.create_study(), direction="maximize")
    with pytest.raises(ValueError, match="one trial at a time"):
        search(study=study, n_jobs=2)


def test_rays_searcher_converges_across_a_checkpoint():
    """A cluster would ask the network which cloud it is in, so this does the tuner's part."""
    search, losses = recipe("OptunaSearch(")["search"], []
    for k in range(12):
        if k == 8:
            search.save("searcher")
            (search := recipe("OptunaSearch(")["search"]).restore("searcher")
        for name, config in [(name, search.suggest(name)) for name in (f"{k}a", f"{k}b")]:
            losses.append((math.log10(config["rate"]) + 2) ** 2 + abs(config["layers"] - 2))
            search.on_trial_result(name, {"loss": losses[-1], "training_iteration": 1})
            search.on_trial_complete(name, {"loss": losses[-1]})
    assert min(losses) < 1e-3


def test_mlflow_gets_a_run_for_each_trial(tmp_path):
    import mlflow

    def objective(trial):
        trial.report(rate := trial.suggest_float("rate", 0, 1), 0)
        return None if trial.number == 3 else rate

    mlflow.set_tracking_uri((tmp_path / "mlruns").as_uri())
    study = recipe("import mlflow", with_lightgbm=objective)["study"]
    runs = mlflow.search_runs(output_format="list", order_by=["start_time"])
    assert [run.data.metrics.get("value") for run in runs] == [t.value for t in study.trials]
    assert [run.data.tags["state"] for run in runs] == states(study)
