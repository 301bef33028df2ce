"""Chooses each feature's bins, and stores a table as the numbers of its bins, which are *codes*.

    values --sketch--> buckets --cuts--> bins --layout--> storage --locate, bins--> codes

`choose` runs the first three steps over all parts of a table, and `bins.bin_table` the last.
"""
