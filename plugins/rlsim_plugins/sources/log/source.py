import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

import rlsim
from rlsim_plugins.sheets import policies
from rlsim_plugins.sheets.doubts import Survey
from rlsim_plugins.sheets.formats import reading
from rlsim_plugins.sheets.originals import Original
from rlsim_plugins.sources.log import episodes, ratios, roles
from rlsim_plugins.sources.log.extras import Extras
from rlsim_plugins.sources.log.options import Options


@attrs.define(slots=False, kw_only=True)
class Log(rlsim.RecordedSource, Options):
    """Logged episodes, from a DataFrame or a file with a row for each step.

    A row gives the episode, the state, and the reward for the step from it. `rlsim.estimate`,
    `rlsim.estimate_return`, `rlsim.cross_validate` and `rlsim.fit_model` take this source, or a
    DataFrame or path with these parameters as keywords. `print(log.notes)` shows how the rows were
    read. Episodes are played in order of first appearance. A policy array follows `log.states` and
    `log.actions`, which are sorted.

    Columns:
        The parameters from `episode` to `weight` name columns. Each defaults to the column of its
        own name, except `group`, `environment` and `weight`, which you must name. `False` says that
        there is no such column. `episode`, `state`, `order`, `next_state`, `group` and
        `environment` may list several columns.

        `reward`, `terminated` and `truncated` may each be a test of a column.
        `"status=cancelled|expired"` passes on either value, and `"status!=active"` on any other
        value. `"plan="` finds blank cells, including text such as `NA` or `NULL`. A blank never
        passes `!=`, so `"plan!="` finds the filled cells.

    How episodes end:
        An episode either terminates, so that nothing follows, or is cut, so that its future is
        unseen. Say which with `terminated`, `truncated` or `ends`. You may say nothing, and every
        episode then terminates, in three cases:

        - Every episode has one row, and there is no `next_state`.
        - Every episode stops in a state that is never left anywhere in the log.
        - Every episode stops in a state that some other row goes on from, and the log has only
          standard columns (`episode`, `state`, `reward` and so on) and step counters. You must
          still say if episodes that start at different times reach the latest `order`.

    When rlsim asks:
        If a log could be read in several ways, one error lists each doubt, with answers to
        paste. Take the answer that is true of your data, which may not be the first. A broken cell
        is refused, with its file, row and column.

        rlsim asks about an unused column if its values look like endings, another order of the
        rows, weights, discounts, or (under a new policy) probabilities. It also asks about flags on
        one-row episodes whose rewards could be durations. A column of discounts is settled by a
        question that reads it. If it holds one number, you may instead give that as `gamma`, or
        give every question a discount of its own, as a sweep of `gamma` does.

    Columns that questions read:
        In `rlsim.question(reward="cost", gamma="discount")`, each name is a column or a test, and
        is read as `reward` is. A row's discount belongs to the same step as its reward, and
        multiplies all that comes after that step. That is the step from the row's state or, with
        `reward_on="arrival"`, the step into it. It may be blank where the step terminates. A
        discount of 0 ends the return, and not the episode.

        The log's own roles decide which rows are steps. If a question's reward pays on other last
        rows, that is refused, or only mentioned if you give `last_rows`. A file's further columns
        are read when they are first asked for, and are refused if its size or time has changed
        since the source was made.

    Layouts of other tools:
        - One decision in each row: give `episode=False, ends="terminated"`.
        - A survival table, with a row for each subject: give the duration as `reward`, the event as
          `terminated`, and the subject's category as both `state` and `next_state`. If no column
          names the subjects, add a test such as `truncated="event=0"`. A value is then the mean
          duration, if the risk is constant.
        - D4RL and Minari: `observations` is the state, and `actions`, `rewards`,
          `next_observations`, `terminals`, `timeouts`, `terminations` and `truncations` are
          recognised beside it.
        - RLDS: `is_terminal` and `is_last` are the flags. With no `next_state`, last rows only name
          the final state. rlsim asks when a last row pays, or `is_terminal` is missing. Its
          `discount` is for the step from the row, so `rlsim.question(gamma="discount")` reads it.

    Files:
        - CSV, TSV and JSON Lines may be compressed as .gz, .bz2, .xz, .zst, .lz4 or a .zip of one
          file. In TSV, a quote is a plain character unless it encloses a whole cell.
        - Parquet may be a folder, with partitions such as `month=3`. Its files are read in order of
          name, with 2 before 10. An episode that spans partitions needs `order`, unless they are by
          date, or by year and then month.
        - An xlsx workbook needs the extra `excel`. A formula must have a saved result.
        - In an npz file, each array is a column, and each row of a matrix is one label. The states
          may have one extra row, for the final state.

        The header is the row, among the first 100, with most of the expected names, in any case. It
        decides the delimiter: comma, semicolon, tab or bar. Blank rows and rows above the header
        are skipped. The limits are 10⁸ rows, 8 MB in a line, 4 GB unpacked, and 500 MB for a
        workbook.

    Labels and numbers:
        Labels stay as typed, apart from surrounding spaces and how accents are encoded: `010` is
        not `10`, and `NA` is a label. However, a `next_state` of `3.0` is the state `3`. Labels are
        sorted by value if all are numbers, and otherwise by character. A cell that has a type keeps
        it, though a list becomes a tuple, and a mapping becomes a tuple of pairs. Integers keep
        every digit, and labels that floats may have rounded are refused.

        Flags are true/false, yes/no or 1/0, and a blank is false. A probability may be `25%` or
        `1/4`. Amounts may carry one currency's sign, and `($6.00)` is then a loss. Decimal commas
        work.
    """

    example: ClassVar[Mapping[str, Any]] = {
        "data": {"episode": [1, 1, 2], "state": ["a", "b", "b"], "reward": [1, 2, 0]}
    }

    data: Sequence[Any] | Any = attrs.field(default=None, repr=False)
    """The log as a DataFrame. It is read when the source is made, so later edits do not count."""
    path: str | os.PathLike[str] | None = None
    """A CSV, TSV, JSON Lines, Parquet, xlsx or npz file, in place of `data`."""

    def __attrs_post_init__(self) -> None:
        self.built(self.read)  # now, so that later edits to the frame or file cannot slip in

    @property
    def logged(self) -> episodes.Logged:
        logged: episodes.Logged = self.built(self.read)[0]
        return logged

    @property
    def logged_gamma(self) -> float | None:
        return next(iter(self.logged.deferred.gammas), None)

    @property
    def states(self) -> rlsim.States:
        """In the order of a policy's rows."""
        return self.logged.recording.states

    @property
    def actions(self) -> rlsim.Array:
        """In the order of a policy's columns."""
        actions = self.logged.recording.actions
        return np.zeros(1, int) if actions is None else actions

    @property
    def notes(self) -> str:
        """How the rows and their endings were read, with counts."""
        return "\n".join(self.logged.recording.notes)

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    def read(self) -> tuple[episodes.Logged, Extras]:
        sheet, original = Original.opened(self, self.data, self.path, roles.expected(self))
        survey = Survey(
            lambda answers: episodes.read(roles.Roles(sheet, self, answers)), lambda: sheet.size
        )
        with reading(sheet.origin):
            logged, copies = survey.settled(
                lambda found: [*found[0].deferred.about_discounts(), *found[0].deferred.chances]
            )
        if self.weight:
            logged = logged.repeated(copies, apart=not self.group)
        return logged, Extras(original, logged.layout, logged.recording.columns["terminated"])

    def recording(self, task: rlsim.Task) -> rlsim.Recording:
        extras: Extras = self.built(self.read)[1]
        self.logged.deferred.refuse(task, extras.read(task.columns, self))
        extras.mention_unpaid(task.reward_columns, is_declared=self.last_rows is not None)
        recording = extras.added_to(self.logged.recording, task.columns)
        policy, behaviour = map(self._tabulated, (task.policy, task.behaviour))
        return ratios.under_policy(recording, policy, behaviour)

    def _tabulated(self, policy: Any) -> Any:
        if self.logged.recording.actions is None:
            return policy
        own = [*self.logged.names, self.probability or "probability"]
        return policies.read(policy, self.states, self.actions, own, self)
