# The forms in which models write boxes and points, as sets that a profile's `coordinate_forms` can name.
# Every entry is a regular expression. docs/adding-a-model.md explains the keys.

default: [qwen, ui-tars, pyautogui, action-calls, json-actions, bare-points]

# Qwen2.5-VL's grounding and document parsing, Qwen-Agent's zoom tool, and the computer_use and mobile_use tools,
# which Fara and Jedi also call.
qwen:
  - keys: ['(?:bbox|point)_2d', bbox, '(?:start_|end_)?coordinate2?']
    phrases: ['\b(?:bbox|point)_2d\s*[:=]']
    tags: ['<\|box_start\|>', 'data-bbox=\\?"']
    elements: ['points?']
    never_degrees: ['_2d\b', '<\|box_start\|>']

# click(start_box='(10,20)') and drag(start_point='<point>10 20</point>', end_point=...).
ui-tars:
  - arguments: ['(?:start|end)_(?:point|box)', point]
    tags: [<point>, <bbox>, '<\|box_start\|>']

# What OSWorld's agents, OpenCUA and Aguvis write. A third positional number is a count or a duration.
pyautogui:
  - actions: [click, move, drag, mouse, '[hv]?scroll']
    never_degrees: ['pyautogui\.']
    offset_calls: ['pyautogui\.(?:move|drag)\(', '\b(?:move|drag)Rel\(']
    point_calls:
      - 'pyautogui\.(?:\w*[cC]lick|moveTo|dragTo|mouseDown|mouseUp)\('
      - 'pyautogui\.[hv]?scroll\(\s*-?\d+\s*,'

# Holo1's Click(10, 20), OpenCUA's computer.triple_click, Aguvis's mobile.swipe and their like.
action-calls:
  - actions: [click, tap, press, move, hover, drag, swipe, scroll, mouse, touch, computer, mobile, select_option]
    arguments: ['(?:from|to)_coord']
    never_degrees: ['(?i:click|tap)\w*\(']
    point_calls:
      - '(?:\b|_|\\n)(?i:(?:left|right|middle|double|triple)?(?:click|tap)(?:_?at)?|hover|long_?press)\('
      - '(?:\b|_|\\n)(?i:drag_?to|mouse_?(?:move|down|up)|move_?mouse)\('
      # Drawing code has a moveTo too, as in ctx.moveTo(10, 20), so only an agent's own objects count.
      - '(?:(?<![.\w])|\\n|(?i:mouse|cursor|agent|computer|mobile)[._])(?i:move_?to)\('
    two_point_calls: ['(?:\b|_|\\n)(?i:swipe|drag)\(']
    phrases: ['\b(?i:click|tap)(?:s|ed|ped|ing|ping)?\b(?:[^.\n]{0,80}\bat| on)?(?: coordinates?| position)?:? ']

# Holo's {"action": "click_absolute", "x": 10, "y": 20}, and the arguments of a tool that is named for an action.
json-actions:
  - actions: [click, tap, press, move, hover, drag, swipe, scroll, mouse, touch, computer, mobile, write_element]
    action_fields: [action, action_type, type]
    action_keys: ['(?:\w+_)?(?:point|position|coordinates|coord|b?box)']

# An answer that is nothing but a point or a box: GTA1's (10,20), UI-Venus's [10,20,30,40], or {"x": 10, "y": 20}.
# Plain data has the same shapes, so they count only if the prompt asks for a place, in English or in Chinese.
bare-points:
  - bare_after:
      - '(?i:\b(?:click|tap|press|locat(?:e|ion)|position|coordinate|pixel|bbox|bounding|box|detect)(?:s|e?d|es|ing)?\b)'
      - '(?i:\b(?:where|grounding|point (?:to|at|out)|cent(?:er|re) (?:point|of))\b|\bx\d?, ?y\d?\b)'
      - 坐标|位置|点击|定位|边界框|检测|哪里
