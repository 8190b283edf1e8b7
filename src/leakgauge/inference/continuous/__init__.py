"""Integrates continuous variables out: on nodes if they are few, else by importance sampling.

An unknown is one continuous number that is not shown. Its score is the standard Normal number with
as much mass below it, so that in scores every prior is the same. A level is what is drawn at one
time: the first item with its class, another item, or a measurement. A choice is one joint value of
a level's discrete variables.
"""
