"""From a call's shapes, strides and dtypes to its launches, written once for every host.

A plan is a function in a small part of Python, which `hosts/subset.py` describes. Python runs
it as it is, and the other hosts get it translated. `model.py` has all that it may ask of its host.
"""
