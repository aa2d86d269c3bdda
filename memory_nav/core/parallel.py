"""Runs independent jobs on the machine's cores, one thread each."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

import cv2
from tqdm import tqdm

Job = TypeVar("Job")
Result = TypeVar("Result")


def _limit_opencv_threads() -> None:
    cv2.setNumThreads(1)


def run_jobs(run_job: Callable[[Job], Result], jobs: Sequence[Job], worker_count: int, title: str) -> Iterator[Result]:
    """Results in the order of `jobs`, with a progress bar."""
    if worker_count == 1:
        _limit_opencv_threads()
        yield from map(run_job, tqdm(jobs, title, mininterval=2))
        return
    os.environ["OMP_NUM_THREADS"] = "1"  # read by each worker as it starts
    pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"), _limit_opencv_threads)
    try:
        yield from tqdm(pool.map(run_job, jobs), title, len(jobs), mininterval=2)
    finally:
        pool.shutdown(cancel_futures=True)
