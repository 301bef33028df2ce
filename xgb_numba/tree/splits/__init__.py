"""Finds the best split of each node of the frontier.

Every search lines up a node's rows by one feature, and takes running sums along the line. `cuts`
then finds the best place to cut it. The searches differ in where the line comes from:

- `numeric` reads the bins of a histogram in order.
- `categorical` first sorts the bins of a histogram by their gradients.
- `presorted` reads the rows themselves, in the order of their values.

`random_cuts` and `symmetric` take the place of `numeric` for other kinds of tree.
`gain_bound` lets a search skip most features, and `searches` divides the features among tasks.
"""
