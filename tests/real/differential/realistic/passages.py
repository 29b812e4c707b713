"""Text that people paste and models write. Much of it only looks like something that the proxy acts on."""

from PIL import Image

from tests.support.requests import data_url, encoded

ICON = data_url(encoded(Image.new("RGB", (16, 16), "navy")))

ORDINARY = {
    "python": 'def area(w, h):\n\treturn w * h  # "px"\n\n\nprint(f"{area(1280, 720):,}", end="\\n")',
    "shell": "$ grep -c '<|' *.txt | sort -n && echo \"${HOME}\" > /dev/null 2>&1",
    "jinja": "{% for m in messages %}{{ m['role'] }}: {{ m.content | trim }}{% endfor %}",
    "rss": "<channel>\n<image>\n  <url>logo.png</url>\n  <width>144</width>\n</image>\n</channel>",
    "xml on one line": "<item><image>cover.jpg</image><video>intro.mp4</video><audio/></item>",
    "svg": '<svg viewBox="0 0 640 480">\n<image href="a.png" x="120" y="80"/>\n</svg>',
    "html": f'<p>Was <s>$20</s>, now $15.</p>\n<img alt="logo" src="{ICON}">',
    "css": f".logo {{ background: url({ICON}) 12px 40px; }}",
    "json": '{"id": 9007199254740993, "price": 1.50, "tiny": 1e-7, "name": "Zo\\u00eb", "tags": [], "next": null}',
    "geojson": '{"type": "Point", "coordinates": [10.7522, 59.9139]}',
    "figures": "Total: 1,234.50 € (-0.07%), version 3.10.0, on 2024-02-29 at 07:05. Call +47 555 0100.",
    "table": "| Item | Qty |\n|---|---:|\n| Bolt | 120 |\n| Bolt | 120 |\n|  |  |\n|  |  |",
    "contents": "1. Introduction " + "." * 60 + " 3\n2. Results " + "." * 65 + " 17",
    "latex": r"$\langle a|b \rangle = \sum_{i=1}^{n} a_i b_i$ for $0 < |x| < 1$",
    "markdown": "![chart](figures/a.png)\n\n> [image omitted] is what the log says.  \n\n---",
    "chinese": "请读出发票上的金额：人民币壹佰贰拾元整（¥120.00）。",  # noqa: RUF001
    "japanese": "この画面の「保存」ボタンはどこですか。ﾊﾝｶｸも読めますか。",
    "arabic": "ما المبلغ في هذه الفاتورة؟ \u200f١٢٣٫٤٥",  # noqa: RUF001
    "hindi": "इस चित्र में क्या लिखा है? क्\u200dष",
    "russian": "Что изображено на графике? Ёмкость — 40 кВт·ч.",
    "accents and emoji": "Cafe\u0301 or café? 👩\u200d👩\u200d👧 🇳🇴 zero\u200bwidth\u00a0space",
    "white space": "  Two spaces,\r\na Windows line\u2028and trailing ones.  \n\n",
    "other models' tokens": "Llama ends with <|eot_id|>, Gemma with <end_of_turn>, and Mistral has [INST] and </s>.",
}

# These are the model's own numbers only when it writes them. In anyone else's text they are never rescaled.
WITH_COORDINATES = {
    "click": "Why does pyautogui.click(100, 200) miss the button?",
    "box": '[{"bbox_2d": [120, 80, 420, 300], "label": "door"}]',
    "action": '{"action": "left_click", "coordinate": [512, 384]}',
    "pair": "(640, 360)",
}

EVERY_PASSAGE = "\n".join([*ORDINARY.values(), *WITH_COORDINATES.values()])
CHATML = "A ChatML turn begins with <|im_start|> and ends with <|im_end|>, and then the next one follows."
