"""A training script with argparse, which prints a line for each epoch and saves checkpoints."""

import argparse
import pickle
from pathlib import Path

from model import losses, network

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=1e-3)
parser.add_argument("--hidden", type=int, nargs="+", default=[64])
parser.add_argument("--epochs", type=int, default=48)
parser.add_argument("--out", type=Path, default=Path())
args = parser.parse_args()

checkpoint = args.out / "model.pickle"
model, done = network(args.hidden, args.lr), 0
if checkpoint.exists():
    model, done = pickle.loads(checkpoint.read_bytes())
for epoch, loss in enumerate(losses(model, args.epochs - done), done + 1):
    print(f"epoch {epoch} val_loss={loss:.4f}")
    partial = checkpoint.with_suffix(".partial")
    partial.write_bytes(pickle.dumps((model, epoch)))
    partial.replace(checkpoint)
print("Saved checkpoint")
