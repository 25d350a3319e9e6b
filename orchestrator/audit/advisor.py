"""From the stored reads of right runs to the narrowest rules that let them pass."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from readproof.common.digests import canonical
from readproof.common.templates import names_in
from readproof.journal.case import Expected, Noise, Scalar, Write
from readproof.journal.snapshot import Change
from readproof.orchestrator.audit.advice import Advice, NewWrite, TaskAdvice, Values
from readproof.orchestrator.audit.analysis import names
from readproof.orchestrator.audit.analysis.columns import Added, Filled, Pinned, Samples, changed_columns, explain
from readproof.orchestrator.audit.analysis.conditions import Conditional, exact_condition, loose_condition
from readproof.orchestrator.audit.analysis.pairing import Pairing, as_written, pair, rule_for, unnamed_columns
from readproof.orchestrator.audit.analysis.trials import Trial
from readproof.orchestrator.audit.mistakes import is_bookkeeping, mistakes
from readproof.orchestrator.audit.side_rules import MOST_ROWS, search_index, shared_values, side_rules
from readproof.orchestrator.config.suite import Suite
from readproof.scorer.judging.matching import matches_write
from readproof.scorer.judging.rules import is_noise, noisy_columns
from readproof.scorer.judging.values.comparison import is_blank


def record_tables(suite: Suite) -> set[str]:
    """The tables that hold what the tasks are about. A counter beside the record does not make its table one."""
    tables = {table for table in suite.rules.owners if not names.is_log(table)}
    for task in suite.tasks:
        writes = suite.case(task, 0).expected.required
        tables.update(write.table for write in [write for write in writes if write.values or not write.add] or writes)
    return tables


def advise(
    suite: Suite,
    solved: Sequence[Trial],
    idle: Sequence[Trial],
    harmful: Sequence[Noise] = (),
    checked: Collection[tuple[str, str]] = (),
) -> Advice:
    """`idle` are runs in which the agent did nothing. The `harmful` rules are replaced with what the runs call for.

    `checked` are the tables and columns in which their harm showed.
    """
    narrowed = ((rule.table, column) for rule in harmful for column in rule.where)
    return _Advisor(suite, harmful).advise(solved, idle, {*checked, *narrowed})


class _Advisor:
    """The state of one piece of advice while it is put together, task by task."""

    def __init__(self, suite: Suite, harmful: Sequence[Noise]) -> None:
        self._suite = suite
        self._records = record_tables(suite)
        self._advice = Advice(dropped=list(harmful))
        # Changes that only a rule can allow, from all tasks, since a rule holds for all of them.
        self._loose: list[tuple[Trial, Change]] = []
        self._idle_tables: set[tuple[str, str]] = set()
        self._task = TaskAdvice()
        self._every_row = False
        # The tables whose one new row the task expects, so that `key_of` can name it.
        self._inserted: set[str] = set()

    def advise(self, solved: Sequence[Trial], idle: Sequence[Trial], checked: Collection[tuple[str, str]]) -> Advice:
        advice = self._advice
        by_task: defaultdict[str, list[Pairing]] = defaultdict(list)
        for pairing in map(pair, solved):
            trial = pairing.trial
            by_task[trial.case.task].append(pairing)
            if mistake := next(mistakes(pairing, self._unexcused(pairing.others, trial), self._records), None):
                advice.withheld.setdefault(trial.case.task, f"its solution {mistake}")
        right = {task: pairings for task, pairings in by_task.items() if task not in advice.withheld}

        # What an app writes without being asked to save anything cannot be tied to a task.
        for trial in (*(trial for trial in solved if not trial.case.expected.writes), *idle):
            for change in self._unexcused(trial.changes, trial) if trial.case.task in right else ():
                if change.table not in self._records or is_bookkeeping(change, trial):
                    self._loose.append((trial, change))
                    self._idle_tables.add((change.table, change.op))
        for task, pairings in right.items():
            if pairings[0].trial.case.expected.writes:
                self._advise_task(task, pairings)
        for rule in side_rules(self._loose, self._suite.rules.owners, checked):
            self._add_rule(rule)
        self._advise_codes()

        advice.keep_unchanged(self._suite.rules.noise)
        return advice

    def _rules_of(self, trial: Trial) -> Expected:
        """The case's rules, less those that are to go."""
        expected, written = trial.case.expected, self._suite.rules.noise
        kept = (rule for rule in expected.noise if as_written(rule, written) not in self._advice.dropped)
        return replace(expected, noise=tuple(kept))

    def _unexcused(self, changes: Iterable[Change], trial: Trial) -> list[Change]:
        expected = self._rules_of(trial)
        return [change for change in changes if not is_noise(change, expected)]

    def _advise_task(self, task: str, pairings: list[Pairing]) -> None:
        writes = pairings[0].trial.case.expected.writes
        rules, loose = len(self._advice.noise), len(self._loose)
        self._inserted = _single_inserts(writes, pairings)
        self._draft(task, pairings)
        if (inserted := _single_inserts([*writes, *self._task.writes], pairings)) != self._inserted:
            # Again, since columns may refer to the rows that have just been advised.
            del self._advice.noise[rules:], self._loose[loose:]
            self._inserted = inserted
            self._draft(task, pairings)
        if self._task:
            self._advice.tasks[task] = self._task

    def _draft(self, task: str, pairings: list[Pairing]) -> None:
        self._task = TaskAdvice()
        rows = self._suite.with_rows("all").tasks[task].rows
        run = [pairing.trial.parameters.items() for pairing in pairings]
        self._every_row = all(any(row.items() <= parameters for parameters in run) for row in rows)
        for index, write in enumerate(pairings[0].trial.case.expected.writes):
            if made := [(p.trial, p.made[index]) for p in pairings if index in p.made]:
                unnamed = {c for t, change in made for c in unnamed_columns(t.case.expected.writes[index], change, t)}
                if values := self._values(made, sorted(unnamed | (self._links(made) - write.columns))):
                    self._task.values[index] = (write.table, values)
            elif removed := [(p.trial, p.soft_deletes[index]) for p in pairings if index in p.soft_deletes]:
                values = self._values(removed, changed_columns(removed), removal=True)
                self._task.soft_deletes[index] = (write.table, values)

        groups: defaultdict[tuple[str, str], list[list[Change]]] = defaultdict(lambda: [[] for _ in pairings])
        for number, pairing in enumerate(pairings):
            for change in self._unexcused(pairing.others, pairing.trial):
                groups[change.table, change.op][number].append(change)
        for group in groups.values():
            self._advise_side_rows([pairing.trial for pairing in pairings], group)

    def _values(self, samples: Samples, columns: Iterable[str], *, removal: bool = False) -> Values:
        """What can be expected of these columns. Those that vary become noise, in an update for its own row alone."""
        values: Values = {}
        varying = set()
        first = samples[0][1]
        for column in columns:
            marks = names.is_removal(column) or (removal and not names.is_touch(column))
            found = self._explain(column, samples)
            excused = all(column in noisy_columns(change, self._rules_of(trial)) for trial, change in samples)
            # A counter that is noise already was left so on purpose, since a second save changes it again.
            follows = isinstance(found, Pinned) and any(names_in(found.template)) and not found.needs_codes
            if not (follows or isinstance(found, Added)) and (
                exact := exact_condition(column, samples, self._inserted)
            ):
                values[column] = exact
            elif found is not None and not (excused and isinstance(found, Added)):
                values[column] = found
            elif not excused and (loose := loose_condition(column, samples, self._inserted)):
                values[column] = loose
            elif marks and first.op == "update" and all((change.new or {}).get(column) for _, change in samples):
                values[column] = Filled()
            elif not excused:
                varying.add(column)
        where = self._own_row(samples) if varying and first.op == "update" else {}
        if where and self._opens_a_record(first.table, varying, where):
            values |= dict.fromkeys(sorted(varying), Conditional({"any": True}))
        elif varying:
            self._add_rule(rule_for(first, varying, where))
        return values

    def _opens_a_record(self, table: str, columns: Iterable[str], where: dict[str, Scalar]) -> bool:
        """Whether a rule for one fixed row would let every other task change what that record refers to."""
        is_fixed = table in self._records and not any(names_in(where))
        return is_fixed and len(self._suite.tasks) > 1 and any(map(names.is_reference, columns))

    def _links(self, samples: Samples) -> set[str]:
        """The columns of a new row's key or owner that refer to another new row. No rule would check them."""
        trial, change = samples[0]
        columns = {*trial.table(change.table).key, self._suite.rules.owners.get(change.table)} & change.columns
        return {c for c in columns if c and change.op == "insert" and exact_condition(c, samples, self._inserted)}

    def _own_row(self, samples: Samples) -> dict[str, Scalar]:
        """By its key, or else by whatever the update leaves as it was."""
        trial, change = samples[0]
        picked = (c for write in trial.case.expected.writes if matches_write(change, write) for c in write.where)
        unchanged = [column for column in picked if column not in changed_columns(samples)]
        return shared_values(samples, trial.table(change.table).key) or shared_values(samples, unchanged)

    def _explain(self, column: str, samples: Samples) -> Pinned | Added | None:
        table = samples[0][1].table
        codes = self._suite.rules.codes.get((table, column))
        writes = (write for task in self._suite.tasks for write in self._suite.case(task, 0).expected.writes)
        named = any(write.table == table and column in write.values | write.where for write in writes)
        return explain(column, samples, codes, may_code=self._every_row and not named and codes is None)

    def _advise_side_rows(self, trials: list[Trial], group: list[list[Change]]) -> None:
        """`group` has, for each run, the changes of one kind that the app made to one table beside the record."""
        everything = [(trial, change) for trial, changes in zip(trials, group, strict=True) for change in changes]
        table, op = everything[0][1].table, everything[0][1].op
        most = max(map(len, group))
        regular = min(map(len, group)) == most <= MOST_ROWS
        # A rule for whole rows would let any record be added.
        guarded = table in self._records and op != "update"
        is_log = names.is_log(table) or search_index(table, trials[0])
        # What goes with a deleted record may go in this task alone, whereas a rule would hold for all.
        cascades = op == "delete" and any(write.op == "delete" for write in trials[0].case.expected.required)
        if guarded and is_log and (empty := _empty_columns(everything)):
            self._add_rule(rule_for(everything[0][1], where=dict.fromkeys(empty, "")))
        elif any(change.undone for _, change in everything):
            self._loose += [] if guarded else everything
        elif not guarded and (not regular or (is_log and not cascades) or (table, op) in self._idle_tables):
            self._loose += everything
        else:
            ordered = [sorted(changes, key=lambda c: row_order(c, trials[0].table(table).key)) for changes in group]
            for place in range(most):
                samples = [(t, rows[place]) for t, rows in zip(trials, ordered, strict=True) if place < len(rows)]
                if write := self._new_row(samples) if op == "insert" else self._known_row(samples, always=regular):
                    self._task.writes.append(write)
                elif not guarded:
                    self._loose += samples

    def _new_row(self, samples: Samples) -> NewWrite | None:
        trial, change = samples[0]
        key, owner = trial.table(change.table).key, self._suite.rules.owners.get(change.table)
        columns = {c for t, row in samples for c in unnamed_columns(Write("insert", change.table), row, t)}
        # A key of several columns says what the row is, as in a table of links.
        telling = [c for c in change.columns if (len(key) > 1 and c in key) or (c == owner and key != (owner,))]
        columns.update(column for column in telling if self._explain(column, samples))
        columns |= self._links(samples)
        if not any(self._explain(c, samples) or exact_condition(c, samples, self._inserted) for c in columns):
            return None
        return NewWrite("insert", change.table, {}, self._values(samples, sorted(columns)), optional=True)

    def _known_row(self, samples: Samples, *, always: bool) -> NewWrite | None:
        trial, change = samples[0]
        key = trial.table(change.table).key
        columns = changed_columns(samples) if change.op == "update" else []
        old = [(trial, Change(change.table, old=change.old)) for trial, change in samples]
        picking = key or [column for column in change.states[0] if column not in columns]
        where: Values = {column: found for column in picking if (found := self._explain(column, old))}
        if change.op == "delete" and len(where) < len(key):
            where = dict(_by_references(old))
        elif len(where) < len(key):
            return None
        if not where or _numbers_a_log(change, key):
            return None
        is_telling = any(self._explain(column, samples) for column in columns)
        if columns and not (is_telling or self._opens_a_record(change.table, columns, self._own_row(samples))):
            return None
        values = self._values(samples, columns)
        if columns and not values:
            return None
        # Were a count of logins required, an agent that logs in and gives up would have done half of the task.
        counts = always and change.table in self._records and any(isinstance(v, Added) for v in values.values())
        return NewWrite(change.op, change.table, where, values, optional=not counts)

    def _add_rule(self, rule: Noise) -> None:
        kept = (other for other in self._suite.rules.noise if other not in self._advice.dropped)
        if rule not in (*self._advice.noise, *kept):
            self._advice.noise.append(rule)

    def _advise_codes(self) -> None:
        """Where a column has codes, each value that is expected of it needs one."""
        pins: defaultdict[tuple[str, str], list[Pinned]] = defaultdict(list)
        for task in self._advice.tasks.values():
            for table, values in task.all_values():
                for column, value in values.items():
                    pins[table, column] += [value] if isinstance(value, Pinned) else []
        for place, of_column in pins.items():
            known = self._suite.rules.codes.get(place, {})
            if known or any(pinned.needs_codes for pinned in of_column):
                unknown = (pinned for pinned in of_column if pinned.template not in known.values())
                codes = {label: v for pinned in unknown for label, v in pinned.codes.items() if label not in known}
                self._advice.codes |= {place: codes} if codes else {}


def _single_inserts(writes: Sequence[Write | NewWrite], pairings: list[Pairing]) -> set[str]:
    """The tables that one write and one change of each run insert into. Another route adds more rows to a log."""
    expected = Counter(w.table for w in writes if w.op == "insert" and not (w.optional and names.is_log(w.table)))
    made = [Counter(change.table for change in one.trial.changes if change.op == "insert") for one in pairings]
    return {table for table in expected if all(counts[table] == 1 for counts in (expected, *made))}


def _by_references(samples: Samples) -> dict[str, Pinned]:
    """What picks a row by the record that it refers to, such as a page's entry in an index, if that picks no other."""
    shared = shared_values(samples, filter(names.is_reference, samples[0][1].states[0]))
    for trial, change in samples:
        rows = trial.before.tables[change.table].rows
        if sum(all(row.get(column) == change.states[0][column] for column in shared) for row in rows) != 1:
            return {}
    return {column: Pinned(value) for column, value in shared.items()} if any(names_in(shared)) else {}


def _empty_columns(samples: Samples) -> list[str]:
    """The columns that the task fills in its own row of the table, and that these further rows leave empty."""
    trial, change = samples[0]
    writes = (write for write in trial.case.expected.required if matches_write(change, write))
    asked = {column for write in writes for column, value in write.values.items() if not is_blank(value)}
    return sorted(column for column in asked if all(is_blank(row.states[0].get(column, 0)) for _, row in samples))


def row_order(change: Change, key: tuple[str, ...]) -> list[tuple[int, bytes]]:
    """By length first, so that 9 comes before 10."""
    row = change.states[0]
    return [(len(text), text) for text in (canonical(row.get(column)) for column in key or row)]


def _numbers_a_log(change: Change, key: tuple[str, ...]) -> bool:
    """Such as the row that holds the next id of a log table, which goes up as often as the log grows."""
    row = change.states[0]
    return any(isinstance(row.get(column), str) and names.is_log(row[column]) for column in key)
