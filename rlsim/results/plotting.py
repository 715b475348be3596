"""The plots of a result as users call them: their keywords, defaults and descriptions."""

import abc
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from rlsim.results.scoring import Over
from rlsim.specs import keywords

if TYPE_CHECKING:  # matplotlib is slow to import
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, FigureBase

Panels: TypeAlias = "Axes | FigureBase | Iterable[Any] | None"
Colors: TypeAlias = str | Mapping[Any, Any] | Iterable[Any] | None
Labels: TypeAlias = str | Mapping[Any, str] | Iterable[str] | None


class Plotting(abc.ABC):
    @keywords.checked
    def plot(
        self,
        y: str | Sequence[str] | None = None,
        *,
        overlay: bool = False,
        x: str | None = None,
        by: str | Sequence[str] | None = None,
        panel: str | None = None,
        over: Over | None = None,
        highest: bool | None = None,
        xscale: Literal["linear", "log"] = "linear",
        yscale: Literal["linear", "log", "symlog"] = "linear",
        ylim: Sequence[float] | None = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
        title: str | None = None,
        groups: Sequence[str] | None = None,
        ax: Panels = None,
        colors: Colors = None,
        labels: Labels = None,
        legend: bool = True,
    ) -> "Figure":
        """Draw learning curves with 95% bands, or a metric against a parameter.

        More than 14 lines get no bands, and are coloured only by group or by one parameter. Each
        problem has a panel, unless there are over 12, which then share one. Panels share a scale
        only if they show the same problems.

        Points at which a learner had diverged are left out, and a note under the axis says so.

        A linear y axis leaves out what would flatten the other lines: settings whose error passes
        ten times the typical error, which a note then names, and a controller's very poor first
        returns. Give `ylim` or another `yscale` to see everything.

        Args:
            y: A metric, or a list of them for a panel each. With a parameter as `x`, it may also
                be "bias2", "variance" or "mse".
            overlay: Draw the metrics in one panel, with a colour for each.
            x: A parameter, such as "alpha" or "question_gamma", in place of the episode or step.
            by: The column or columns that colour the lines.
            panel: A column whose values each get a panel, for each problem.
            over, highest: With a parameter as `x`, as in `rlsim.Result.best`.
            xscale: "linear" or "log".
            yscale: "linear", "log", or "symlog", which allows negative numbers.
            ylim: The two ends of the y axis.
            xlabel, ylabel: Your own name for the axis.
            title: The figure's title.
            groups: Draw only these groups of learners, in this order.
            ax: Your own axes, one for each panel in reading order, or a figure or subfigure to
                make them in. Your layout is left alone, so size a small figure first, and give it
                `layout="constrained"`.
            colors: Your own colours, as a mapping or a list.
            labels: Your own names for what is drawn, as a mapping or a list.
            legend: Whether to draw the legend or colour bar. Lines carry their labels either way,
                so `ax.legend()` works. In your own axes, the legend goes where it hides no line,
                which may lengthen the y axis, or else below them.

        Against a parameter:
            Each group is one line, which is level if the group lacks the parameter. If the group
            sweeps other parameters too, each point shows their best setting, picked on half of the
            runs and scored on the rest. Name such a parameter in `by` to get a line for each of its
            values. Every setting has its own line where no fair choice can be made: with one run,
            a resampled log, or "bias2", "variance" or "mse".

        Questions:
            Each question has a panel, and a lone one is named in the title. Give `question`, or a
            column such as `question_gamma`, as `x`, `by` or `panel` to place them yourself. What
            else tells them apart then has the panels, or goes where you put `question`.

            An x axis takes every question. Of more than 12 that would each have a panel (36 if you
            ask for panels) or 24 that would each have a colour, six evenly spaced ones are drawn,
            and the title says so. Fewer are drawn if the figure would pass 36 panels. Questions
            that differ only in `visits` share a scale.

        Colours and labels:
            Each group has a colour that suits colour-blind readers, and keeps it after `select`
            and `tuned`. Its lines differ in their dashes. With only one group, each line has a
            colour, and a numeric `by` gets a ramp. Names are spelt for a reader, as in
            "td0, α = 0.1", but a `label` that you gave a learner is kept.

            The keys of a mapping are groups, learners' labels, values of `by`, or names that the
            figure shows, such as a panel's title. They may name learners that you did not select::

                result.plot(colors={"mc": "black"}, labels={"n-step": "$n$-step TD"})

            A list follows the order of the lines, which is the order given to `rlsim.run`,
            `select`, `groups` or an overlaid `y`. A list that could be misread is refused. Only
            `labels` may hold mathematics or LaTeX; all other text is drawn literally.

        Size and style:
            Every plot follows matplotlib's `rcParams`, including styles and `text.usetex`. Ticks
            and legends adapt to the figure's size, even if you set it afterwards. In a narrow
            figure the legend moves below the panels, and shrinks to as little as 6 points unless
            you set `legend.fontsize`. If it would still take over two fifths of the height, it
            shows a sample of its entries, under a title such as "6 of 24".
        """
        return self._draw("plot", locals())

    @keywords.checked
    def plot_values(
        self,
        *,
        x: str | None = None,
        y: str | None = None,
        rows: str | None = None,
        columns: str | None = None,
        table: Literal["values", "snapshots"] = "values",
        unit_label: str | None = None,
        title: str | None = None,
        groups: Sequence[str] | None = None,
        ax: Panels = None,
        colors: Colors = None,
        labels: Labels = None,
        legend: bool = True,
    ) -> "Figure":
        """Draw the learned values, averaged over runs, beside the true ones.

        A map's colours change fastest where most of its values lie, as its colour bar shows. Its
        numbers are left out if they would be smaller than 6 points. A row of maps is rearranged
        to suit a figure whose size you chose.

        Problems and questions take the `rows` and `columns` that you leave free. If none is left,
        each question has a line. Of many questions only a few are drawn, as in `rlsim.Result.plot`,
        unless they are along an axis: `x="question_visits", y="state"` maps a whole successor
        representation.

        Args:
            x: A part of the state, such as "column", along the x axis. By default it is "state".
            y: A second part of the state. With it, values are drawn as maps instead of lines. A
                controller's map shows the value of each state's best action in each run, unless
                "action" is in `rows` or `columns`.
            rows: A column whose values each get a row of panels.
            columns: A column whose values each get a column of panels.
            table: Draw the final values, or those kept by the recorder `snapshots`. On a grid's
                maps, snapshots with `greedy=True` get arrows for the first run's greedy actions.
            unit_label: What the captions of snapshots call an episode or a step, such as "sweep".
            title, groups, ax, labels, legend: As in `rlsim.Result.plot`.
            colors: For lines, as in `rlsim.Result.plot`. For maps, the name of a colour map, or a
                list of colours from low to high.

        Continuous states:
            By default `x` and `y` are the first two parts in which the probes differ. Probes that
            form a grid over them fill a map, and others are coloured points. If they differ in one
            part, or you give only `x`, the values are drawn against that part. They are joined
            unless other parts vary too. Nothing is averaged over probes, so a grid over more parts
            needs those in `rows` or `columns`. Sources, learners and snapshots take what is left.

            A controller's lines show its best action's value, as its maps do. Beside the learned
            values stand the means of the rollouts, or else the returns that followed the probes.
            Sources whose states have different parts must be drawn apart.
        """
        return self._draw("plot_values", locals())

    @keywords.checked
    def plot_policy(
        self,
        *,
        run: int | None = None,
        width: int | None = None,
        actions: Sequence[str] | None = None,
        x: str | None = None,
        y: str | None = None,
        rows: str | None = None,
        table: Literal["values", "snapshots"] = "values",
        title: str | None = None,
        groups: Sequence[str] | None = None,
        ax: Panels = None,
        colors: Colors = None,
        labels: Labels = None,
        legend: bool = True,
    ) -> "Figure":
        """Draw each learner's greedy policy beside the one that is greedy in the true values.

        States with the parts `row` and `column` become a grid of arrows. The recorder
        `greedy-path` adds the path from the start, with a star at its end. If the source has a
        model, walls are grey, and the start, the ends and any `named_states()` are named. Other
        states become maps with a colour for each action. A state with no values is blank. Each
        question has its own panels, and of many only a few are drawn, as in `rlsim.Result.plot`.

        Args:
            run: The run to draw, by default the first.
            width: Draw numbered states as a grid with rows of this length, as 4 for FrozenLake.
            actions: New names for the actions, in order. "up", "down", "left" and "right" are
                drawn as arrows.
            x: For maps, the part of the state along the x axis, by default the second. A tuple's
                parts are "obs_0", "obs_1" and so on.
            y: The part along the y axis, by default the first.
            rows: The part that splits the panels, by default the third.
            table: Draw the final policies, or one for each moment that `snapshots` has kept.
            title, groups, ax, labels, legend: As in `rlsim.Result.plot`.
            colors: The colours of the learners' paths or, in maps, a mapping by action.

        Continuous states:
            The probes are laid out as in `rlsim.Result.plot_values`, and a lone part is a strip.
            Where the best actions are equal, as in regions that were never visited, they are
            "tied".
        """
        return self._draw("plot_policy", locals())

    @abc.abstractmethod
    def _draw(self, method: str, arguments: Mapping[str, Any]) -> "Figure":
        """`arguments` are all those of the method of that name, `self` among them."""
