"""`run.plot`: the figures of one run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from nmph_db.analysis.figures import (
    accuracy,
    as_published,
    change_by_group,
    change_by_layer,
    contrasts,
    forgetting,
    heads,
    heat_maps,
    interference,
    learning_speed,
    measures,
    one_pair,
    power,
    regression,
    shapes,
    trajectory,
)
from nmph_db.analysis.results import entry_point
from nmph_db.store.queries.view import RunView

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class RunPlots:
    """The figures of one run. Each takes the options of the `analysis.plot_*` of its name.

    >>> figure = analysis.RunPlots(run).accuracy()
    """

    def __init__(self, run: RunView) -> None:
        self._run = run

    def __repr__(self) -> str:
        names = ", ".join(f"{name}()" for name in vars(RunPlots) if not name.startswith("_"))
        return f"<Figures of {self._run.name!r}: {names}>"

    @entry_point
    def accuracy(self, **options: Any) -> Figure:
        """Accuracy by repetition and phase.

        >>> figure = run.plot.accuracy()
        """
        return accuracy.plot_accuracy(self._run, **options)

    @entry_point
    def change(self, **options: Any) -> Figure:
        """Change against initial similarity.

        >>> figure = run.plot.change()
        """
        return change_by_group.plot_change(self._run, **options)

    @entry_point
    def change_by_repetition(self, **options: Any) -> Figure:
        """Change at single repetitions.

        >>> figure = run.plot.change_by_repetition()
        """
        return change_by_group.plot_change_by_repetition(self._run, **options)

    @entry_point
    def change_by_level(self, **options: Any) -> Figure:
        """Change at each level of interference.

        >>> figure = run.plot.change_by_level()
        """
        return change_by_group.plot_change_by_level(self._run, **options)

    @entry_point
    def change_by_layer(self, **options: Any) -> Figure:
        """Change at several depths.

        >>> figure = run.plot.change_by_layer()
        """
        return change_by_layer.plot_change_by_layer(self._run, **options)

    @entry_point
    def controls(self, **options: Any) -> Figure:
        """Change in each of the run's conditions.

        >>> figure = run.plot.controls()
        """
        return change_by_group.plot_controls(self._run, **options)

    @entry_point
    def contrasts(self, **options: Any) -> Figure:
        """The differences between conditions, side by side.

        >>> figure = run.plot.contrasts()
        """
        return contrasts.plot_contrasts(self._run, **options)

    @entry_point
    def measures(self, measure: str | Iterable[str] | None = None, **options: Any) -> Figure:
        """Each measure's values, side by side.

        >>> figure = run.extend(measures=["drift"], progress=False).plot.measures()
        """
        return measures.plot_measures(self._run, measure, **options)

    @entry_point
    def heads(self, **options: Any) -> Figure:
        """Each attention head's scores, and the lesions.

        >>> figure = run.extend(head_scores=True, progress=False).plot.heads()
        """
        return heads.plot_heads(self._run, **options)

    @entry_point
    def u_shape(self, **options: Any) -> Figure:
        """The two-lines test.

        >>> figure = run.plot.u_shape()
        """
        return shapes.plot_u_shape(self._run, **options)

    @entry_point
    def as_published(self, **options: Any) -> Figure:
        """Change at each step from the paper's recipe to ours.

        >>> figure = run.plot.as_published()
        """
        return as_published.plot_as_published(self._run, **options)

    @entry_point
    def learning_speed(self, **options: Any) -> Figure:
        """The share of pairs that have reached the criterion.

        >>> figure = run.plot.learning_speed()
        """
        return learning_speed.plot_learning_speed(self._run, **options)

    @entry_point
    def regress(self, predictors: str | Iterable[str], **options: Any) -> Figure:
        """An outcome against columns of the pairs.

        >>> figure = run.plot.regress("initial_similarity")
        """
        return regression.plot_regress(self._run, predictors, **options)

    @entry_point
    def power(self, effect: float, **options: Any) -> Figure:
        """Power against the pairs in each group, with this run as the pilot.

        >>> figure = run.plot.power(0.1, test="group", groups=2)
        """
        return power.plot_power(self._run, effect, **options)

    @entry_point
    def categories(self, **options: Any) -> Figure:
        """Similarity categories through the phases.

        >>> figure = run.plot.categories()
        """
        return shapes.plot_categories(self._run, **options)

    @entry_point
    def interference(self, **options: Any) -> Figure:
        """Interference and its levels.

        >>> figure = run.plot.interference()
        """
        return interference.plot_interference(self._run, **options)

    @entry_point
    def interference_by_layer(self, **options: Any) -> Figure:
        """Interference at each layer.

        >>> figure = run.plot.interference_by_layer()
        """
        return interference.plot_interference_by_layer(self._run, **options)

    @entry_point
    def survey(self, **options: Any) -> Figure:
        """The survey or the balanced set.

        >>> figure = run.plot.survey()
        """
        return heat_maps.plot_survey(self._run, **options)

    @entry_point
    def forgetting(self, **options: Any) -> Figure:
        """Interference where forgetting starts.

        >>> figure = run.plot.forgetting(at=run.config.grid[-2:])
        """
        return forgetting.plot_forgetting(self._run, **options)

    @entry_point
    def trajectory(self, search_id: int, **options: Any) -> Figure:
        """The steps of one search.

        >>> figure = run.plot.trajectory(run.searches().search_id[0])
        """
        return trajectory.plot_trajectory(self._run, search_id, **options)

    @entry_point
    def pair(self, pair_id: int, **options: Any) -> Figure:
        """One pair at every layer and repetition.

        >>> figure = run.plot.pair(run.pairs().pair_id[0])
        """
        return one_pair.plot_pair(self._run, pair_id, **options)
