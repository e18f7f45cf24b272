// DOM and geometry helpers. User-supplied text enters the document only as text nodes and attribute values.
// A `box` is a rectangle { left, top, width, height } in CSS pixels.

/** Return the element with the given id. */
const getElement = (id) => document.getElementById(id);

/** Limit `value` to the interval [min, max]. */
const clampValue = (value, min, max) => Math.min(Math.max(value, min), max);

/** Create an element. Attributes that start with "on" are event handlers; null children are skipped. */
function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children.filter((child) => child != null));
  return element;
}

/** Create a span that truncates `text` on overflow, and shows all of it on hover. */
const createTruncatedSpan = (text, extraClass = "") =>
  createElement("span", { class: `truncated ${extraClass}`, title: text }, text);

/** Create a small circle filled with a CSS color. */
const createSwatch = (color) => createElement("i", { class: "swatch", style: `background: ${color}` });

/** Position an absolutely positioned element at `box`, or hide it if `box` is falsy. */
function positionElement(element, box) {
  element.hidden = !box;
  if (!box) return;
  for (const property of ["left", "top", "width", "height"]) element.style[property] = `${box[property]}px`;
}

/** Return whether (x, y) lies in `box`. */
const containsPoint = (box, x, y) =>
  x >= box.left && x < box.left + box.width && y >= box.top && y < box.top + box.height;

/** Return the Euclidean distance between two points { x, y }. */
const computeDistance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

/** Return a function that schedules `callback` for the next animation frame, at most once per frame. */
function throttleToFrame(callback) {
  let isScheduled = false;
  return () => {
    if (isScheduled) return;
    isScheduled = true;
    requestAnimationFrame(() => {
      isScheduled = false;
      callback();
    });
  };
}

const tooltip = getElement("tooltip");

/** Show `lines` beside the pointer and within the viewport, or hide the tooltip if `lines` is null. */
function updateTooltip(lines, { clientX, clientY }) {
  tooltip.hidden = !lines;
  if (!lines) return;
  tooltip.replaceChildren(...lines.map((line) => createElement("div", { dir: "auto" }, line)));
  tooltip.style.left = 0; // Near the right border the text would wrap, and offsetWidth would be too small.
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const fitsBelow = clientY + 18 + height < innerHeight;
  tooltip.style.left = `${clampValue(clientX + 12, 8, document.body.clientWidth - width - 8)}px`;
  tooltip.style.top = `${Math.max(fitsBelow ? clientY + 18 : clientY - 12 - height, 0)}px`;
}

for (const eventType of ["scroll", "keydown", "pointerdown"]) {
  addEventListener(eventType, () => (tooltip.hidden = true), true);
}
