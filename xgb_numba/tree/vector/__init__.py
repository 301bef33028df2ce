"""Vector leaves: one structure serves all outputs, and each leaf has a value for every one.

The grower still decides which nodes split, and the shards still sample and route rows. Both see
one *pooled* output, whose hessian is the mean of the outputs' and whose gradient is their root mean
square. What the outputs need for themselves is here:

- `cells` has the layout of their sums. Start with its drawing.
- `rows` and `histograms` are the shards' side. A row is added for all outputs at once.
- `nodes` keeps each node's sums and weights.
- `search` finds a node's best split. `categories` sorts categories for it, and `cuts` scores it.
- `grower` adds those steps to the grower's.
"""
