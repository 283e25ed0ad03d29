"""A training script with Hydra, which logs through Python's logger."""

import logging

import hydra
from model import losses, network


@hydra.main(version_base=None, config_path=".", config_name="defaults")
def main(cfg):
    model = network(cfg.model.hidden, cfg.optim.lr, cfg.optim.name, momentum=cfg.optim.momentum)
    for epoch, loss in enumerate(losses(model, cfg.epochs)):
        logging.info("Epoch %d/%d - val/loss: %.4f", epoch, cfg.epochs, loss)


if __name__ == "__main__":
    main()
