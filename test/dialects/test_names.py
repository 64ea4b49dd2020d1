from xdsl_nn.dialects.names import NUMBERED, UNDERSCORED, Namespace, Spelling


def test_a_made_up_name_avoids_taken_and_wanted_ones():
    names = Namespace(NUMBERED, taken=["x_1"], wanted=lambda: ["x_2"])
    assert [names.claim(name) for name in ("x", "x", "x_2", "x_1")] == ["x", "x_3", "x_2", "x_1_1"]
    assert names.claim("", "value") == "value_1"


def test_a_shared_name_repeats_and_is_then_taken():
    names = Namespace(UNDERSCORED)
    assert [names.share("x"), names.share("x")] == ["x", "x"]
    assert [names.claim("x"), names.claim("x")] == ["x_", "x__"]


def test_no_variant_is_tried_twice():
    tried = []
    names = Namespace(Spelling(lambda stem, number: tried.append(number) or f"{stem}{number}"))
    assert len({names.claim("x") for _ in range(100)}) == 100
    assert tried == list(range(99))
