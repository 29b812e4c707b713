"""How a control token is spelled so that it reads the same, but tokenizes as plain text."""

BREAK = "\u200b"  # a zero-width space


def escape(token: str) -> str:
    return token[0] + BREAK + token[1:]
