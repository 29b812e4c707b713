from proxy.checking import doctags
from proxy.checking.parts import Layout
from proxy.core.conversation import Size
from proxy.core.page_content import WHOLE, Area

PAGE = Size(1000, 1000)


def block(left, right, top, count):
    return [Area(left, top + index * 0.015, right, top + index * 0.015 + 0.01) for index in range(count)]


def read_in(*blocks):
    """Returns the numbers of the blocks that each part has lines of."""
    parts = Layout(PAGE, [line for lines in blocks for line in lines]).divided(WHOLE, 3)
    return [[number for number, lines in enumerate(blocks) if any(map(part.holds, lines))] for part in parts]


def test_a_page_is_cut_in_the_gap_between_two_paragraphs():
    blocks = block(0.1, 0.9, 0.1, 12), block(0.1, 0.9, 0.32, 18)
    assert read_in(*blocks) == [[0], [1]]


def test_columns_under_a_title_stay_whole_and_in_reading_order():
    blocks = block(0.2, 0.8, 0.05, 1), block(0.1, 0.48, 0.1, 40), block(0.52, 0.9, 0.1, 40)
    assert read_in(*blocks) == [[0], [1], [2]]


def test_a_table_is_cut_between_its_rows_and_never_between_its_columns():
    blocks = block(0.1, 0.4, 0.1, 40), block(0.8, 0.86, 0.1, 40)
    assert read_in(*blocks) == [[0, 1], [0, 1]]


def test_no_cut_goes_through_a_picture():
    lines, picture = block(0.1, 0.4, 0.1, 20), Area(0.5, 0.05, 0.9, 0.5)
    assert Layout(PAGE, lines, [picture]).divided(WHOLE, 3) == [WHOLE]


def test_a_box_in_a_part_of_a_turned_page_is_put_on_the_page_as_it_came():
    answer = "<text><loc_0><loc_0><loc_250><loc_100>Top left of the lower half</text>"
    assert "<loc_0><loc_250><loc_250><loc_300>" in doctags.moved(answer, Area(0, 0.5, 1, 1), 0)
    assert "<loc_250><loc_250><loc_300><loc_500>" in doctags.moved(answer, Area(0, 0.5, 1, 1), 90)
    assert doctags.moved("<rec_100><rec_0>", Area(0, 0.5, 1, 1), 90) == "<rec_250><rec_400>"
