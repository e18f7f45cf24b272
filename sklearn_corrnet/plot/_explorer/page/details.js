// The details panel: the edges and attributes of the selected node, or the highest-ranked nodes without a selection.

// The number of nodes that are listed without a selection.
const N_TOP_NODES = 15;
// The number of edges that are listed until the user clicks "Show all".
const MAX_INITIAL_EDGES = 200;
// The number of most strongly correlated non-neighbors that are listed.
const N_NON_NEIGHBORS = 5;

/** Keep the details panel in sync with the state. */
function initializeDetails() {
  const panel = getElement("details");
  let showsAllEdges = false;

  /** Create a section heading with a title for each column. */
  const createHeading = (...titles) => createElement("h3", {}, ...titles.map((title) => createTruncatedSpan(title)));

  /** Create a list item that selects `node`. `indicator` is an element shown before `valueText`. */
  function createNodeItem(node, valueText, { indicator = null, tooltipLines = [] } = {}) {
    const attributes = {
      "data-node": node,
      class: isNodeVisible(node) ? "" : "in-hidden-group",
      title: [formatFullName(node), ...tooltipLines].join("\n"),
      onclick: () => selectNode(node),
    };
    const label = createElement("span", { class: "truncated" }, payload.labels[node]);
    const value = createElement("span", { class: "value" }, valueText);
    const button = createElement("button", attributes, createSwatch(getNodeColor(node)), label, " ", indicator, value);
    return createElement("li", {}, button);
  }

  /** Create a bar for the magnitude and sign of a quantized correlation, or return null if it is missing. */
  function createCorrelationBar(quantized) {
    if (quantized === payload.missingSentinel) return null;
    const percent = (100 * Math.abs(quantized)) / QUANTIZED_ONE / payload.colorLimit;
    const color = quantized < 0 ? "var(--negative)" : "var(--positive)";
    const style = `background: linear-gradient(to right, ${color} ${percent}%, var(--border) 0)`;
    return createElement("i", { class: "correlation-bar", style });
  }

  /** Create the panel's content when no node is selected: a hint, and the highest-ranked nodes. */
  function createOverview(windowData) {
    const topNodes = rankNodes(nodes.filter(isNodeVisible)).slice(0, N_TOP_NODES);
    const items = topNodes.map((node) =>
      createNodeItem(node, formatNumber(getNodeValue(rankingAttribute, windowData.index, node))));
    return [
      createElement("p", { class: "muted" }, "Search for a column, or select a node, to see its edges."),
      createHeading("Highest", rankingAttribute.name),
      createElement("ol", { id: "top-nodes" }, ...items),
    ];
  }

  /** Create the section that lists the selected node's edges, by decreasing strength. */
  function createNeighborSection(windowData) {
    const neighbors = [...state.neighbors].slice(0, showsAllEdges ? Infinity : MAX_INITIAL_EDGES);
    const reliability = windowData.edgeAttributes.get("reliability");
    const items = neighbors.map(([node, edge]) => {
      const indicator = reliability
        ? createElement("span", { class: "muted" }, `${(100 * reliability[edge]).toFixed(0)}% `)
        : createCorrelationBar(windowData.edges.quantized[edge]);
      const tooltipLines = describeEdge(windowData, edge);
      return createNodeItem(node, formatEdgeValue(windowData, edge), { indicator, tooltipLines });
    });
    const section = [
      createHeading(formatCount(state.neighbors.size, "edge"), `${reliability ? "reliability, " : ""}${payload.measureName}`),
      createElement("ol", { id: "neighbors" }, ...items),
    ];
    if (neighbors.length < state.neighbors.size) {
      section.push(createElement("button", { class: "show-all", onclick: showAllEdges }, "Show all"));
    }
    return section;
  }

  /** Extend the list of edges beyond MAX_INITIAL_EDGES, until the selection changes. */
  function showAllEdges() {
    showsAllEdges = true;
    renderPanel();
  }

  /**
   * Create the section that lists the non-neighbors most strongly correlated with the selected node.
   * A filter also drops strong pairs, so the absence of an edge does not imply a weak correlation.
   */
  function createNonNeighborSection(windowData, selectedNode) {
    if (!windowData.cells) return [];
    const items = nodes
      .filter((node) => node !== selectedNode && !state.neighbors.has(node))
      .map((node) => ({ node, quantized: windowData.getQuantizedCorrelation(selectedNode, node) }))
      .filter(({ quantized }) => quantized !== payload.missingSentinel)
      .sort((a, b) => Math.abs(b.quantized) - Math.abs(a.quantized))
      .slice(0, N_NON_NEIGHBORS)
      .map(({ node, quantized }) =>
        createNodeItem(node, formatCorrelation(quantized), { indicator: createCorrelationBar(quantized) }));
    if (!items.length) return [];
    return [createHeading("Strongest without an edge"), createElement("ol", { id: "non-neighbors" }, ...items)];
  }

  /** Create the panel's content for the selected node: its name, group, edges, non-neighbors and attributes. */
  function createNodeDetails(windowData, selectedNode) {
    const subtitleParts = [
      hasCustomLabel(selectedNode) && payload.names[selectedNode],
      hasGroups && getGroupName(payload.nodeGroups[selectedNode]),
    ];
    const attributeItems = payload.nodeAttributes.flatMap((attribute) => [
      createElement("dt", {}, attribute.name),
      createElement("dd", {}, formatNumber(getNodeValue(attribute, windowData.index, selectedNode))),
    ]);
    const clearButton = createElement("button",
      { id: "clear-selection", "aria-label": "Clear the selection", onclick: () => selectNode(null) }, "\u00d7");
    return [
      clearButton,
      createElement("h2", { dir: "auto" }, payload.labels[selectedNode]),
      createElement("p", { class: "muted" }, subtitleParts.filter(Boolean).join(" \u00b7 ")),
      ...createNeighborSection(windowData),
      ...createNonNeighborSection(windowData, selectedNode),
      createHeading("Node attributes"),
      createElement("dl", {}, ...attributeItems),
    ];
  }

  /** Replace the panel's content. If the panel had the focus, it stays on the same node's item or on the panel. */
  function renderPanel() {
    const { windowData, selectedNode } = state;
    const focusedElement = panel.contains(document.activeElement) && document.activeElement;
    const content = selectedNode === null ? createOverview(windowData) : createNodeDetails(windowData, selectedNode);
    panel.replaceChildren(...content);
    if (!focusedElement) return;
    const replacement = panel.querySelector(`[data-node="${focusedElement.dataset.node}"]`);
    (replacement ?? panel).focus({ preventScroll: true });
  }

  const scheduleRender = throttleToFrame(renderPanel);
  addStateListener(({ selectedNode }) => {
    if (selectedNode === undefined) return scheduleRender();
    showsAllEdges = false;
    renderPanel();
    panel.scrollTop = 0;
    getElement("announcement").textContent =
      selectedNode === null ? "" : `${formatFullName(selectedNode)}, ${formatCount(state.neighbors.size, "edge")}`;
  });
}
