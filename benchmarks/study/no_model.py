"""An agent with no model, to show how much of a harness's result is the procedures' own.

readproof run --agent benchmarks/study/no_model.py:Guesser --harness DIR
"""

from random import Random

from readproof.workers import Call, Decision, Done


class Guesser:
    """It calls procedures at random, with options and stretches of the instruction, until one runs to its end."""

    def __init__(self, briefing):
        self._procedures = briefing.procedures
        self._words = [word.strip('(),"') for word in briefing.instruction.split()]
        self._random = Random(briefing.instruction)
        self._has_called = False

    async def decide(self, screen):
        if self._has_called and not screen.error:
            return Decision(Done("saved"))
        if not self._procedures:
            return Decision(Done("stopped"))
        self._has_called, procedure = True, self._random.choice(self._procedures)
        return Decision(Call(procedure.name, {one.name: self._guess(one.options) for one in procedure.parameters}))

    def _guess(self, options):
        if options:
            return self._random.choice(options)
        start = self._random.randrange(len(self._words))
        return " ".join(self._words[start : start + self._random.randint(1, 12)])
