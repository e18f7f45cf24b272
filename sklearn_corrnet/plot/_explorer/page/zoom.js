// Zooming and panning with the wheel, by dragging or pinching, with the keyboard, and with buttons.

// The direction [dx, dy] of each arrow key.
const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
// The distance in pixels at which a click becomes a drag. It is doubled for touch.
const DRAG_THRESHOLD = 6;
// The zoom factor of one button click or key press.
const ZOOM_STEP = 1.6;
// The distance in pixels that Shift and an arrow key pan.
const PAN_STEP = 60;

/** Maps the unit square of a plot to the pixels of a CanvasView, and handles the input that changes the mapping. */
class ZoomController {
  scale = 1;
  centerX = 0.5; // (centerX, centerY) is the point of the unit square at the center of `viewport`.
  centerY = 0.5;
  anchor = null; // The pixel about which buttons and keys zoom; null for the center of `viewport`.

  /**
   * If `fillsViewport`, panning stops at the border of the unit square.
   * `handleTap(point)` receives clicks and taps, and `handleArrowKey(dx, dy)` the arrow keys without Shift.
   */
  constructor(view, { maxScale, fillsViewport, handleTap, handleArrowKey }) {
    Object.assign(this, { view, maxScale, fillsViewport });
    const increaseZoom = () => this.#multiplyScale(ZOOM_STEP);
    const decreaseZoom = () => this.#multiplyScale(1 / ZOOM_STEP);
    const resetZoom = () => this.#setTransform(1, 0.5, 0.5);
    const createButton = (symbol, title, onclick) =>
      createElement("button", { title, "aria-label": title, tabindex: -1, onclick }, symbol);
    this.controls = createElement("div", { class: "zoom-controls" },
      createButton("+", "Zoom in", increaseZoom),
      createButton("\u2212", "Zoom out", decreaseZoom),
      createButton("\u21ba", "Show all", resetZoom));
    view.container.append(this.controls);

    const keyActions = { "+": increaseZoom, "=": increaseZoom, "-": decreaseZoom, 0: resetZoom };
    view.container.addEventListener("keydown", (event) => {
      if (!view.isDrawn || event.ctrlKey || event.metaKey || event.altKey) return;
      const direction = ARROW_DIRECTIONS[event.key];
      if (keyActions[event.key]) keyActions[event.key]();
      else if (!direction) return;
      else if (event.shiftKey) this.#panByPixels(-PAN_STEP * direction[0], -PAN_STEP * direction[1]);
      else handleArrowKey(...direction);
      event.preventDefault();
    });
    view.container.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
    this.#addPointerListeners(handleTap);
  }

  /** Set the box that shows the plot, and the size in pixels of the unit square at scale 1. */
  setViewport(viewport, width = viewport.width, height = viewport.height) {
    Object.assign(this, { viewport, width, height });
    this.viewportCenter = { x: viewport.left + viewport.width / 2, y: viewport.top + viewport.height / 2 };
  }

  /** Return the box in the top left corner that the zoom buttons occupy. */
  getControlsBox() {
    const { offsetLeft, offsetTop, offsetWidth, offsetHeight } = this.controls;
    return { left: 0, top: 0, width: offsetLeft + offsetWidth + 2, height: offsetTop + offsetHeight + 2 };
  }

  // Conversions between the coordinates of the unit square and pixels.
  getPixelX = (unitX) => this.viewportCenter.x + (unitX - this.centerX) * this.width * this.scale;
  getPixelY = (unitY) => this.viewportCenter.y + (unitY - this.centerY) * this.height * this.scale;
  getUnitX = (pixelX) => this.centerX + (pixelX - this.viewportCenter.x) / this.width / this.scale;
  getUnitY = (pixelY) => this.centerY + (pixelY - this.viewportCenter.y) / this.height / this.scale;

  /** Center a point of the unit square along each axis on which it lies outside the viewport. */
  revealPoint({ x, y }) {
    const isOutside = (offset, length) => Math.abs(offset) > length / 2 + 1;
    this.#setTransform(
      this.scale,
      isOutside(this.getPixelX(x) - this.viewportCenter.x, this.viewport.width) ? x : this.centerX,
      isOutside(this.getPixelY(y) - this.viewportCenter.y, this.viewport.height) ? y : this.centerY,
    );
  }

  /** Zoom by `factor`, keeping the content at `fixedPixel` stationary. */
  #multiplyScale(factor, fixedPixel = this.anchor ?? this.viewportCenter) {
    const scale = clampValue(this.scale * factor, 1, this.maxScale);
    if (scale === 1) return this.#setTransform(1, 0.5, 0.5);
    const [x, y] = [this.getUnitX(fixedPixel.x), this.getUnitY(fixedPixel.y)];
    const ratio = this.scale / scale;
    this.#setTransform(scale, x + (this.centerX - x) * ratio, y + (this.centerY - y) * ratio);
  }

  /** Move the content right by `dx` pixels and down by `dy` pixels. */
  #panByPixels(dx, dy) {
    const { x, y } = this.viewportCenter;
    this.#setTransform(this.scale, this.getUnitX(x - dx), this.getUnitY(y - dy));
  }

  /** Set the scale and the center, limited to the allowed range, and schedule a redraw. */
  #setTransform(scale, centerX, centerY) {
    const margin = this.fillsViewport ? 0.5 / scale : 0;
    this.scale = scale;
    this.centerX = clampValue(centerX, margin, 1 - margin);
    this.centerY = clampValue(centerY, margin, 1 - margin);
    this.view.container.classList.toggle("zoomed", scale > 1);
    this.view.scheduleRedraw();
  }

  /** Zoom about the pointer in response to a wheel event. */
  #handleWheel(event) {
    // At scale 1, scrolling down is left to the page or the notebook.
    if (!this.view.isDrawn || (this.scale === 1 && event.deltaY >= 0 && !event.ctrlKey)) return;
    event.preventDefault();
    const deltaPixels = event.deltaY * (event.deltaMode ? 30 : 1);
    const sensitivity = event.ctrlKey ? 0.01 : 0.0025; // Browsers report a touchpad pinch with ctrlKey set.
    const factor = Math.exp(-clampValue(deltaPixels * sensitivity, -0.7, 0.7));
    this.#multiplyScale(factor, this.view.getEventPoint(event));
  }

  /** Recognize taps, drags with one pointer, and pinches with two. */
  #addPointerListeners(handleTap) {
    const { view } = this;
    const activePointers = new Map(); // pointerId -> last point
    let tapPoint = null; // Where the pointer went down; null once the gesture is a drag or a pinch.

    view.canvas.addEventListener("pointerdown", (event) => {
      if (event.button || !view.isDrawn) return;
      view.canvas.setPointerCapture(event.pointerId);
      activePointers.set(event.pointerId, view.getEventPoint(event));
      tapPoint = activePointers.size === 1 ? view.getEventPoint(event) : null;
    });
    view.canvas.addEventListener("pointermove", (event) => {
      const [previous, current] = [activePointers.get(event.pointerId), view.getEventPoint(event)];
      const threshold = DRAG_THRESHOLD * (current.isTouch ? 2 : 1);
      if (!previous || (tapPoint && computeDistance(tapPoint, current) < threshold)) return;
      tapPoint = null;
      activePointers.set(event.pointerId, current);
      const pivot = [...activePointers.values()].find((point) => point !== current);
      if (pivot) {
        this.#multiplyScale(computeDistance(current, pivot) / (computeDistance(previous, pivot) || 1), pivot);
      } else if (this.scale > 1 || !current.isTouch) {
        this.#panByPixels(current.x - previous.x, current.y - previous.y);
      }
    });
    view.canvas.addEventListener("pointerup", (event) => {
      if (activePointers.delete(event.pointerId) && tapPoint) {
        handleTap(tapPoint);
        view.updateHover(event);
      }
    });
    view.canvas.addEventListener("pointercancel", (event) => activePointers.delete(event.pointerId));
  }
}
