"""Makes vLLM 0.35 stream one step at a time, however busy the machine is. For tests only.

When its front end falls behind, vLLM merges deltas, and its parsers can then give another result: `<think>` stays in
the reasoning if it shares a delta with the next token. Two runs of one scripted request have to give one reply.
"""

import os
from collections import deque


def register():
    if "SCRIPT" not in os.environ:
        return
    from vllm.v1.engine.output_processor import RequestOutputCollector

    put, get, get_nowait = RequestOutputCollector.put, RequestOutputCollector.get, RequestOutputCollector.get_nowait

    def backlog(collector):
        return vars(collector).setdefault("backlog", deque())

    def put_in_turn(self, output):
        if self.aggregate and self.output is not None:
            backlog(self).append(output)
        else:
            put(self, output)

    def refill(collector):
        if backlog(collector):
            put(collector, backlog(collector).popleft())

    async def get_and_refill(self):
        output = await get(self)
        refill(self)
        return output

    def get_nowait_and_refill(self):
        output = get_nowait(self)
        refill(self)
        return output

    RequestOutputCollector.put = put_in_turn
    RequestOutputCollector.get = get_and_refill
    RequestOutputCollector.get_nowait = get_nowait_and_refill
