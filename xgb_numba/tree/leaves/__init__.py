"""The second half of growing a tree: given its structure, the values of its leaves.

The split search leaves a Newton step in each node's `weight`. A leaf rule may replace those
weights, and `write_leaf_values` then turns them into the values that the rows receive.
"""
