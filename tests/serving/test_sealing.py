"""Sealed questions and replies, and the keys that people paste."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedsilo.errors import FedsiloError
from fedsilo.identity.tool_key import public_key, read_secret
from fedsilo_serving.answers import Question, Reason, Refused, ServedModel
from fedsilo_serving.sealing import PublicKey, ToolKey

SECRET = "0123456789abcdef" * 4
KEY, PUBLIC = ToolKey(SECRET), PublicKey(public_key(SECRET))
MODEL = ServedModel(version="1", architecture="resnet18", classes=["a", "b"])

questions = st.builds(
    Question, st.lists(st.binary(), max_size=5), st.booleans(), st.none() | st.text(max_size=30)
)
quickly = settings(derandomize=True, max_examples=100, deadline=None)


@quickly
@given(questions)
def test_a_question_and_its_reply_arrive_whole(question):
    sealed, users_key = PUBLIC.seal("breast", question)
    opened, containers_key = KEY.open("breast", sealed)
    assert opened == question
    assert users_key.open(containers_key.seal(MODEL)) == MODEL


@quickly
@given(st.integers(0), st.integers(1, 255), st.booleans())
def test_any_change_to_either_is_noticed(place, bits, is_cut):
    sealed, reply_key = PUBLIC.seal("breast", Question([b"pixels"]))
    for content, opening in [
        (sealed, lambda changed: KEY.open("breast", changed)),
        (reply_key.seal(MODEL), reply_key.open),
    ]:
        at = place % len(content)
        rest = b"" if is_cut else bytes([content[at] ^ bits]) + content[at + 1 :]
        with pytest.raises(Refused) as refusal:
            opening(content[:at] + rest)
        assert refusal.value.reason is Reason.ALTERED


def test_a_question_cannot_be_passed_to_another_tool_with_the_same_key():
    with pytest.raises(Refused):
        KEY.open("skin", PUBLIC.seal("breast", Question())[0])


def test_a_stored_secret_keeps_its_public_key():
    assert public_key(SECRET)[-24:] == "6rDCogmazwxhcTGnfevCQg=="


def test_keys_survive_pasting_and_weak_ones_are_refused(tmp_path):
    path, text = tmp_path / "key", public_key(SECRET)
    path.write_bytes(f"\N{BYTE ORDER MARK}{SECRET}\r\n".encode())
    assert read_secret(path) == SECRET
    assert KEY.open("a", PublicKey(f" {text[:76]}\n{text[76:]}\n").seal("a", Question())[0])
    with pytest.raises(FedsiloError, match="whole public key"):
        PublicKey(text[:-4])
    path.write_text("changeme")
    with pytest.raises(FedsiloError, match="32 or more"):
        read_secret(path)
