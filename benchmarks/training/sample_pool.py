"""A pool of synthetic samples that worker processes keep renewing, so that training never waits for them."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from threading import Thread

import numpy as np
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

type Generator[Source, Item] = Callable[[np.random.Generator, list[Source]], Iterator[Item]]

# Cores left to the training process itself.
_RESERVED_CORE_COUNT = 3
# Unix niceness of the workers, so that they yield to the training process on a small machine.
_WORKER_NICENESS = 10


class _WorkerStream[Source, Item](IterableDataset):
    def __init__(self, generate: Generator[Source, Item], sources: list[Source], seed: int) -> None:
        self._generate, self._sources, self._seed = generate, sources, seed

    def __iter__(self) -> Iterator[Item]:
        os.nice(_WORKER_NICENESS)
        worker = get_worker_info()
        return self._generate(
            np.random.default_rng([self._seed, worker.id]), self._sources[worker.id :: worker.num_workers]
        )


class SamplePool[Source, Item, Sample]:
    """The most recent samples from one process per spare core.

    Args:
        generate: Yields items endlessly, from a worker's share of `sources`.
        sources: What the items are made from.
        upload: Converts an item to a sample on the training device.
        capacity: The number of samples kept.
        seed: Seed of the workers' random generators.
    """

    def __init__(
        self,
        generate: Generator[Source, Item],
        sources: list[Source],
        upload: Callable[[Item], Sample],
        capacity: int,
        seed: int,
    ) -> None:
        worker_count = int(np.clip(os.cpu_count() - _RESERVED_CORE_COUNT, 1, len(sources)))
        loader = DataLoader(
            _WorkerStream(generate, sources, seed), batch_size=None, num_workers=worker_count, in_order=False
        )
        samples = map(upload, loader)
        self._samples = deque([next(samples)], capacity)
        Thread(target=self._samples.extend, args=(samples,), daemon=True).start()

    def draw(self, rng: np.random.Generator) -> Sample:
        """Draw one of the samples."""
        return self._samples[rng.integers(len(self._samples))]
