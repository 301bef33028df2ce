"""The side of growth that knows the rows of one shard. It does what the `Messages` ask.

`rows` puts the steps together. `sampling` starts a tree, `partition` and `routing` keep track of
which rows are in which node, and the histogram modules sum a node's rows by bin.
"""
