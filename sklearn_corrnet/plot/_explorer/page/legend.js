// The legends of the network and of the heatmap.

/** Create a legend entry from elements and strings. */
const createLegendEntry = (...children) => createElement("span", {}, ...children);

/** Create a legend entry with a title, and a colormap's gradient between its limits. */
function createColorbar(title, min, max, colormap) {
  const style = `background: linear-gradient(to right, ${colormap.map(formatRgb).join()})`;
  const gradient = createElement("i", { class: "colorbar", style });
  return createLegendEntry(createTruncatedSpan(title), formatNumber(min, 3), gradient, formatNumber(max, 3));
}

/** Create a button for each group: a click toggles the group, and a double click hides all others. */
function initializeGroupLegend() {
  const groups = [...payload.groupNames.keys(), ...(payload.nodeGroups.includes(-1) ? [-1] : [])];
  const buttons = groups.map((group) => {
    const toggleGroup = () => {
      const hiddenGroups = new Set(state.hiddenGroups);
      if (!hiddenGroups.delete(group)) hiddenGroups.add(group);
      setHiddenGroups(hiddenGroups);
    };
    const isolateGroup = () => setHiddenGroups(groups.filter((candidate) => candidate !== group));
    return createElement("button", { onclick: toggleGroup, ondblclick: isolateGroup },
      createSwatch(getGroupColor(group)), createTruncatedSpan(getGroupName(group)));
  });
  const toggleAllGroups = () => setHiddenGroups(state.hiddenGroups.size ? [] : groups);
  const toggleAllButton = createElement("button", { class: "toggle-all", onclick: toggleAllGroups });
  const legend = getElement("group-legend");
  legend.append(...buttons, toggleAllButton);
  // With a color scale, the group colors appear only in the heatmap's strips.
  legend.classList.toggle("in-heatmap-only", Boolean(payload.colorScale));
  addStateListener(() => {
    groups.forEach((group, index) => buttons[index].setAttribute("aria-pressed", !state.hiddenGroups.has(group)));
    toggleAllButton.textContent = state.hiddenGroups.size ? "Show all" : "Hide all";
  });
}

/** Keep the network's legends, and the counts in the page header, in sync with the state. */
function initializeNetworkLegends() {
  /** Create a short horizontal line with the given CSS. */
  const createLineSample = (style) => createElement("i", { class: "line-sample", style });

  /** Create a circle with a diameter in pixels. */
  const createSizeSample = (diameter) => createElement("i", {
    class: "swatch",
    style: `width: ${diameter}px; height: ${diameter}px; background: ${POSITIVE_EDGE_COLOR}`,
  });

  /** Return the name of a scale's attribute, with a suffix if the scale is logarithmic. */
  const formatScaleTitle = ({ attributeIndex, isLogarithmic }) =>
    `${payload.nodeAttributes[attributeIndex].name}${isLogarithmic ? " (log scale)" : ""}`;

  /** Create the entries that count the drawn edges by sign. */
  function createEdgeCountEntries() {
    const { drawnEdges, nVisibleEdges } = findDrawnEdges();
    const nNegative = drawnEdges.reduce((sum, edge) => sum + state.windowData.edges.isNegative[edge], 0);
    const categories = [
      [drawnEdges.length - nNegative, payload.isSigned ? "positive edge" : "edge", false],
      [nNegative, "negative edge", true],
    ];
    const entries = categories.filter(([count]) => count).map(([count, noun, isNegative]) => {
      const style = `border-top: 2px ${isNegative ? "dashed" : "solid"} ${getEdgeColor(isNegative)}`;
      return createLegendEntry(createLineSample(style), formatCount(count, noun));
    });
    if (nVisibleEdges > drawnEdges.length) {
      entries.push(createLegendEntry(`the strongest of ${nVisibleEdges.toLocaleString("en")}`));
    }
    return entries.length ? entries : [createLegendEntry("no edges")];
  }

  /** Create the entries for edge width, edge reliability, node size and node color, where they apply. */
  function createScaleEntries() {
    const { widthLegend, measureName, sizeScale, colorScale } = payload;
    const entries = [];
    const addEntry = (...children) => entries.push(createLegendEntry(...children));
    if (widthLegend.length) {
      const samples = widthLegend.flatMap(([text, widthLevel]) =>
        [createLineSample(`border-top: 1px solid ${POSITIVE_EDGE_COLOR}; scale: 1 ${getEdgeWidth(widthLevel)}`), text]);
      addEntry(createTruncatedSpan(payload.isSigned ? `|${measureName}|` : measureName), ...samples);
    }
    if (state.windowData.edgeAttributes.has("reliability")) addEntry("paler: less reliable");
    if (sizeScale && sizeScale.max > sizeScale.min) {
      addEntry(createTruncatedSpan(formatScaleTitle(sizeScale)),
        createSizeSample(5), formatNumber(sizeScale.min, 3), createSizeSample(13), formatNumber(sizeScale.max, 3));
    }
    if (colorScale) {
      entries.push(createColorbar(formatScaleTitle(colorScale), colorScale.min, colorScale.max, colorScale.colormap));
      if (colorScale.values.includes(NaN)) addEntry(createSwatch(payload.colors.neutral), "no value");
    }
    return entries;
  }

  let scaleEntries = null; // They are the same in all windows, but need the first one to be loaded.
  addStateListener(throttleToFrame(() => {
    scaleEntries ??= createScaleEntries();
    getElement("scale-legend").replaceChildren(...scaleEntries);
    getElement("edge-count-legend").replaceChildren(...createEdgeCountEntries());
    getElement("counts").textContent =
      `${formatCount(nodes.length, "column")}, ${formatCount(state.windowData.nEdges, "edge")}`;
  }));
}

/** Create the heatmap's colorbar, and the entry for hatched cells. */
function initializeHeatmapLegend() {
  const { heatmapColormap, colorLimit, isSigned } = payload;
  const colormap = isSigned ? heatmapColormap : heatmapColormap.slice(heatmapColormap.length >> 1);
  const hatchText = payload.chunks[0].cells ? "missing" : "unknown: only edges were saved";
  getElement("heatmap-legend").append(
    createColorbar(payload.measureName, isSigned ? -colorLimit : 0, colorLimit, colormap),
    createLegendEntry(createElement("i", { class: "hatch-sample" }), hatchText),
  );
}
