"""The HTTP side: routes, access, and the chat format as a `Conversation`."""
