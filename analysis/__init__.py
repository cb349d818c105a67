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
from nmph_db.analysis.topics.probes import PROBES
from nmph_db.analysis.topics.regression import REGRESS
from nmph_db.analysis.topics.speed import SPEED
from nmph_db.analysis.topics.tidy import TIDY
from nmph_db.analysis.topics.u_shape import U_SHAPE

# Each analysis gives its table and its figure. A report shows them in this order.
answers, plot_answers = add(ANSWERS)
plot_probes = add(PROBES).figure
plot_accuracy = add(ACCURACY).figure
phase_table = add(PHASE_TABLE).table
phase_intervals = add(PHASE_INTERVALS).table
phases = add(PHASE_OF_EACH).table
contrasts, plot_contrasts = add(CONTRASTS)
regress, plot_regress = add(REGRESS)
learning_speed, plot_learning_speed = add(SPEED)
plot_heads = add(HEADS).figure
means = add(MEANS).table
plot_measures = add(COURSES).figure
compare, plot_compare = add(COMPARE)
change, plot_change = add(CHANGE)
u_shape, plot_u_shape = add(U_SHAPE)
pair_values = add(PAIR_VALUES).table
robustness = add(ROBUSTNESS).table
plot_change_by_repetition = add(BY_REPETITION).figure
category_change, plot_categories = add(COURSE)
categories = add(CATEGORIES).table
as_published, plot_as_published = add(AS_PUBLISHED)
controls, plot_controls = add(CONTROLS)
plot_change_by_level = add(BY_LEVEL).figure
interference_regression = add(REGRESSION).table
interference_levels, plot_interference = add(LEVEL_OF_EACH)
level_counts = add(LEVEL_COUNTS).table
survey_counts, plot_survey = add(SURVEY)
plot_forgetting = add(FORGETTING).figure
plot_interference_by_vocabulary = add(BY_VOCABULARY).figure
plot_change_by_layer = add(BY_LAYER).figure
plot_change_by_band = add(BY_BAND).figure
plot_interference_by_layer = add(INTERFERENCE_BY_LAYER).figure
model_table = add(MODELS).table
design_table = add(DESIGNS).table
example_pairs = add(EXAMPLES).table
count_table = add(COUNTS).table
tidy = add(TIDY).table
plot_pair = add(PAIR).figure
plot_trajectory = add(TRAJECTORY).figure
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
    "plot_probes",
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
