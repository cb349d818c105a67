"""Phases, statistics, tables, figures and reports, rebuilt from a run's stored rows.

Every function takes a run or several. A result's `attrs` holds the grid, the phase boundaries and
the warnings behind it.

>>> table = analysis.change(run)
>>> table.attrs["grid"][run.name] == list(run.config.grid)
True
"""

from nmph_db.analysis.data.interference_levels import interference_levels
from nmph_db.analysis.figures.accuracy import plot_accuracy
from nmph_db.analysis.figures.as_published import plot_as_published
from nmph_db.analysis.figures.change_by_group import (
    plot_change,
    plot_change_by_level,
    plot_change_by_repetition,
    plot_controls,
)
from nmph_db.analysis.figures.change_by_layer import plot_change_by_band, plot_change_by_layer
from nmph_db.analysis.figures.comparison import plot_compare
from nmph_db.analysis.figures.contrasts import plot_contrasts
from nmph_db.analysis.figures.forgetting import plot_forgetting
from nmph_db.analysis.figures.heads import plot_heads
from nmph_db.analysis.figures.heat_maps import plot_survey
from nmph_db.analysis.figures.interference import (
    plot_interference,
    plot_interference_by_layer,
    plot_interference_by_vocabulary,
)
from nmph_db.analysis.figures.learning_speed import plot_learning_speed
from nmph_db.analysis.figures.measures import plot_measures
from nmph_db.analysis.figures.one_pair import plot_pair
from nmph_db.analysis.figures.power import plot_power
from nmph_db.analysis.figures.regression import plot_regress
from nmph_db.analysis.figures.run_plots import RunPlots
from nmph_db.analysis.figures.shapes import plot_categories, plot_u_shape
from nmph_db.analysis.figures.trajectory import plot_trajectory
from nmph_db.analysis.phases.phase_tables import phase_intervals, phase_table, phases
from nmph_db.analysis.phases.rules import segment
from nmph_db.analysis.reporting.findings import findings
from nmph_db.analysis.reporting.page import report
from nmph_db.analysis.results import AnalysisWarning
from nmph_db.analysis.statistics.as_published import as_published
from nmph_db.analysis.statistics.comparison import compare
from nmph_db.analysis.statistics.contrasts import contrasts
from nmph_db.analysis.statistics.group_change import change, controls
from nmph_db.analysis.statistics.interference_regression import interference_regression
from nmph_db.analysis.statistics.learning_speed import learning_speed
from nmph_db.analysis.statistics.means import means
from nmph_db.analysis.statistics.power import power
from nmph_db.analysis.statistics.regression import regress
from nmph_db.analysis.statistics.robustness import robustness
from nmph_db.analysis.statistics.similarity_categories import categories, category_change
from nmph_db.analysis.statistics.u_shape import u_shape
from nmph_db.analysis.tables.interference_counts import level_counts, survey_counts
from nmph_db.analysis.tables.pair_values import pair_values
from nmph_db.analysis.tables.stimuli import count_table, design_table, example_pairs, model_table
from nmph_db.analysis.tables.tidy import tidy

__all__ = [
    "AnalysisWarning",
    "RunPlots",
    "as_published",
    "categories",
    "category_change",
    "change",
    "compare",
    "contrasts",
    "controls",
    "count_table",
    "design_table",
    "example_pairs",
    "findings",
    "interference_levels",
    "interference_regression",
    "learning_speed",
    "level_counts",
    "means",
    "model_table",
    "pair_values",
    "phase_intervals",
    "phase_table",
    "phases",
    "plot_accuracy",
    "plot_as_published",
    "plot_categories",
    "plot_change",
    "plot_change_by_band",
    "plot_change_by_layer",
    "plot_change_by_level",
    "plot_change_by_repetition",
    "plot_compare",
    "plot_contrasts",
    "plot_controls",
    "plot_forgetting",
    "plot_heads",
    "plot_interference",
    "plot_interference_by_layer",
    "plot_interference_by_vocabulary",
    "plot_learning_speed",
    "plot_measures",
    "plot_pair",
    "plot_power",
    "plot_regress",
    "plot_survey",
    "plot_trajectory",
    "plot_u_shape",
    "power",
    "regress",
    "report",
    "robustness",
    "segment",
    "survey_counts",
    "tidy",
    "u_shape",
]
