"""Trains a small classifier on Fashion-MNIST, and carries on from CHECKPOINT if that exists.

Usage: python train_fashion.py ARCHIVE CHECKPOINT
"""

import io
import sys
from pathlib import Path
from typing import Any

import numpy
import torch
from PIL import Image

import hpf.torch

EPOCHS = 3
BATCH_SIZE = 256
SAVE_EVERY = 50


def decode(name: str, data: bytes) -> tuple[Any, int]:
    """The pixels, and the class that a name such as `train/3/00020.png` has."""
    return numpy.array(Image.open(io.BytesIO(data))), int(name.split("/")[1])


class Trainer:
    def __init__(self, steps: int) -> None:
        layers = [torch.nn.Linear(28 * 28, 256), torch.nn.ReLU(), torch.nn.Linear(256, 10)]
        self.model = torch.nn.Sequential(torch.nn.Flatten(), *layers)
        self.optimizer = torch.optim.AdamW(self.model.parameters())
        self.schedule = torch.optim.lr_scheduler.OneCycleLR(self.optimizer, 0.01, steps)

    def learn(self, pictures: Any, labels: Any) -> None:
        self.optimizer.zero_grad()
        torch.nn.functional.cross_entropy(self.model(pictures / 255), labels).backward()
        self.optimizer.step()
        self.schedule.step()

    def count_right(self, pictures: Any, labels: Any) -> int:
        return int((self.model(pictures / 255).argmax(dim=1) == labels).sum())


def main(archive: str, checkpoint: Path) -> None:
    stream = hpf.Stream(archive, BATCH_SIZE, prefix="train", transform=decode)
    loader = hpf.torch.DataLoader(stream, num_workers=2)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    trainer = Trainer(steps=EPOCHS * len(loader))
    parts = vars(trainer) | {"loader": loader}
    if checkpoint.exists():
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)
        print(f"resuming in epoch {loader.epoch}")

    for epoch in range(loader.epoch, EPOCHS):
        for pictures, labels in loader:
            trainer.learn(pictures, labels)
            if (step := trainer.schedule.last_epoch) % SAVE_EVERY == 0:
                # Renamed into place, so that a kill leaves the last one whole.
                draft = checkpoint.with_suffix(".tmp")
                torch.save({name: part.state_dict() for name, part in parts.items()}, draft)
                draft.replace(checkpoint)
                print(f"epoch {epoch}: saved step {step}")

    test = hpf.torch.DataLoader(hpf.Stream(archive, BATCH_SIZE, prefix="test", transform=decode))
    counts = [(trainer.count_right(pictures, labels), len(labels)) for pictures, labels in test]
    right, total = map(sum, zip(*counts, strict=True))
    print(f"accuracy on the test set: {right / total:.2%}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
