// The timeline of a RollingNetwork: the slider, the playback buttons, and the plot of up to two time series.
// The "summary" series is a column of summary_, and the "history" series is a centrality of the selected node.

// The height in pixels below the series, for the slider and the tick labels.
const TIME_AXIS_HEIGHT = 34;
// The minimum distance in pixels between tick labels.
const MIN_TICK_LABEL_SPACING = 18;
// The approximate time to play all windows.
const PLAYBACK_DURATION_MS = 30000;

/**
 * Return [windowIndex, text] ticks for an axis of `axisWidth` pixels.
 * Dates get the finest calendar interval whose labels fit; other times get evenly spaced ticks.
 */
function computeTimeTicks(axisWidth) {
  const { times } = payload;
  const pixelsPerWindow = axisWidth / Math.max(lastWindowIndex, 1);
  const hasLabelSpacing = (ticks) => ticks.every(([windowIndex, text], i) =>
    i === 0 || (windowIndex - ticks[i - 1][0]) * pixelsPerWindow > measureTextWidth(text) + MIN_TICK_LABEL_SPACING);

  if (times.every((time) => /^\d{4}-\d\d-\d\d/.test(time))) {
    const monthFormat = new Intl.DateTimeFormat("en", { month: "short", timeZone: "UTC" });
    const months = times.map((time) => 12 * Number(time.slice(0, 4)) + Number(time.slice(5, 7)) - 1);
    for (const monthsPerTick of [1, 3, 6, 12, 24, 60, 120, 240]) {
      const isPeriodStart = (index) =>
        index > 0 && Math.floor(months[index] / monthsPerTick) > Math.floor(months[index - 1] / monthsPerTick);
      const ticks = [...times.keys()].filter(isPeriodStart).map((index) => {
        const year = times[index].slice(0, 4);
        const month = monthFormat.format(Date.UTC(2000, months[index] % 12));
        return [index, monthsPerTick < 12 ? `${month} ${year}` : year];
      });
      if (ticks.length >= 3 && hasLabelSpacing(ticks)) return ticks;
    }
  }
  const maxLabelWidth = times.reduce((max, time) => Math.max(max, measureTextWidth(time)), 0);
  const stride = Math.ceil((1.5 * maxLabelWidth + MIN_TICK_LABEL_SPACING) / pixelsPerWindow);
  return [...times.entries()].filter(([index]) => (lastWindowIndex - index) % stride === 0);
}

/** Show the timeline, and connect its controls and its plot to the state. */
function initializeTimeline() {
  const { times } = payload;
  const slider = getElement("slider");
  const playButton = getElement("play");
  const summarySelect = getElement("summary-select");
  const historySelect = getElement("history-select");
  const view = new CanvasView("time-series", drawTimeline, describePoint);
  const style = getComputedStyle(getElement("time-axis"));
  const leftMargin = parseFloat(style.getPropertyValue("--left-margin"));
  const rightMargin = parseFloat(style.getPropertyValue("--right-margin"));
  const centralities = payload.nodeAttributes.slice(0, payload.nCentralities);
  let tickCache = { axisWidth: null, ticks: [] };
  let playbackTimer = null;

  getElement("timeline").hidden = false;
  Object.assign(slider, { max: lastWindowIndex, value: lastWindowIndex });
  for (const [select, options, defaultName] of [
    // mean_distance reliably falls in a market crash, unlike the diameter.
    [summarySelect, payload.summarySeries, "mean_distance"],
    [historySelect, centralities, "strength"],
  ]) {
    select.append(...options.map(({ name }) => new Option(name, name, false, name === defaultName)));
    select.addEventListener("change", view.scheduleRedraw);
  }

  /** Return the width of the time axis, in pixels. */
  const getAxisWidth = () => view.width - leftMargin - rightMargin;

  /** Return the x coordinate of a window, in pixels. */
  const getWindowX = (windowIndex) => leftMargin + (getAxisWidth() * windowIndex) / Math.max(lastWindowIndex, 1);

  /** Return the index of the window nearest to a point. */
  const findWindowAt = ({ x }) =>
    clampValue(Math.round(((x - leftMargin) / getAxisWidth()) * lastWindowIndex), 0, lastWindowIndex);

  /** Return the summary series, followed by the history series if a node is selected. */
  function getPlottedSeries() {
    const { selectedNode } = state;
    const summary = payload.summarySeries[summarySelect.selectedIndex];
    const series = [{ ...summary, valueElementId: "summary-value", colorProperty: "--accent" }];
    if (selectedNode !== null) {
      const centrality = centralities[historySelect.selectedIndex];
      series.push({
        name: `${payload.labels[selectedNode]}: ${centrality.name}`,
        values: times.map((_, windowIndex) => getNodeValue(centrality, windowIndex, selectedNode)),
        valueElementId: "history-value",
        colorProperty: "--history",
      });
    }
    return series;
  }

  /** Draw the grid lines, a cursor at the displayed window, and the series one above the other. */
  function drawTimeline(context) {
    const plottedSeries = getPlottedSeries();
    const plotHeight = view.height - TIME_AXIS_HEIGHT;
    const subplotHeight = plotHeight / plottedSeries.length;
    const axisWidth = getAxisWidth();
    if (tickCache.axisWidth !== axisWidth) tickCache = { axisWidth, ticks: computeTimeTicks(axisWidth) };
    const labels = [];
    context.fillStyle = style.getPropertyValue("--border");
    for (const [windowIndex, text] of tickCache.ticks) {
      context.fillRect(Math.round(getWindowX(windowIndex)), 4, 1, plotHeight + 16);
      const width = measureTextWidth(text);
      const left = clampValue(getWindowX(windowIndex) - width / 2, 0, view.width - width);
      labels.push({ text, left, top: view.height - LABEL_HEIGHT - 1, className: "tick date" });
    }
    context.fillStyle = payload.colors.foreground;
    context.fillRect(getWindowX(state.windowData.index) - 0.5, 4, 1, plotHeight + 6);
    plottedSeries.forEach((series, index) =>
      labels.push(...drawSeries(context, series, index * subplotHeight + 8, subplotHeight - 13)));
    view.setLabels(labels);
  }

  /** Draw one series and display its current value. Return the tick labels of its minimum and maximum. */
  function drawSeries(context, { values, valueElementId, colorProperty }, top, height) {
    const currentIndex = state.windowData.index;
    getElement(valueElementId).textContent = formatNumber(values[currentIndex]);
    const finiteValues = values.filter(Number.isFinite);
    if (!finiteValues.length) return [];
    const min = finiteValues.reduce((a, b) => Math.min(a, b));
    const max = finiteValues.reduce((a, b) => Math.max(a, b));
    const getValueY = (value) => top + height * (1 - normalizeValue(value, min, max));
    context.strokeStyle = context.fillStyle = style.getPropertyValue(colorProperty);
    Object.assign(context, { lineWidth: 1.5, lineJoin: "round", lineCap: "round" });
    context.beginPath();
    values.forEach((value, index) => {
      if (!Number.isFinite(value)) return;
      // The offset gives an isolated value a nonzero length, so that it is drawn as a dot.
      if (!Number.isFinite(values[index - 1])) context.moveTo(getWindowX(index) - 0.1, getValueY(value));
      context.lineTo(getWindowX(index), getValueY(value));
    });
    context.stroke();
    traceCircle(context, getWindowX(currentIndex), getValueY(values[currentIndex]), 3.5);
    context.fill();
    return [...new Set([min, max])].map((value) => {
      const text = formatNumber(value, 3);
      const left = leftMargin - 8 - measureTextWidth(text);
      return { text, left, top: getValueY(value) - LABEL_HEIGHT / 2, className: "tick" };
    });
  }

  /** Return the tooltip lines for the window at `point`: its time, and the value of each series. */
  function describePoint(point) {
    if (!point) return null;
    const index = findWindowAt(point);
    return [times[index], ...getPlottedSeries().map(({ name, values }) => `${name} ${formatNumber(values[index])}`)];
  }

  /** Request a window and move the slider to it. Return a promise that resolves when it is loaded. */
  function showWindow(windowIndex) {
    const loaded = requestWindow(windowIndex);
    slider.value = state.requestedWindowIndex;
    return loaded;
  }

  /** Cancel the next step of the playback, and reset the play button. */
  function pausePlayback() {
    clearTimeout(playbackTimer);
    playbackTimer = null;
    playButton.setAttribute("aria-label", "Play");
  }

  /** Show each window from `windowIndex` to the last. A slow device takes longer, and skips none. */
  function playFromWindow(windowIndex) {
    playButton.setAttribute("aria-label", "Pause");
    const loaded = showWindow(windowIndex);
    if (windowIndex >= lastWindowIndex) return pausePlayback();
    const timer = setTimeout(async () => {
      await loaded;
      if (playbackTimer === timer) playFromWindow(windowIndex + 1); // Otherwise it was paused while loading.
    }, clampValue(PLAYBACK_DURATION_MS / times.length, 60, 700));
    playbackTimer = timer;
  }

  /** Pause the playback, or start it at the next window; from the last window, start at the first. */
  function togglePlayback() {
    if (playbackTimer) pausePlayback();
    else playFromWindow((state.requestedWindowIndex + 1) % (lastWindowIndex + 1));
  }

  /** Pause the playback, and show the window at `windowIndex`. */
  function seekToWindow(windowIndex) {
    pausePlayback();
    showWindow(windowIndex);
  }

  /** Show the window under the pointer while the primary button is pressed. */
  function seekToPointer(event) {
    if (view.isDrawn && event.buttons === 1) seekToWindow(findWindowAt(view.getEventPoint(event)));
  }

  playButton.onclick = togglePlayback;
  getElement("previous").onclick = () => seekToWindow(state.requestedWindowIndex - 1);
  getElement("next").onclick = () => seekToWindow(state.requestedWindowIndex + 1);
  slider.oninput = () => seekToWindow(slider.valueAsNumber);
  view.canvas.onpointermove = seekToPointer;
  view.canvas.onpointerdown = (event) => {
    view.canvas.setPointerCapture(event.pointerId);
    seekToPointer(event);
  };

  addStateListener(() => {
    const time = times[state.windowData.index];
    getElement("date").textContent = time;
    slider.setAttribute("aria-valuetext", time);
    getElement("history-control").hidden = state.selectedNode === null;
    getElement("history-label").textContent = payload.labels[state.selectedNode] ?? "";
  });
}
