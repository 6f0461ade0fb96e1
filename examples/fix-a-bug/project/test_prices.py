from prices import total_cents


def test_a_few_cost_the_full_price() -> None:
    assert total_cents(100, 3) == 300


def test_ten_are_cheaper() -> None:
    assert total_cents(100, 10) == 800


def test_many_are_cheaper() -> None:
    assert total_cents(100, 20) == 1600
