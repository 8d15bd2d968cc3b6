"""`nbstream learn`: a model for each part of the files, and a tree of merges."""

import copy
import json
import os
import sys
import time
from collections.abc import Generator, Hashable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from nbstream.cli import checks, terminal
from nbstream.cli.labelled import Labelled, labels_of, read_labelled
from nbstream.cli.model_options import ModelOptions
from nbstream.distributed.parts import Part, PartSource, divided, task_size
from nbstream.distributed.tree import last_level, untaught
from nbstream.errors import InputError, NBStreamError
from nbstream.inputs.nested import is_within, with_ancestors
from nbstream.io.labels import Labels
from nbstream.io.readers import Hints, Source
from nbstream.io.readers.options import ReadingOptions
from nbstream.models.classifier import Classifier
from nbstream.models.merging import merge_all

_FIRST_ROWS = 500  # They show the columns' roles.
_RETRIES = 2  # Of a task that fails. Dask makes up for a lost worker in any case.


class _CutFailed(InputError):
    """A part of the file at `args[0]` failed. Only the whole can show if and where it is bad."""


@dataclass
class _Job:
    """What every task is given, so that all read the files alike."""

    empty: Classifier
    label: str
    reading: ReadingOptions
    hints: Hints
    labels: Labels
    known: list[Hashable]  # Columns.
    named: list[str]  # The columns that the options name.

    def _blocks(
        self, model: Classifier, source: Source, labels: Labels, seen: set[Hashable]
    ) -> Generator[Labelled, None, None]:
        dropped = {self.label, *self.hints.ignored}
        with closing(source.blocks(self.hints)) as blocks:
            for count, block in enumerate(blocks):
                if not count or not seen.issuperset(self.named):
                    columns = block.columns()
                    seen.update(set(self.named).intersection(with_ancestors(columns)))
                    checks.refuse_renamed(block, self.known, columns)
                    if block.has_header():
                        checks.require_columns(block, [self.label], columns)
                if block.numbers:
                    with checks.locating_errors(block):
                        truth = labels.read(block.column(self.label))
                        X = model.prepare_many(block.only(lambda own: not is_within(own, dropped)))
                    yield Labelled(block, X, truth)

    def learn(self, parts: list[Part]) -> tuple[Classifier, tuple[int, int, set[Hashable]]]:
        """A model of these parts; their rows, their bad rows, and the named columns they have."""
        model, labels = copy.deepcopy(self.empty), copy.deepcopy(self.labels)
        rows, skipped, seen = 0, 0, set[Hashable]()
        for part in parts:
            source = PartSource(part, self.reading)
            coming = self._blocks(model, source, labels, seen)
            try:
                # The other cores have the other parts of a file that was cut.
                with closing(coming) if part.end else source.read_ahead(coming) as blocks:
                    for block, X, truth in blocks:
                        with checks.locating_errors(block):
                            model.learn_many(X, labels.targets(truth))
                        rows += len(truth)
            except InputError:
                if part.end is None:
                    raise
                raise _CutFailed(part.file.path) from None
            skipped += source.skipped
        return model, (rows, skipped, seen)

    def merge(self, model: Classifier, others: Sequence[Classifier]) -> None:
        """`merge_all`, once a class that tasks met in different spellings has only one."""
        labels, renamed = copy.deepcopy(self.labels), [copy.deepcopy(own) for own in others]
        for label in model.classes:
            labels.place(label)
        for other in renamed:
            places = map(labels.place, other.classes)
            other._engine.classes = {labels.classes[own]: at for at, own in enumerate(places)}
        merge_all(model, renamed)


def _job(model: Classifier, source: Source, options: ModelOptions) -> _Job:
    """The first rows are tried here, which also finds most mistakes before any task starts."""
    hints, probe = options.hints(model), untaught(model)
    labels = labels_of(source, options, hints, model.classes)
    with closing(read_labelled(source, options, labels, hints, model.columns)) as blocks:
        block, X, truth = next(blocks)
    with checks.locating_errors(block):
        probe.learn_many(X[:_FIRST_ROWS], labels.targets(truth[:_FIRST_ROWS]))
    label = str(options.label)
    hints = hints._replace(strings={label, *hints.strings, *options.hints(probe).strings})
    named = [label, *options.features_named(), *(options.ignore or ())]
    known = model.columns + probe.columns
    return _Job(untaught(probe), label, source.options, hints, labels, known, named)


def _computed(tasks: list[Any], client: Any, needs_processes: bool) -> list[Any]:
    if client:
        from distributed import KilledWorker, progress

        futures = client.compute(tasks, retries=_RETRIES)
        if sys.stdout.isatty():
            progress(futures)
        try:
            return client.gather(futures)
        except KilledWorker:
            raise NBStreamError("one task keeps killing its worker; is memory short?") from None
    import dask
    from dask.diagnostics.progress import ProgressBar

    with ExitStack() as shown:
        if sys.stderr.isatty():
            shown.enter_context(ProgressBar(out=sys.stderr))
        try:
            kind = "processes" if needs_processes else "threads"
            return list(dask.compute(*tasks, scheduler=kind, chunksize=1))
        except NBStreamError as error:  # From a process, it comes wrapped with a traceback.
            raise getattr(error, "exception", error) from None


def _learnt(job: _Job, source: Source, client: Any, task_mb: float | None) -> list[Any]:
    """Each task's tallies, and then the models that are left to merge."""
    import dask
    from dask.system import CPU_COUNT

    files, uncut = source.files, set[str]()
    if client:
        files = [file._replace(path=os.path.abspath(file.path)) for file in files]
    threads = max(1, sum(client.nthreads().values())) if client else CPU_COUNT
    size = int(task_mb * 1e6) if task_mb else task_size(files, threads)
    # Their readers hold the GIL.
    needs_processes = any(file.format in ("json", "excel") for file in files)
    while True:
        results = [
            dask.delayed(partial(job.learn, parts), name="learn", nout=2)()
            for parts in divided(files, source.options, size, uncut)
        ]
        tallies = dask.delayed(list)([result[1] for result in results])
        shards = last_level([result[0] for result in results], job.merge)
        try:
            return _computed([tallies, *shards], client, needs_processes and len(results) > 1)
        except _CutFailed as failed:
            uncut.add(failed.args[0])


def learn_files(
    source: Source,
    options: ModelOptions,
    path: Path,
    scheduler: str | None,
    task_mb: float | None,
    as_json: bool,
) -> None:
    for file in source.files:
        if file.size is None:
            raise InputError(f"{file.name} is a pipe, which only `nbstream run` can learn from")
    checks.require_writable([path], [file.path for file in source.files])
    terminal.announce_compiling()
    began, client = time.perf_counter(), None
    with checks.sole_writer(path), ExitStack() as opened:
        model = options.open(path)
        before, job = model.records, _job(model, source, options)
        if scheduler:
            from distributed import Client

            client = opened.enter_context(Client(scheduler, set_as_default=False))
        tallies, *shards = _learnt(job, source, client, task_mb)
        rows, skipped, seen = zip(*tallies, strict=True)
        first = next(source.blocks(job.hints))
        checks.require_columns(first, job.named, list(set(first.columns()).union(*seen)))
        job.merge(model, shards)
        options.check_costs(model.classes)
        model.save(path)
    source.skipped = sum(skipped)
    checks.note_skipped(source)
    summary = {
        "records": sum(rows),
        "labelled": model.records - before,
        "skipped": source.skipped,
        "tasks": len(tallies),
        "classes": model.classes,
        "selected": model.selected,
        "seconds": time.perf_counter() - began,
    }
    if as_json:
        print(json.dumps(summary, default=str))
    else:
        _show(summary, model)


def _show(summary: dict[str, Any], model: Classifier) -> None:
    learnt = "{labelled:,} of {records:,} records in {seconds:.1f} s".format_map(summary)
    rows = [("Learnt", learnt), ("Tasks", f"{summary['tasks']:,}")]
    rows.append(("Classes", terminal.listed(summary["classes"])))
    if estimate := model.estimate():
        rows.append(("Expected", f"error {estimate.error:.2%}, log-loss {estimate.log_loss:.3f}"))
    terminal.show_table([*rows, ("Best", terminal.listed(summary["selected"]))])
