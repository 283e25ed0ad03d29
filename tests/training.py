"""Objectives that can be tried cheaply: by fewer epochs, or at a lower fidelity."""

import upswing

EPOCHS = 16


def final_loss(params):
    return (params["x"] - 0.7) ** 2 + (params["y"] - 0.2) ** 2


def loss_of(trial):
    return final_loss({name: trial.suggest_float(name, 0, 1) for name in "xy"})


def train(trial, saves=False, after_epoch=lambda trial, epoch: None):
    """Each epoch costs 1. With ``saves``, it goes on from its checkpoint."""
    end = loss_of(trial)
    file = trial.checkpoint_dir / "epochs" if saves else None
    done = int(file.read_text()) if saves and file.exists() else 0
    for epoch in range(done, EPOCHS):
        trial.report(end + 1 / (epoch + 1) - 1 / EPOCHS, epoch)
        trial.set_cost(epoch + 1 - done)
        if saves:
            file.write_text(str(epoch + 1))
        after_epoch(trial, epoch)
        if trial.should_prune():
            raise upswing.TrialPruned
    return end


def train_with_checkpoints(trial):
    return train(trial, saves=True)


def simulate(trial, low=1 / 16, high=1.0):
    """A lower fidelity flatters every setting, so it would win if it were allowed to."""
    loss = loss_of(trial)
    share = trial.suggest_fidelity("share", low, high) / high
    trial.set_cost(max(share, 1 / 16))
    return loss - (1 - share)


def second_chances(study):
    return [trial for trial in study.trials if trial.resumed_from is not None]


def shares(study):
    return [trial.params["share"] for trial in study.trials]
