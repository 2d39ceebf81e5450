/** Run with `npx tsx --test agent.test.ts`, from this folder. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { run } from "./agent.ts";
import { applied, FakeHost, rejected, request } from "./proviso-guest/testing.ts";

test("the total is proposed if no amount is named", () => {
  const host = new FakeHost({
    queries: { order: () => ({ total: "50.00" }) },
    actions: { refund: applied },
  });
  assert.equal(run(host, request("Refund A-1")), "I have refunded 50.00 for order A-1.");
  assert.deepEqual(host.proposals, [["refund", { order_id: "A-1", amount: "50.00" }]]);
});

test("a rejection is passed on", () => {
  const host = new FakeHost({
    queries: { order: () => null },
    actions: { refund: () => rejected("too late") },
  });
  assert.equal(run(host, request("A-1, 5")), "I could not refund order A-1: too late.");
});
