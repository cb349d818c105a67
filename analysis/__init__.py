"""Statistics, tables, figures and reports, rebuilt from a run's stored rows.

Every function takes a run or several, and `change` explains the keywords that they share. A table's
`attrs` hold the grid, the phase boundaries and the warnings behind it.

>>> table = analysis.change(run)
>>> table.attrs["grid"][run.name] == list(run.config.grid)
True
"""

from nmph_db.analysis.figures.answers import plot_answers
from nmph_db.analysis.figures.details import plot_heads, plot_pair, plot_trajectory
from nmph_db.analysis.figures.estimates import (
    plot_compare,
    plot_contrasts,
    plot_regress,
    plot_u_shape,
)
from nmph_db.analysis.figures.factors import plot_said, plot_trend
from nmph_db.analysis.figures.groups import (
    plot_as_published,
    plot_categories,
    plot_change,
    plot_change_by_band,
    plot_change_by_layer,
    plot_change_by_level,
    plot_change_by_repetition,
)
from nmph_db.analysis.figures.interference import (
    plot_forgetting,
    plot_interference,
    plot_interference_by_layer,
    plot_interference_by_vocabulary,
    plot_survey,
)
from nmph_db.analysis.figures.learning import plot_accuracy, plot_means
from nmph_db.analysis.figures.probes import plot_probes
from nmph_db.analysis.notices import AnalysisWarning
from nmph_db.analysis.paper.as_published import as_published
from nmph_db.analysis.paper.interference import interference_levels, interference_regression
from nmph_db.analysis.paper.phases import phase_intervals, phase_table, phases, segment
from nmph_db.analysis.paper.robustness import robustness
from nmph_db.analysis.paper.stimuli import count_table, example_pairs, model_table
from nmph_db.analysis.plots import register
from nmph_db.analysis.questions.answers import answers
from nmph_db.analysis.questions.power import power
from nmph_db.analysis.questions.trend import trend
from nmph_db.analysis.reporting.first_screen import findings
from nmph_db.analysis.reporting.page import report
from nmph_db.analysis.tables.change import change, pair_values
from nmph_db.analysis.tables.compare import compare
from nmph_db.analysis.tables.contrasts import contrasts
from nmph_db.analysis.tables.means import means
from nmph_db.analysis.tables.regress import regress
from nmph_db.analysis.tables.tidy import tidy
from nmph_db.analysis.tables.u_shape import u_shape

__all__ = [
    "AnalysisWarning",
    "answers",
    "as_published",
    "change",
    "compare",
    "contrasts",
    "count_table",
    "example_pairs",
    "findings",
    "interference_levels",
    "interference_regression",
    "means",
    "model_table",
    "pair_values",
    "phase_intervals",
    "phase_table",
    "phases",
    "plot_accuracy",
    "plot_answers",
    "plot_as_published",
    "plot_categories",
    "plot_change",
    "plot_change_by_band",
    "plot_change_by_layer",
    "plot_change_by_level",
    "plot_change_by_repetition",
    "plot_compare",
    "plot_contrasts",
    "plot_forgetting",
    "plot_heads",
    "plot_interference",
    "plot_interference_by_layer",
    "plot_interference_by_vocabulary",
    "plot_means",
    "plot_pair",
    "plot_probes",
    "plot_regress",
    "plot_said",
    "plot_survey",
    "plot_trajectory",
    "plot_trend",
    "plot_u_shape",
    "power",
    "register",
    "regress",
    "report",
    "robustness",
    "segment",
    "tidy",
    "trend",
    "u_shape",
]
