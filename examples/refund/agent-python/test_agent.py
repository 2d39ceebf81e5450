"""Run with `python -m unittest`, from this folder."""

import unittest

from agent import run
from proviso_guest import Request
from proviso_guest.testing import FakeHost, applied, rejected


class Refunds(unittest.TestCase):
    def test_the_total_is_proposed_if_no_amount_is_named(self):
        host = FakeHost(
            queries={"order": lambda _: {"total": "50.00"}}, actions={"refund": lambda _: applied()}
        )
        self.assertEqual(run(host, Request("Refund A-1")), "I have refunded 50.00 for order A-1.")
        self.assertEqual(host.proposals, [("refund", {"order_id": "A-1", "amount": "50.00"})])

    def test_a_rejection_is_passed_on(self):
        host = FakeHost(
            queries={"order": lambda _: None}, actions={"refund": lambda _: rejected("too late")}
        )
        self.assertEqual(run(host, Request("A-1, 5")), "I could not refund order A-1: too late.")
