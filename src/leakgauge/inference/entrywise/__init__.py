"""Sums entries out one at a time, given the few variables that they all share.

A component is a set of entries that nothing ties to the others, such as one pixel with its
detector and its count. A plate is all the components of one form, and a type those of a plate
that have the same constants.
"""
