"""The course of learning: phases and their boundaries.

The attribute `analysis.phases` is the public function, so use `from ... import` for these modules.
"""
