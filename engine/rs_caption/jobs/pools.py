"""Where blocks run: in this process, or in several on this machine."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from queue import SimpleQueue
from threading import Thread
from typing import Any

from rs_caption.errors import DeviceError, RsCaptionError
from rs_caption.jobs.source import Source
from rs_caption.jobs.worker import ModelChoice, Outcome, Task, Worker
from rs_caption.model.devices import gpu_devices, usable_cores

_REMOTE_READERS = 4
_THREADS_A_PROCESS = 2  # one reads while the other captions


@dataclass(frozen=True)
class Pool:
    device: str
    submit: Callable[[Task], Future[Outcome]]
    capacity: Callable[[], int]
    """How many tasks can run at once."""


def local_pool(
    model: ModelChoice, workers: int | None, sources: Sequence[Source]
) -> AbstractContextManager[Pool]:
    if any(source.scene for source in sources):  # its callback takes one call at a time, in this process
        return _threads(model, readers=1)
    gpus = gpu_devices() if model.device != "cpu" else []
    devices = assign_devices(model.device, workers, gpus)
    if len(devices) > 1:
        return _processes([replace(model, device=device) for device in devices])
    readers = max(1, usable_cores() // (2 if gpus else 8))
    if not all(source.is_local for source in sources):
        readers = max(readers, _REMOTE_READERS)
    return _threads(model, min(readers, 8))


def assign_devices(device: str, workers: int | None, gpus: Sequence[str]) -> list[str]:
    """One for each worker. With no number of `workers` given, there is one a GPU."""
    choices = [gpu for gpu in gpus if device == "auto" or gpu.startswith(device)] or [device]
    return [choices[number % len(choices)] for number in range(workers or len(choices))]


@contextmanager
def _threads(model: ModelChoice, readers: int) -> Iterator[Pool]:
    worker = Worker(model, readers)
    executor = ThreadPoolExecutor(readers + 1)
    try:
        yield Pool(worker.device, lambda task: executor.submit(worker.run, task), lambda: readers + 1)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
        worker.close()


@contextmanager
def _processes(models: Sequence[ModelChoice]) -> Iterator[Pool]:
    """Each thread of a child has a pipe of its own, so either side knows at once when the other died."""
    context = multiprocessing.get_context("spawn")  # neither CUDA nor GDAL survives a fork
    size = len(models) * _THREADS_A_PROCESS
    idle: SimpleQueue[Connection] = SimpleQueue()

    def run(task: Task) -> Outcome:
        pipe = idle.get()
        try:
            return _ask(pipe, task)
        finally:
            idle.put(pipe)

    with ExitStack() as stack:
        executor = ThreadPoolExecutor(size)
        stack.callback(executor.shutdown, cancel_futures=True)
        children = []
        for model in models:
            ours, theirs = zip(*(context.Pipe() for _ in range(_THREADS_A_PROCESS)), strict=True)
            child = context.Process(
                target=_serve, args=(model, max(1, usable_cores() // len(models)), theirs)
            )
            child.start()
            stack.callback(child.join)
            stack.callback(child.kill)
            for pipe in theirs:
                pipe.close()
            children.append(ours)
        devices = dict.fromkeys(_ask(pipes[0], None) for pipes in children)
        for one_of_each in zip(*children, strict=True):
            for pipe in one_of_each:
                idle.put(pipe)
        name = f"{', '.join(devices)} ({len(models)} workers)"
        yield Pool(name, lambda task: executor.submit(run, task), lambda: size)


def _ask(pipe: Connection, task: Task | None) -> Any:
    """With no task, it waits for the child's first word: its device."""
    try:
        if task:
            pipe.send(task)
        answer = pipe.recv()
    except (EOFError, OSError) as error:
        message = "A worker stopped, perhaps for lack of memory. Run again with fewer --workers to go on."
        raise DeviceError(message) from error
    if isinstance(answer, Exception):
        raise answer
    return answer


def _serve(model: ModelChoice, threads: int, pipes: Sequence[Connection]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    try:
        worker = Worker(model, _THREADS_A_PROCESS, threads)
    except RsCaptionError as error:
        pipes[0].send(error)
        return
    for pipe in pipes[1:]:
        Thread(target=_answer, args=(worker, pipe)).start()
    _answer(worker, pipes[0], worker.device)


def _answer(worker: Worker, pipe: Connection, greeting: str | None = None) -> None:
    try:
        if greeting:
            pipe.send(greeting)
        while True:
            task = pipe.recv()
            try:
                pipe.send(worker.run(task))
            except Exception as error:
                pipe.send(error)
    finally:
        os._exit(1)  # the parent is gone
