"""The engine behind the proxy: the connection to it, its health, and an immutable snapshot of what it serves."""
