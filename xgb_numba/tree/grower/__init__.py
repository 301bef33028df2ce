"""The side of growth that knows the tree. It reaches rows only through `Messages`.

`grower` puts the steps together, `growth` and `finish` are the steps that decide the tree's shape,
and the other modules each keep one piece of their state.
"""
