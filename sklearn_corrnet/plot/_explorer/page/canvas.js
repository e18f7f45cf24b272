// The base of each plot: a canvas with a layer of HTML labels, and a tooltip.

/** A canvas that fills its container, and is redrawn when the state or the container's size changes. */
class CanvasView {
  isDrawn = false;
  #drawPlot;
  #describePoint;
  #labelLayer = createElement("div", { class: "labels", "aria-hidden": true });
  #hoverEvent = null; // The last mouse event over the canvas, to refresh the tooltip after a redraw.

  /**
   * `drawPlot(context)` draws in CSS pixels.
   * `describePoint(point)` returns the tooltip lines or null; `point` is null when nothing is hovered.
   */
  constructor(containerId, drawPlot, describePoint) {
    this.container = getElement(containerId);
    this.canvas = createElement("canvas");
    this.container.append(this.canvas, this.#labelLayer);
    this.#drawPlot = drawPlot;
    this.#describePoint = describePoint;
    this.scheduleRedraw = throttleToFrame(() => this.#redrawCanvas());

    new ResizeObserver(this.scheduleRedraw).observe(this.container);
    addEventListener("resize", this.scheduleRedraw); // devicePixelRatio can change while the size does not.
    addStateListener(this.scheduleRedraw);
    this.container.addEventListener("pointermove", (event) => {
      if (event.pointerType === "touch") return;
      this.updateHover(event.buttons || event.target !== this.canvas ? null : event);
    });
    this.container.addEventListener("pointerleave", (event) => {
      if (event.pointerType !== "touch") this.updateHover(null);
    });
  }

  /** Return { x, y, isTouch } for a pointer event, relative to the top left corner of the canvas. */
  getEventPoint({ clientX, clientY, pointerType }) {
    const { left, top } = this.container.getBoundingClientRect();
    return { x: clientX - left, y: clientY - top, isTouch: pointerType === "touch" };
  }

  /** Show the tooltip for the position of a pointer event, or hide it if `event` is null. */
  updateHover(event) {
    if (!this.isDrawn) return;
    this.#hoverEvent = event?.pointerType === "touch" ? null : event;
    updateTooltip(this.#describePoint(event && this.getEventPoint(event)), event ?? {});
  }

  /** Insert a hidden element between the canvas and the labels, and return it. */
  addOverlay(className) {
    return this.container.insertBefore(createElement("div", { class: className, hidden: "" }), this.#labelLayer);
  }

  /** Replace all labels. Each has `text`, `left` and `top`, and optionally `className` and `isVertical`. */
  setLabels(labels) {
    const spans = labels.map(({ text, left, top, className = "", isVertical }) => {
      const translation = `translate(${Math.round(left)}px, ${Math.round(top)}px)`;
      const style = `transform: ${translation} rotate(${isVertical ? -90 : 0}deg)`;
      return createElement("span", { class: className, style }, text);
    });
    this.#labelLayer.replaceChildren(...spans);
  }

  /** Resize the canvas to its container and draw the plot, unless it has no area or no window is loaded. */
  #redrawCanvas() {
    ({ clientWidth: this.width, clientHeight: this.height } = this.container);
    this.isDrawn = Boolean(state.windowData && this.width && this.height);
    if (!this.isDrawn) return;
    // Setting the size also clears the canvas and resets its context.
    this.canvas.width = Math.round(this.width * devicePixelRatio);
    this.canvas.height = Math.round(this.height * devicePixelRatio);
    const context = this.canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    this.#drawPlot(context);
    if (this.#hoverEvent) this.updateHover(this.#hoverEvent);
  }
}

/** Begin a new path that consists of a circle. */
function traceCircle(context, x, y, radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
}
