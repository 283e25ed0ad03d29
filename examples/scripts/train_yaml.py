"""A training script that reads a YAML file, and writes a metrics.csv as Lightning does."""

import csv
import sys
from pathlib import Path

import yaml
from model import losses, network

cfg = yaml.safe_load(Path(sys.argv[1]).read_text())
model = network(**cfg["model"])
folder = Path(cfg["log_dir"])
folder /= f"version_{len(list(folder.glob('version_*')))}"
folder.mkdir(parents=True)
with (folder / "metrics.csv").open("w", newline="", buffering=1) as file:
    log = csv.DictWriter(file, ["epoch", "train_loss", "val_loss"])
    log.writeheader()
    for epoch, loss in enumerate(losses(model, cfg["epochs"])):
        log.writerow({"epoch": epoch, "val_loss": loss})
        log.writerow({"epoch": epoch, "train_loss": model.loss_})
