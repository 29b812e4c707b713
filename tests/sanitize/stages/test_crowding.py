"""Files that do not fit the context together. The test models have a token for each word."""

from proxy.sanitize.stages.crowding import FILE_NOTE
from tests.support.requests import assistant, attached, image, sizes_in, user
from tests.support.routes import on_every_route


def words(count, name):
    return attached(b"word " * count, name, "text/plain")


@on_every_route
def test_the_oldest_files_give_way_to_a_new_one_and_no_more_than_must(sanitizer_for, route):
    turns = [each for name in "abc" for each in (user(words(1500, name)), assistant())][:-1]
    outcome = sanitizer_for().on(route, *turns)
    assert outcome.fixes - {"part_normalized"} == {"file_read", "file_evicted"}
    assert outcome.text.startswith(f'{FILE_NOTE}Noted.<file name="b">')


def test_an_old_file_gives_way_to_a_new_image(sanitizer_for):
    sanitizer = sanitizer_for()
    outcome = sanitizer.chat(user(words(3900, "a")), assistant(), user(image(896, 896)))
    assert (outcome.text, sizes_in(sanitizer.last)) == (f"{FILE_NOTE}Noted.", [(896, 896)])


def test_a_file_that_is_too_long_is_refused_by_its_place_and_does_not_end_the_conversation(sanitizer_for):
    sanitizer, question = sanitizer_for(), user("Total?", words(5000, "a"))
    outcome = sanitizer.chat(question)
    assert outcome.refusal == (400, "context_length_exceeded", "messages[0].content[1]")
    assert "maximum context length is 4096 tokens" in outcome.message
    assert sanitizer.chat(question, user("Hello?")).text == f"Total?{FILE_NOTE}Hello?"


def test_no_question_is_answered_without_the_file_that_it_is_about(sanitizer_for):
    sanitizer, question = sanitizer_for(), user(words(3000, "a"))
    assert sanitizer.chat(question, assistant("so " * 900), user("Sure?")).text.count("word") == 3000
    assert sanitizer.chat(question, assistant("so " * 1500), user("Sure?")).refusal[1] == "context_length_exceeded"


def test_a_file_can_give_way_where_the_template_has_its_message_joined_to_the_next(sanitizer_for):
    outcome = sanitizer_for("strict").chat(user("Total?", words(5000, "a")), user("Hello?"))
    assert ("messages_merged" in outcome.fixes, outcome.text) == (True, f"Total?{FILE_NOTE}Hello?")


def test_huge_files_that_were_refused_do_not_end_the_conversation(sanitizer_for):
    sanitizer, question = sanitizer_for(), user(words(900_000, "a"))
    assert sanitizer.chat(question, question).refusal[1] == "context_length_exceeded"
    assert sanitizer.chat(question, question, user("Hello?")).text == f"{FILE_NOTE * 2}Hello?"
