import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readproof.orchestrator import InputError
from readproof.orchestrator.gateway.privacy.outbound import PrivacyPolicy, Redactor
from readproof.orchestrator.gateway.privacy.scrub import PlaceholderScrubber

DECLARED = ["Zofia Andersen", "Zofia Anderson", "Seán O'Brien", "李明", "MRN-903644", "1958-11-06", '4 "B" Road']


def redactor(declared=DECLARED, scrubber=PlaceholderScrubber, unscrubbed=None):
    made = Redactor(PrivacyPolicy(scrubber, unscrubbed))
    made.declare(declared)
    return made


def counted(sent):
    """The same text or JSON, with the placeholders of each kind numbered in the order in which they appear."""
    numbers = {}

    def count(match):
        seen = numbers.setdefault(match[1].lower(), {})
        return f"{match[1]}_{seen.setdefault(match[2], len(seen) + 1)}"

    return json.loads(re.sub(r"(?i)(name|id|date|phone|email)_(\d+)(?=x)", count, json.dumps(sent)))


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("Zofia Andersen, Zofia Anderson", "Name_1x Name_2x, Name_1x Name_3x"),
        ("ANDERSEN, Zofia; andersen", "NAME_1X, Name_2x; name_1x"),
        ("Sea\u0301n O'Brien", "Name_1x O'Name_2x"),
        ("患者李明的", "患者Name_1x的"),
        (r'"x\nZofia" ?q=Zofia%20Andersen%2CZofia', r'"x\nName_1x" ?q=Name_1x%20Name_2x%2CName_1x'),
        ("Andersens and Zofiana stay", "Andersens and Zofiana stay"),
        ("MRN-903644 not MRN-9036441", "Id_1x not MRN-9036441"),
        ("1958-11-06T10:00, 6/11/58, 6 Nov 1958, November 6th, 1958", "Date_1xT10:00, Date_2x, Date_3x, Date_4x"),
        ("+44 20 7946 0958 or (555) 010-4477", "Phone_1x or Phone_2x"),
        ("(555) 123-4567 555-987-6543", "Phone_1x Phone_2x"),
        ("?q=Se%C3%A1n&dob=11%2F06%2F1958 19581106 6\xa0Nov\xa01958", "?q=Name_1x&dob=Date_1x Date_2x Date_3x"),
        ("zofia.a@example.org ?to=a.b%40example.org", "Email_1x ?to=Email_2x"),
        (json.dumps("Seán"), '"Name_1x"'),
        (json.dumps(json.dumps("Seán")), r'"\"Name_1x\""'),
        (json.dumps('“Zofia” at 4 "B" Road'), r'"\u201cName_1x\u201d at Id_1x"'),
        (r"\u003eZofia \xabZofia %C2%ABZofia", r"\u003eName_1x \xabName_1x %C2%ABName_1x"),
        (r"born\u00a016/11/58 ?q=at%204%20%22B%22%20Road", r"born\u00a0Date_1x ?q=at%20Id_1x"),
        ("\x1b[1;31mZofia\x1b[0mAndersen\x1b[KZofia", "\x1b[1;31mName_1x\x1b[0mName_2x\x1b[KName_1x"),
        ("[12] BP 131/73 for 22 days", "[12] BP 131/73 for 22 days"),
        ("Name_1x is not Zofia", "Id_1x is not Name_1x"),
        ("İİ Straße ZOFIA, mrn-903644", "İİ Straße NAME_1X, Id_1x"),
        ("Zofia@example.org May 5, 2020 Zofia 1958-11-06 mg", "Email_1x Date_1x Name_1x Date_2x mg"),
    ],
)
def test_what_is_replaced(text, scrubbed):
    assert counted(PlaceholderScrubber(DECLARED).scrub(text)) == scrubbed


@pytest.mark.parametrize(
    ("declared", "shown"),
    [
        ("İlker", "ilker"),
        ("Iş\u0131k", "IŞIK"),
        ("Οδυσσευς", "ΟΔΥΣΣΕΥΣ"),
        ("Strauß", "STRAUẞ"),
        ("Ёлка", "ёлка"),
        ("Ern\ufb05", "Ern\ufb06"),
        ("Ern\ufb06", "ERN\ufb05"),
    ],
)
@pytest.mark.parametrize("before", ["", "ß İ ﬁ "])
def test_a_name_is_found_in_any_case(declared, shown, before):
    assert counted(PlaceholderScrubber([declared]).scrub(f"{before}{shown}.")).lower() == f"{before}name_1x.".lower()


def test_a_schema_that_was_sent_as_it_is_for_one_rollout_is_scrubbed_for_another():
    body = {"tools": [{"parameters": {"properties": {"who": {"enum": ["Zofia"]}}}}]}
    assert redactor(["Odile"]).outbound(body) == body
    assert counted(redactor().outbound(body)) == json.loads(json.dumps(body).replace("Zofia", "Name_1x"))


@pytest.mark.parametrize(
    "text",
    [
        *("2.5-10.0 mg", "0.25-0.5-10 mg", "5-10-20 mg", "5/10/20mg", "100-200-300-400 mg", "10000-50000 IU", "1-0-1"),
        *("1.2.10", "3.11.12", "v10.12.14", "version 2024.1.15", "120.0.6099.109", "10.11.12.13", "192.168.100.200"),
        *("1920 1080 100", "0 0 1920 1080", "100 200 300 400", "(1280, 720)", "+37.774929 -122.419416"),
        *("click at 640 480 1280", "250 500 1000 mg", "size 800 600 1024"),
        *("51.5074 0.1278", "3.14159265358979", "0.20240115", "120/80 72 36.6", "1 250 000.50", "10:05 1920 1080"),
    ],
)
def test_doses_versions_and_coordinates_pass_unchanged(text):
    assert PlaceholderScrubber(DECLARED).scrub(f"Use {text}, then save.") == f"Use {text}, then save."


@pytest.mark.parametrize(
    ("placeholder", "spellings"),
    [
        (
            "Date_1x",
            ["2021-03-04", "2021/3/4", "2021.03.04", "4.3.2021", "04.03.21", "3/14/21", "14-03-21", "21-03-14"],
        ),
        ("Phone_1x", ["555-010-4477", "555.010.4477", "555 010 4477", "1-555-010-4477", "5550104477", "98765 43210"]),
        ("Phone_1x", ["020 7946 0958", "01.99.00.45.67", "+33 1 99 00 45 67", "(02) 5550 1234", "138 0013 8000"]),
        ("Phone_1x", ["123-45-6789", "4111 1111 1111 1111", "+1.5550104477"]),
    ],
)
def test_real_dates_and_phone_numbers_are_replaced(placeholder, spellings):
    for text in spellings:
        assert counted(PlaceholderScrubber([]).scrub(f"Ada | {text}. Next")) == f"Ada | {placeholder}. Next", text


@pytest.mark.parametrize(
    ("declared", "text", "scrubbed"),
    [
        ([], "Born: 4.3.61, tel. 612 345 678", "Born: Date_1x, tel. Phone_1x"),
        (["1961-03-04", "612345678"], "4.3.61 | 612 345 678", "Date_1x | Phone_1x"),
        (["1.2.10", "10/11/20"], "1.2.10 and 10/11/20 mg", "Id_1x and Date_1x mg"),
        (["100 Main Street"], "1920 1080 100 Main Street", "1920 1080 Id_1x"),
        ([], "1920 1080 555-010-4477", "1920 1080 Phone_1x"),
    ],
)
def test_an_unclear_number_is_replaced_if_it_is_labelled_or_declared(declared, text, scrubbed):
    assert counted(PlaceholderScrubber(declared).scrub(text)) == scrubbed


def test_a_tool_schema_loses_only_what_is_declared():
    def sent(**parameter):
        tool = {"type": "function", "function": {"name": "f", "parameters": {"properties": {"p": parameter}}}}
        body = redactor([*DECLARED, "zed@example.org"]).outbound({"tools": [tool]})
        return counted(body["tools"][0]["function"]["parameters"]["properties"]["p"])

    examples = {"description": "For example 2024-01-31, 555-010-4477 or you@example.org", "default": "20240131"}
    assert sent(**examples) == examples
    declared = ["Zofia", "MRN-903644", "1958-11-06", "06/11/1958", "zed@example.org", "zofia@mail.test"]
    assert sent(enum=declared) == {"enum": ["Name_1x", "Id_1x", "Date_1x", "Date_2x", "Email_1x", "Email_2x"]}
    assert sent(**{"$comment": "Zofia", "x-who": ["Zofia"]}) == {"$comment": "Name_1x", "x-who": ["Name_1x"]}


@given(
    st.lists(st.sampled_from([*DECLARED, "ZOFIA", "zoFia", "Name_1x", "DATE_1X", " ", "2", "x", "_", "\n", "a@b.c"]))
)
def test_restoring_undoes_scrubbing_and_no_declared_name_stands_alone(pieces):
    scrubber = PlaceholderScrubber(DECLARED)
    for text in ("".join(pieces), " ".join(pieces)):
        assert scrubber.restore(scrubber.scrub(text)) == text
    assert not any(value in scrubber.scrub(text) for value in (*DECLARED, "Zofia", "ZOFIA", "Brien"))


def test_every_text_of_a_request_is_scrubbed_and_a_json_reply_stays_json():
    schema = {"type": "object", "properties": {"who": {"enum": ["Andersen"], "description": "Zofia"}}}
    messages = [
        {"role": "assistant", "content": "Andersen"},
        {"role": "user", "name": "Zofia", "content": DECLARED[-1]},
    ]
    body = {"messages": messages, "response_format": {"json_schema": {"schema": schema}}, "user": "zofia"}
    body |= {"metadata": {"Zofia": {"name": "Andersen", "id": "Zofia"}}, "added_next_year": [{"note": "Zofia"}]}
    mine = redactor()
    sent = mine.outbound(body)
    assert not any(word in repr(sent).title() for word in ("Zofia", "Andersen", "Road"))
    reply = json.dumps({"text": "{name} at {content}".format(**sent["messages"][1])})
    assert json.loads(mine.restore(reply)) == {"text": 'Zofia at 4 "B" Road'}


def test_ids_signatures_and_settings_stay_even_if_they_look_like_a_name_or_a_date():
    blob = "Eq+Low/19581106+555-010-4477=="
    body = {
        "reasoning": {"effort": "low", "summary": "auto"},
        "diagnostics": {"previous_message_id": blob},
        "tools": [{"type": "function", "name": "low", "parameters": {"type": "object", "format": "low"}}],
        "input": [
            {"type": "reasoning", "id": blob, "encrypted_content": blob},
            {"role": "user", "content": [{"type": "redacted_thinking", "data": blob}, {"thought_signature": blob}]},
        ],
    }
    assert redactor(["Low Auto", "User Object", "1958-11-06"]).outbound(body) == body


def test_a_declared_number_is_replaced_in_data_and_other_numbers_stay():
    result = {"functionResponse": {"name": "find", "response": {"mrn": 903644, "at": 1798371225413, "type": "Zofia"}}}
    sent = redactor(["903644", "Zofia"]).outbound(result)
    assert counted(sent)["functionResponse"]["response"] == {"mrn": "Id_1x", "at": 1798371225413, "type": "Name_1x"}


def test_thinking_goes_back_as_the_model_wrote_it_but_an_agents_own_is_scrubbed():
    mine = redactor()
    name = mine.outbound({"text": "Zofia"})["text"]
    written = {"content": [{"type": "thinking", "thinking": f"{name}, seen on 2021-03-04", "signature": "s"}]}
    mine.remember_thinking(written)
    assert mine.inbound(written)["content"][0]["thinking"] == "Zofia, seen on 2021-03-04"
    assert mine.outbound(mine.inbound(written)) == written
    assert mine.outbound({"type": "thinking", "thinking": "Zofia"})["thinking"] == name


@pytest.mark.parametrize(
    "image",
    [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,Zofia"}},
        {"type": "computer_screenshot", "image_url": "data:image/png;base64,Zofia"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "Zofia"}},
        {"functionResponse": {"parts": [{"inline_data": {"mime_type": "image/png", "data": "Zofia"}}]}},
    ],
)
def test_an_image_needs_the_opt_out(image):
    with pytest.raises(InputError, match="--send-unscrubbed"):
        redactor().outbound({"content": ["Zofia", image]})
    sent = redactor(unscrubbed="synthetic").outbound({"content": ["Zofia", image]})
    assert counted(sent) == {"content": ["Name_1x", image]}


def test_nothing_passes_a_scrubber_that_fails_or_is_not_ready():
    class Broken:
        def scrub(self, text):
            return None

        restore = scrub

    for mine in (redactor(scrubber=lambda values: Broken()), Redactor(PrivacyPolicy(PlaceholderScrubber, None))):
        with pytest.raises(InputError):
            mine.outbound({"system": "Zofia"})


def test_a_model_cannot_get_a_name_back_by_gluing_its_placeholder_to_a_word():
    scrubber = PlaceholderScrubber(DECLARED)
    first, last = scrubber.scrub("Zofia Andersen").split()
    assert scrubber.restore(f"{last}s {first}{last}") == "Andersens ZofiaAndersen"
    assert scrubber.scrub("Andersens ZofiaAndersen") == f"{last}s {first}{last}"


def test_a_name_that_is_also_a_key_of_the_reply_breaks_nothing():
    schema = {"type": "object", "properties": {"do": {"type": "string"}}, "required": ["do"]}
    mine = redactor(["Type Do"])
    sent = mine.outbound({"responseJsonSchema": schema})["responseJsonSchema"]
    assert counted(sent) == {
        "type": "object",
        "properties": {"name_1x": {"type": "string"}},
        "required": ["name_1x"],
    }
    assert mine.restore(json.dumps({sent["required"][0]: "click"})) == '{"do": "click"}'


def test_a_number_does_not_tell_which_subject_came_first(monkeypatch):
    monkeypatch.setattr("readproof.orchestrator.gateway.privacy.scrub._KEY", b"seed")
    ranks, numbers = [], set()
    for case in range(100):
        people = [f"MRN-{case}-{n}" for n in range(4)]
        sent = redactor(people).outbound({"task": people[0], "screen": " ".join(people)})
        ranks.append(sorted(sent["screen"].split()).index(sent["task"]))
        numbers.add(sent["task"])
    assert all(15 <= ranks.count(rank) <= 35 for rank in range(4))
    assert len(numbers) > 85


def test_rollouts_share_the_prefix_that_a_provider_caches():
    system = "Write dates as 2024-01-31, and ask help@example.org."
    first, second = (redactor([name]).outbound({"system": system, "task": name}) for name in ("Zofia", "Odile"))
    assert first["system"] == second["system"] != system


def test_values_stay_distinct_when_there_are_more_than_numbers_of_three_digits():
    scrubber, text = PlaceholderScrubber([]), " ".join(f"p{n}@example.org" for n in range(1_200))
    sent = scrubber.scrub(text)
    assert len(set(sent.split())) == 1_200
    assert scrubber.restore(sent) == text
