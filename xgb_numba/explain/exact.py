"""SHAP values of a table: sizes the work, and feeds rows to the walk a chunk at a time."""

import math

import numpy as np

from xgb_numba.explain.prepared import PreparedForest, prepare
from xgb_numba.explain.walk import ShapJob, explain_rows, scratch_layout
from xgb_numba.jit.buffers import aligned_zeros
from xgb_numba.jit.lanes import LANES
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.model.model import Model
from xgb_numba.tables.table import Table

MAX_RESULT_BYTES = 2**36

_TASK_ROWS = 128  # enough to pay for a split's set-up; few enough for the walk to stay in cache
_SCRATCH_CELLS = 2**20  # a thread's working memory, beyond which its tasks get fewer rows
_CHUNK_CELLS = 2**21  # of the table, copied at a time
_CHUNK_WORK = 2**28  # a thread's part of a chunk: under a second, so that Ctrl-C is heard
_THREAD_WORK = 2**18  # less than this takes about as long as starting a thread


def shap_values(model: Model, table: Table, pool: ThreadPool) -> np.ndarray:
    """Shape (rows, outputs, features + 1), with the bias last. They sum to the margin."""
    result = _explain(model, table, pool, pairs=False)
    result[:, :, -1] = _bias(model)
    return result


def shap_interactions(model: Model, table: Table, pool: ThreadPool) -> np.ndarray:
    """Shape (rows, outputs, features + 1, features + 1): symmetric, summing to `shap_values`."""
    result = _explain(model, table, pool, pairs=True)
    result[:, :, -1, -1] = _bias(model)
    return result


def _bias(model: Model) -> np.ndarray:
    prepared = prepare(model.forest)
    return model.intercept + np.bincount(prepared.outputs, prepared.means, model.n_outputs)


def _explain(model: Model, table: Table, pool: ThreadPool, pairs: bool) -> np.ndarray:
    width = model.schema.n_features + 1
    result = new_result((table.n_rows, model.n_outputs) + (width,) * (2 if pairs else 1))
    prepared = prepare(model.forest)
    if not (table.n_rows and prepared.work):
        return result
    job = _new_job(prepared, result, pool.size)
    chunk_rows = _chunk_rows(job, pool.size)
    for start in range(0, table.n_rows, chunk_rows):
        stop = min(start + chunk_rows, table.n_rows)
        job.columns = np.ascontiguousarray(
            table.block(start, stop, prepared.features).T, np.float64
        )
        job.n_rows, job.result = stop - start, result[start:stop]
        pool.run(explain_rows, job, math.ceil(job.n_rows / job.task_rows) * model.n_outputs)
    return result


def new_result(shape: tuple[int, ...]) -> np.ndarray:
    # The system may grant any amount of zeros, and kill the process once they are written to.
    n_bytes = 8 * math.prod(shape)
    if n_bytes > MAX_RESULT_BYTES:
        raise ValueError(
            f"SHAP values of shape {shape} would take {n_bytes / 2**30:,.0f} GiB, and the limit "
            f"is {MAX_RESULT_BYTES // 2**30} GiB. Explain fewer rows at a time."
        )
    return np.zeros(shape)


def _new_job(prepared: PreparedForest, result: np.ndarray, n_threads: int) -> ShapJob:
    row_cells = scratch_layout(prepared, 1)[-1]
    fair_share = max(len(result) / n_threads, _THREAD_WORK / prepared.work)
    rows = min(_TASK_ROWS, _SCRATCH_CELLS / row_cells, fair_share, len(result))
    task_rows = LANES * math.ceil(rows / LANES)
    # Each thread gets whole cache lines, so that no two share one.
    scratch_size = LANES * math.ceil(scratch_layout(prepared, task_rows)[-1] / LANES)
    return ShapJob(
        prepared=prepared,
        columns=np.empty(0),
        n_rows=0,
        task_rows=task_rows,
        result=result,
        n_outputs=result.shape[1],
        width=result.shape[2],
        pairs=result.ndim == 4,
        one_row=len(result) == 1,
        scratch=aligned_zeros(n_threads * scratch_size, np.float64),
        scratch_size=scratch_size,
    )


def _chunk_rows(job: ShapJob, n_threads: int) -> int:
    """A whole number of tasks for each thread."""
    prepared, n_columns = job.prepared, len(job.prepared.features)
    row_work = prepared.work
    if job.pairs:
        row_work = prepared.work * prepared.depth + job.n_outputs * n_columns**2
    rows = min(_CHUNK_CELLS // n_columns, n_threads * _CHUNK_WORK // row_work)
    step = n_threads * job.task_rows
    return max(rows // step, 1) * step
