"""Phases, statistics, tables, figures and reports, rebuilt from a run's stored rows.

Every function takes a run or several. A result's `attrs` holds the grid, the phase boundaries and
the warnings behind it.

>>> table = analysis.change(run)
>>> table.attrs["grid"][run.name] == list(run.config.grid)
True
"""

from nmph_db.analysis.core.notices import AnalysisWarning
from nmph_db.analysis.core.public import RunPlots, add
from nmph_db.analysis.extension import register
from nmph_db.analysis.paper.as_published import AS_PUBLISHED
from nmph_db.analysis.paper.categories import CATEGORIES, COURSE
from nmph_db.analysis.paper.depth import BY_BAND, BY_LAYER
from nmph_db.analysis.paper.forgetting import FORGETTING
from nmph_db.analysis.paper.interference import (
    BY_VOCABULARY,
    INTERFERENCE_BY_LAYER,
    LEVEL_COUNTS,
    LEVEL_OF_EACH,
)
from nmph_db.analysis.paper.levels import BY_LEVEL, REGRESSION
from nmph_db.analysis.paper.robustness import ROBUSTNESS
from nmph_db.analysis.paper.stimuli import COUNTS, DESIGNS, EXAMPLES, MODELS
from nmph_db.analysis.paper.survey import SURVEY
from nmph_db.analysis.pilots.power import POWER
from nmph_db.analysis.questions.display import ANSWERS
from nmph_db.analysis.reporting.findings import findings
from nmph_db.analysis.reporting.page import report
from nmph_db.analysis.topics.accuracy import ACCURACY
from nmph_db.analysis.topics.change import BY_REPETITION, CHANGE, PAIR_VALUES
from nmph_db.analysis.topics.comparison import COMPARE
from nmph_db.analysis.topics.contrasts import CONTRASTS, CONTROLS
from nmph_db.analysis.topics.heads import HEADS
from nmph_db.analysis.topics.means import MEANS
from nmph_db.analysis.topics.measures import COURSES
from nmph_db.analysis.topics.one_pair import PAIR, TRAJECTORY
from nmph_db.analysis.topics.phases import PHASE_INTERVALS, PHASE_OF_EACH, PHASE_TABLE, segment
from nmph_db.analysis.topics.regression import REGRESS
from nmph_db.analysis.topics.speed import SPEED
from nmph_db.analysis.topics.tidy import TIDY
from nmph_db.analysis.topics.u_shape import U_SHAPE

# Each analysis gives its table and its figure. A report shows them in this order.
answers, plot_answers = add(ANSWERS)
_, plot_accuracy = add(ACCURACY)
phase_table, _ = add(PHASE_TABLE)
phase_intervals, _ = add(PHASE_INTERVALS)
phases, _ = add(PHASE_OF_EACH)
contrasts, plot_contrasts = add(CONTRASTS)
regress, plot_regress = add(REGRESS)
learning_speed, plot_learning_speed = add(SPEED)
_, plot_heads = add(HEADS)
means, _ = add(MEANS)
_, plot_measures = add(COURSES)
compare, plot_compare = add(COMPARE)
change, plot_change = add(CHANGE)
u_shape, plot_u_shape = add(U_SHAPE)
pair_values, _ = add(PAIR_VALUES)
robustness, _ = add(ROBUSTNESS)
_, plot_change_by_repetition = add(BY_REPETITION)
category_change, plot_categories = add(COURSE)
categories, _ = add(CATEGORIES)
as_published, plot_as_published = add(AS_PUBLISHED)
controls, plot_controls = add(CONTROLS)
_, plot_change_by_level = add(BY_LEVEL)
interference_regression, _ = add(REGRESSION)
interference_levels, plot_interference = add(LEVEL_OF_EACH)
level_counts, _ = add(LEVEL_COUNTS)
survey_counts, plot_survey = add(SURVEY)
_, plot_forgetting = add(FORGETTING)
_, plot_interference_by_vocabulary = add(BY_VOCABULARY)
_, plot_change_by_layer = add(BY_LAYER)
_, plot_change_by_band = add(BY_BAND)
_, plot_interference_by_layer = add(INTERFERENCE_BY_LAYER)
model_table, _ = add(MODELS)
design_table, _ = add(DESIGNS)
example_pairs, _ = add(EXAMPLES)
count_table, _ = add(COUNTS)
tidy, _ = add(TIDY)
_, plot_pair = add(PAIR)
_, plot_trajectory = add(TRAJECTORY)
power, plot_power = add(POWER)

__all__ = [
    "AnalysisWarning",
    "RunPlots",
    "answers",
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
    "register",
    "regress",
    "report",
    "robustness",
    "segment",
    "survey_counts",
    "tidy",
    "u_shape",
]
