"""The stages of the sanitizer, one topic to a module. `proxy.sanitize.pipeline` lists them in order.

A *stage* is a function that takes the request's *plan*, changes it in place, and reports each change as a *fix*. It
refuses a request by raising `ProxyError`. Most stages only compute; those that are coroutines also wait for
media or for the engine. A stage reads a model's profile and an engine's capabilities, never their names.

The *newest turn* is all that follows the last answer. Its last user message is *editable*, so a problem there is an
error. Nobody can take back the rest of that turn, such as a tool's result, and the client resends the *history* on
every turn, so a problem there is repaired. To *evict* an attachment is to replace it with a short note.

The *budget* is what the text and the answer leave of the context, and the *floor* is the size below which no image is
shrunk to meet it. A *marker* is text that a client types for an image, and a *placeholder* is the model's own marker.
A *clip* is a video that is sent as a video rather than as images.
"""
