"""Where released functions differ from today's rule, by which like arguments are alike.

Programs rely on these spellings, so entries are only ever added.
"""

from inspect import Parameter
from typing import Any

# Arguments that may also be given by their place, after the runs.
BY_PLACE = {
    "as_published": "layer",
    "change": "layer by unit baseline",
    "contrasts": "layer by",
    "controls": "layer by",
    "interference_regression": "layer baseline",
    "means": "layer",
    "pair_values": "layer baseline",
    "plot_as_published": "layer",
    "plot_change_by_layer": "layer",
    "plot_measures": "measure",
    "plot_regress": "predictors outcome adjust",
    "plot_u_shape": "layer baseline",
    "regress": "predictors outcome adjust",
    "robustness": "layer baseline",
    "tidy": "layer",
    "u_shape": "layer by baseline",
}
# Every other function leaves out pairs of a token with itself.
DEFAULTS: dict[str, dict[str, Any]] = {
    "plot_power": {"per_group": (6, 12, 24, 48), "effect": Parameter.empty},
}
# Other names for `value`, with their defaults.
VALUE_AS = {
    "regress": ("outcome", "delta"),
    "plot_regress": ("outcome", "delta"),
    "plot_measures": ("measure", None),
}


def ends_in_options(name: str) -> bool:
    """These signatures end in `**options`, which once held their tables' arguments."""
    return name.startswith("plot_") or name == "category_change"
