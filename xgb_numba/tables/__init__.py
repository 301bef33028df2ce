"""Reads whatever the user holds as a `Table` of numbers, with a `Schema` of its columns.

Start at `read.py`. It opens X (`containers.py`) as one of three things:

    a NumPy array of numbers    ->  ArrayTable    (arrays.py)
    a sparse matrix             ->  SparseTable   (sparse.py)
    a Frame of Columns          ->  FrameTable    (frames.py)

A `BatchedTable` (batched.py) strings such tables together, and holds only one at a time.

A `Frame` is anything with a type for each column: pandas, polars and Arrow (`from_*.py`), records
(`records.py`), and lists or arrays of objects. Its `Column`s no longer depend on their library.

For a fit, `infer_schema.py` finds the schema, `merge.py` joins those of partitions, and
`text_checks.py` refuses text that looks like amounts or dates. For a fitted model, `new_rows.py`
and `matching.py` put new rows in its terms, and `extend.py` adds new categories to its schema.
`targets.py`, `classes.py` and `queries.py` read the values that come beside X.

A category has a *label*, which is what the user wrote, and a *code*, which is its position among
the column's labels. A *marker* is a number that the user has declared to mean "missing".
"""
