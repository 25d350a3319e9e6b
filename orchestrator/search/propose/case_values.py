"""Finding a case's value, or a part of one, in a text that is meant for all cases.

A placeholder in a model's reply has been replaced by its value by now. So this looks for all that the scrubber hides:
each word of a name, and dates, phone numbers and addresses that nobody declared.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from urllib.parse import unquote

from readproof.journal.screen import Control
from readproof.orchestrator.gateway.privacy import patterns
from readproof.orchestrator.runner.results import RolloutResult

# So many words in a row of a text that a task asks for are a quotation of it.
_QUOTED_WORDS = 6
# A sensitive value of more words than this is a text, and its words are not names.
_NAME_WORDS = 5

_WORD = re.compile(r"[^\W\d_]+")
_DATE_OR_CONTACT = re.compile(f"{patterns.EMAIL}|{patterns.DATE}|{patterns.PHONE}", re.I)
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_CHOICES = ("button", "checkbox", "menuitem", "option", "radio", "tab")
# Words that are names of people or firms too, and that a rule may well begin with or use in lower case.
_ORDINARY = frozenset(
    """
    an and are as at back bank best bill black blue book box brown button call can care case cash chance chase check
    city clerk close company cross da day de do done drew early east english field file first for ford forward frank
    free front go good grant gray green group guest hall hand he head health hide high hill hold home hope house in key
    king lane last law lead left light line link list little lock long love low main mark max may medical min more name
    new no north not note of office on or order page park patient pay pick post press price read red reed rich right
    rose row sales sample save see service set sharp short sign small so south spring stock stone store street strong
    supply tab test text the to true type unknown user van wait wall ward watch way weeks west white will wise wood work
    young
    """.split()
)


def quoted_value(text: str, allowed: str, results: Sequence[RolloutResult]) -> str | None:
    """The first such value that `text` has and `allowed` has not."""
    text, allowed = _unescaped(text), _unescaped(allowed)
    sensitive = {unicodedata.normalize("NFC", value).strip() for result in results for value in result.sensitive}
    lower = text.lower()
    for value in sorted(_whole_values(sensitive, results), key=lambda value: (-len(value), value)):
        if value.lower() in lower and _has(text, value) and not _has(allowed, value):
            return value
    found = chain(_dates_and_contacts(text, sensitive, results), _names(text, sensitive, results))
    return next((value for value in found if not _has(_unglued(allowed), value)), None)


def shown_in(result: RolloutResult) -> set[str]:
    """The texts that the app showed in a rollout."""
    screens = {text for step in result.steps for text in (step.screen.title, step.screen.text)}
    return screens | {text for control in _controls(result) for text in (control.name, *control.options)}


def _controls(*results: RolloutResult) -> Iterator[Control]:
    return (control for result in results for step in result.steps for control in step.screen.controls)


def _unescaped(text: str) -> str:
    """A value may be spelt as in an address, a TOML string or a regular expression."""
    text = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), unquote(text))
    return unicodedata.normalize("NFC", re.sub(r"\\+[bsnt][+*]?", " ", text).replace("\\", ""))


def _has(text: str, value: str) -> bool:
    return bool(re.search(rf"(?<![A-Za-z\d]){re.escape(value)}(?![A-Za-z\d])", text, re.I))


def _whole_values(sensitive: set[str], results: Sequence[RolloutResult]) -> set[str]:
    """All but single words, which `_names` tells from ordinary ones."""
    values = {value for value in sensitive if len(value) > 3 and not _WORD.fullmatch(value)}
    values |= {number for value in values for number in re.findall(r"\d{6,}", value)}
    texts = _written(results) | {value for value in sensitive if len(value.split()) > _NAME_WORDS}
    for words in map(str.split, texts):
        starts = range(len(words) - _QUOTED_WORDS + 1)
        values |= {" ".join(words[start : start + _QUOTED_WORDS]).strip(".,;") for start in starts}
    return values | texts


def _written(results: Sequence[RolloutResult]) -> set[str]:
    """What the tasks ask to write, less the app's vocabulary: short codes, choices, and what is asked in every case."""
    choices = {option for control in _controls(*results) for option in control.options}
    choices |= {control.name for control in _controls(*results) if control.role in _CHOICES}
    cases: defaultdict[str, dict[str, set[str]]] = defaultdict(dict)
    for result in results:
        cases[result.task].setdefault(result.instruction, set()).update(result.values)
    values: set[str] = set()
    for asked in (list(by_instruction.values()) for by_instruction in cases.values()):
        values |= set.union(*asked) - (set.intersection(*asked) if len(asked) > 1 else set())
    return {value for value in values - choices if len(value) >= (5 if re.search(r"\d", value) else 16)}


def _dates_and_contacts(text: str, sensitive: set[str], results: Sequence[RolloutResult]) -> Iterator[str]:
    """One that the author made up as an example passes, and so does one that the app shows in every case."""
    for found in dict.fromkeys(match[0] for match in _DATE_OR_CONTACT.finditer(text)):
        keys = _digit_keys(found)
        declared = any(keys & _digit_keys(value) for value in sensitive)
        asked = any(found in f"{result.instruction} {result.expected} {result.found}" for result in results)
        shown = [found in _all_text(result) for result in results]
        everywhere = all(shown) and len({result.instruction for result in results}) > 1
        if declared or asked or (any(shown) and not everywhere):
            yield found


def _digit_keys(value: str) -> set[str]:
    months = [number for number, name in enumerate(_MONTHS, 1) if name in value.lower()]
    if months and re.fullmatch(patterns.DATE, value, re.I):
        value = "-".join([str(months[0]), *re.findall(r"\d+", value)])
    return patterns.digit_keys(value)


def _all_text(result: RolloutResult) -> str:
    return "\n".join([*shown_in(result), *_entered(result), *(step.reason for step in result.steps)])


def _entered(result: RolloutResult) -> set[str]:
    return {unquote(step.screen.url) for step in result.steps} | {control.value for control in _controls(result)}


def _name_words(values: set[str] | tuple[str, ...]) -> set[str]:
    """In lower case. A word that its value has in lower case, such as "van", is no name, unless it is all of it."""
    names = (value.partition("@")[0] for value in values if len(value.split()) <= _NAME_WORDS)
    spelt = ((name, word) for name in names if not re.search(r"\d", name) for word in _WORD.findall(name))
    return {word.lower() for name, word in spelt if len(word) > 1 and (name == word or not word.islower())}


def _names(text: str, sensitive: set[str], results: Sequence[RolloutResult]) -> Iterator[str]:
    names = _name_words(sensitive)
    # Scripts without capitals have no word edges either, and no way to tell a name from a word.
    yield from sorted(name for name in names if name == name.upper() and name in text)
    names &= {form for word in _WORD.findall(_unglued(text).lower()) for form in (word, word.removesuffix("s"))}
    if not names:
        return
    shown = "\n".join({part for result in results for part in shown_in(result)})
    entered = set(_WORD.findall(" ".join(part for result in results for part in _entered(result))))
    ordinary = _ORDINARY | (set(re.findall(r"(?<!\S)[a-z]+(?![\w@]|\.\w)", shown)) - entered)
    for label in _labels(names, ordinary, results):
        text = text.replace(label, "label")
    for match in _WORD.finditer(text := _unglued(text)):
        word, before, after = match[0], text[max(0, match.start() - 12) : match.start()], text[match.end() :][:1]
        if (name := word.lower() if word.lower() in names else word.lower().removesuffix("s")) not in names:
            continue
        if word.islower():
            # In running prose it is more likely a word than a name.
            is_name = name not in ordinary and (word in entered or (before[-1:] in "\"'`" and after in "\"'`"))
        elif word.isupper():
            is_name = name not in ordinary and (len(word) > 3 or word in _WORD.findall(shown))
        else:
            is_name = name not in ordinary or bool(re.search(r"[^\W\d][,*`\"' ]+$", before))
        if is_name:
            yield word


def _unglued(text: str) -> str:
    """With a copy in which a capital starts a new word, as it does in "openAda" but not in "McRae"."""
    return text + "\n" + re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text)


def _labels(names: set[str], ordinary: frozenset[str], results: Sequence[RolloutResult]) -> list[str]:
    """The app's own labels that have one of the names in them, such as "Next Page" where a patient is called Page."""
    labels = set()
    for result in results:
        own, asked = _name_words(result.sensitive), set(_WORD.findall(result.instruction.lower()))
        for control in _controls(result):
            for label in (control.name, *control.options):
                words = {word for word in _WORD.findall(label.lower()) if len(word) > 1}
                if names.isdisjoint(words | {word.removesuffix("s") for word in words}):
                    continue
                people = (words & own) - ordinary
                # A name by itself in a row is a subject's, but in a menu it is a page's.
                is_wording = bool(words - own) or not control.context
                if not people or (len(people) == 1 and is_wording and people.isdisjoint(asked)):
                    labels.add(label)
    return sorted(labels, key=lambda label: (-len(label), label))
