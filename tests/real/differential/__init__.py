"""The differential suite: whatever works on the engine alone works through the proxy, with the same meaning.

A *case* is a function that makes its calls on a `Side`, which is the engine or the proxy. The `compare` fixture runs it
on both and fails on any difference in the *outcome*: the status, the prompts that the engine built, and the reply. The
cases are grouped by route in `cases/`, and each `test_*.py` file gives one engine the groups that it can serve.
"""
