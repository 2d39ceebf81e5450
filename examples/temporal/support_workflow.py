"""Runs the agent on a ticket, and ends when nothing that it proposed is still waiting."""

from datetime import timedelta

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from activities import Proviso, Run, Ticket

ATTEMPT = timedelta(minutes=5)
HEARTBEAT = timedelta(seconds=5)

# Each look adds about ten events to the history: some 3,000 over a hold's three days.
LONGEST_PAUSE = timedelta(minutes=15)


@workflow.defn
class Support:
    @workflow.run
    async def run(self, ticket: Ticket) -> Run:
        run = await workflow.execute_activity_method(
            Proviso.start_run, ticket, start_to_close_timeout=ATTEMPT, heartbeat_timeout=HEARTBEAT
        )
        pause = timedelta(seconds=1)
        # A hold that nobody decides expires, and is then rejected.
        while {"held", "pending"} & set(run.outcomes):
            await workflow.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)
            run = await workflow.execute_activity_method(
                Proviso.fetch_run,
                run.id,
                start_to_close_timeout=ATTEMPT,
                heartbeat_timeout=HEARTBEAT,
            )
        return run
