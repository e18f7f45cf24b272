"""A common interface to Chromium and Firefox, which sends real input events.

Chromium is driven by Playwright. Playwright cannot drive an unpatched Firefox, so
Firefox is driven by Mozilla's Marionette.
"""

import os
import shutil
import socket
import time
from contextlib import contextmanager

import pytest
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from playwright.sync_api import sync_playwright

#: Maximum time that ``wait_until`` waits.
TIMEOUT_SECONDS = 60
#: These flags disable Chromium's own network requests.
_CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
#: The Marionette code of each named key that the tests press.
_SPECIAL_KEYS = {
    "Enter": Keys.ENTER,
    "Escape": Keys.ESCAPE,
    "Tab": Keys.TAB,
    "Home": Keys.HOME,
    "ArrowLeft": Keys.ARROW_LEFT,
    "ArrowRight": Keys.ARROW_RIGHT,
    "ArrowDown": Keys.ARROW_DOWN,
}
#: Inserted into each page to record its uncaught errors.
_ERROR_RECORDER = """<script>
window.pageErrors = [];
addEventListener("error", (event) => pageErrors.push(event.message));
addEventListener("unhandledrejection", (event) => pageErrors.push(`${event.reason}`));
</script>"""


def wait_until(condition):
    """Poll ``condition()`` until it is true, and fail after ``TIMEOUT_SECONDS``."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"Timed out after {TIMEOUT_SECONDS} s."
        time.sleep(0.02)


def find_free_port():
    """Return a TCP port that is unused on the loopback interface."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _find_executable(*names):
    """Return the path of the first of ``names`` on PATH, or skip (in CI, fail)."""
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        abort_test = pytest.fail if os.environ.get("CI") else pytest.skip
        abort_test(f"{names[0]} is not on the PATH")
    return path


class Browser:
    """Queries and actions on a page. Coordinates are CSS pixels in the viewport.

    A subclass implements these primitives:

    - ``open_url(url)`` and ``resize_viewport(width, height)``;
    - ``run_script(function, argument)``, which returns a JavaScript function's result;
    - ``move_mouse(x, y)``, ``click_point(x, y)``, ``tap_point(x, y)``,
      ``drag_mouse(start, end)`` and ``scroll_wheel(x, y, delta_y)``;
    - ``press_keys(*keys)``, where each key is a character or in ``_SPECIAL_KEYS``.
    """

    def open_explorer(self, explorer, directory, viewport_size=(1300, 800)):
        """Save ``explorer`` in ``directory``, open it, and wait until it is drawn."""
        path = directory / "page.html"
        document = explorer.html.replace("<title>", f"{_ERROR_RECORDER}<title>", 1)
        path.write_text(document, "utf-8")
        self.resize_viewport(*viewport_size)
        self.open_url(path.as_uri())
        wait_until(lambda: self.get_boxes("main:not([aria-busy])"))

    def get_errors_and_requests(self):
        """Return the page's uncaught errors, and the URLs that it has requested."""
        urls = "performance.getEntriesByType('resource').map((entry) => entry.name)"
        return self.run_script(f"() => [...(window.pageErrors ?? []), ...{urls}]")

    def run_after_paint(self, function, *arguments):
        """Wait for two animation frames, and return a JavaScript function's result."""
        wait = "await new Promise(requestAnimationFrame);" * 2
        return self.run_script(
            f"async (args) => {{ {wait} return ({function})(...args); }}",
            list(arguments),
        )

    def get_boxes(self, selector):
        """Return the bounding box, center and text of each visible matching element."""
        return self.run_after_paint(
            """(selector) => [...document.querySelectorAll(selector)]
                .filter((element) => element.getClientRects().length)
                .map((element) => {
                    const box = element.getBoundingClientRect().toJSON();
                    const center = [box.x + box.width / 2, box.y + box.height / 2];
                    return {...box, center, text: element.textContent};
                })""",
            selector,
        )

    def get_texts(self, selector):
        """Return the text of each visible element that matches ``selector``."""
        return [box["text"] for box in self.get_boxes(selector)]

    def get_center(self, selector, text=None):
        """Return [x, y] of the first visible match, optionally with this ``text``."""
        boxes = [box for box in self.get_boxes(selector) if text in (None, box["text"])]
        return boxes[0]["center"]

    def click_element(self, selector, text=None):
        """Click the first visible match, optionally the first with this ``text``."""
        self.click_point(*self.get_center(selector, text))

    def read_tooltip(self, x, y):
        """Move the mouse to a point, and return the lines of the tooltip."""
        self.move_mouse(x, y)
        return self.get_texts("#tooltip div")

    def get_pixels(self, selector, x, y, radius=0):
        """Return the RGBA values of a canvas, in a square centered on a point."""
        channels = self.run_after_paint(
            """(selector, x, y, radius) => {
                const canvas = document.querySelector(`${selector} canvas`);
                const box = canvas.getBoundingClientRect();
                const corner = [x - box.x - radius, y - box.y - radius].map(Math.round);
                const side = 2 * radius + 1;
                const context = canvas.getContext("2d");
                return [...context.getImageData(...corner, side, side).data];
            }""",
            selector,
            x,
            y,
            radius,
        )
        return [channels[start : start + 4] for start in range(0, len(channels), 4)]

    def search_node(self, query):
        """Select the first match of ``query``, and return [x, y] of its node."""
        self.click_element("h1")
        self.press_keys("Escape", "/", *query, "Enter")
        return self.get_center(".node-outline.selected")


class Chromium(Browser):
    """The primitives of ``Browser`` for a Playwright page."""

    def __init__(self, page):
        self.page = page
        self.open_url = page.goto
        self.run_script = page.evaluate
        self.move_mouse = page.mouse.move
        self.click_point = page.mouse.click
        self._devtools = page.context.new_cdp_session(page)

    def tap_point(self, x, y):
        self.perform_touch_gesture([(x, y)])

    def perform_touch_gesture(self, *steps):
        """Touch, move and release. Each step lists the (x, y) of every finger."""
        event_types = ["touchStart", *["touchMove"] * (len(steps) - 1), "touchEnd"]
        for event_type, fingers in zip(event_types, [*steps, []], strict=True):
            points = [{"x": x, "y": y, "id": i} for i, (x, y) in enumerate(fingers)]
            self._devtools.send(
                "Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points}
            )

    def resize_viewport(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def drag_mouse(self, start, end):
        self.move_mouse(*start)
        self.page.mouse.down()
        self.move_mouse(*end, steps=3)
        self.page.mouse.up()

    def scroll_wheel(self, x, y, delta_y):
        self.move_mouse(x, y)
        self.page.mouse.wheel(0, delta_y)

    def press_keys(self, *keys):
        keyboard = self.page.keyboard
        for key in keys:
            (keyboard.press if key in _SPECIAL_KEYS else keyboard.type)(key)


class Firefox(Browser):
    """The primitives of ``Browser`` for a Marionette client."""

    def __init__(self, client):
        self.client = client
        self.open_url = client.navigate

    def run_script(self, function, *arguments):
        script = f"return ({function})(...arguments);"
        return self.client.execute_script(script, arguments, sandbox=None)

    def resize_viewport(self, width, height):
        extra_width, extra_height = self.run_script(
            "() => [outerWidth - innerWidth, outerHeight - innerHeight]"
        )
        self.client.set_window_rect(
            width=width + extra_width, height=height + extra_height
        )

    def move_mouse(self, x, y):
        self._start_pointer_action("mouse", x, y).perform()

    def click_point(self, x, y):
        self._start_pointer_action("mouse", x, y).click().perform()

    def tap_point(self, x, y):
        self._start_pointer_action("touch", x, y).click().perform()

    def drag_mouse(self, start, end):
        action = self._start_pointer_action("mouse", *start).pointer_down()
        action.pointer_move(*map(round, end)).pointer_up().perform()

    def scroll_wheel(self, x, y, delta_y):
        action = self.client.actions.sequence("wheel", "wheel")
        action.scroll(round(x), round(y), 0, delta_y).perform()

    def press_keys(self, *keys):
        action = self.client.actions.sequence("key", "keyboard")
        action.send_keys([_SPECIAL_KEYS.get(key, key) for key in keys]).perform()

    def _start_pointer_action(self, pointer_type, x, y):
        """Return an action sequence that begins by moving a pointer to (x, y)."""
        action = self.client.actions.sequence(
            "pointer", pointer_type, {"pointerType": pointer_type}
        )
        return action.pointer_move(round(x), round(y))


@contextmanager
def launch_chromium():
    """Start headless Chromium, and yield it as a ``Browser``."""
    path = _find_executable("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_CHROMIUM_FLAGS)
        yield Chromium(browser.new_page())
        browser.close()


@contextmanager
def launch_firefox(log_directory):
    """Start headless Firefox, and yield it as a ``Browser``."""
    client = Marionette(
        bin=_find_executable("firefox-esr"),
        headless=True,
        port=find_free_port(),
        gecko_log=str(log_directory / "gecko.log"),
    )
    try:
        client.start_session()
        yield Firefox(client)
    finally:
        client.cleanup()
