from tests.release.interface import PINNED, facts, still_true


def test_the_public_interface_is_as_pinned(finished):
    pinned, current = set(PINNED.read_text().splitlines()), set(facts(finished))
    assert sorted(pinned - current - set(still_true(current))) == [], (
        "released programs rely on these"
    )
    assert sorted(current - pinned) == [], "pin these with python -m tests.release.interface"
