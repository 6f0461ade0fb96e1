import unittest

from prices import total_cents


class PricesTest(unittest.TestCase):
    def test_a_few_cost_the_full_price(self) -> None:
        self.assertEqual(total_cents(100, 3), 300)

    def test_many_are_cheaper(self) -> None:
        self.assertEqual(total_cents(100, 20), 1600)
