"""`DMatrix`, which holds a table together with its labels, weights and other fields."""

import copy
import os
from typing import Any, Self

import numpy as np
from scipy import sparse

from xgb_numba.binning.layout import Layout
from xgb_numba.dmatrix.contents import bin_boundaries, count_present, layout_of, present_values
from xgb_numba.dmatrix.data_iter import DataIter
from xgb_numba.dmatrix.files import FileContents, read_file, write_binary
from xgb_numba.dmatrix.passes import read_iterator
from xgb_numba.dmatrix.table_reader import TableReader
from xgb_numba.jit.buffers import aligned_zeros
from xgb_numba.jit.threads import ThreadPool
from xgb_numba.tables.batched import BatchedTable, refuse
from xgb_numba.tables.categories import Categories
from xgb_numba.tables.on_disk import on_disk
from xgb_numba.tables.queries import query_sizes, read_queries, read_query_weights
from xgb_numba.tables.read import read_extending
from xgb_numba.tables.retype import retyped
from xgb_numba.tables.schema import renamed, type_names
from xgb_numba.tables.table import Allocate, Table
from xgb_numba.tables.targets import read_any_margins, read_bound, read_labels, read_weights
from xgb_numba.tables.values import is_marker

DEFAULT_MAX_BIN = 256

# XGBoost's name for each field that has a value for every row, and the attribute that holds it.
_ROW_FIELDS = {
    "label": "labels",
    "weight": "weights",
    "base_margin": "base_margin",
    "label_lower_bound": "lower_bounds",
    "label_upper_bound": "upper_bounds",
    "qid": "queries",
}
_FIELDS = _ROW_FIELDS | {"feature_weights": "feature_weights"}


class DMatrix:
    """A table for `train` and `cv`: features, with their labels, weights and other fields.

    It holds a copy of the data, and keeps its bins from one training to the next.

    Parameters
    ----------
    data : table, path or DataIter
        An array, data frame, sparse matrix or list of rows. A path names a file that
        `save_binary` wrote or, if it ends in ``?format=libsvm``, a LIBSVM file. A `DataIter`
        brings the other fields with its batches. If it has a `cache_prefix`, the copy is on disk.
    label : array-like of shape (rows,) or (rows, targets), optional
        What to predict.
    weight : array-like of shape (rows,) or (queries,), optional
        How much each row counts or, for ranking, each query.
    base_margin : array-like of shape (rows,) or (rows, outputs), optional
        The margin from which each row starts, in place of the intercept.
    missing : float, optional
        A number that means "missing", beside NaN. Without one, a model's own applies.
    silent : bool, optional
        Making a `DMatrix` prints nothing, whatever this allows.
    nthread : int, optional
        The most threads to use. Only binning the batches of a `DataIter` takes more than one.
    feature_names : sequence of str, optional
        Names for the columns, in place of a frame's own.
    feature_types : sequence of str, or the result of `get_categories`, optional
        For each column, "c" if it is categorical, or "q", "float", "int" or "i" if it is numeric.
    group : array-like of shape (queries,), optional
        For ranking, the number of rows in each query, whose rows lie together.
    qid : array-like of shape (rows,), optional
        For ranking, each row's query. The rows may be in any order.
    label_lower_bound, label_upper_bound : array-like of shape (rows,), optional
        For survival, the range in which each row's time lies. It may be unbounded.
    feature_weights : array-like of shape (features,), optional
        How likely each column is to be drawn when columns are sampled.
    enable_categorical : bool, default=True
        If False, a column of text or categories is an error.
    data_split_mode : int, default=0
        It must be 0, which means that each row is whole.

    Examples
    --------
    >>> data = DMatrix([[1.5, "Oslo"], [None, "Rome"]], label=[10, 20])
    >>> data.feature_types, data.num_nonmissing()
    (['float', 'c'], 3)
    """

    table: Table
    max_bin: int | None = None
    labels: np.ndarray | None = None  # (rows, targets)
    base_margin: np.ndarray | None = None  # (rows, outputs)
    lower_bounds: np.ndarray | None = None  # (rows,)
    upper_bounds: np.ndarray | None = None  # (rows,)
    queries: np.ndarray | None = None  # (rows,): a whole number that names each row's query
    feature_weights: np.ndarray | None = None  # (features,)
    _declared_types: list[str] | None = None
    # There are fewer of these than rows, so they wait for the queries that they belong to.
    _waiting_weights: np.ndarray | None = None

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Any = None,
        feature_types: Any = None,
        nthread: int | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        data_split_mode: int = 0,
    ) -> None:
        if data_split_mode != 0:
            raise ValueError("data_split_mode must be 0: a table cannot be split by columns.")
        self.missing = np.nan if missing is None else missing
        self.cache: dict[Any, Any] = {}
        columns = {"feature_names": feature_names, "feature_types": feature_types}
        fields = {
            "label": label,
            "weight": weight,
            "base_margin": base_margin,
            "group": group,
            "qid": qid,
            "label_lower_bound": label_lower_bound,
            "label_upper_bound": label_upper_bound,
            "feature_weights": feature_weights,
        }
        read = TableReader(self.missing, enable_categorical)
        if isinstance(data, DataIter):
            _refuse_beside_iterator(fields | columns)
            self._take_batches(data, read, nthread)
        elif isinstance(data, str | os.PathLike):
            self._load(data)
            read.check_categories(self.table.schema)
            self.set_info(**columns)
        else:
            table = read(data, feature_names, feature_types)
            self.table = table.take(np.arange(table.n_rows))
            self._declared_types = _as_list(feature_types)
        self.set_info(**fields)

    def _load(self, location: str | os.PathLike[str]) -> None:
        self.table, fields = read_file(location, self.missing)
        if is_marker(self.missing) and self.missing != self.table.missing:
            raise ValueError("A binary file keeps the `missing` with which it was saved.")
        self.missing = self.table.missing
        self.set_info(**fields)

    def _take_batches(self, iterator: DataIter, read: TableReader, nthread: int | None) -> None:
        prefix = iterator.cache_prefix
        allocate = aligned_zeros if prefix is None else on_disk(prefix)
        self._survey_batches(iterator, read, allocate).keep_values()

    def _survey_batches(
        self, iterator: DataIter, read: TableReader, allocate: Allocate
    ) -> BatchedTable:
        """Makes the first pass, which gives everything but the features' values."""
        table, fields, declared_types = read_iterator(iterator, read, allocate)
        self.table, self._declared_types = table, _as_list(declared_types)
        self.set_info(**fields)
        return table

    def save_binary(self, fname: str | os.PathLike[str], silent: bool = True) -> None:
        """Writes a file that `DMatrix(fname)` reads. The format is not XGBoost's."""
        if isinstance(self.table, BatchedTable):
            refuse("save_binary")
        fields = {field: getattr(self, attribute) for field, attribute in _FIELDS.items()}
        given = {field: values for field, values in fields.items() if values is not None}
        write_binary(fname, FileContents(self.table, given))

    def set_info(
        self,
        *,
        label: Any = None,
        weight: Any = None,
        base_margin: Any = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_names: Any = None,
        feature_types: Any = None,
        feature_weights: Any = None,
    ) -> None:
        """Sets each field that is not None. They are as the constructor takes them."""
        n_rows = self.num_row()
        # Queries come first, since there may be a weight for each.
        if group is not None or qid is not None:
            self.queries = read_queries(qid, group, n_rows)
            weight = self._waiting_weights if weight is None else weight
        if label is not None:
            self.set_label(label)
        if weight is not None:
            self.set_weight(weight)
        if base_margin is not None:
            self.set_base_margin(base_margin)
        if label_lower_bound is not None:
            self.lower_bounds = read_bound(label_lower_bound, n_rows, "label_lower_bound").copy()
        if label_upper_bound is not None:
            self.upper_bounds = read_bound(label_upper_bound, n_rows, "label_upper_bound").copy()
        if feature_names is not None:
            self.feature_names = feature_names
        if feature_types is not None:
            self.feature_types = feature_types
        if feature_weights is not None:
            self._set_feature_weights(np.array(feature_weights, np.float64).ravel())

    def set_label(self, label: Any) -> None:
        """Sets what to predict."""
        self.labels = read_labels(label, self.num_row()).copy()

    def set_weight(self, weight: Any) -> None:
        """Sets a weight for each row or for each query. The queries may be set afterwards."""
        weights = waiting = None
        if self.queries is not None:
            weights = read_query_weights(weight, self.queries, "weight")
        elif np.ndim(weight) == 1 and 0 < len(weight) < self.num_row():
            waiting = read_weights(weight, len(weight), "weight")
        else:
            weights = read_weights(weight, self.num_row(), "weight")
        self.weights, self._waiting_weights = copy.copy(weights), copy.copy(waiting)
        self.cache = {}  # The bins depend on the weights.

    @property
    def weights(self) -> np.ndarray | None:
        """A weight for each row, even if they were given for each query, or None."""
        if self._waiting_weights is not None:
            raise ValueError(
                f"weight has {len(self._waiting_weights):,} rows, but X has {self.num_row():,}. "
                "If there is one for each query, set group or qid."
            )
        # They are stored under the property's own name, which is the one that pickles hold.
        return vars(self).get("weights")

    @weights.setter
    def weights(self, weights: np.ndarray | None) -> None:
        vars(self)["weights"] = weights

    def set_base_margin(self, margin: Any) -> None:
        """Sets each row's starting margin. Several outputs may come flat, row after row."""
        self.base_margin = copy.copy(read_any_margins(margin, self.num_row()))

    def set_group(self, group: Any) -> None:
        """Sets the number of rows in each query, for ranking."""
        self.set_info(group=group)

    def _set_feature_weights(self, weights: np.ndarray) -> None:
        if not (weights >= 0).all():
            raise ValueError("feature_weights must not be negative or NaN.")
        self.feature_weights = weights if weights.size else None

    def set_float_info(self, field: str, data: Any) -> None:
        """Sets a field by its name in `set_info`."""
        if field != "group":
            _check_field(field)
        self.set_info(**{field: data})

    set_uint_info = set_float_info_npy2d = set_float_info

    def get_label(self) -> np.ndarray:
        """A copy of the labels, which is empty if there are none."""
        return _copy_for_user(self.labels)

    def get_weight(self) -> np.ndarray:
        """A copy of each row's weight, which is empty if there are none."""
        return _copy_for_user(self.weights)

    def get_base_margin(self) -> np.ndarray:
        """A copy of the base margins, which is empty if there are none."""
        return _copy_for_user(self.base_margin)

    def get_group(self) -> np.ndarray:
        """The number of rows in each query, in the order in which the queries first appear."""
        return np.empty(0, np.int64) if self.queries is None else query_sizes(self.queries)

    def get_float_info(self, field: str) -> np.ndarray:
        """A copy of a field, by its name in `set_info`."""
        _check_field(field)
        return _copy_for_user(getattr(self, _FIELDS[field]))

    def get_uint_info(self, field: str) -> np.ndarray:
        """With "group_ptr", the row at which each query starts, and then the number of rows."""
        if field != "group_ptr":
            raise ValueError(f"get_uint_info has only the field 'group_ptr', and not {field!r}.")
        if self.queries is None:
            return np.empty(0, np.int64)
        starts = np.flatnonzero(self.queries[1:] != self.queries[:-1]) + 1
        if len(starts) >= len(self.get_group()):
            raise ValueError("group_ptr needs each query's rows to lie together. Sort them by qid.")
        return np.concatenate([[0], starts, [self.num_row()]])

    def num_row(self) -> int:
        """The number of rows."""
        return self.table.n_rows

    def num_col(self) -> int:
        """The number of features."""
        return self.table.schema.n_features

    def num_nonmissing(self) -> int:
        """The number of values that are not missing. Of sparse data, only stored ones count."""
        return count_present(self.table)

    def get_data(self) -> sparse.csr_matrix:
        """The features as numbers: categories are codes, and dates are seconds since 1970.

        Missing values of dense data are left out of the matrix, and its zeros are stored.
        """
        return present_values(self.table)

    def get_categories(self, export_to_arrow: bool = False) -> Categories:
        """The labels of the categorical columns. They can always be exported to Arrow."""
        return Categories(self.table.schema)

    def get_quantile_cut(self) -> tuple[np.ndarray, np.ndarray]:
        """The boundaries of the bins that the latest training used, or that one would use.

        Feature `i` has ``values[starts[i]:starts[i + 1]]`` of the result ``(starts, values)``.
        They run from -inf to inf. A categorical feature has its codes instead.
        """
        layout = next((own for own in self.cache.values() if isinstance(own, Layout)), None)
        if layout is None:
            max_bin = self.max_bin or DEFAULT_MAX_BIN
            layout = layout_of(self.table, self.weights, max_bin, ThreadPool(1))
        return bin_boundaries(layout, self.table.schema)

    @property
    def feature_names(self) -> list[str] | None:
        """The columns' names, or None if they have none."""
        names = self.table.schema.names
        return None if names is None else list(names)

    @feature_names.setter
    def feature_names(self, names: Any) -> None:
        self.table = self.table.under(renamed(self.table.schema, names))

    @property
    def feature_types(self) -> list[str] | None:
        """Each column's type: "c" if it is categorical, or else "float", "int", "i" or "q".

        It is None for a plain matrix of numbers.
        """
        if self._declared_types is not None:
            return list(self._declared_types)
        schema = self.table.schema
        return None if schema.names is None and schema.is_numeric else type_names(schema)

    @feature_types.setter
    def feature_types(self, types: Any) -> None:
        if isinstance(types, Categories):
            self.table = read_extending(self.table, types.schema)
        else:
            self.table = retyped(self.table, types)
        self._declared_types, self.cache = _as_list(types), {}

    def slice(self, rindex: Any, allow_groups: bool = False) -> Self:
        """A new `DMatrix` of the rows at these positions. Each row keeps its query."""
        # NumPy would take an empty list for floats, which cannot index.
        rows = np.arange(self.num_row())[np.asarray(rindex, None if len(rindex) else np.int64)]
        part = copy.copy(self)
        part.table, part.cache = self.table.take(rows), {}
        for attribute in _ROW_FIELDS.values():
            if (values := getattr(self, attribute)) is not None:
                setattr(part, attribute, values[rows])
        return part


def labelled(data: Any) -> DMatrix:
    """Refuses what cannot be trained or scored on."""
    if not isinstance(data, DMatrix):
        raise TypeError(f"Training and evaluation need a DMatrix, not {type(data).__name__}.")
    has_bounds = data.lower_bounds is not None and data.upper_bounds is not None
    if (data.labels is None and not has_bounds) or not data.num_row():
        raise ValueError("Training and evaluation each need a DMatrix with rows and a label.")
    return data


def _refuse_beside_iterator(arguments: dict[str, Any]) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(
                f"With a DataIter, fields such as {name} are specified as batch arguments, in the "
                "call of input_data."
            )


def _as_list(feature_types: Any) -> list[str] | None:
    """The types, if they were given column by column."""
    is_listed = isinstance(feature_types, list | tuple | np.ndarray)
    return list(map(str, feature_types)) if is_listed else None


def _check_field(field: str) -> None:
    if field not in _FIELDS:
        raise ValueError(f"A DMatrix has no field {field!r}, only {', '.join(_FIELDS)}.")


def _copy_for_user(values: np.ndarray | None) -> np.ndarray:
    """A copy, which is flat if it has one column."""
    if values is None:
        return np.empty(0)
    return values.flatten() if values.size == len(values) else values.copy()
