"""Unpacks Fashion-MNIST (Zalando Research, MIT licence) into a folder of PNG files for each class.

SOURCE has the data set's four `.gz` files, as Debian's package `dataset-fashion-mnist` does in
/usr/share/datasets/fashion-mnist.
"""

import argparse
import gzip
from pathlib import Path

from PIL import Image

SIDE = 28


def unpack(source: Path, folder: Path, first: int | None = None) -> None:
    for split, name in [("train", "train"), ("test", "t10k")]:
        pixels = gzip.decompress((source / f"{name}-images-idx3-ubyte.gz").read_bytes())[16:]
        labels = gzip.decompress((source / f"{name}-labels-idx1-ubyte.gz").read_bytes())[8:]
        for number, label in enumerate(labels[:first]):
            path = folder / split / str(label) / f"{number:05}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            picture = pixels[number * SIDE**2 : (number + 1) * SIDE**2]
            Image.frombytes("L", (SIDE, SIDE), picture).save(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first", type=int, help="only so many pictures of each split")
    unpack(**vars(parser.parse_args()))
