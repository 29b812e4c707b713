"""Files that an engine refuses, and that a model with real weights answers from through the proxy."""

import pytest

from tests.support import office, printed
from tests.support.requests import assistant, attached, fixes_of, user
from tests.support.routes import body_for, on_every_route

UNTILED = ("--processor-kwargs", '{"do_image_splitting": false}')
GREEDY = {"temperature": 0}
SECRET = "The password is walrus."
FILES = {
    "text": lambda: attached(SECRET.encode("utf-16"), "note.txt", "text/plain"),
    "DOCX": lambda: attached(office.word(SECRET), "note.docx"),
    "a PDF of 40 pages": lambda: attached(printed.report(*["Notes"] * 37, SECRET, "Notes", "Notes"), "notes.pdf"),
}


class ReadsFiles:
    """For a class whose engine is SmolVLM, with tiling off."""

    @on_every_route
    @pytest.mark.parametrize("name", FILES)
    def test_it_answers_from_a_file_in_the_history(self, engine, shared_proxy_with, route, name):
        messages = [user(FILES[name](), "Read this."), assistant("I have read it."), user("What is the password?")]
        body = {"model": engine.model, **body_for(route, messages, max_tokens=10), **GREEDY}
        assert "walrus" not in engine.post(route, json=body).text.lower()
        response = shared_proxy_with(*UNTILED).post(route, json=body)
        assert (response.status_code, "walrus" in response.text.lower()) == (200, True)

    def test_a_files_text_gives_the_prompt_that_typing_it_would(self, engine, shared_proxy_with):
        options, typed = {"max_tokens": 1, "return_token_ids": True}, f'<file name="note.txt">\n{SECRET}\n</file>\n'
        response = shared_proxy_with(*UNTILED).chat(user(FILES["text"](), "Read this."), **options)
        assert engine.prompt_of(response) == engine.prompt_of(engine.chat(user(typed, "Read this."), **options))
        assert "file_read" in fixes_of(response)
