"""Turns a client's request into a call that the engine can answer.

The `Sanitizer` makes a `Plan` of the request and runs the stages that `pipeline.py` lists. Each stage changes the plan
in place and reports what it changed as a `Fix`. A `Stage` only decides, while an `IoStage` fetches, decodes or
tokenizes. The result is an `EngineCall`, which holds the body to send and the rules for filtering the reply.
"""
