"""The pickles of an archive are read as data, and a bad one gets one clear error."""

import io
import random
import sys
import zipfile

import pytest

from xdsl_nn.dialects.diagnostics import InputDiagnostic
from xdsl_nn.dialects.formats.torchscript.stored_objects import Container, Rebuilt, encode
from xdsl_nn.frontends.pt._archive import Archive

STORAGE = b"(X\7\0\0\0storagectorch\nFloatStorage\nX\1\0\0\0000X\3\0\0\0cpuK\2tQ"
TENSOR = b"ctorch._utils\n_rebuild_tensor_v2\n(" + STORAGE + b"K\0K\2\x85K\1\x85\x89NtR"


def read(body):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("m/data.pkl", b"\x80\2" + body + b".")
        archive.writestr("m/constants.pkl", b"\x80\2).")
        archive.writestr("m/data/0", bytes(8))
    with Archive(file.getvalue(), "m.pt") as archive:
        return archive.values("data")


def test_nothing_is_imported_or_called(monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    made = read(b"ccolorsys\nrgb_to_hsv\n(K\1K\1K\1tR")
    assert (type(made), made.maker, made.arguments) == (Rebuilt, "colorsys.rgb_to_hsv", (1, 1, 1))
    assert "colorsys" not in sys.modules


def test_an_enum_member_is_a_call_without_a_tuple():
    assert vars(read(b"c__torch__\nColour\nK\3R")) == {"maker": "__torch__.Colour", "arguments": 3}


def test_lists_may_nest_deeply_and_hold_themselves():
    cycle = read(b"]q\0(h\0e")
    assert cycle.items == [cycle]
    assert type(read(b"](" * 5000 + b"e" * 5000)) is Container


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"\x82\1", "does not write the opcode EXT1"),
        (b"Nr\xff\xff\xff\x7f", "memo index 2147483647 is out of range"),
        (b"h\7", "Memo value not found"),
        (b"N" + b"\x85" * 5000, "recursion"),
        (TENSOR.replace(b"K\2\x85", b"K\3\x85"), "past the end of its storage"),
        (TENSOR + b"}b", "only an object can be given a state"),
        (STORAGE + b"}b", "only an object can be given a state"),
        (b"ctorch.jit._pickle\nbuild_intlist\n" + TENSOR + b"\x85R", "only a list or a dict"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(body, cause):
    with pytest.raises(InputDiagnostic, match=rf"m\.pt: error: cannot read data\.pkl: .*{cause}"):
        read(body)


def test_damage_gives_an_error_or_plain_data():
    whole = b"c__torch__\nM\n)\x81q\0}(X\1\0\0\0w](" + TENSOR + b"q\1h\1eub"
    chance, accepted = random.Random(0), 0
    for _ in range(500):
        body = bytearray(whole)
        body[chance.randrange(len(body))] = chance.choice(whole)
        try:
            encode(read(bytes(body)))
            accepted += 1
        except InputDiagnostic:
            pass
    assert 0 < accepted < 500
