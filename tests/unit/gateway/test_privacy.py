import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readproof.orchestrator import InputError
from readproof.orchestrator.gateway.dialects.chat import Chat, Image, Message
from readproof.orchestrator.gateway.privacy.outbound import PrivacyPolicy, prepare_outbound
from readproof.orchestrator.gateway.privacy.scrub import PlaceholderScrubber

DECLARED = ["Zofia Andersen", "Zofia Anderson", "Seán O'Brien", "李明", "MRN-903644", "1958-11-06", '4 "B" Road']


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
        ("[12] BP 131/73 for 22 days", "[12] BP 131/73 for 22 days"),
        ("Name_1x is not Zofia", "Id_1x is not Name_1x"),
    ],
)
def test_what_is_replaced(text, scrubbed):
    assert PlaceholderScrubber(DECLARED).scrub(text) == scrubbed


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
    chat = Chat("Zofia", (Message("assistant", ("Andersen",)), Message("user", ('4 "B" Road',))), 9, schema)
    outbound = prepare_outbound(chat, PrivacyPolicy(PlaceholderScrubber, None), PlaceholderScrubber(DECLARED))
    assert not any(word in repr(outbound.chat) for word in ("Zofia", "Andersen", "Road"))
    assert json.loads(outbound.restore('{"text": "Name_1x at Id_1x"}')) == {"text": 'Zofia at 4 "B" Road'}


def test_an_image_needs_the_opt_out():
    chat = Chat("", (Message("user", ("Zofia", Image("image/png", b"x"))),), 9)
    with pytest.raises(InputError, match="--send-unscrubbed"):
        prepare_outbound(chat, PrivacyPolicy(PlaceholderScrubber, None), PlaceholderScrubber(DECLARED))
    outbound = prepare_outbound(chat, PrivacyPolicy(PlaceholderScrubber, "synthetic"), PlaceholderScrubber(DECLARED))
    assert outbound.chat.messages[0].parts == ("Name_1x", Image("image/png", b"x"))


def test_nothing_passes_a_scrubber_that_fails_or_is_not_ready():
    class Broken:
        def scrub(self, text):
            return None

        restore = scrub

    for scrubber in (Broken(), None):
        with pytest.raises(InputError):
            prepare_outbound(Chat("Zofia", (), 9), PrivacyPolicy(PlaceholderScrubber, None), scrubber)


def test_a_model_cannot_get_a_name_back_by_gluing_its_placeholder_to_a_word():
    scrubber = PlaceholderScrubber(DECLARED)
    scrubber.scrub("Zofia Andersen")
    assert scrubber.restore("Name_2xs Name_1xName_2x") == "Andersens ZofiaAndersen"
    assert scrubber.scrub("Andersens ZofiaAndersen") == "Name_2xs Name_1xName_2x"


def test_a_name_that_is_also_a_key_of_the_reply_breaks_nothing():
    schema = {"type": "object", "properties": {"do": {"type": "string"}}, "required": ["do"]}
    outbound = prepare_outbound(
        Chat('{"do": ...}', (), 9, schema), PrivacyPolicy(PlaceholderScrubber, None), PlaceholderScrubber(["Type Do"])
    )
    assert outbound.chat.schema == {
        "type": "object",
        "properties": {"name_1x": {"type": "string"}},
        "required": ["name_1x"],
    }
    assert outbound.restore('{"name_1x": "click"}') == '{"do": "click"}'
