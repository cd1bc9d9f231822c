"""One network shared by many threads, so that a GPU gets their work in batches."""

from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future
from threading import Lock

import numpy as np


class Batcher:
    """Wraps a function of a stack of views. What arrives while it runs goes into its next call together."""

    def __init__(self, run: Callable[[np.ndarray], np.ndarray], batch_size: int) -> None:
        self.run, self.batch_size = run, batch_size
        self.waiting: deque[tuple[np.ndarray, Future[np.ndarray]]] = deque()
        self.running = Lock()

    def __call__(self, views: list[np.ndarray]) -> list[np.ndarray]:
        jobs = [(view, Future[np.ndarray]()) for view in views]
        self.waiting.extend(jobs)
        with self.running:
            by_shape = defaultdict(list)
            for _ in range(len(self.waiting)):
                job = self.waiting.popleft()
                by_shape[job[0].shape].append(job)
            for group in by_shape.values():
                for start in range(0, len(group), self.batch_size):
                    self.finish(group[start : start + self.batch_size])
        return [future.result() for _, future in jobs]

    def finish(self, batch: list[tuple[np.ndarray, Future[np.ndarray]]]) -> None:
        try:
            results = self.run(np.stack([view for view, _ in batch]))
        except Exception as error:  # the batch may hold other threads' views, and they must not wait for ever
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                future.set_result(result)
