# The forms in which models were trained to write boxes and points, as sets that a profile's `coordinate_forms` can name.
# Numbers in such a form are mapped with no second look, so a profile names only those that mean nothing else for its model.
# Every entry is a regular expression. docs/reference/profiles.md explains the keys.

default: [qwen, ui-tars]

# Qwen2.5-VL's grounding and document parsing, and the computer_use and mobile_use tools, which Fara and Jedi also call.
qwen:
  - keys: ['(?:bbox|point)_2d']
    tags: ['<\|box_start\|>', 'data-bbox=\\?"']
    elements: ['points?']
    actions: [computer, mobile, click, drag, mouse, swipe, scroll, long_press]
    action_fields: [action]
    action_keys: ['(?:start_|end_)?coordinate2?']

# click(start_box='(10,20)') and drag(start_point='<point>10 20</point>', end_point=...).
ui-tars:
  - arguments: ['(?:start|end)_(?:point|box)']
    tags: [<point>, <bbox>, '<\|box_start\|>']

# What OpenCUA and Aguvis write. A third positional number is a count or a duration.
pyautogui:
  - offset_calls: ['pyautogui\.(?:move|drag)(?:Rel)?\(']
    point_calls:
      - 'pyautogui\.(?:\w*[cC]lick|moveTo|dragTo|mouseDown|mouseUp)\('
      - 'pyautogui\.[hv]?scroll\(\s*-?\d+\s*,'

# Holo1's Click(10, 20), OpenCUA's computer.triple_click and Aguvis's mobile.swipe.
action-calls:
  - point_calls: ['(?:\b|_)(?i:click|tap|hover|long_press)\(']
    two_point_calls: ['\b(?:swipe|drag)\(']
    arguments: ['(?:from|to)_coord']

# Holo's {"action": "click_absolute", "x": 10, "y": 20}, and the arguments of a tool that is named for an action.
json-actions:
  - actions: [click, tap, press, move, hover, drag, swipe, scroll, write_element]
    action_fields: [action, action_type, type]
    action_keys: [x, point, position]

# An answer that opens with a point or a box: GTA1's (10,20), UI-Venus's [10,20,30,40], or {"x": 10, "y": 20}.
bare-points:
  - bare: true
