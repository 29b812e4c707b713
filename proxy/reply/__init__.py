"""What happens to an answer on its way back.

The stages leave `ReplyRules`, which say where to cut the text and what to rewrite in it. A `Channel` applies them to
one run of text, such as the answer or the arguments of a tool call. It takes the text piece by piece and keeps state
between the pieces, so a plain reply is treated as a stream of one piece. `choices.py` finds the channels in a
completion, and `output_items.py` finds them in a response of the Responses API.
"""
